"""A model folder's `zhima.json`, and replacing a folder so that it opens whole at every moment."""

import errno
import json
import os
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from zhima.data import model_limits as limits
from zhima.data.columns import Columns, TaskName
from zhima.data.limits import too_deep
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
_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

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
    longest_answer: int = Field(default=30, gt=0, le=limits.ANSWER_TOKENS)
    no_answer: bool | None = None  # whether training had unanswerable questions, if that is known


class Export(BaseModel):
    """What running a graph needs to know of the backbone that it came from."""

    model_config = ConfigDict(frozen=True)

    format_version: int = EXPORT_VERSION
    source: str
    window: int = Field(gt=0, le=limits.POSITIONS)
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
    labels: tuple[str, ...] = Field(default=(), max_length=limits.LABELS)
    columns: Columns | None = None
    pooling: Pooling = "mean"  # of `embed`
    normalize: bool = False
    classifier: ClassifierInfo | None = None
    scheme: Scheme | None = None  # of a tagger's labels
    split_words: bool = False  # a tagger tokenises each word on its own
    answering: Answering | None = None
    longest_source: PositiveInt | None = None  # a translator takes a longer text by sentences
    truncate: PositiveInt | None = None
    training: dict[str, Any] | None = None
    pretraining: dict[str, Any] | None = None
    export: Export | None = None

    @property
    def published(self) -> bool:
        """Whether the labels are a published head's, which files often give by number."""
        return self.training is None or bool(self.training.get("published_head"))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.of(read_json(path), path)

    @classmethod
    def of(cls, fields: dict[str, Any], path: Path) -> "Manifest":
        check_version(fields.get("format_version"), FORMAT_VERSION, path)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ModelError(f"{path} is damaged: {explain(error)}.") from None


def read_json(path: Path, kind: type = dict, most: int = limits.CONFIG_BYTES) -> Any:
    nested = ModelError(f"{path} is nested past the limit of {limits.NESTING} levels.")
    try:
        check_size(path, most)
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} cannot be read: {error}.") from None
    except RecursionError:
        raise nested from None
    if too_deep(value, limits.NESTING):  # it would overflow the stack when it is saved again
        raise nested
    if not isinstance(value, kind):
        raise ModelError(f"{path} is damaged: it should hold a JSON {'object' if kind is dict else 'list'}.")
    return value


def check_size(path: Path, most: int) -> None:
    if path.stat().st_size > most:
        raise ModelError(f"{path} is over the limit of {most >> 20} MB for such a file.")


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
    try:
        _check_destination(out, resume, overwrite)
    except OSError as error:
        raise _unwritable(out, error) from None


def _check_destination(out: Path, resume: bool, overwrite: bool) -> None:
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
        raise _unwritable(folder, error) from None


def _unwritable(folder: Path, error: OSError) -> ModelError:
    remedy = "Check the folder and its permissions"
    if error.errno in _FULL:
        saved = any(any(x.glob(STATES)) for x in (folder, folder / INCOMING))
        remedy = "Make room and add --resume" if saved else "Make room and try again"
    return ModelError(
        f"Cannot write to {folder}: {error.strerror or error}. Any model there still opens. "
        f"{remedy}, or choose another --out."
    )


def staging(folder: Path, keep: Container[str] = ()) -> Path:
    """Where to assemble a model, cleared of what an earlier attempt left, which would pass for part of it."""
    incoming = folder / INCOMING
    incoming.mkdir(exist_ok=True)
    for path in [path for path in incoming.iterdir() if path.name not in keep]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    return incoming


def write_whole(path: Path, text: str) -> None:
    """The file is as it was, or has all of `text`."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def commit(folder: Path, manifest: Manifest) -> None:
    """Mark the files in `folder/.incoming` as a whole model, and move them in."""
    incoming = folder / INCOMING
    manifest = manifest.model_copy(update={"format_version": FORMAT_VERSION})
    flush(incoming)
    stale = [name for name in (*_MODEL_FILES, "config.json") if not (incoming / name).exists()]
    replaces_ours = (folder / MANIFEST).exists()
    write_whole(incoming / MANIFEST, manifest.model_dump_json(indent=2))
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
    if (incoming / GRAPH).exists() and (incoming / WEIGHTS).exists():
        # A graph reads the weights that lie beside it, so they are in both places while it moves.
        (folder / WEIGHTS).unlink(missing_ok=True)
        try:
            os.link(incoming / WEIGHTS, folder / WEIGHTS)
        except OSError:  # not every file system has links
            shutil.copyfile(incoming / WEIGHTS, folder / WEIGHTS)
        (incoming / GRAPH).replace(folder / GRAPH)
    _move_into(incoming, folder)


def _move_into(source: Path, target: Path) -> None:
    for path in sorted(source.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.is_dir():  # a rename cannot replace a folder, and the user may keep files in it
            (target / path.name).mkdir(exist_ok=True)
            _move_into(path, target / path.name)
        else:
            path.replace(target / path.name)
            path.unlink(missing_ok=True)  # a rename onto another link to the same file does nothing
    source.rmdir()
