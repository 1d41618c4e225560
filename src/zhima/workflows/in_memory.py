"""Fitting a head on rows in memory, again and again. Models stay open, and no folder is written.

This is `train` up to fine-tuning: the same views, folds, comparison and calibration.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.errors import DataError, SettingsError
from zhima.tasks.calibration import temperature_for, threshold_for_f1
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import head_task_named
from zhima.tasks.task import Logits, split_by_group
from zhima.text.inputs import Input, portions
from zhima.text.learned import NOTHING
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.files import distinct
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.candidates import Folds, select
from zhima.workflows.selection.comparison import Outcome, Problem, compare
from zhima.workflows.selection.encoder import Encoder, Reads
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.shared_models import SharedEncoder, SharedOpener
from zhima.workflows.selection.unlabelled import self_trained
from zhima.workflows.selection.weak_labels import of_named_groups
from zhima.workflows.train.choosing import first_views, further_views
from zhima.workflows.train.dataset import Dataset, Units
from zhima.workflows.train.defaults import held_share
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.rows import Split, divide_rows
from zhima.workflows.train.settings import Settings

FEWEST_SCORED = 10  # with fewer labelled rows, no views are compared and the scores are not calibrated


@dataclass(frozen=True)
class Predictor:
    """A fitted head on its view. A text that any fit has read is not read again."""

    encoder: Encoder

    def logits(self, inputs: Sequence[Input]) -> Logits:
        """Return calibrated logits, [vectors, the labels of `encoder.task`]."""
        parts = [logits for _, logits in self._read(inputs)]
        return np.concatenate([np.zeros((0, len(self.encoder.task.labels)), np.float32), *parts])

    def predict(self, inputs: Sequence[Input]) -> list[Any]:
        """Return the task's own result for each input."""
        results: list[Any] = []
        for reads, logits in self._read(inputs):
            results += map(
                self.encoder.task.result, reads, split_by_group(logits, [read.pieces for read in reads])
            )
        return results

    def _read(self, inputs: Sequence[Input]) -> Iterator[tuple[Reads, Logits]]:
        encoder, device = self.encoder, self.encoder.backbone.device
        for portion in portions(inputs):
            reads = encoder.task.read(portion)
            _, vectors = encoder.vectors(reads, _budget(device))
            yield reads, encoder.head.output(vectors.to(device)).detach().cpu().numpy()


class Fitted(NamedTuple):
    """The result of `fit`.

    `outcome` has the out-of-fold scores, and also every view's vectors, so keep it only if needed.
    """

    predictor: Predictor
    outcome: Outcome
    dataset: Dataset


@torch.no_grad()
def fit(
    data: Labelled[Any],
    settings: Settings,
    device: torch.device,
    descriptions: Descriptions | None = None,
    strength: float | None = None,
) -> Fitted:
    """Choose a view and fit its head, for any task that has one. `strength` fixes the head's C."""
    task = head_task_named(data.task)
    if not task:
        raise SettingsError(f"The task {data.task} has no head to fit, so it needs `zhima train`.")
    settings, units = settings.for_task(data.task), Units()
    if task.loss == "squared_error":
        units = Units(float(np.std(data.labels)) or 1.0, float(np.mean(data.labels)))
    usable = settings.use_unlabelled and task.reader.labels_are_names
    data = replace(data, unlabelled=distinct(data.unlabelled, data.inputs) if usable else [])

    def attach(checkpoint: Checkpoint) -> None:
        base = checkpoint.manifest
        continues = base.task == data.task
        head = attach_head(checkpoint, data, settings.filled(truncate=base.truncate if continues else None))
        if continues and base.training:  # a regressor's head gives the user's unit
            head.rescale(1 / units.spread, units.standardised(0))

    opener, budget = SharedOpener(attach, device, settings.backbone), _budget(device)
    view, *others = first_views(settings, data, len(data.inputs) >= FEWEST_SCORED)
    first = opener.open(view)
    problem, split = _problem(first, data, settings, descriptions or {}, units)
    others = [*others, *further_views(settings, data, first)] if problem.folds or problem.unlabelled else []
    encoders = opener.affordable(first, others, problem.supervised_inputs, budget)
    if strength is None:
        outcome = compare(encoders, problem, budget)
    else:
        outcome = _at_strength(encoders, problem, budget, strength)

    encoder = outcome.winner.encoder
    calibrates = settings.calibrate and split.has_unseen_rows
    dataset = Dataset.of(encoder.task, problem, data.places, split, calibrates, units)
    _set_head(outcome, dataset)
    assert isinstance(encoder, SharedEncoder)
    encoder.saves_vectors = False  # predicting leaves nothing on the disk
    return Fitted(Predictor(encoder), outcome, dataset)


def _budget(device: torch.device) -> Budget:
    return Budget.of(device, Clock(time.monotonic(), None), Stop())


def _problem(
    encoder: Encoder, data: Labelled[Any], settings: Settings, descriptions: Descriptions, units: Units
) -> tuple[Problem, Split]:
    task, source, count = encoder.task, encoder.checkpoint.source, len(data.inputs)
    labels = task.labels_of(data)
    if task.loss == "squared_error":
        labels = list(map(units.standardised, labels))
    split = Split([*range(count)], [], [], count, has_unseen_rows=False)
    if count >= FEWEST_SCORED:
        learned = record.learned if (record := source and source.record()) else NOTHING
        with suppress(DataError):  # the rows are all copies of one text, so none can be held out
            rows = replace(data, labels=labels)
            split = divide_rows(rows, None, held_share(data), settings.seed, True, learned)
    named = settings.use_names and task.reader.labels_are_names and not data.columns.pair
    problem = Problem(
        inputs=data.inputs,
        labels=labels,
        trainable=count,
        folds=split.folds,
        names=name_texts(task.labels, descriptions) if named else [],
        unlabelled=data.unlabelled,
        class_weights=settings.class_weights,
        portable=settings.portable,
        precision=settings.precision or "fp32",  # as in predicting, so that one vector serves both
        weak=of_named_groups(data.group_names, count),
    )
    return problem, split


def _at_strength(encoders: Sequence[Encoder], problem: Problem, budget: Budget, strength: float) -> Outcome:
    """Choose the view as usual, and fit its head with the user's own penalty."""
    if len(encoders) > 1:
        table = compare(encoders, replace(problem, unlabelled=[]), budget).table
    else:  # with no folds, the comparison only reads the rows
        table = compare(encoders, replace(problem, unlabelled=[], folds=[]), budget).table
        table = replace(table, folds=Folds.of(problem.folds, len(problem.inputs), problem.trainable))
    tried = [table.plain(strength)]
    if problem.unlabelled:
        names = bool(problem.names)
        taught = self_trained([table], 1, problem.unlabelled, tried[0], names, budget, problem.precision)
        tried += [taught] if taught else []
    winner = select(tried)
    return Outcome(winner, tried, table, winner.logits)


def _set_head(outcome: Outcome, dataset: Dataset) -> None:
    """Fit the winner on all rows, and calibrate its model by the out-of-fold scores."""
    winner, encoder, task = outcome.winner, outcome.winner.encoder, dataset.task
    encoder.set_head(*winner.scaler.to_layer(winner.on_all_rows()))
    temperature, changes = 1.0, dict[str, Any]()
    if winner.transitions:  # they were weighed at this temperature
        temperature, counts = winner.temperature, dataset.transitions(range(len(dataset.reads)))
        changes["classifier"] = encoder.head.info = encoder.head.info.model_copy(
            update={"transitions": counts}
        )
    elif dataset.calibrates:
        logits = (outcome.nested * winner.temperature).numpy()
        targets = [target for row in winner.rows.tolist() for target in dataset.targets[row]]
        temperature = temperature_for(task, logits, targets)
        if task.loss == "binary_cross_entropy":
            changes["threshold"] = threshold_for_f1(logits / temperature, winner.targets.y.numpy())
    encoder.head.rescale(dataset.units.spread / temperature, dataset.units.centre)
    encoder.update_manifest(**changes)
