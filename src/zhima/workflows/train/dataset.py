"""A labelled file as the chosen model's task reads it: targets to learn, and rows to score."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.console import listed, note, warn
from zhima.errors import DataError, TrainingError
from zhima.inference.batching import size
from zhima.objectives.losses import loss_for
from zhima.storage.manifest import Transitions
from zhima.tasks.calibration import temperature_for, threshold_for_f1
from zhima.tasks.reader import Origin
from zhima.tasks.task import EncodedInput, HeadTask, Logits, TrainingExample
from zhima.tasks.transitions import count_transitions
from zhima.trainer.settings import Scores
from zhima.workflows.labelling.sampling import typical_rows
from zhima.workflows.selection.comparison import Problem
from zhima.workflows.selection.targets import Targets
from zhima.workflows.train.rows import Split


@dataclass(frozen=True)
class Units:
    """The scale of a regression's labels.

    It learns them standardised, so that one learning rate suits any unit.
    """

    spread: float = 1.0
    centre: float = 0.0

    def standardised(self, value: float) -> float:
        return (value - self.centre) / self.spread

    def restored(self, values: Any) -> Any:
        return values * self.spread + self.centre


@dataclass(frozen=True)
class Dataset:
    """The tokenised rows with their labels and targets.

    The training file's rows come first, then the dev file's.
    """

    task: HeadTask[Any, Any, Any]
    reads: list[EncodedInput[Any]]
    labels: list[Any]
    places: list[Origin]
    targets: list[list[TrainingExample]]
    calibrates: bool
    units: Units

    @classmethod
    def of(
        cls,
        task: HeadTask[Any, Any, Any],
        problem: Problem,
        places: list[Origin],
        split: Split,
        calibrates: bool,
        units: Units,
    ) -> "Dataset":
        reads, labels = task.read(problem.inputs), problem.labels
        targets = list(map(task.targets, reads, labels))
        # Each label gets the same total weight, and the mean weight is 1.
        if problem.class_weights and split.train:
            counts = Counter(labels[row] for row in split.train)
            share = len(split.train) / len(counts)
            targets = [
                [target._replace(weight=target.weight * share / max(counts[label], 1))]
                for (target,), label in zip(targets, labels, strict=True)
            ]
        windows = ([len(piece.windows) for piece in read.pieces] for read in reads)
        if long := sum((max(n) if task.reads_choices else sum(n)) > 1 for n in windows):
            note(f"{long:,} of the rows are longer than the model's window, and are read in several.")
        if lost := [row for row in split.train if not any(target.weight for target in targets[row])]:
            warn(
                f"{len(lost):,} of the rows cannot be trained on, as they have no tokens or no window holds "
                f"their answer: {listed((f'{reads[row].item.text!r:.40}' for row in lost), 3)}."
            )
            if len(lost) == len(split.train):
                raise DataError(f"No row of {places[0].file} is left to train on.")
        return cls(task, reads, labels, places, targets, calibrates, units)

    def taught(self, rows: Sequence[int]) -> list[TrainingExample]:
        """Return these rows' training targets, without those of weight 0."""
        return [target for row in rows for target in self.targets[row] if target.weight]

    def size(self, row: int) -> int:
        """Count a row's tokens."""
        return sum(size(piece.windows) for piece in self.reads[row].pieces)

    def logits(self, rows: Sequence[int]) -> Logits:
        logits = self.task.backend.logits([piece for row in rows for piece in self.reads[row].pieces])
        if not np.isfinite(logits).all():
            raise TrainingError("The model's scores are not numbers. Try a smaller --lr, with --overwrite.")
        return logits

    def linear_targets(self, rows: Sequence[int]) -> Targets:
        """Return these rows' targets in the form that a linear head is fitted on."""
        return Targets.of(self.task.loss, [self.targets[row] for row in rows], rows)

    def transitions(self, rows: Sequence[int]) -> Transitions:
        """Count how often each tag follows each other in these rows."""
        tags = ([target.values for target in self.targets[row]] for row in rows)
        return count_transitions(np.concatenate(own) for own in tags if own)

    def score(self, rows: Sequence[int], found: Tensor, temperature: float | None = None) -> Scores:
        """Calibrate these rows' logits, unless they already have a `temperature`, and evaluate them."""
        logits, task = found.numpy(), copy(self.task)
        targets = [target for row in rows for target in self.targets[row]]
        loss = float(loss_for(task, targets, torch.device("cpu"))(found)) if targets else 0
        if temperature is None:
            temperature = temperature_for(task, logits, targets) if self.calibrates else 1.0
            logits = logits / temperature
        if task.loss == "binary_cross_entropy" and self.calibrates:
            threshold = threshold_for_f1(logits, np.concatenate([target.values for target in targets]))
            task.manifest = task.manifest.model_copy(update={"threshold": threshold})

        reads, places = [self.reads[row] for row in rows], [self.places[row] for row in rows]
        inputs, labels = [read.item for read in reads], [self.labels[row] for row in rows]
        if task.loss == "squared_error":
            labels, logits = list(map(self.units.restored, labels)), self.units.restored(logits)
        results = list(task.results(reads, logits))
        typical = typical_rows(places)
        evaluation = task.evaluate(*([side[i] for i in typical] for side in (inputs, labels, results)))
        return {
            **asdict(evaluation),
            "dev_loss": loss / (sum(target.weight for target in targets) or 1),
            "temperature": temperature,
            **({"threshold": task.manifest.threshold} if task.loss == "binary_cross_entropy" else {}),
            "review": task.review(inputs, labels, results, places),
            "answers": [[rows[i], score, right] for i, score, right in task.answers(inputs, labels, results)],
            "labels_predicted": len({x.label for x in results}) if task.has_classes else None,
            "only_random_rows": len(typical) < len(rows),
        }
