"""The files of a run: its settings, its metrics and the states that it can resume from."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w
from torch import Tensor

from zhima import __version__
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.weights import read_tensors, write_tensors
from zhima.console import note, warn
from zhima.errors import ModelError, SettingsError, TrainingError
from zhima.pages.commands import Invocation
from zhima.pages.reports import run_report, save_report
from zhima.storage.checksums import checksum, verify
from zhima.storage.files import flush, write_atomically
from zhima.storage.folder import check_destination, manifest_of, saved_states, work_folder, writing
from zhima.storage.json_files import check_version, read_json
from zhima.storage.permissions import EVERYONE, Audience
from zhima.storage.runs import (
    METRICS,
    RUN_MARK,
    SETTINGS,
    STATES,
    Record,
    delete_run_files,
    forget_states,
    read_record,
    run_folder,
    settle,
    write_record,
)
from zhima.text.learned import Keys
from zhima.trainer.group import Group
from zhima.trainer.settings import FREE_TO_CHANGE, Callback, RunSettings, Scores, read_config

if TYPE_CHECKING:
    from zhima.trainer.events import Events

RUN_VERSION = 3
_STATES_KEPT = 2
_CHECKSUMS = "checksums.json"
_DIVERGED = "diverged"  # a file in the last state before a loss that was not a number
_REMEDY = "Repeat the first command, choose another --out, or restart with --overwrite alone."

Saved = tuple[dict[str, Any], dict[str, Tensor]]


class RunFolder:
    """The folder `OUT.run`.

    Only rank zero reads or writes. `digest` stands for the data, and `base` and `commit`
    for the model that the run starts from. `attach` adds files to each state.
    """

    def __init__(
        self,
        out: Path,
        settings: RunSettings,
        digest: str,
        base: int | None,
        group: Group,
        resume: bool,
        commit: str | None = None,
        attach: Callable[[Path], None] = lambda folder: None,
        callback: Callback | None = None,
        audience: Audience = EVERYONE,
    ) -> None:
        self.out, self.settings, self.digest, self.base = out, settings, digest, base
        self.group, self.resume, self.commit, self.attach = group, resume, commit, attach
        self.folder, self.work = run_folder(out), work_folder(out)
        self.states, self.callback, self.audience = self.work / "checkpoints", callback, audience
        self.events: Events | None = None

    @property
    def replaces_base(self) -> bool:
        return (
            bool(self.settings.model)
            and Path(str(self.settings.model)).expanduser().resolve() == self.out.resolve()
        )

    def is_finished(self, overwrite: bool) -> bool:
        """True if the run is to be resumed, and `out` already holds its result."""
        finished = self.resume and self.group.on_rank_zero(lambda: self._is_finished(overwrite))
        if finished:
            note(f"{self.out} is already finished.")
        return finished

    def _is_finished(self, overwrite: bool) -> bool:
        if saved_states(self.out) or not (manifest := manifest_of(self.out)):
            return False
        record, beside = manifest.training or manifest.pretraining or {}, read_record(self.out, manifest.run)
        try:
            if manifest.run and not beside:
                raise TrainingError(
                    f"Cannot resume {self.out}: {self.folder} does not hold its run. {_REMEDY}"
                )
            self._check_same(self.folder, beside.digest if beside else record.get("data_digest"))
            changed = record.get("base_digest", self.base) != self.base and not self.replaces_base
            if changed or record.get("base_commit") not in (None, self.commit):
                raise self.base_changed(record.get("base_commit"))
        except TrainingError:
            if overwrite:
                return False
            raise
        return True

    def restart(self) -> None:
        delete_run_files(self.work)
        self.work.mkdir(parents=True, exist_ok=True)
        self._write_settings()
        (self.work / METRICS).write_bytes(b"")
        self._start_events()
        self.audience.restrict(self.folder)

    def _start_events(self) -> None:
        if find_spec("tensorboard"):
            from zhima.trainer.events import Events

            self.events = Events(self.work)

    def finish(
        self, checkpoint: Checkpoint, data: str, scores: Scores, learned: Keys, invocation: Invocation
    ) -> None:
        """Save the model. The states are several times its size, so they stay only if they were asked for."""

        def save() -> None:
            run = uuid.uuid4().hex
            checkpoint.manifest = checkpoint.manifest.model_copy(update={"run": run})
            write_record(self.work, run, Record(self.digest, learned))
            checkpoint.save(self.out)
            settle(self.out, run)
            if not self.settings.save_every:
                forget_states(self.folder)
            command, settings = self.settings.command, self.settings.model_dump()
            report = run_report(self.folder, checkpoint.manifest, command, settings, data, scores, invocation)
            save_report(self.folder, report)

        self.group.on_rank_zero(save)
        note(f"Saved in {self.out}. The run's own files, with its report, are in {self.folder}.")

    def log(self, **record: object) -> None:
        if self.group.is_rank_zero:
            with (self.work / METRICS).open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")
            if self.events:
                self.events.add(record)
            if self.callback:
                self.callback(record)

    def save(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        # The other processes wait, so that none exits before the state is saved.
        self.group.on_rank_zero(lambda: self._save(state, tensors))

    def _save(self, state: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        whole = self.states / f"step-{state['step']:08}"
        partial = whole.with_suffix(".partial")
        for path in self.work.glob(f"{STATES}.partial"):  # an earlier attempt's, which takes up room
            shutil.rmtree(path)
        partial.mkdir(parents=True)
        write_tensors(tensors, partial / "state.safetensors")
        self.attach(partial)
        logged = (self.work / METRICS).stat().st_size
        fields = {"format_version": RUN_VERSION, "data_digest": self.digest, "metrics_bytes": logged, **state}
        fields["base_commit"] = self.commit
        (partial / "state.json").write_text(json.dumps(fields), encoding="utf-8")
        sums = {path.name: checksum(path) for path in partial.iterdir()}
        (partial / _CHECKSUMS).write_text(json.dumps(sums), encoding="utf-8")
        self.audience.restrict(partial)
        flush(partial)
        shutil.rmtree(whole, ignore_errors=True)
        partial.rename(whole)
        for path in saved_states(self.out)[:-_STATES_KEPT]:
            shutil.rmtree(path)

    def diverged(self, step: int) -> TrainingError:
        """The error for a loss that is not a number. The run may then be resumed at another rate."""
        remedy = "Try a smaller --lr."
        if self.group.is_rank_zero and (saved := saved_states(self.out)):
            (saved[-1] / _DIVERGED).touch()
            remedy = (
                f"{saved[-1]} is kept: go on from it with --resume and a smaller --lr, or --overwrite it."
            )
        return TrainingError(f"Training diverged at step {step}, where the loss is not a number. {remedy}")

    def base_changed(self, commit: str | None = None) -> TrainingError:
        remedy = f"Ask for the old one, as NAME@{commit}" if commit else "Put that back"
        return TrainingError(
            f"Cannot resume {self.out}: the model that it started from has changed. "
            f"{remedy}, or restart with --overwrite alone."
        )

    def origin(self) -> dict[str, Any]:
        """The manifest's fields that say where its model came from."""
        return {"base_digest": self.base, "base_commit": self.commit, "zhima_version": __version__}

    def latest(self) -> Saved | None:
        """Load the newest undamaged state, if resuming.

        Metrics written after it are dropped, to be written again.
        """
        paths = saved_states(self.out) if self.resume else []
        for path in reversed(paths):
            try:
                state, tensors = _read_state(path), read_tensors(path / "state.safetensors")
            except ModelError:
                warn(f"{path} is damaged.")
                continue
            check_version(state.get("format_version"), RUN_VERSION, path)
            diverged = (path / _DIVERGED).exists()
            self._check_same(self.work, state["data_digest"], ("lr",) if diverged else ())
            if state["task"]["base"] != self.base or state.get("base_commit") not in (None, self.commit):
                raise self.base_changed(state.get("base_commit"))
            if diverged:
                self._write_settings()
            with (self.work / METRICS).open("ab") as file:
                file.truncate(min(state["metrics_bytes"], file.tell()))
            self._start_events()
            return state, tensors
        if paths:
            raise TrainingError(
                f"None of the states in {self.states} can be read. Restart with --overwrite alone."
            )
        return None

    def _write_settings(self) -> None:
        fields = tomli_w.dumps(self.settings.model_dump(mode="json", exclude_none=True))
        write_atomically(self.work / SETTINGS, f"{RUN_MARK}\n{fields}")

    def _check_same(self, folder: Path, digest: str | None, free: tuple[str, ...] = ()) -> None:
        if digest != self.digest:
            raise TrainingError(f"Cannot resume {self.out}: it was trained on other data. {_REMEDY}")
        try:
            stored = self.settings.model_validate(read_config(folder / SETTINGS))
        except (SettingsError, ValueError):
            raise TrainingError(
                f"Cannot resume {self.out}: its run.toml is missing or damaged. "
                "Restart with --overwrite alone."
            ) from None
        before, now = _flat(stored), _flat(self.settings)
        for key in now | before:
            if key not in (*FREE_TO_CHANGE, *free) and before.get(key) != now.get(key):
                raise TrainingError(
                    f"Cannot resume {self.out}: {key} was {before.get(key)}, not {now.get(key)}. {_REMEDY}"
                )


def _flat(settings: RunSettings) -> dict[str, Any]:
    """Flatten settings to the dotted keys of `--set`."""
    flat: dict[str, Any] = {}
    for key, x in settings.model_dump(mode="json").items():
        flat |= {f"{key}.{inner}": y for inner, y in x.items()} if isinstance(x, dict) else {key: x}
    if settings.model and Path(settings.model).is_dir():  # one folder has many spellings
        flat["model"] = Path(settings.model).resolve()
    elif settings.model:  # the commit is compared, and not its name
        flat["model"] = settings.model.partition("@")[0]
    return flat


@contextmanager
def locking_output(
    out: Path, group: Group, resume: bool, overwrite: bool, audience: Audience
) -> Iterator[None]:
    """Lock `out` against other runs, and keep the run's folder readable only by its `audience`."""
    with ExitStack() as stack:
        group.on_rank_zero(lambda: stack.enter_context(writing(out)))
        group.on_rank_zero(lambda: check_destination(out, resume, overwrite))
        group.on_rank_zero(lambda: stack.enter_context(audience.keeping(run_folder(out))))
        yield


def last_state(out: Path) -> Path | None:
    """The folder of the state that `--resume` would continue from, if there is one."""
    for path in reversed(saved_states(out)):
        with suppress(ModelError):
            _read_state(path)
            return path
    return None


def remembered(out: Path) -> dict[str, Any]:
    """What the task stored in the state that `--resume` would continue from."""
    return dict(_read_state(path).get("task", {})) if (path := last_state(out)) else {}


def _read_state(path: Path) -> dict[str, Any]:
    state: dict[str, Any] = read_json(path / "state.json")
    if (path / _CHECKSUMS).exists() or state.get("format_version") != 1:
        if not {"state.json", "state.safetensors"} <= (sums := read_json(path / _CHECKSUMS)).keys():
            raise ModelError(f"{path} is damaged.")
        verify(sums, path.joinpath)
    else:  # version 1 has no checksums, and its split kept only exact copies together
        state.setdefault("task", {})["exact_copies"] = True
    return state


def stored_settings(out: Path) -> dict[str, Any]:
    """The settings of the run that `--resume` would find, if there is one."""
    for folder in (work_folder(out),) if saved_states(out) else (run_folder(out), out):
        with suppress(SettingsError):
            return read_config(folder / SETTINGS)
    return {}
