"""Choosing the text and label columns: by the flags, the model's own columns, names, and contents."""

from collections.abc import Collection

from zhima.readers.cells import is_number
from zhima.readers.delimited import IN_PROSE
from zhima.readers.names import (
    all_by_name,
    by_name,
    is_id_name,
    is_label_name,
    is_text_name,
    name_key,
    named_pairs,
)
from zhima.readers.profiles import Profile, class_columns, profile
from zhima.readers.reading import WHOLE_LINE
from zhima.readers.refusals import inner_paths, no_labels_error, no_text_error, quoted, unclear
from zhima.readers.table import Table
from zhima.storage.manifest import Columns

_STANDARD = ("text", "text_pair", "tokens", "label")  # any model takes these names
_NO_PAIR = "the model takes a pair of texts, and no pair is clear", "--text-column and --pair-column"


def declared_label(table: Table) -> str | None:
    """Find the label column that a flag, the training file, a labelling tool or its own name points to."""
    trained, wanted = table.wanted.trained, table.reading.label_column
    if wanted is not None:
        if table.wanted.labels:
            return named_column(table, wanted, "--label-column")
        return find_column(table, wanted)
    if trained and table.has_header and (learnt := by_name(table.answers or table.names, [trained.label])):
        return learnt
    named = [name for name in table.names if is_label_name(name) and name not in table.reading.text_column]
    exact = [name for name in named if name_key(name) in ("label", "标签") and table.texts(name)]
    found = table.answers or ([] if table.tool else exact or named)
    return found[0] if len(found) == 1 else None


def choose_columns(table: Table, label: str | None = None, others: Collection[str] = ()) -> Columns:
    """Choose the text, pair and label columns, and warn of text that is left unused.

    `label` is the label column, if that is settled. `others` are columns that have some other role.
    """
    reading, (labelled, trained, *_) = table.reading, table.wanted
    text = text_columns(table)
    pair = None if reading.pair_column is None else named_column(table, reading.pair_column, "--pair-column")
    meant = declared_label(table)
    if (label := label or meant) in (*text, pair) and (reading.label_column is None or not label):
        label = None
    given = [name for name in (*text, pair, label) if name is not None]
    if len(set(given)) < len(given):
        raise unclear(table, "one column is named for two jobs", "--text-column and --label-column")
    if table.format.endswith(" lines") and not given:
        text, label = ("2",), "1"
    if len(table.names) == 1 and reading.label_column is None:
        label = None

    profiles = {name: profile(table, name) for name in table.names if name not in others}

    def free() -> dict[str, Profile]:
        return {name: x for name, x in profiles.items() if name not in (*text, pair, label)}

    if trained and table.has_header:
        text = text or all_by_name(free(), trained.text)
        pair = pair or by_name(free(), [trained.pair])
    could_be_lines = table.delimiter in tuple(IN_PROSE) and not (table.has_header or table.has_results)
    if not text and not labelled and could_be_lines:
        text, pair = _choose_headerless_texts(table, free(), pair)
    elif not text:
        count = (2 if trained.pair else 1) if trained else None
        first, *second = _choose_texts(table, free(), 1 if pair else count)
        text, pair = (first,), second[0] if second else pair
    elif trained and trained.pair and pair is None:
        (pair,) = _choose_texts(table, free(), 1, "--pair-column")
    if labelled and label is None and not others:
        label = _choose_label(table, free())

    columns = Columns(text=text, pair=pair, label=label if labelled else None)
    if trained:
        _check_trained(table, trained, columns)
    unused = [
        name
        for name, x in free().items()
        if x.filled
        and (
            (labelled and name == "text_pair")
            or (not trained and (x.prose or is_text_name(name)))
            or (not labelled and not table.has_header and not x.aside)
        )
    ]
    if unused and not reading.text_column:
        flags = "--text-column" if table.wanted.prose else "--text-column and --pair-column"
        table.warn(f"the text in {quoted(unused)} is not used. See {flags}.")
    return columns


def _choose_headerless_texts(
    table: Table, free: dict[str, Profile], pair: str | None
) -> tuple[tuple[str, ...], str | None]:
    """Choose the text and pair to predict, where no header shows that the commas separate columns."""
    found, trained = [name for name, x in free.items() if not x.aside], table.wanted.trained
    takes_two = trained.pair if trained else table.wanted.prose and len(found) == 2 < len(free)
    paired = bool(takes_two and not pair)
    remedy = f"If each line is one text, pass --text-column {WHOLE_LINE}."
    if len(found) != 1 + paired:
        flags = "--text-column and --pair-column" if paired else "--text-column"
        raise table.error(
            f"it has no header, and {table.delimiter!r} could separate columns or be part of the text. "
            f"{remedy} Otherwise give {flags} a number from 1 to {len(table.names)}."
        )
    if rest := [name for name in free if name not in found and free[name].words]:
        table.warn(f"column {quoted(rest)} is taken for IDs or labels, and is not used. {remedy}")
    return (found[0],), found[1] if paired else pair


def _check_trained(table: Table, trained: Columns, columns: Columns) -> None:
    """Warn if a guess replaces a column that the model was trained on. Refuse if a joined one is missing."""
    reading = table.reading
    if len(trained.text) > len(columns.text) and not reading.text_column:
        some_parts = any(find_column(table, name) for name in trained.text)
        standard = columns.text[0] in _STANDARD and not some_parts
        if not (standard if table.has_header else len(table.names) == 1):
            problem = f"the model was trained on {quoted(trained.text)} joined, and not all are found"
            raise unclear(table, problem, "--text-column (repeat it to join columns)")
        return
    for flag, given, before, now in (
        ("--text-column", reading.text_column, trained.text[0], columns.text[0]),
        ("--pair-column", reading.pair_column, trained.pair, columns.pair),
        ("--label-column", reading.label_column, trained.label, columns.label),
    ):
        guessed = table.has_header and not given and now not in (None, *_STANDARD)
        if guessed and before and not before.isdecimal() and name_key(before) != name_key(now or ""):
            table.warn(
                f"the model was trained on column '{before}', and '{now}' is used. {flag} picks another."
            )


def _choose_texts(
    table: Table, free: dict[str, Profile], count: int | None, flag: str = "--text-column"
) -> list[str]:
    """Choose the text column, or the two of a pair.

    `count` is how many the model takes, if that is settled.
    """
    if len(table.names) > 1:
        others = {x for x in free if is_label_name(x) or is_id_name(x) or x in table.answers}
        free = {name: x for name, x in free.items() if name not in others}
    text, pair = (by_name(free, [name]) for name in ("text", "text_pair"))
    if text and pair and free[pair].filled and count != 1:
        return [text, pair]
    if text and count != 2:
        return [text]
    if count != 1 and (both := _find_pair(table, free, certain=count == 2)):
        return both
    if count == 2:
        raise unclear(table, *_NO_PAIR)
    prose = [name for name, x in free.items() if x.prose]
    named = [name for name, x in free.items() if is_text_name(name) and (x.words or name == "tokens")]
    if len(named) > 1 and set(named) & set(prose):
        named = [name for name in named if name in prose]
    elif prose and all(name not in prose and free[name].distinct <= free[name].filled / 2 for name in named):
        named = []  # such as a `subject` that holds a few categories
    # Failing those, only short texts are left. They vary more than labels do.
    short = [name for name, x in free.items() if x.words or len(table.names) == 1]
    short.sort(key=lambda name: (free[name].distinct, free[name].words), reverse=True)
    found = named or prose or [x for x in short if free[x].distinct == free[short[0]].distinct]
    if flag == "--pair-column" and not (named or prose) and len(short) != 1:
        raise unclear(table, *_NO_PAIR)
    if len(found) == len(short) == 2 and not (named or prose) and free[found[0]].distinct < 10:
        table.warn(f"column '{found[0]}' is taken for the text. {flag} picks another.")
    elif len(found) > 1:
        problem = f"the text could be in {quoted(found)}"
        if count is None:
            problem += ". Repeat --text-column to join them"
            problem += "" if table.wanted.prose else ", or add --pair-column"
        raise unclear(table, problem, flag)
    elif not found:
        raise no_text_error(table, free, flag)
    return found[:1]


def _find_pair(table: Table, free: dict[str, Profile], certain: bool) -> list[str] | None:
    """Find the two columns of a text pair, or return None.

    Two columns of text may as well be a subject and a body, so under a header their names must say that they
    are a pair.
    """
    if not table.has_header:
        found = [name for name, x in free.items() if x.prose]
        if (
            not certain
            and len(found) == 2
            and min(free[x].filled for x in found) < 0.8 * free[found[0]].filled
        ):
            return None  # such as a title, and keywords that many rows lack
        if certain and len(found) != 2:
            found = [name for name, x in free.items() if not x.aside]
        return found if len(found) == 2 else None
    # An `answer` that repeats is a label.
    pairs = [pair for pair in named_pairs(free) if certain or not any(free[x].aside for x in pair)]
    return pairs[0] if len(pairs) == 1 else None


def _choose_label(table: Table, free: dict[str, Profile]) -> str:
    named = [] if table.tool else list(filter(is_label_name, free))
    found = table.answers or named or class_columns(table, free) or list(filter(is_label_name, free))
    found = [x for x in found if x in table.answers or not inner_paths(table, [x])]
    if table.has_header and len(table.sample) > 4 and not (table.answers or named or table.wanted.trained):
        found = [x for x in found if len(table.texts(x)) < len(table.sample) or free[x].distinct > 1]
    if len(found) > 1 and not (table.answers or named):
        found = _without_codes(table, found)
    if len(found) > 1:
        raise unclear(table, f"the label could be in {quoted(found)}", "--label-column")
    if not found or len(table.names) == 1:
        raise no_labels_error(table, free)
    return found[0]


def _without_codes(table: Table, names: list[str]) -> list[str]:
    """Keep only the column of label names, if the other columns just give those names numbers."""
    with_names = [name for name in names if not all(map(is_number, table.texts(name)))]
    rows = {tuple(str(cells.get(name)) for name in names) for cells in table.sample}
    one_to_one = all(len(set(column)) == len(rows) for column in zip(*rows, strict=True))
    return (
        with_names
        if len(with_names) == 1 and one_to_one and 2 < len(rows) <= len(table.sample) / 2
        else names
    )


def find_column(table: Table, wanted: str) -> str | None:
    """Find a column by its name, by its name in another case or spacing, or by its number from 1."""
    if wanted in table.names:
        return wanted
    alike = [name for name in table.names if name_key(name) == name_key(wanted)]
    numbered = wanted.isdecimal() and 0 < int(wanted) <= len(table.names)
    return alike[0] if len(alike) == 1 else table.names[int(wanted) - 1] if numbered else None


def named_column(table: Table, wanted: str, flag: str) -> str:
    """Find the column that `flag` names, or raise an error that lists the columns."""
    if (name := find_column(table, wanted)) is None:
        raise unclear(table, f"there is no column '{wanted}'", flag)
    return name


def text_columns(table: Table) -> tuple[str, ...]:
    return tuple(named_column(table, name, "--text-column") for name in table.reading.text_column)
