"""Finding the rows that a sheet was made from: by file and row number, checked against the text."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from zhima.storage.tables import unescape_formulas
from zhima.text.inputs import Input
from zhima.workflows.labelling.rows import FileRow

_COMPARED = 8000  # characters, which is well within what a cell of a workbook keeps

TextKey = tuple[str, ...]


def text_key(item: Input) -> TextKey:
    """Return a key that ignores differences in spaces, Unicode form, and a CSV file's guarding quotes."""
    texts = item.text, item.pair or "", *(item.choices or ())
    return tuple(" ".join(unicodedata.normalize("NFC", unescape_formulas(text)).split()) for text in texts)


def _prefix_key(item: Input) -> TextKey:
    return tuple(text[:_COMPARED] for text in text_key(item))


def find_sources(
    sheet: Sequence[FileRow],
    others: Iterable[FileRow],
    could_be: Callable[[FileRow, FileRow], bool] = lambda row, source: True,
) -> dict[FileRow, FileRow]:
    """Pair rows of a sheet with other rows, one to one. A row whose text is nowhere is left out.

    The files may have been renamed, sorted or edited since, so the text must agree, and the rest chooses
    among its copies. `could_be` says whether a source has the label that the sheet's row was made from.
    """
    starts = {row: _prefix_key(row.item) for row in sheet}
    wanted, copies = set(starts.values()), defaultdict[TextKey, list[FileRow]](list)
    numbered = defaultdict[tuple[TextKey, int | None], list[FileRow]](list)
    for other in others:
        if (start := _prefix_key(other.item)) in wanted:
            copies[start].append(other)
            numbered[start, other.origin.number].append(other)

    def similarity(row: FileRow, source: FileRow) -> tuple[int, ...]:
        cells, theirs = row.origin.cells or {}, source.origin.cells or {}
        same_cells = sum(str(cell) == str(theirs.get(name)) for name, cell in cells.items())
        return could_be(row, source), row.is_from(source), same_cells, row.item == source.item

    sources: dict[FileRow, FileRow] = {}
    taken: set[FileRow] = set()

    def take_best(row: FileRow, candidates: Iterable[FileRow]) -> None:
        if free := [source for source in candidates if source not in taken]:
            sources[row] = max(free, key=lambda source: similarity(row, source))
            taken.add(sources[row])

    # Rows that still have their old row numbers are matched first, so that no copy takes their source.
    for row in sheet:
        take_best(row, (x for x in numbered[starts[row], row.source_number] if could_be(row, x)))
    for row in sheet:
        if row not in sources:
            in_place = numbered[starts[row], row.source_number]
            take_best(row, (*in_place, *copies[starts[row]]))
    return sources
