"""What a run uses where the user has not chosen. docs/benchmarks.md has the evidence."""

import math
import random
from typing import Any, TypeVar

import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.inference.memory import token_budget
from zhima.nn.backbone import Backbone, Stack
from zhima.objectives.frozen_layers import freezable
from zhima.storage.manifest import Manifest
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS, head_task_named
from zhima.tasks.task import ENGLISH_MODEL, ENGLISH_PAIR_MODEL, HeadTask
from zhima.text.languages import other_languages
from zhima.text.windows import MULTILINGUAL_MODEL
from zhima.trainer.settings import RunSettings, Scores
from zhima.workflows.train.settings import Settings

Some = TypeVar("Some", bound=RunSettings)

_ROWS_IDENTIFIED = 1000
_MOSTLY, _IN_ONE_OTHER, _IN_ALL_OTHERS = 0.8, 0.05, 0.1  # of the texts; English tweets have strays
_CPU_OPERATIONS = 1e14  # about a quarter of an hour on two cores
_EPOCHS, _TIMED_EPOCHS = 4, 10
_MOST_EPOCHS = 30
_SMALL_COST, _SMALL_STEPS, _SMALL_EPOCHS = 5e6, 750, 40  # multiply-adds a token: up to the size `mini`
_GOOD_WHILE_FROZEN, _FEWEST_LAYERS = 0.9, 6
_OUTER, _REFIT = 6.0, 0.4
_SHORT_TEXT, _MEASURED = 24, 500  # tokens on average, over about so many texts


def choose_model(data: Labelled[Any]) -> tuple[str, str]:
    """The model, and what it is the default for."""
    sample = random.Random(0).sample(rows := data.inputs + data.unlabelled, min(len(rows), _ROWS_IDENTIFIED))
    texts = (
        text[:500] for item in sample for text in (item.text, item.pair or "", " ".join(item.choices or ()))
    )
    others, task = other_languages(texts), _head_task(data.task)
    if task.chinese and others.get("zh", 0) > _MOSTLY:
        return task.chinese
    if max(others.values(), default=0) > _IN_ONE_OTHER or sum(others.values()) > _IN_ALL_OTHERS:
        return MULTILINGUAL_MODEL, "languages other than English"
    if any(item.pair is not None for item in sample):
        return task.english or (ENGLISH_PAIR_MODEL, "pairs of English texts")
    return task.english or (ENGLISH_MODEL, "English")


def held_share(data: Labelled[Any]) -> float:
    """A tenth, but at least 100 rows if a fifth has them, and no more than a steady score needs."""
    rows = len(data.labels)
    return round(min(max(rows / 10, min(100, rows / 5)), TASKS[data.task].most_held_out) / rows, 6)


def for_base(settings: Settings, base: Manifest) -> Settings:
    if base.task == settings.task:
        return settings.filled(truncate=base.truncate)
    size = _head_task(settings.task).first_batch_size
    chosen = not size or "batch_size" in settings.model_fields_set
    return settings if chosen else settings.model_copy(update={"batch_size": size})


def for_small_model(settings: Settings, checkpoint: Checkpoint, data: Labelled[Any]) -> tuple[Settings, int]:
    """One that zhima pretrained from scratch has poor features: it needs a long run, and much regularising.

    Also the epochs of that run, or 0 if the usual ones will do.
    """
    backbone, record = checkpoint.network.backbone, checkpoint.manifest.pretraining
    small = record and not record.get("anchor") and backbone.cost < _SMALL_COST
    if not small or settings.cross_validate or settings.epochs == 0:
        return settings, 0
    epoch, task = math.ceil(len(data.inputs) / settings.batch_size), _head_task(settings.task)
    # The move grows with the text. In a long one it can erase the few words that tell, so nothing is learned.
    sample = checkpoint.tokenizer.split(data.inputs[:: math.ceil(len(data.inputs) / _MEASURED)])
    short = sum(len(side) for sides in sample for side in sides) <= _SHORT_TEXT * len(sample)
    movable = isinstance(backbone, Stack) and not task.by_token
    long_run = epoch * _EPOCHS <= _SMALL_STEPS and (settings.minutes or not settings.has_budget)
    # Without the move, many epochs at high rates undo the pretraining.
    fast = short or not (movable and long_run)
    outer = {"outer": _OUTER} if fast and "outer" not in settings.optimizer.model_fields_set else {}
    settings = settings.model_copy(update={"optimizer": settings.optimizer.model_copy(update=outer)}).filled(
        cross_validate=False if "cross_validate" in task.settings else None,
        tune_bilm=None if isinstance(backbone, Stack) else True,
        adversarial=0.15 if short and movable else None,
        dropout=0.2,
        lr=(3 if fast else 1) * backbone.fine_tuning_rate,
        patience=0,
    )
    if not long_run:
        return settings, 0
    epochs = min(math.ceil(_SMALL_STEPS / epoch), _SMALL_EPOCHS)
    if "keep" not in settings.model_fields_set:  # so few rows are held out that the best step is luck
        settings = settings.model_copy(update={"keep": "last"})
    refit = None if settings.minutes or settings.average or settings.dev else _REFIT
    return settings.filled(eval_every=epoch * math.ceil(epochs / 10), refit=refit), epochs


def for_data(settings: Settings, data: Labelled[Any], has_dev: bool) -> Settings:
    own = TASKS[data.task].defaults(data)
    if settings.held_out == 0 and not has_dev:  # no score can choose a step
        own["patience"], settings = 0, settings.model_copy(update={"keep": "last"})
    if own.get("cross_validate") and (has_dev or settings.has_budget or settings.held_out == 0):
        own["cross_validate"] = False
    if settings.epochs or settings.steps:
        own["patience"] = 0
    return settings.filled(held_out=held_share(data), **own)


def for_model(settings: Settings, backbone: Backbone, rows: int, tokens: int, long_run: int) -> Settings:
    if not settings.has_budget:
        wanted = long_run or _epochs(settings, rows, _EPOCHS)
        epochs = affordable_epochs(backbone.device, backbone.cost * tokens, wanted)
        settings = settings.filled(epochs=0 if settings.cross_validate else epochs)
    epoch = math.ceil(rows / settings.batch_size)
    return for_device(settings, backbone).filled(
        lr=backbone.fine_tuning_rate, eval_every=epoch * math.ceil(20 / epoch)
    )


def layers_to_freeze(settings: Settings, backbone: Backbone, head_alone: Scores) -> int:
    """Where the head alone does well, the lower layers already give what the task needs."""
    layers, scores = freezable(backbone), (head_alone.get(name, 0) for name in ("accuracy", "macro_f1"))
    good = settings.task == "classify" and min(scores) >= _GOOD_WHILE_FROZEN
    return 2 * layers // 3 if good and layers >= _FEWEST_LAYERS else 0


def for_device(settings: Some, backbone: Backbone) -> Some:
    budget = token_budget(backbone, training=True)
    return settings.filled(micro_batch_tokens=budget, precision=backbone.fastest_precision())


def timed_epochs(settings: Settings, rows: int) -> int:
    """The most that `--minutes` runs."""
    return _epochs(settings, rows, _TIMED_EPOCHS)


def affordable_epochs(device: torch.device, cost: int, wanted: int) -> int:
    """`cost` is the multiply-adds of reading the data once."""
    return max(int(min(_CPU_OPERATIONS / (6 * max(cost, 1)), wanted)), 1) if device.type == "cpu" else wanted


def _epochs(settings: Settings, rows: int, usual: int) -> int:
    enough = math.ceil(_head_task(settings.task).fewest_steps / math.ceil(rows / settings.batch_size))
    return max(usual, min(enough, _MOST_EPOCHS))


def _head_task(name: str | None) -> type[HeadTask[Any, Any, Any]]:
    task = head_task_named(name)
    assert task
    return task
