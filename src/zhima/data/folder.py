"""A model folder's `zhima.json`, and replacing a folder so that it opens whole at every moment."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, ValidationError

from zhima.data.columns import Columns, TaskName
from zhima.errors import ModelError, explain
from zhima.text.tags import Scheme

FORMAT_VERSION = 2  # adds tasks to version 1, whose folders read as they are
EXPORT_VERSION = 1
MANIFEST = "zhima.json"
GRAPH, WEIGHTS, HEAD = "model.onnx", "model.onnx.data", "head.npz"
INCOMING = ".incoming"
RUN_MARK = "# The settings of a zhima run."  # the first line of a run.toml that is ours to replace
STATES = "checkpoints/step-" + "[0-9]" * 8 + "*"
_MODEL_FILES = (
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "words.json",
    GRAPH,
    WEIGHTS,
    HEAD,
)
_WRITTEN = "run.toml", "metrics.jsonl", *_MODEL_FILES, STATES

Pooling = Literal["first", "last", "mean", "max"]


class ClassifierInfo(BaseModel):
    """How a task's head gets from token states to scores."""

    model_config = ConfigDict(frozen=True)

    pooling: Pooling | None  # None scores each token
    dense: Literal["relu", "tanh"] | None = None  # the activation of a hidden layer, if there is one
    normalize: bool = False
    bias: bool = True


class Answering(BaseModel):
    """How a question's context is read, in tokens. The defaults are BERT's for SQuAD."""

    model_config = ConfigDict(frozen=True)

    window: PositiveInt = 384
    overlap: NonNegativeInt = 128
    longest_answer: PositiveInt = 30
    no_answer: bool | None = None  # whether training had unanswerable questions, if that is known


class Export(BaseModel):
    """What running a graph needs to know of the backbone that it came from."""

    model_config = ConfigDict(frozen=True)

    format_version: int = EXPORT_VERSION
    source: str
    window: PositiveInt
    reads_last: bool
    int8: bool

    def refusal(self, name: str) -> ModelError:
        return ModelError(
            f"{name} is an export, which only predicts and embeds. Use its source, {self.source}."
        )


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    task: TaskName | None = None
    labels: tuple[str, ...] = ()
    columns: Columns | None = None
    pooling: Pooling = "mean"  # of `embed`
    normalize: bool = False
    classifier: ClassifierInfo | None = None
    scheme: Scheme | None = None  # of a tagger's labels
    split_words: bool = False  # a tagger tokenises each word on its own
    answering: Answering | None = None
    longest_source: PositiveInt | None = None  # a translator takes a longer text by sentences
    truncate: int | None = None
    training: dict[str, Any] | None = None
    pretraining: dict[str, Any] | None = None
    export: Export | None = None

    @property
    def published(self) -> bool:
        """Whether the labels are a published head's, which files often give by number."""
        return self.training is None or bool(self.training.get("published_head"))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        fields = read_json(path)
        check_version(fields.get("format_version"), FORMAT_VERSION, path)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ModelError(f"{path} is damaged: {explain(error)}.") from None


def read_json(path: Path, kind: type = dict) -> Any:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} cannot be read: {error}.") from None
    if not isinstance(value, kind):
        raise ModelError(f"{path} is damaged: it should hold a JSON {'object' if kind is dict else 'list'}.")
    return value


def check_version(found: object, newest: int, path: Path) -> None:
    if not isinstance(found, int):
        raise ModelError(f"{path} is damaged: it has no format_version.")
    if found > newest:
        raise ModelError(
            f"{path} has format version {found}, and this zhima reads up to {newest}. Upgrade zhima."
        )


def locate(folder: Path, name: str) -> Path:
    """Where a file is. Once the incoming model is whole it is the folder's model, moved in or not."""
    incoming = folder / INCOMING
    return incoming / name if (incoming / MANIFEST).exists() and (incoming / name).exists() else folder / name


def holds_model(folder: Path) -> bool:
    return any(locate(folder, name).exists() for name in (MANIFEST, "config.json", "options.json"))


def holds_run(folder: Path) -> bool:
    return (folder / "run.toml").is_file() and (folder / "run.toml").read_bytes().startswith(
        RUN_MARK.encode()
    )


def check_destination(out: Path, resume: bool, overwrite: bool) -> None:
    if out.is_file():
        raise ModelError(f"{out} is a file, and --out names a folder.")
    if overwrite:
        return
    if holds_model(out) and not (resume and locate(out, MANIFEST).exists()):
        raise ModelError(
            f"{out} already holds a model. Choose another --out, or replace it with --overwrite."
        )
    if holds_model(out):
        return
    if holds_run(out):
        if not resume and any(out.glob(STATES)):
            raise ModelError(
                f"{out} holds an unfinished run. Go on with --resume, or restart with --overwrite."
            )
    elif taken := [path.name for pattern in _WRITTEN for path in out.glob(pattern)]:
        raise ModelError(
            f"{out} already has {taken[0]}. Choose another --out, or replace it with --overwrite."
        )


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold a folder against other writers, and explain a failure to write."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=0):
            _promote(folder)
            yield
    except Timeout:
        raise ModelError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise ModelError(
            f"Cannot write to {folder}: {error.strerror or error}. Any model that was there is intact."
        ) from None


def commit(folder: Path, manifest: Manifest) -> None:
    """Mark the files in `folder/.incoming` as a whole model, and move them in."""
    incoming = folder / INCOMING
    partial = incoming / f"{MANIFEST}.partial"
    manifest = manifest.model_copy(update={"format_version": FORMAT_VERSION})
    partial.write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    flush(incoming)
    stale = [name for name in (*_MODEL_FILES, "config.json") if not (incoming / name).exists()]
    replaces_ours = (folder / MANIFEST).exists()
    partial.replace(incoming / MANIFEST)
    _promote(folder)
    for name in stale if replaces_ours else ():  # of another kind of model, which other tools would open
        (folder / name).unlink(missing_ok=True)


def flush(folder: Path) -> None:
    """Get a folder's files onto the disk, before a rename declares them whole."""
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _promote(folder: Path) -> None:
    incoming = folder / INCOMING
    if not (incoming / MANIFEST).exists():
        return
    for path in sorted(incoming.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.is_dir():  # a rename cannot replace a folder, and the user may keep files in it
            shutil.copytree(path, folder / path.name, copy_function=os.replace, dirs_exist_ok=True)
            shutil.rmtree(path)
        else:
            path.replace(folder / path.name)
    incoming.rmdir()
