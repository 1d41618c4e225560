"""What a run chose. Each resumable state holds it, so that `--resume` never chooses again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, NonNegativeInt

from zhima.storage.folder import manifest_of, saved_states
from zhima.trainer.run_folder import remembered, stored_settings
from zhima.trainer.settings import Launch
from zhima.workflows.selection.views import View


class Trial(BaseModel, frozen=True):
    """A line of the table of candidates."""

    name: str
    rows: int  # how many rows it was scored on
    # What the winner is chosen by: mean squared error, which for probabilities is the Brier score.
    error: float
    accuracy: float | None = None
    chosen: bool = False


class Plan(BaseModel, frozen=True):
    """The winning view, and how it is to be fine-tuned."""

    view: View
    held: list[NonNegativeInt] | None  # the rows that judge fine-tuning; None finds them from the settings
    fine_tunes: bool = True
    frozen_layers: NonNegativeInt = 0
    transitions: bool = False  # a tagger's scores may be weighed by which tags follow which
    trials: list[Trial] = []


class StoredRun(NamedTuple):
    settings: dict[str, Any]
    plan: Plan


def stored_run(launch: Launch) -> StoredRun | None:
    """Find the settings and the plan of the run that `--resume` goes on with, if there is one."""
    stopped = bool(saved_states(launch.out))
    if not launch.resume or (launch.overwrite and not stopped):
        return None
    settings, task = stored_settings(launch.out), remembered(launch.out)
    manifest = None if stopped else manifest_of(launch.out)
    if not (stopped or manifest) or "recipe" in settings or "model" not in settings:
        return None
    if "plan" in task:
        return StoredRun(settings, Plan.model_validate(task["plan"]))
    return StoredRun(settings, _plan_from(settings, (manifest and manifest.training) or task))


def _plan_from(settings: Mapping[str, Any], record: Mapping[str, Any]) -> Plan:
    """Make the plan of a finished run, or of a state of version 1 or 2, which holds none."""
    view = View(model=settings["model"], layers=record.get("layers"))
    return Plan(view=view, held=None, frozen_layers=record.get("frozen_layers", 0))
