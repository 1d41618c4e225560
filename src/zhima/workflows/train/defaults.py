"""What a run uses where the user has not chosen. docs/reference/choosing.md has the rules."""

import math
from typing import Any, TypeVar

from zhima.console import note
from zhima.errors import SettingsError
from zhima.inference.memory import token_budget
from zhima.nn.backbone import Backbone
from zhima.objectives.frozen_layers import freezable_layers
from zhima.storage.manifest import Manifest
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS, head_task_named
from zhima.trainer.settings import RunSettings
from zhima.workflows.pretrain.advice import Advice, advice_of
from zhima.workflows.selection.budget import affordable_epochs
from zhima.workflows.selection.comparison import Problem
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.train.dataset import Dataset
from zhima.workflows.train.rows import Split
from zhima.workflows.train.settings import Settings

SettingsT = TypeVar("SettingsT", bound=RunSettings)

_EPOCHS, _TIMED_EPOCHS, _MOST_EPOCHS = 4, 10, 30
_STEPS_BETWEEN_SCORES = 10  # at least, since each score also saves a state
_REFIT = 0.25


def held_share(data: Labelled[Any]) -> float:
    """Choose the share of rows to hold out.

    It is a tenth, but at least 100 rows if a fifth has them, and no more than a steady score needs.
    """
    rows = max(len(data.labels), 1)
    return round(min(max(rows / 10, min(100, rows / 5)), TASKS[data.task].most_held_out) / rows, 6)


def for_base(settings: Settings, base: Manifest) -> Settings:
    """Fill in the settings that depend on the model that the run starts from."""
    if base.task == settings.task:
        return settings.filled(truncate=base.truncate)
    task = head_task_named(settings.task)
    return settings.with_defaults({"batch_size": task and task.first_batch_size})


def for_data(settings: Settings, data: Labelled[Any], has_dev: bool) -> Settings:
    """Fill in the held-out share and the metric."""
    metric = TASKS[data.task].defaults(data)["metric"]
    if settings.held_out == 0 and not has_dev:  # no score can choose a step
        settings = settings.model_copy(update={"keep": "last"}).filled(patience=0)
    return settings.filled(held_out=held_share(data), metric=metric)


def can_fine_tune(settings: Settings, encoder: Encoder, problem: Problem, split: Split) -> bool:
    """True if there are rows to judge fine-tuning on, and it would keep every label."""
    task, length_given = encoder.task, settings.epochs or settings.steps
    if not (split.held and split.train):
        if length_given:
            raise SettingsError(
                "With so few labelled rows only the head is fitted, so leave out --epochs and --steps."
            )
        return False
    if task.has_classes and not length_given and not {*task.labels} <= {*problem.labels[: split.own]}:
        note("Some labels have no row, and fine-tuning would unlearn them, so only the head is fitted.")
        return False
    return True


def for_fine_tuning(settings: Settings, encoder: Encoder, dataset: Dataset, split: Split) -> Settings:
    """Fill in the length of the run and its rates."""
    task, backbone = dataset.task, encoder.backbone
    rows, tokens = max(len(dataset.taught(split.train)), 1), sum(map(dataset.size, split.train))
    epoch = math.ceil(rows / settings.batch_size)
    if settings.cross_validate:
        return settings.filled(epochs=0)

    length_given = settings.epochs is not None or settings.steps is not None
    wanted = max(_EPOCHS, min(math.ceil(task.fewest_steps / epoch), _MOST_EPOCHS))
    chosen = {
        "lr": backbone.fine_tuning_rate,
        "patience": 0 if length_given else task.patience,
        "refit": _REFIT,
    }
    if advice := _advice(encoder):
        long_run = not length_given and epoch * _EPOCHS <= advice.steps
        chosen |= advice.settings_for(tokens / rows, task.by_token, long_run)
        wanted = advice.epochs(epoch) if long_run else wanted
    chosen["eval_every"] = epoch * max(math.ceil(_STEPS_BETWEEN_SCORES / epoch), math.ceil(wanted / 10))
    if settings.has_budget or settings.average or settings.dev or not split.has_unseen_rows:
        del chosen["refit"]
    if not settings.has_budget:
        frozen = encoder.view.frozen_layers if settings.frozen_layers is None else settings.frozen_layers
        trained_share = 1 - frozen / max(freezable_layers(backbone), 1)
        chosen["epochs"] = affordable_epochs(backbone.device, trained_share * backbone.cost * tokens, wanted)
    return settings.with_defaults(chosen)


def for_device(settings: SettingsT, backbone: Backbone) -> SettingsT:
    """Fill in the micro-batch size and the precision that suit the device."""
    budget = token_budget(backbone, training=True)
    return settings.filled(micro_batch_tokens=budget, precision=backbone.fastest_precision())


def timed_epochs(settings: Settings, encoder: Encoder, rows: int) -> int:
    """Return the most epochs that a run with `--minutes` may take."""
    epoch, advice = math.ceil(rows / settings.batch_size), _advice(encoder)
    enough = min(math.ceil(encoder.task.fewest_steps / epoch), _MOST_EPOCHS)
    return max(_TIMED_EPOCHS, enough, advice.epochs(epoch) if advice else 0)


def _advice(encoder: Encoder) -> Advice | None:
    return advice_of(encoder.checkpoint.manifest.pretraining, encoder.backbone)
