"""The folder `MODEL.run`, which keeps what tells of the user's rows out of a model that may be published."""

import io
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from zhima.errors import ModelError
from zhima.storage.files import INCOMING, move_into, remove, write_atomically
from zhima.storage.json_files import check_version
from zhima.storage.permissions import EVERYONE, Audience
from zhima.text.learned import Keys

RECORD_VERSION = 2  # version 1 has only the hashes of exact copies, and reads as it is
SETTINGS, METRICS, REPORT = "run.toml", "metrics.jsonl", "report.html"
EVENTS = "events.out.tfevents.*.zhima"
RUN_MARK = "# The settings of a zhima run."  # the first line of a run.toml that is ours to replace
PAGE_MARK = b'<meta name="generator" content="zhima">'
STATES = "checkpoints/step-" + "[0-9]" * 8 + "*"
_RECORDS = "[0-9a-f]" * 32 + ".npz"


class Record(NamedTuple):
    """What a model was trained on."""

    digest: str  # of all the data
    learned: Keys  # the fingerprints of the inputs that it, or a model that it came from, has learned
    audience: Audience = EVERYONE  # who may read it, and so a copy of it


def run_folder(model: Path) -> Path:
    folder = Path(os.path.abspath(model)) if model.name in ("", "..") else model  # noqa: PTH100
    return folder.parent / f"{folder.name}.run"


def holds_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() and (folder / SETTINGS).read_bytes().startswith(RUN_MARK.encode())


def is_foreign_page(page: Path) -> bool:
    """True if something is at this path that is not a page that zhima wrote."""
    if not page.is_file():
        return page.exists()
    with page.open("rb") as file:
        return PAGE_MARK not in file.read(1024)


def read_record(model: Path, run: str | None) -> Record | None:
    """Read what a model was trained on. Returns None if the model has been moved without its run folder."""
    paths = (
        run_folder(x) / inner / f"{run}.npz" for x in (model, model.resolve()) for inner in (INCOMING, "")
    )
    if not (path := next(filter(os.path.isfile, paths), None)):
        return None
    try:
        with np.load(path) as stored:
            check_version(int(stored["format_version"]), RECORD_VERSION, path)
            return Record(str(stored["digest"]), stored["learned"], Audience.of([path]))
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        raise ModelError(f"{path} is damaged. The model works without it, so delete it.") from None


def write_record(folder: Path, run: str, record: Record) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, format_version=RECORD_VERSION, digest=record.digest, learned=record.learned)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / f"{run}.npz", buffer.getvalue())


def copy_record(model: Path, run: str | None, record: Record | None) -> None:
    """Store the source's record beside a copy or an export, which has learned the same rows."""
    if run and record:
        with record.audience.keeping(run_folder(model)):
            write_record(run_folder(model), run, record)


def settle(model: Path, run: str | None) -> None:
    """Replace the old run's files with those of `run`, once its model has replaced the old one."""
    folder, record = run_folder(model), f"{run}.npz"
    if (folder / INCOMING / record).exists():
        delete_run_files(folder)
        move_into(folder / INCOMING, folder, last=record)


def delete_run_files(folder: Path) -> None:
    """Delete a run's checkpoints, records, TensorBoard events and report."""
    forget_states(folder)
    for path in (*folder.glob(_RECORDS), *folder.glob(EVENTS)):
        path.unlink()
    if not is_foreign_page(folder / REPORT):
        remove(folder / REPORT)


def forget_states(folder: Path) -> None:
    """Delete a run's checkpoints."""
    for path in folder.glob(STATES):
        shutil.rmtree(path)
    with suppress(OSError):  # it is absent, or holds something of the user's
        (folder / "checkpoints").rmdir()


def migrate(model: Path) -> None:
    """Move a run's files out of the model folder, which held them up to format version 2."""
    for inner in ("", INCOMING):
        old, new = model / inner, run_folder(model) / inner
        if holds_run(old):
            new.mkdir(parents=True, exist_ok=True)
            for state in old.glob(STATES):  # perhaps to another disk
                move_into(state, new / "checkpoints" / state.name, move=shutil.move)
            forget_states(old)
            for name in (METRICS, REPORT, SETTINGS):
                if (old / name).exists() and not (name == REPORT and is_foreign_page(old / name)):
                    shutil.move(old / name, new / name)
