"""Merging all the annotations of a text, from a labelling tool's users, into one row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from zhima.readers.spans import holds_spans, without_overlaps
from zhima.readers.table import Row, RowTally, Table, as_cell

NOT_YET, SKIPPED, REJECTED = "no label", "a skipped or cancelled annotation", "a rejected annotation"


class Item(NamedTuple):
    """What one row of an export says."""

    fields: Mapping[str, Any]  # the user's own columns
    answers: Mapping[str, Any] = {}  # by question: a value, or a list of labels or of spans
    unlabelled: str = ""  # why it has none
    submitted: bool = False  # someone confirmed it, so an empty answer says that nothing applies
    several: bool | None = None  # whether the question allows several labels, if the export says
    disputed: bool = False  # its answers are a majority's, and not everyone's
    # For tools that write a row for each annotation:
    key: object = None  # equal for rows that annotate one text
    when: str = ""
    who: str = ""
    final: bool = False  # a review, which outranks the annotations
    about: str = ""  # what was asked, if the rows of a text may answer different questions
    yes_or_no: bool = False  # it accepts or rejects the one label that it is about
    partial: bool = False  # it judges one span, and says nothing of the other words
    is_pass: bool = False  # it marks the spans of some labels, which need not be all


Verdict = tuple[Row, Item]


def majority(answers: Sequence[Any]) -> Any:
    """Return the answer that most gave, or on a tie the last. In lists, each item is voted on alone."""
    if all(not isinstance(only(x), list) for x in answers):
        votes = Counter(map(repr, answers))
        return max(reversed(answers), key=lambda x: votes[repr(x)])
    lists = [{repr(y): y for y in (x if isinstance(x, list) else [x])} for x in answers]
    votes = Counter(key for own in lists for key in own)
    members = {key: x for own in reversed(lists) for key, x in own.items()}
    return [x for key, x in members.items() if 2 * votes[key] + (key in lists[-1]) > len(lists)]


def voted(item: Item, given: Mapping[str, Sequence[Any]]) -> Item:
    """Give an item the majority's answer to each question."""
    disputed = any(x != own[0] for own in given.values() for x in own)
    return item._replace(answers={name: majority(own) for name, own in given.items()}, disputed=disputed)


def only(value: Any) -> Any:
    """Unwrap a list of one item. Anything else stays as it is."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def settle(table: Table, verdicts: list[Verdict], answers: list[str]) -> list[Row]:
    """Keep one row for each text, with the answers that stand."""
    texts: dict[object, list[Verdict]] = {}
    for row, item in verdicts:
        row.cells |= {x: "" for x in answers if x not in item.answers}  # a field of that name is no answer
        texts.setdefault(str(item.key) if item.key not in (None, "") else object(), []).append((row, item))
    asked = {item.about for _, item in verdicts if item.yes_or_no}
    said = {item.several for _, item in verdicts if not item.unlabelled}
    table.several = True if True in said or asked else False if said == {False} else None

    rows, replaced, disputed = [], RowTally(table.unit), RowTally(table.unit)
    for own in texts.values():
        standing = _standing(own)
        rows.append(_merged(standing, asked))
        for row, _ in own:
            if not any(row is kept for kept, _ in standing):
                replaced.add(row.number)
        if any(item.disputed for _, item in standing):
            disputed.add(rows[-1].number)
    if replaced.count:
        table.warn(f"left out {replaced.rows('an annotation that another of its text replaces')}.")
    if disputed.count:
        table.warn(f"took the majority's answer, or on a tie the last, in {disputed.rows('a disagreement')}.")
    _unwrap_lists(rows, answers or table.names, answers)
    return rows


def _standing(verdicts: list[Verdict]) -> list[Verdict]:
    """Choose the verdicts on one text that count, the latest first."""
    judged = sorted((x for x in verdicts if x[1].unlabelled in ("", REJECTED)), key=lambda x: x[1].when)
    judged = [x for x in judged if x[1].final] or judged
    passes = _voted_passes([x for x in judged if x[1].is_pass])
    standing = [x for i, x in enumerate(passes) if not any(_supersedes(y[1], x[1]) for y in passes[i + 1 :])]
    questions: dict[str, dict[str, Verdict]] = {}
    for row, item in judged:
        if not item.is_pass:
            latest = questions.setdefault(item.about, {})
            latest.pop(item.who, None)  # so that the annotators stay in the order of their last answers
            latest[item.who] = row, item
    for latest in questions.values():
        opinions = [repr((item.fields, item.answers, item.unlabelled)) for _, item in latest.values()]
        row, item = dict(zip(opinions, latest.values(), strict=True))[majority(opinions)]
        standing.append((row, item._replace(disputed=item.disputed or len(set(opinions)) > 1)))
    order = {id(row): place for place, (row, _) in enumerate(judged)}
    return sorted(standing, key=lambda x: -order[id(x[0])]) or verdicts[:1]


def _voted_passes(passes: list[Verdict]) -> list[Verdict]:
    """Vote on each span where three or more annotators did one job, which shows in a span that most gave."""
    latest = {item.who: item for _, item in passes if not item.unlabelled}
    if len(latest) < 3 or len({item.about for item in latest.values()}) > 1:
        return passes
    marks = [
        [{key: x.get(key) for key in ("start", "end", "label")} for x in item.answers.get("spans", ())]
        for item in latest.values()
    ]
    if not majority(marks):
        return passes
    row, item = next(x for x in reversed(passes) if not x[1].unlabelled)
    item = voted(item, {"spans": marks})
    row.cells |= item.answers
    return [(row, item)]


def _supersedes(later: Item, earlier: Item) -> bool:
    """True if a later pass corrects an earlier one, by marking a label again in the same task.

    Any other pass adds to the earlier.
    """
    labels = [{str(x.get("label")) for own in y.answers.values() for x in own} for y in (later, earlier)]
    return later.about == earlier.about and bool(labels[0] & labels[1])


def _merged(standing: list[Verdict], asked: set[str]) -> Row:
    """Join the labels or spans that were accepted. `asked` are the labels that got a yes or a no."""
    if not (accepted := [x for x in standing if not x[1].unlabelled]):
        row = standing[0][0]
        if asked and asked <= {item.about for _, item in standing if item.unlabelled == REJECTED}:
            row.cells["label"], row.unlabelled, row.submitted = [], "", True
        return row
    row = min((row for row, _ in accepted), key=lambda row: row.number)
    row.partial = all(item.partial for _, item in accepted)
    for name in {name for _, item in accepted for name in item.answers} if len(accepted) > 1 else ():
        values = [x for _, item in accepted for x in item.answers.get(name) or ()]
        with suppress(KeyError, TypeError, ValueError):  # a faulty span is reported when it is read
            values = without_overlaps(values) if holds_spans(values) else values
        row.cells[name] = values[::-1]
    return row


def _unwrap_lists(rows: list[Row], names: list[str], answers: list[str]) -> None:
    """Unwrap the answers' lists where no row has two labels, and give submitted rows empty span lists."""
    done = [row for row in rows if not row.unlabelled]
    for name in names:
        if any(holds_spans(row.cells.get(name)) for row in done):
            for row in done:  # a text that was submitted with no span has none
                row.cells[name] = row.cells.get(name) or []
        elif name in answers:
            given = (row.cells[name] for row in done if row.cells[name] or not row.submitted)
            if not any(isinstance(only(cell), list) for cell in given):
                for row in rows:  # tools write a list even where no row has more than one label
                    row.cells[name] = as_cell(only(row.cells[name] or ""))
