"""The two sheets that `zhima cluster` writes, and finding them again after a person has worked on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from zhima.errors import DataError
from zhima.readers.table import Table

ROWS_SHEET, GROUPS_SHEET = "rows", "groups"
GROUP, LABEL = "group", "label"
TYPICAL_TITLES = "typical text 1", "typical text 2", "typical text 3"
GROUP_TITLES = GROUP, LABEL, "size", "keywords", *TYPICAL_TITLES


class ClusterSheets(NamedTuple):
    rows: str
    groups: str


def title_key(title: object) -> str:
    return str(title).strip().casefold()


def find_cluster_sheets(file: str, tops: Mapping[str, Sequence[Sequence[object]]]) -> ClusterSheets | None:
    """Find the sheets by their names, or if they were renamed, by their columns.

    `tops` has each sheet's first rows, since someone may have put a heading above the columns' titles.
    """
    titles = {name: {title_key(cell) for row in top for cell in row} for name, top in tops.items()}
    named = {title_key(name): name for name in tops}
    rows, groups = named.get(ROWS_SHEET), named.get(GROUPS_SHEET)
    if not (rows and groups and titles[groups] >= {GROUP, LABEL}):
        found = [name for name in tops if titles[name] >= {"keywords", TYPICAL_TITLES[0]}]
        groups = groups if groups in found else next(iter(found), None)
    if groups is None:
        return None
    if rows is None:
        others = [name for name in tops if name != groups and titles[name]]
        others = [name for name in others if GROUP in titles[name]] or others
        if len(others) != 1:
            raise DataError(
                f"it has the groups of `zhima cluster`, and no sheet '{ROWS_SHEET}' with their texts. "
                "Give that sheet its name back, or cluster the file again.",
                file,
            )
        (rows,) = others
    return ClusterSheets(rows, groups)


def group_column(table: Table) -> str | None:
    """Find the column of group numbers.

    The user may have a `Group` of their own, so zhima's spelling wins.
    """
    alike = (name for name in table.names if title_key(name) == GROUP)
    return GROUP if GROUP in table.names else next(alike, None)


def set_groups_aside(table: Table) -> None:
    """Hide the groups' numbers from the search for texts and labels, unless a flag asks for them."""
    if table.is_clustered and (column := group_column(table)):
        if table.names == [column]:
            raise table.error(f"{table.format} has its groups, and no texts. Put their column back.")
        table.group_column = column
        table.hide([column])
