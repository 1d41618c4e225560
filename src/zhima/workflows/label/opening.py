"""Checking what `zhima label` was given, and opening its session."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zhima.checkpoints.source import find
from zhima.errors import SettingsError
from zhima.pages.commands import files_of
from zhima.readers.reading import Reading
from zhima.storage.manifest import Manifest
from zhima.storage.permissions import Audience
from zhima.text.tags import OUTSIDE, parse
from zhima.workflows.label.desk import Desk
from zhima.workflows.label.session import Session
from zhima.workflows.label.store import LabelStore, only_writer
from zhima.workflows.labelling.descriptions import read_descriptions
from zhima.workflows.labelling.files import read_files
from zhima.workflows.labelling.label_file import LABEL_KEYS, is_label_file, read_label_file
from zhima.workflows.labelling.sampling import check_task


@contextmanager
def open_desk(
    files: Sequence[str], out: Path, reading: Reading, labels: str | None, model: str | None
) -> Iterator[Desk]:
    """Check the arguments, lock `out`, read the files, and yield the session's `Desk`."""
    path = out.expanduser().resolve()
    sources = [
        file for file in files if not (Path(file).expanduser().resolve() == path and is_label_file(file))
    ]
    _check_out(out, path, sources)
    with only_writer(path):
        descriptions = {} if labels is None else read_descriptions(labels)
        manifest = (find(model).manifest() if model else None) or Manifest()
        earlier = read_label_file(path)[0] if path.exists() else None
        if earlier and reading.task not in (None, earlier):
            raise SettingsError(f"{out} has labels for {earlier}. Leave out --task, or choose another --out.")
        task = reading.task or earlier or (manifest.task if manifest.task in LABEL_KEYS else None)
        given = sources[0] if len(sources) == 1 else list(map(Path, sources))
        data = read_files(
            given, reading.model_copy(update={"task": task}), descriptions, may_lack_labels=True
        )
        check_task(data.task, "label")
        if any(getattr(label, "scheme", "marked") != "marked" for label in data.labels):
            raise SettingsError(f"label marks entities, and the tags of {data.name} are for each word.")
        if manifest.task == data.task and manifest.scheme not in (None, "marked"):
            raise SettingsError(f"label marks entities, and the tags of {model} are for each word.")
        store = LabelStore(path, data.task, Audience.of(sources))
        store.refresh()
        if not path.exists():
            store.save({})  # so that a folder that cannot be written is found at once
        offered = dict.fromkeys(_labels_of(manifest) if manifest.task == data.task else (), "") | descriptions

        def command(used: list[str]) -> str:
            # After a label was renamed, the old list would bring its name back.
            described = labels if data.task == "classify" and {*used} <= {*descriptions} else None
            return _train_command(sources, out, reading, described)

        yield Desk(Session(data, store, offered), command)


def _check_out(out: Path, path: Path, sources: Sequence[str]) -> None:
    if out.suffix.lower() != ".jsonl" or path.is_dir():
        raise SettingsError("--out is the file that keeps the labels, and its name ends in .jsonl.")
    if not sources:
        raise SettingsError("Give the file of texts to label, besides --out.")
    if path.exists() and path.stat().st_size and not is_label_file(path):
        raise SettingsError(
            f"{out} exists, and is not a file of `zhima label`. Choose another --out. To start from its "
            "labels, give it as one of the files."
        )


def _labels_of(manifest: Manifest) -> list[str]:
    if manifest.task != "tag":
        return list(manifest.labels)
    return [parse(tag, "marked")[1] for tag in manifest.labels if tag != OUTSIDE]


def _train_command(sources: Sequence[str], out: Path, reading: Reading, labels: str | None) -> str:
    flags = ["--labels", labels] if labels else []
    for name, value in reading.model_dump(exclude_defaults=True, exclude={"task"}).items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags += [
                word for x in (value if isinstance(value, tuple) else [value]) for word in (f"--{flag}", x)
            ]
    return shlex.join(
        ["zhima", "train", *files_of(list(sources)), *files_of(out), *flags, "--out", "runs/model"]
    )
