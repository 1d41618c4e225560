"""Applying a sheet of likely wrong labels, in which only a changed cell is a correction."""

from zhima.console import note, warn
from zhima.readers.sheet_columns import is_list_of_suspects
from zhima.readers.table import RowTally
from zhima.workflows.labelling.matching import find_sources
from zhima.workflows.labelling.rows import FileRow, label_names


def lists_suspects(rows: list[FileRow]) -> bool:
    """True if these are the rows of a sheet of likely wrong labels."""
    return any(is_list_of_suspects(row.origin.added) for row in rows)


def apply_corrections(sheet: list[FileRow], rows: list[FileRow]) -> None:
    """Change the labels of the `rows` that the sheet corrects. A correction of no such row is added."""
    name, sources = sheet[0].origin.file, find_sources(sheet, rows, _had_its_label)
    if not sources:
        if rows:
            warn(f"{name} has no text of the other files, so each of its rows is used as it stands.")
        rows += sheet
        return
    relabelled, cleared, unmatched = 0, 0, RowTally("row")
    for row in sorted(sheet, key=lambda row: row.origin.number):
        source = sources.get(row)
        if not _is_changed(row, source):
            continue
        if source is None:
            unmatched.add(row.origin.number)
            rows.append(row)
        elif source.position < row.position or _had_its_label(row, source):  # else the later file wins
            source.label = row.label
            relabelled += row.label is not None
            cleared += row.label is None
    note(f"{name}: labels corrected: {relabelled:,}; cleared: {cleared:,}. Its other rows change nothing.")
    if unmatched.count:
        warn(
            f"{name} changes {unmatched.rows('a text that is in no other file')}, which now count as new "
            "rows. If a text was edited, correct its label in its own file."
        )


def _had_its_label(row: FileRow, source: FileRow) -> bool:
    """True if `source` has the label that the sheet's row was listed for."""
    if source.label is None:
        return False
    if old := row.added("label_was"):
        return label_names(source.label) == label_names(old)
    return label_names(source.label) != label_names(row.added("guess"))


def _is_changed(row: FileRow, source: FileRow | None) -> bool:
    """True if the user has changed the row's label. With no `label_was`, the source shows what it was."""
    old = row.added("label_was") or (source.label if source else None)
    if row.label is None or old is None:
        return row.label is not old
    if source and not (row.added("label_was") or _had_its_label(row, source)):
        return False  # the source has the guess by now, so it was corrected after the sheet was written
    return label_names(row.label) != label_names(old)
