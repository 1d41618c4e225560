"""What labelling tools and chat models' trainers export, as plain columns that every task can read."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from zhima.readers.cells import is_number, number, structured
from zhima.readers.chats import is_chat, read_chat
from zhima.readers.names import is_label_name, is_text_name
from zhima.readers.spans import first_of, holds_spans, records_in, span_record
from zhima.readers.table import Cells, JsonNumber, Row, Table, cells_of
from zhima.readers.verdicts import NOT_YET, REJECTED, SKIPPED, Item, only, settle, voted

_DOCCANO = {"label", "labels", "annotations", "entities", "cats"}


class Tool(NamedTuple):
    """An export format: `wrote` recognises one of its rows, and `read` converts it."""

    name: str
    wrote: Callable[[Cells], object]
    read: Callable[[Cells], Item]
    share: float = 0  # of the rows that must look like its own, where an ordinary row could


def _is_label_studio_task(cells: Cells) -> bool:
    marked = cells.keys() & {"annotations", "completions", "predictions"} and "text" not in cells
    return isinstance(cells.get("data"), Mapping) and bool(marked or cells.keys() <= {"id", "data", "meta"})


def _label_studio(cells: Cells) -> Item:
    if (given := cells.get("annotations", cells.get("completions"))) is None:  # a task to be imported
        return Item(cells["data"], unlabelled="" if any(map(is_label_name, cells["data"])) else NOT_YET)
    if not (done := [x for x in records_in(given) if not (x.get("was_cancelled") or x.get("skipped"))]):
        return Item(cells["data"], unlabelled=SKIPPED if given else NOT_YET)
    latest: dict[str, dict[str, Any]] = {}  # each annotator's answers, the last to answer last
    for annotation in sorted([x for x in done if x.get("ground_truth") is True] or done, key=_timestamp):
        latest.pop(who := str(annotation.get("completed_by")), None)
        latest[who] = _studio_answers(annotation)
    given = {name: [x.get(name, []) for x in latest.values()] for own in latest.values() for name in own}
    return voted(Item(cells["data"], submitted=True, several=_allows_several(cells, given)), given)


def _allows_several(cells: Cells, questions: Collection[str]) -> bool | None:
    """Return True if the question allows several choices, or None if that is not known.

    The export lacks the question's settings, but any answer, draft or prediction may show them.
    """
    tries = (x for name in ("annotations", "drafts", "predictions") for x in records_in(cells.get(name)))
    values = (result.get("value") or {} for x in tries for result in records_in(x.get("result")))
    several = any(len(x.get("choices") or ()) > 1 and "start" not in x for x in values)
    return True if several and len(questions) < 2 else None


def _studio_answers(annotation: Mapping[str, Any]) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    for result in records_in(annotation.get("result")):
        name, value = result.get("from_name", "label"), result.get("value") or {}
        if "start" in value and "labels" in value:  # and not a question about that span
            answers.setdefault(name, []).append(value)
        elif (answer := _answer(value)) is not value:
            answers[name] = answer
    return answers


def _label_studio_flat(cells: Cells) -> Item:
    """Read a row of Label Studio's JSON-MIN or CSV export.

    These have a row for each annotation, and do not say which columns are answers.
    """
    score = "|agreement" if is_number(str(cells.get("agreement"))) else ""  # a question may have that name
    own = _without(cells, f"id|annotation_id|annotator|(cre|upd)ated_at|lead_time|was_cancelled{score}")
    cancelled = str(cells.get("was_cancelled")).lower() == "true"
    why = SKIPPED if cancelled else "" if cells.get("annotation_id") else NOT_YET
    item = Item({name: _answer(x) for name, x in own.items()}, {}, why, submitted=True)
    return item._replace(key=cells.get("id"), when=_timestamp(cells), who=str(cells.get("annotator")))


def _answer(cell: Any) -> Any:
    """Take an answer out of Label Studio's wrapping, if it has any."""
    value = only(structured(cell))
    if not isinstance(value, Mapping) or "start" in value:
        return cell
    if "taxonomy" in value:
        return only(["/".join(path) for path in value["taxonomy"]])
    return next((only(value[x]) for x in ("choices", "rating", "number", "text") if x in value), cell)


def _is_prodigy(cells: Cells) -> bool:
    marked = cells.keys() & {"_input_hash", "label", "spans", "accept"}
    return bool(marked) and cells.get("answer") in ("accept", "reject", "ignore")


def _prodigy(cells: Cells) -> Item:
    hidden = (
        "_.*|answer|accept|label|spans|tokens|options|score|priority|meta|config|flagged|versions|sessions"
    )
    why = {"accept": "", "reject": REJECTED}.get(cells.get("answer", ""), SKIPPED)
    view = cells.get("view_id") or cells.get("_view_id")  # a review has the first
    item = Item(
        _without(cells, f"{hidden}|view_id"),
        unlabelled=why,
        submitted=True,
        key=cells.get("_input_hash"),
        when=_timestamp(cells),
        who=str(first_of(cells, ("_annotator_id", "_session_id"))),
        final=cells.get("_view_id") == "review",
    )
    if "options" in cells or "accept" in cells:
        style = (structured(cells.get("config")) or {}).get("choice_style")
        several, options = (
            style and style == "multiple",
            [x.get("id") for x in records_in(cells.get("options"))],
        )
        about = str(sorted(map(str, options))) if several else ""
        return item._replace(
            answers={"accept": structured(cells.get("accept")) or []}, several=several, about=about
        )
    if cells.get("label") and view not in ("ner", "ner_manual", "spans_manual"):
        return item._replace(answers={"label": [cells["label"]]}, about=str(cells["label"]), yes_or_no=True)
    spans = records_in(cells.get("spans"))
    kept = [x for x in spans if x.get("answer", "accept") == "accept"]
    item = item._replace(answers={"spans": kept}, unlabelled=why or (REJECTED if spans and not kept else ""))
    # ner.teach asks about one span that a model proposed. Its early exports name no view, and rank the span.
    if spans and (view == "ner" or (not view and "rank" in spans[0])):
        return item._replace(about=str([(x["start"], x["end"], x["label"]) for x in spans]), partial=True)
    return item._replace(about=str(cells.get("_task_hash")), is_pass=not item.final)


def _is_doccano(cells: Cells) -> bool:
    """True if doccano wrote the row.

    Its middle versions add no column of their own, so only their exact layout counts.
    """
    bare = cells.keys() in ({"id", "text", "label"}, {"id", "data", "label"})
    marked = cells.keys() >= {"id", "text"} and cells.keys() & {"Comments", "annotation_approver"}
    numbered = isinstance(cells.get("id"), JsonNumber) and isinstance(cells.get("label"), list)
    return bool(marked and cells.keys() & _DOCCANO) or (bare and numbered)


def _doccano(cells: Cells) -> Item:
    """Read a row of doccano's.

    It also exports rows that nobody has opened, and its CSV joins labels with #.
    """
    answers = {name: structured(x) for name, x in cells.items() if name in _DOCCANO}
    for name, x in answers.items():
        if isinstance(x, str) and re.fullmatch(r"[^#]+((?<=\S)#(?=\S)[^#]+)+", x):
            answers[name] = x.split("#")
        elif name == "annotations" and not holds_spans(x):
            answers[name] = [y.get("label", y.get("text")) for y in records_in(x)]
        elif name == "cats":
            answers[name] = x or ""
    own = _without(cells, "|".join(["id|Comments|relations|meta|annotation_approver", *_DOCCANO]))
    return Item(own, answers, "" if any(answers.values()) else NOT_YET)


def _argilla_responses(cells: Cells) -> dict[str, list[Mapping[str, Any]]]:
    """Collect Argilla's responses by question: nested, flattened, or in a FeedbackDataset's columns."""
    nested = cells.get("responses") if isinstance(cells.get("fields"), Mapping) else None
    given = {name: records_in(x) for name, x in nested.items()} if isinstance(nested, Mapping) else {}
    for response in records_in(nested) if isinstance(nested, list) else ():
        for name, x in (response.get("values") or {}).items():
            given.setdefault(name, []).append({**x, "status": response.get("status")})
    for name, cell in cells.items():
        if name.endswith(".responses") and isinstance(values := structured(cell), list):
            statuses = structured(cells.get(f"{name}.status")) or [None] * len(values)
            given[name.removesuffix(".responses")] = records_in({"value": values, "status": statuses})
        elif "external_id" in cells and any(x.keys() >= {"user_id", "value"} for x in records_in(cell)):
            given[name] = records_in(cell)
    return given


def _is_argilla(cells: Cells) -> bool:
    nested = "responses" in cells and isinstance(cells.get("fields"), Mapping)
    return nested or bool(_argilla_responses(cells)) or any(x.endswith(".suggestion.agent") for x in cells)


def _argilla(cells: Cells) -> Item:
    # A nested export does not say which responses are drafts or discarded, but their record is pending.
    final = ("submitted",) if cells.get("status") == "pending" else ("submitted", None)
    given = _argilla_responses(cells)
    values = {name: [x.get("value") for x in own if x.get("status") in final] for name, own in given.items()}
    values = {name: own for name, own in values.items() if own}
    hidden = r"(_server_|external_)?id|status|metadata|(inser|upda)ted_at|.*[.-](responses|suggestion).*"
    own = cells.get("fields") or {name: x for name, x in _without(cells, hidden).items() if name not in given}
    why = "" if values else SKIPPED if any(given.values()) else NOT_YET
    several = any(isinstance(x, list) for answers in values.values() for x in answers)
    return voted(Item(own, unlabelled=why, submitted=True, several=several), values)


def _argilla_1(cells: Cells) -> Item:
    annotation, status = structured(cells.get("annotation")), cells.get("status")
    why = SKIPPED if status == "Discarded" else "" if annotation or status == "Validated" else NOT_YET
    several = str(cells.get("multi_label")).lower() == "true" or isinstance(annotation, list)
    own = structured(cells.get("inputs")) or {"text": cells.get("text")}
    return Item(own, {"annotation": annotation}, why, submitted=True, several=several)


def _spacy_annotations(cells: Cells) -> Mapping[str, Any]:
    """Return the annotations of a spaCy row, which is an object, or a text and an object."""
    return cells["2"] if isinstance(cells.get("2"), Mapping) else cells


def _spacy(cells: Cells) -> Item:
    marks = _spacy_annotations(cells)
    own = _without(cells, "cats|entities") if marks is cells else {"text": cells["1"]}
    cats = structured(marks.get("cats")) or {}
    chosen = [name for name, x in cats.items() if x is True or (number(str(x)) or 0) >= 0.5]
    spans = {"entities": marks["entities"]} if holds_spans(marks.get("entities")) else {}
    return Item(own, {"cats": chosen if cats else "", **spans}, "" if cats or spans else NOT_YET)


def _cluener(cells: Cells) -> Item:
    """Read a row of CLUENER.

    Here and in CMeEE's first version a span's end is inclusive, so the length is taken from its text.
    """
    if not isinstance(label := cells.get("label"), Mapping):
        return Item(_without(cells, "label"), unlabelled=NOT_YET)
    spans = [span_record(at, text, kind) for kind, x in label.items() for text in x for at, _ in x[text]]
    return Item(_without(cells, "label"), {"label": spans})


def _is_cmeee(cells: Cells) -> bool:
    return any(x.keys() >= {"start_idx", "entity", "type"} for x in records_in(cells.get("entities")))


def _cmeee(cells: Cells) -> Item:
    spans = [span_record(x["start_idx"], x["entity"], x["type"]) for x in records_in(cells.get("entities"))]
    return Item(_without(cells, "entities"), {"entities": spans}, "" if "entities" in cells else NOT_YET)


def _is_dataturks(cells: Cells) -> bool:
    return "content" in cells and any("points" in x for x in records_in(cells.get("annotation")))


def _dataturks(cells: Cells) -> Item:
    marks = [(point, x["label"]) for x in records_in(cells.get("annotation")) for point in x["points"]]
    spans = [span_record(point["start"], point["text"], label) for point, label in marks]
    return Item({"text": cells["content"]}, {"annotation": spans}, "" if spans else NOT_YET)


def _is_translation(cells: Cells) -> bool:
    return _holds(cells.get("translation"), str) and not any(
        is_text_name(x) or is_label_name(x) for x in cells
    )


def _holds(value: object, *kinds: Any) -> bool:
    """True if it is an object whose values are of the first kind, theirs of the second, and so on."""
    inner = value.values() if isinstance(value, Mapping) else ()
    return bool(inner) and all(
        isinstance(x, kinds[0]) and (not kinds[1:] or _holds(x, *kinds[1:])) for x in inner
    )


TOOLS = (
    Tool("Label Studio", _is_label_studio_task, _label_studio, 0.5),
    Tool("Label Studio", lambda x: x.keys() >= {"annotation_id", "annotator"}, _label_studio_flat),
    Tool("Prodigy", _is_prodigy, _prodigy, 0.7),
    Tool("Argilla", lambda x: x.keys() >= {"annotation", "annotation_agent"}, _argilla_1),
    Tool("Argilla", _is_argilla, _argilla),
    Tool(
        "spaCy",
        lambda x: _holds(structured(_spacy_annotations(x).get("cats")), int | float | JsonNumber),
        _spacy,
    ),
    Tool("CLUENER", lambda x: _holds(x.get("label"), Mapping, list), _cluener),
    Tool("CMeEE", _is_cmeee, _cmeee),
    Tool("doccano", _is_doccano, _doccano),
    Tool("Dataturks", _is_dataturks, _dataturks),
    Tool("chat", is_chat, read_chat, 0.5),
    Tool("Hugging Face", _is_translation, lambda x: Item(x["translation"]), 0.5),
)


def unwrap(table: Table) -> None:
    """Convert a labelling tool's export to plain columns, if the table is one.

    Only the user's own columns and the answers are left in `names`. A flag can still name any other.
    """
    found = (x for x in TOOLS if sum(bool(x.wrote(y)) for y in table.sample) > x.share * len(table.sample))
    if not (tool := next(found, None)):
        return
    names, answers = dict[str, None](), dict[str, None]()

    def read(row: Row) -> tuple[Row, Item]:
        item = Item({})
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            item = tool.read(row.cells)
            own, given = cells_of(item.fields), cells_of(item.answers)
            names.update(dict.fromkeys(own))
            answers.update(dict.fromkeys(given))
            cells, original = row.cells | own | given, row.original or row.cells
            row = Row(row.number, cells, original, row.error, item.unlabelled, item.submitted)
            return row, item._replace(answers=given)
        error = row.error or table.error(f"this row is not as {tool.name} writes them.", row.number)
        if table.wanted.labels:
            raise error
        return Row(row.number, row.cells, row.original, error), item

    pairs = map(read, table.rows)
    table.take(settle(table, list(pairs), [*answers]) if table.wanted.labels else (x for x, _ in pairs))
    table.tool, table.has_header = tool.name, True
    table.names, table.answers = list(names | answers), list(answers)


def _without(cells: Cells, bookkeeping: str) -> Cells:
    return {name: x for name, x in cells.items() if not re.fullmatch(bookkeeping, name)}


def _timestamp(annotation: Mapping[str, Any]) -> str:
    return str(next(filter(None, map(annotation.get, ("updated_at", "created_at", "_timestamp"))), ""))
