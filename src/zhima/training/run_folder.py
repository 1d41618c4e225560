"""The files of a run: its settings, its metrics and the states that it can resume from."""

import json
import shutil
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.weights import read_tensors, write_tensors
from zhima.console import warn
from zhima.data.folder import (
    INCOMING,
    MANIFEST,
    RUN_MARK,
    STATES,
    Manifest,
    check_version,
    flush,
    holds_model,
    read_json,
)
from zhima.errors import ModelError, TrainingError
from zhima.training.settings import Settings

RUN_VERSION = 1
_STATES_KEPT = 2
# These may change from one machine to the next. What a dev file holds is checked, not where it is.
_FREE_TO_CHANGE = "save_every", "precision", "micro_batch_tokens", "dev"


class RunFolder:
    """A run that replaces a model works inside `.incoming`, so the old one stays whole until the end."""

    def __init__(self, out: Path, settings: Settings, digest: str) -> None:
        self.out, self.settings, self.digest = out, settings, digest
        self.work = out / INCOMING if holds_model(out) else out
        self.states = self.work / "checkpoints"

    def is_finished(self, overwrite: bool) -> bool:
        """Whether `out` holds the result of this very run."""
        if self.work == self.out or self._saved() or not (self.out / MANIFEST).exists():
            return False
        stored = (Manifest.read(self.out / MANIFEST).training or {}).get("data_digest")
        try:
            self._check_same(self.out, stored)
        except TrainingError:
            if overwrite:
                return False
            raise
        return True

    def restart(self) -> None:
        _forget_states(self.work)
        self.work.mkdir(exist_ok=True)
        (self.work / "run.toml").write_text(f"{RUN_MARK}\n{tomli_w.dumps(self._fields())}", encoding="utf-8")
        (self.work / "metrics.jsonl").write_bytes(b"")

    def finish(self, checkpoint: Checkpoint) -> None:
        """Save the model. The states are several times its size, so they stay only if they were asked for."""
        if self.work != self.out:
            _forget_states(self.out)
        checkpoint.save(self.out)
        if not self.settings.save_every:
            _forget_states(self.out)

    def log(self, **record: object) -> None:
        with (self.work / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def save(self, step: int, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        whole = self.states / f"step-{step:08}"
        partial = whole.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        write_tensors(tensors, partial / "state.safetensors")
        logged = (self.work / "metrics.jsonl").stat().st_size
        fields = {"format_version": RUN_VERSION, "data_digest": self.digest, "metrics_bytes": logged, **state}
        (partial / "state.json").write_text(json.dumps(fields), encoding="utf-8")
        flush(partial)
        shutil.rmtree(whole, ignore_errors=True)
        partial.rename(whole)
        for path in [*self._saved()[:-_STATES_KEPT], *self.work.glob(f"{STATES}.partial")]:
            shutil.rmtree(path)

    def latest(self) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        """The newest state that can be read. Metrics written after it are dropped, to be written again."""
        for path in reversed(self._saved()):
            try:
                state, tensors = read_json(path / "state.json"), read_tensors(path / "state.safetensors")
            except ModelError:
                warn(f"{path} cannot be read.")
                continue
            check_version(state.get("format_version"), RUN_VERSION, path)
            self._check_same(self.work, state["data_digest"])
            with (self.work / "metrics.jsonl").open("ab") as file:
                file.truncate(min(state["metrics_bytes"], file.tell()))
            return state, tensors
        if self._saved():
            raise TrainingError(
                f"None of the states in {self.states} can be read. Restart with --overwrite alone."
            )
        return None

    def _saved(self) -> list[Path]:
        return sorted(path for path in self.work.glob(STATES) if not path.suffix)

    def _fields(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", exclude_none=True)

    def _check_same(self, folder: Path, digest: str | None) -> None:
        remedy = "Repeat the first command, choose another --out, or restart with --overwrite alone."
        if digest != self.digest:
            raise TrainingError(f"Cannot resume {self.out}: it was trained on other data. {remedy}")
        try:
            stored = Settings.model_validate(tomllib.loads((folder / "run.toml").read_text(encoding="utf-8")))
        except (OSError, ValueError):
            raise TrainingError(f"Cannot resume {self.out}: its run.toml is missing or damaged.") from None
        before, now = stored.model_dump(mode="json"), self.settings.model_dump(mode="json")
        for fields in (before, now):  # one folder has many spellings
            if (model := Path(str(fields["model"]))).is_dir():
                fields["model"] = model.resolve()
        for key in now:
            if key not in _FREE_TO_CHANGE and before[key] != now[key]:
                raise TrainingError(
                    f"Cannot resume {self.out}: {key} was {before[key]}, not {now[key]}. {remedy}"
                )


def _forget_states(folder: Path) -> None:
    for path in folder.glob(STATES):
        shutil.rmtree(path)
    with suppress(OSError):  # it is absent, or holds something of the user's
        (folder / "checkpoints").rmdir()
