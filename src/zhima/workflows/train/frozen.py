"""Fitting the head on the backbone as it came, before any fine-tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.console import note
from zhima.inference.batching import size
from zhima.inference.packing import piece_vectors
from zhima.nn.kernels import inference
from zhima.objectives.head import HeadObjective
from zhima.tasks.task import Target
from zhima.trainer.sampling import while_time_lasts
from zhima.trainer.schedule import Clock
from zhima.trainer.settings import Scores
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.likely_wrong import Suspect
from zhima.workflows.train.dataset import Dataset
from zhima.workflows.train.few_labels import Extras, choose, learner_for, one_hot
from zhima.workflows.train.probe import Probe
from zhima.workflows.train.self_training import SelfTraining
from zhima.workflows.train.suspects import find_suspects

_TIME_FOR_FEATURES, _TIME_FOR_A_FIT = 0.6, 0.3  # of what is left
_TIME_FOR_SUSPECTS, _MOST_CROSS_VALIDATED = 0.15, 5_000_000  # logits
_TIME_FOR_A_SAMPLE, _TOKENS_IN_A_SAMPLE = 0.05, 20_000
_MOST_PRIOR, _MOST_SCORED = 200_000_000, 50_000_000  # logits in memory: a trained head's, and a score's
_MOST_DENSE = 50_000_000  # rows × labels, for names, guesses and suspects

Change = tuple[Tensor, Tensor]  # what to add to the head's weight and bias


@dataclass(frozen=True)
class FrozenFit:
    scores: Scores
    held: list[int]  # those that there was time to score
    rows_read: int  # of the training file
    scoring_seconds: float
    start: Change  # from the training rows
    refitted: Change  # and from the held-out rows too
    seconds_a_row: float
    gains: dict[str, Any]
    suspects: list[Suspect]


def fit_frozen(
    objective: HeadObjective, dataset: Dataset, extras: Extras, clock: Clock, stop: Stop
) -> FrozenFit:
    """For a head that reads whole texts. Any first part of the order is a fair sample, if time runs out."""
    split, rng, began = dataset.split, np.random.default_rng(0), clock.used
    turns = {
        row: i / len(part)
        for part in (split.train, split.held)
        for i, row in enumerate(rng.permutation(part).tolist())
    }
    order = sorted(turns, key=turns.__getitem__)
    labels = objective.head.output.out_features
    fitting = order if _is_new(objective) else order[: _MOST_PRIOR // labels]
    probe = _probe(objective, [dataset.targets[row][0] for row in fitting], clock, _TIME_FOR_FEATURES, stop)
    place = {row: i for i, row in enumerate(order[: len(probe.targets)])}
    seconds_a_row = (clock.used - began) / len(place)
    if len(place) < len(order):
        note(
            f"To fit {'the time' if len(place) < len(fitting) else 'in memory'}, the head and its score use "
            f"a sample of {len(place):,} of the {len(order):,} rows."
        )

    train = [place[row] for row in split.train if row in place]
    tests = [[place[row] for row in part if row in place] for part in split.folds or [split.held]]
    if (rows := sum(map(len, tests))) > (most := _MOST_SCORED // labels):
        # The rest of a fold that is cut may hold copies of its texts, so it is not trained on either.
        tests = tests[: max(most * len(tests) // rows, 1)]
        cut = {row for test in tests for row in sorted(test)[most:]}
        train, *tests = ([row for row in part if row not in cut] for part in (train, *tests))
        note(f"With {labels:,} labels, scores use a sample of {sum(map(len, tests)):,} of {rows:,} rows.")
    strength, change, logits = probe.choose(train, tests, clock.alarm(_TIME_FOR_A_FIT))
    own = [i for row, i in place.items() if row < split.own]
    # With a dev file no row is left to add, and the head that is saved is the one that was scored.
    fitted = sorted({*train} - {*tests[0]})
    how, gains, suspects, scored = (
        dict[str, bool](),
        dict[str, Any](),
        [],
        [i for test in tests for i in test],
    )
    dense = (len(place) + labels) * labels <= _MOST_DENSE
    if extras and not dense:
        note(f"With {labels:,} labels and {len(place):,} rows, names and unlabelled rows are not tried.")
    if dense and objective.task.reader.uses_unlabelled:
        x, y = probe.features[:, :-1] * probe.scale + probe.mean, one_hot(probe.targets, labels)
        if extras:
            learner = learner_for(
                objective, x, y, [dataset.reads[row].item for row in place], extras, clock, stop
            )
            how, logits, gains = choose(learner, train, tests, logits, extras.needs_names)
        checked, found = (scored, logits) if split.folds else _cross_validated(objective, x, y, own, clock)
        suspects = find_suspects(
            [order[i] for i in checked], found, y[checked], objective.head.labels, objective.task.has_classes
        )
    if any(how.values()):
        refitted = learner.unscaled(learner.fit(own, **how))
        start = refitted if split.folds else learner.unscaled(learner.fit(fitted, **how))
    else:
        whole = (
            probe.fit(own, strength, change, clock.alarm(_TIME_FOR_A_FIT))
            if len(own) > len(fitted)
            else change
        )
        start, refitted = probe.unscaled(change), probe.unscaled(whole)
    held = [] if split.folds else [order[i] for i in scored]
    scores = dataset.score([order[i] for i in scored], logits.numpy())
    return FrozenFit(
        scores, held, len(own), seconds_a_row * len(held), start, refitted, seconds_a_row, gains, suspects
    )


def _cross_validated(
    objective: HeadObjective, x: Tensor, y: Tensor, rows: list[int], clock: Clock
) -> tuple[list[int], Tensor]:
    """Of as many of five folds as there is time for, and none if that would take minutes."""
    learner, late = (
        SelfTraining(x, y, False, exclusive=objective.task.has_classes),
        clock.alarm(_TIME_FOR_SUSPECTS),
    )
    done, logits = list[int](), [y[:0]]
    for fold in (rows[i::5] for i in range(5 if y.numel() <= _MOST_CROSS_VALIDATED and len(rows) > 4 else 0)):
        if not late():
            logits.append(learner.logits(learner.fit(sorted({*rows} - {*fold}), False, False), fold))
            done += fold
    return done, torch.cat(logits)


def fit_on_a_sample(objective: HeadObjective, clock: Clock, stop: Stop) -> Change:
    """For a head that reads tokens, which are too many to hold. A fifth of the sample chooses the penalty."""
    order = np.random.default_rng(0).permutation(len(objective.targets))
    count = int(np.cumsum(np.take(objective.sizes, order)).searchsorted(_TOKENS_IN_A_SAMPLE)) + 1
    probe = _probe(objective, [objective.targets[i] for i in order[:count]], clock, _TIME_FOR_A_SAMPLE, stop)
    rows, late = range(len(probe.targets)), clock.alarm(_TIME_FOR_A_SAMPLE)
    strength, change, _ = probe.choose(rows, [rows[::5]], late)
    return probe.unscaled(probe.fit(rows, strength, change, late))


def _probe(
    objective: HeadObjective, targets: Sequence[Target], clock: Clock, share: float, stop: Stop
) -> Probe:
    """Of as many of the targets as there is time to read."""
    backbone, head = objective.backbone, objective.head

    def read(part: slice) -> Tensor:
        pieces = [piece for target in targets[part] for piece in target.pieces]
        return piece_vectors(backbone, pieces, head.info.pooling, head.features)

    sizes = [sum(size(piece.windows) for piece in target.pieces) for target in targets]
    with inference(backbone):
        done, found = while_time_lasts("Reading the texts", sizes, read, clock, share, stop)
    x = torch.cat(found).clone()
    prior = head.output(x[:1] if _is_new(objective) else x).detach().cpu().expand(len(x), -1)
    return Probe.of(objective.task, targets[:done], x.cpu(), prior, head.info.bias)


def _is_new(objective: HeadObjective) -> bool:
    """Then its logits are all zero, and one row of them serves for every text."""
    return not any(weights.any() for weights in objective.head.output.parameters())
