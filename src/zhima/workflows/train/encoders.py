"""Choosing the model to start from. With few labels, cross-validation chooses among small encoders."""

from typing import Any

import torch

from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note, warn
from zhima.errors import ModelError
from zhima.inference.torch_backend import TorchBackend
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.tasks.task import ENGLISH_MODEL
from zhima.trainer.group import join
from zhima.trainer.settings import Launch
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.train import defaults
from zhima.workflows.train.few_labels import (
    MOST_FOR_TWO_ENCODERS,
    brier,
    described,
    label_table,
    name_texts,
    out_of_fold,
    share_right,
)
from zhima.workflows.train.self_training import SelfTraining
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.split import folds

RIVALS = {ENGLISH_MODEL: "intfloat/e5-small-v2"}  # twice the time, and far better at sentiment
FEWEST_SCORED = 10
_MOST_LOGITS = 5_000_000  # rows × labels; more would take minutes to cross-validate


def with_encoder(
    settings: Settings, data: Labelled[Any], has_dev: bool, descriptions: Descriptions, launch: Launch
) -> tuple[Settings, dict[str, Any]]:
    """Also what trying another one gained."""
    model, purpose = defaults.choose_model(data)
    note(f"Model: {model}, the default for {purpose}. --model chooses another.")
    unscored = len(data.inputs) < FEWEST_SCORED
    few = bool(descriptions) if unscored else defaults.for_data(settings, data, has_dev).cross_validate
    few = few and model in RIVALS and TASKS[data.task].reader.uses_unlabelled
    if not few or len(data.inputs) * len(data.summary["labels"]) > _MOST_LOGITS:
        return settings.filled(model=model), {}
    group, device = join(launch.device, launch.threads)  # processes that chose alone might disagree
    return group.on_rank_zero(lambda: _against_rival(model, settings, data, descriptions, device))


def _against_rival(
    model: str, settings: Settings, data: Labelled[Any], descriptions: Descriptions, device: torch.device
) -> tuple[Settings, dict[str, Any]]:
    rival, few_texts = RIVALS[model], 0 < len(data.unlabelled) <= MOST_FOR_TWO_ENCODERS
    try:
        second = TorchBackend(open_checkpoint(rival), device)
    except ModelError as error:
        warn(f"{rival} is not tried. {error}")
        return settings.filled(model=model), {}
    if len(data.inputs) < FEWEST_SCORED:
        note(f"With no rows to choose by, {rival} is used, as it suits more kinds of label.")
        return settings.filled(model=rival, second_encoder=model if few_texts else None), {}

    labels, exclusive = sorted(data.summary["labels"]), TASKS[data.task].has_classes
    names = name_texts(labels, descriptions) if settings.tries_names else []
    y = label_table(data.labels, labels, exclusive)
    parts = folds(data.inputs, data.labels if exclusive else [""] * len(y), 5, settings.seed)
    views = [
        torch.from_numpy(encoder.embed(data.inputs + names, settings.truncate))
        for encoder in (TorchBackend(open_checkpoint(model), device), second)
    ]
    tried, order = [], [row for part in parts for row in part]
    for x in views:
        learner = SelfTraining(x, y, bool(names), exclusive=exclusive)
        each = [out_of_fold(learner, order, parts, names=on, unlabelled=False) for on in {False, bool(names)}]
        tried.append(min(each, key=lambda logits: brier(logits, y[order], exclusive)))
    own, other, both = (brier(x, y[order], exclusive) for x in (*tried, (tried[0] + tried[1]) / 2))
    gain = share_right(tried[1], y[order], exclusive) - share_right(tried[0], y[order], exclusive)
    trial = {"gain": gain, "used": other < own, "model": rival}
    note(f"{rival} in its place: {described(trial)}.")
    first, rest = (rival, model) if other < own else (model, rival)
    settings = settings.filled(
        model=first, second_encoder=rest if few_texts and both < min(own, other) else None
    )
    return settings, {"encoder": trial}
