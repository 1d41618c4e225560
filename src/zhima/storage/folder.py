"""Replacing a model folder atomically, so that it can be loaded at every moment."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zhima.errors import ModelError, SettingsError
from zhima.storage.checksums import checksum
from zhima.storage.files import INCOMING, flush, move_into, remove, write_atomically
from zhima.storage.json_files import read_json
from zhima.storage.manifest import FORMAT_VERSION, MANIFEST, Manifest
from zhima.storage.runs import METRICS, SETTINGS, STATES, holds_run, migrate, read_record, run_folder, settle

GRAPH, WEIGHTS, HEAD = "model.onnx", "model.onnx.data", "head.npz"
TOPIC = "topic.npz"
_WEIGHT_FILES = "model.safetensors", GRAPH, WEIGHTS, HEAD, TOPIC
_TOKENIZER_FILES = "tokenizer.json", "tokenizer_config.json"
_MODULE_FILES = (
    *("modules.json", "config_sentence_transformers.json", "sentence_bert_config.json"),
    *("[0-9]_Pooling", "[0-9]_Dense", "[0-9]_Normalize"),
)
# The files of each kind of model. One that outlived its model would be read as a part of the next.
_EXPORT_FILES = GRAPH, WEIGHTS, HEAD, TOPIC, *_TOKENIZER_FILES
_CHECKPOINT_FILES = (
    *("config.json", "generation_config.json", "model.safetensors", "words.json", TOPIC),
    *(*_TOKENIZER_FILES, *_MODULE_FILES),
)
_MARIAN_FILES = "source.spm", "target.spm", "vocab.json"
_FOREIGN_WEIGHTS = (
    *("model.safetensors", "model-?????-of-?????.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model-?????-of-?????.bin", "pytorch_model.bin.index.json"),
    *("tf_model.h5", "flax_model.msgpack"),
)
_FOREIGN_FILES = (
    *("config.json", "generation_config.json", *_FOREIGN_WEIGHTS, *_TOKENIZER_FILES, *_MODULE_FILES),
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model"),
    *("special_tokens_map.json", "added_tokens.json", "source.spm", "target.spm"),
)
_STALE = "stale.txt"  # the old model's files to remove, so that a move that is cut short can be finished
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def locate(folder: Path, name: str) -> Path:
    """Return the path of a model's file. A complete incoming model counts, even before it is moved in."""
    incoming = folder / INCOMING
    return incoming / name if (incoming / MANIFEST).exists() and (incoming / name).exists() else folder / name


def holds_model(folder: Path) -> bool:
    """True if a folder has a model: zhima's, one in Hugging Face's format, or an ELMo in its authors'."""
    elmo = (folder / "options.json").exists() and any(folder.glob("*.hdf5"))
    return locate(folder, MANIFEST).exists() or _holds_foreign_model(folder) or elmo


def _holds_foreign_model(folder: Path) -> bool:
    """True if a folder has weights and a config.json that names an architecture.

    Other programs have a config.json too.
    """
    with suppress(ModelError):
        config = read_json(folder / "config.json")
        return bool(config.keys() & {"model_type", "num_hidden_layers"} and _find(folder, _FOREIGN_WEIGHTS))
    return False


def _files_of_model(folder: Path) -> list[Path]:
    """List the files of the model that has been moved in, and none of the user's."""
    if not (folder / MANIFEST).exists():
        return _find(folder, _FOREIGN_FILES) if _holds_foreign_model(folder) else []
    own = (*_CHECKPOINT_FILES, *_MARIAN_FILES) if (folder / _MARIAN_FILES[0]).exists() else _CHECKPOINT_FILES
    try:
        return _find(folder, _EXPORT_FILES if Manifest.read(folder / MANIFEST).export else own)
    except ModelError:  # its kind cannot be told
        return _find(folder, (*_EXPORT_FILES, *own))


def _find(folder: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def manifest_of(folder: Path) -> Manifest | None:
    """Read a folder's manifest. Returns None if it has none that can be read."""
    with suppress(ModelError):
        return Manifest.read(locate(folder, MANIFEST))
    return None


def summary_of(out: Path) -> dict[str, Any]:
    """Build what `--json` prints of a finished run."""
    manifest = Manifest.read(out / MANIFEST)
    record = read_record(out, manifest.run)
    return {
        "task": manifest.task,
        "out": str(out),
        "run_folder": str(run_folder(out)),
        "data_digest": record and record.digest,
        **(manifest.training or manifest.pretraining or {}),
    }


def work_folder(out: Path) -> Path:
    """Return where a run for `out` keeps its files.

    A run that replaces a model works in a subfolder, and leaves that model's files until the end.
    """
    inner = INCOMING if holds_model(out) else ""
    return (out if holds_run(out / inner) else run_folder(out)) / inner  # the first is not yet migrated


def saved_states(out: Path) -> list[Path]:
    """List the checkpoints of an unfinished run, oldest first."""
    return sorted(path for path in work_folder(out).glob(STATES) if not path.suffix)


def check_destination(out: Path, resume: bool, overwrite: bool) -> None:
    """Refuse an `out` whose model, run or files would be lost, unless the flags allow that."""
    try:
        _check_destination(out, resume, overwrite)
    except OSError as error:
        raise _unwritable(out, error) from None


def _check_destination(out: Path, resume: bool, overwrite: bool) -> None:
    if out.is_file():
        raise ModelError(f"{out} is a file, and --out names a folder.")
    if not holds_model(out) and (taken := _find(out, (*_CHECKPOINT_FILES, *_EXPORT_FILES))):
        raise ModelError(
            f"{out} already has {taken[0].name}, and holds no model that --overwrite could replace. "
            "Choose another --out, or move that file."
        )
    if overwrite:
        return
    if holds_model(out):
        if resume and locate(out, MANIFEST).exists():
            return
        raise ModelError(
            f"{out} already holds a model. Choose another --out, or replace it with --overwrite."
        )
    if not resume and saved_states(out):
        raise ModelError(f"{out} has an unfinished run. Go on with --resume, or restart with --overwrite.")
    if not holds_run(work_folder(out)) and (taken := _find(run_folder(out), (SETTINGS, METRICS, STATES))):
        raise ModelError(
            f"{taken[0].parent} already has {taken[0].name}. Choose another --out, or replace it with "
            "--overwrite."
        )


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Lock a folder against other writers, finish any interrupted save, and explain a failure to write."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", timeout=0):
            _promote(folder)
            migrate(folder)
            settle(folder, (manifest_of(folder) or Manifest()).run)
            yield
    except Timeout:
        raise ModelError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unwritable(folder: Path, error: OSError) -> ModelError:
    remedy = f"Check the permissions of the folder and of {run_folder(folder)}"
    if error.errno in _DISK_FULL:
        remedy = "Make room and add --resume" if saved_states(folder) else "Make room and try again"
    return ModelError(
        f"Cannot write to {folder}: {error.strerror or error}. Any model there still opens. "
        f"{remedy}, or choose another --out."
    )


def staging(folder: Path) -> Path:
    """Return an empty folder in which to assemble a model.

    What an earlier attempt left is removed, since it would pass for part of the model.
    """
    remove(folder / INCOMING)
    (folder / INCOMING).mkdir()
    return folder / INCOMING


def commit(folder: Path, manifest: Manifest) -> None:
    """Mark the files in `folder/.incoming` as a whole model, and move them in."""
    incoming = folder / INCOMING
    sums = {name: checksum(incoming / name) for name in _WEIGHT_FILES if (incoming / name).exists()}
    manifest = manifest.public().model_copy(update={"format_version": FORMAT_VERSION, "checksums": sums})
    old = _files_of_model(folder)
    for path in _find(folder, _MARIAN_FILES):
        if path not in old and (incoming / path.name).exists():
            raise ModelError(f"The model needs the name {path}. Move that file, and add --resume.")
    stale = [x.name for x in old if not (incoming / x.name).exists()]
    (incoming / _STALE).write_text("\n".join(stale), encoding="utf-8")
    flush(incoming)
    write_atomically(incoming / MANIFEST, manifest.model_dump_json(indent=2))
    _promote(folder)


def _promote(folder: Path) -> None:
    """Move a complete incoming model into the folder. It can be run again after an interruption."""
    incoming = folder / INCOMING
    if not (incoming / MANIFEST).exists():
        return
    if (incoming / _STALE).exists():
        stale = (incoming / _STALE).read_text(encoding="utf-8").splitlines()
        for path in [path for path in folder.iterdir() if path.name in stale]:
            remove(path)
        (incoming / _STALE).unlink()
    if (incoming / GRAPH).exists() and (incoming / WEIGHTS).exists():
        # A graph reads the weights that lie beside it, so they are in both places while it moves.
        (folder / WEIGHTS).unlink(missing_ok=True)
        try:
            os.link(incoming / WEIGHTS, folder / WEIGHTS)
        except OSError:  # not every file system has links
            shutil.copyfile(incoming / WEIGHTS, folder / WEIGHTS)
        (incoming / GRAPH).replace(folder / GRAPH)
    move_into(incoming, folder, last=MANIFEST)


def check_out_is_not_source(out: Path, model: str | PathLike[str]) -> None:
    """Refuse an `out` that is the source model's own folder."""
    if Path(model).expanduser().resolve() == out.resolve():
        raise SettingsError("--out is the model's own folder, which would be lost. Choose another.")
