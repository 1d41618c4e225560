"""The sheet of rows whose labels may be wrong, which a run leaves in its folder."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from zhima.console import note, warn
from zhima.storage.checksums import checksum
from zhima.tasks.reader import Labelled
from zhima.workflows.labelling.sheets import sheet_row, write_rows

SHEET = "likely-wrong.xlsx"

Suspect = tuple[int, str, float]  # a row, a guess, and one less the chance of the row's own label


def write_sheet(
    folder: Path, data: Labelled[Any], suspects: Sequence[Suspect], labels: Sequence[str]
) -> None:
    """The model is saved by now, so a failure here does not fail the run."""
    try:
        _replace_sheet(folder / SHEET, data, suspects, labels)
    except OSError as error:
        warn(f"Cannot write {folder / SHEET}: {error.strerror}. The report has the likeliest wrong labels.")


def _replace_sheet(
    path: Path, data: Labelled[Any], suspects: Sequence[Suspect], labels: Sequence[str]
) -> None:
    """One that has been edited since it was written holds the user's work, so it is moved aside."""
    seal = path.with_name(f".{SHEET}.sum")
    if path.exists() and not (seal.exists() and seal.read_text(encoding="utf-8") == checksum(path)):
        free = next(x for i in count(1) if not (x := path.with_stem(f"{path.stem}-edited-{i}")).exists())
        note(f"{path} has been edited, so it is now {path.rename(free)}.")
    path.unlink(missing_ok=True)
    if not suspects:
        return
    rows = [
        sheet_row(data, data.inputs[i], data.places[i], data.labels[i], guess=guess, doubt=round(doubt, 4))
        for i, guess, doubt in suspects
    ]
    write_rows(path, data, rows, labels)
    seal.write_text(checksum(path), encoding="utf-8")
    note(f"Rows that may have a wrong label: {len(rows):,}. They are in {path}, the likeliest first.")
