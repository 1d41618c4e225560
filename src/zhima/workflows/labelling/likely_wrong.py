"""The sheet of rows whose labels may be wrong, which a run leaves in its folder."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from zhima.console import note, warn
from zhima.storage.checksums import checksum
from zhima.tasks.reader import Labelled
from zhima.workflows.labelling.sheets import SheetRow, sheet_records, write_records

_FIRST_NAME = "likely-wrong.xlsx"

# A row, the model's guess, and 1 minus the probability of the row's own label.
Suspect = tuple[int, str, float]


def sheet_path(folder: Path, data: Labelled[Any]) -> Path:
    """Find the first name that is free, or holds a sheet that was neither edited nor read by this run."""
    read = {Path(path).expanduser().resolve() for path in data.paths}
    first = folder / _FIRST_NAME
    paths = (first.with_stem(f"{first.stem}-{number}") if number > 1 else first for number in count(1))
    return next(x for x in paths if not x.exists() or (_is_unedited(x) and x.resolve() not in read))


def write_sheet(
    folder: Path, data: Labelled[Any], suspects: Sequence[Suspect], labels: Sequence[str]
) -> None:
    """Write the suspects in place of an earlier list. The model is saved by now, so a failure only warns."""
    path = sheet_path(folder, data)
    rows = [
        SheetRow(data.inputs[i], data.places[i], data.labels[i], {"guess": guess, "doubt": round(doubt, 4)})
        for i, guess, doubt in suspects
    ]
    try:
        path.unlink(missing_ok=True)
        _checksum_path(path).unlink(missing_ok=True)
        if rows:
            write_records(path, data, sheet_records(data, rows), labels)
            _checksum_path(path).write_text(checksum(path), encoding="utf-8")
            note(f"Rows that may have a wrong label: {len(rows):,}. They are in {path}, the likeliest first.")
    except OSError as error:
        warn(f"Cannot write {path}: {error.strerror}. The report has the likeliest wrong labels.")


def _checksum_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.sum")


def _is_unedited(path: Path) -> bool:
    try:
        return _checksum_path(path).read_bytes() == checksum(path).encode()
    except OSError:
        return False
