"""The columns that zhima adds to the user's own in a sheet, and finding them again."""

from collections.abc import Collection, Iterable

# In the order of a sheet. Only `file` comes before `row`, and every sheet has `row` and `guess`.
SHEET_COLUMNS = {
    "file": "the file that the row is from, if there were several",
    "row": "its row or line there",
    "guess": "the model's label",
    "picked_by": "`model`, or `chance` for the random rows that give an honest score",
    "doubt": "one less the chance of the row's own label",
    "label_was": "the label as the sheet was written, which shows whether it has been changed",
}


def free_title(name: str, taken: Collection[str]) -> str:
    """Title one of zhima's columns, with as many underscores in front as keep it apart from the user's."""
    while name in taken:
        name = f"_{name}"
    return name


def plain_name(title: str) -> str:
    """Reduce a column's title to the name that it would have in SHEET_COLUMNS."""
    return title.lstrip("_").casefold()


def find_sheet_columns(header: Iterable[object]) -> dict[str, str]:
    """Find the title of each of zhima's columns. There are none unless the header is laid out as a sheet's.

    They follow the user's columns, so of two with one name, the later is zhima's.
    """
    titles = list(map(str, header))
    position = {plain_name(title): i for i, title in enumerate(titles)}
    if position.keys() >= {"row", "label_was"}:  # no other file has these, so the user may have moved them
        return {name: titles[position[name]] for name in SHEET_COLUMNS if name in position}
    if (row := position.get("row")) is None or position.get("guess", -1) < row:
        return {}
    return {
        name: titles[i]
        for name in SHEET_COLUMNS
        if (i := position.get(name)) is not None and (i == row - 1 if name == "file" else i >= row)
    }


def is_list_of_suspects(added: Collection[str]) -> bool:
    """True if a sheet with these columns of zhima's lists likely wrong labels, rather than rows to label."""
    return "doubt" in added or "label_was" in added
