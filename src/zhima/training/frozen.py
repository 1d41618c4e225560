"""Fitting the head on the backbone as it came, before any fine-tuning."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.console import note, progress
from zhima.errors import Interrupted, TrainingError
from zhima.nn.backbone import Backbone
from zhima.nn.heads import Classifier
from zhima.nn.kernels import inference
from zhima.tasks.metrics import evaluate_labels
from zhima.tasks.packing import size, text_vectors, token_budget
from zhima.training.probe import Probe
from zhima.training.rows import Rows
from zhima.training.schedule import Clock
from zhima.training.settings import Scores
from zhima.training.signals import Stop

_TIME_FOR_FEATURES, _TIME_FOR_A_FIT = 0.4, 0.3  # of what is left
_BATCHES_A_CHUNK = 8


@dataclass(frozen=True)
class FrozenFit:
    scores: Scores
    held: list[int]  # those that there was time to score
    rows_read: int  # of the training file
    scoring_seconds: float
    start: tuple[Tensor, Tensor]  # what to add to the head's weight and bias, from the training rows
    refitted: tuple[Tensor, Tensor]  # and from the held-out rows too


def score(logits: Tensor, head: Classifier, truth: Sequence[str]) -> Scores:
    if not logits.isfinite().all():
        raise TrainingError("The model's scores are not numbers. Try a smaller --lr, with --overwrite.")
    targets = torch.tensor([head.index.get(label, -100) for label in truth])  # cross_entropy ignores -100
    evaluation = evaluate_labels(truth, [head.labels[i] for i in logits.argmax(1).tolist()])
    loss = float(F.cross_entropy(logits.cpu(), targets).nan_to_num())
    return {**asdict(evaluation), "dev_loss": loss, "labels_predicted": len(logits.argmax(1).unique())}


@torch.no_grad()
def fit_frozen(
    backbone: Backbone, head: Classifier, rows: Rows, class_weights: Tensor, clock: Clock, stop: Stop
) -> FrozenFit:
    began = clock.used
    read, x = _read(backbone, head, rows, clock, stop)
    seconds_a_row = (clock.used - began) / len(read)
    place = {row: i for i, row in enumerate(read)}
    targets = torch.tensor([head.index.get(rows.truth[row], 0) for row in read])
    probe = Probe.of(x.cpu(), head.output(x).cpu(), targets, class_weights.cpu(), head.info.bias)

    train = [place[row] for row in rows.train if row in place]
    tests = [[place[row] for row in part if row in place] for part in rows.folds or [rows.held]]
    tested = [i for test in tests for i in test]
    truth = [rows.truth[read[i]] for i in tested]
    known = torch.tensor([label in head.index for label in truth])
    lowest, late = math.inf, clock.alarm(_TIME_FOR_A_FIT)
    for fits in zip(*(probe.path(sorted({*train} - {*test}), late) for test in tests), strict=False):
        logits = torch.cat(
            [probe.logits(test, change) for test, (_, change) in zip(tests, fits, strict=True)]
        )
        loss = float(F.cross_entropy(logits[known], targets[tested][known], probe.class_weights).nan_to_num())
        if loss >= lowest:
            break
        lowest, best, (strength, change) = loss, logits, fits[0]

    own = [i for i, row in enumerate(read) if row < rows.own]
    refitted = probe.fit(own, strength, change, clock.alarm(_TIME_FOR_A_FIT))
    held = [row for row in rows.held if row in place]
    scores = score(best, head, truth)
    return FrozenFit(
        scores, held, len(own), seconds_a_row * len(held), probe.unscaled(change), probe.unscaled(refitted)
    )


def _read(
    backbone: Backbone, head: Classifier, rows: Rows, clock: Clock, stop: Stop
) -> tuple[list[int], Tensor]:
    """Features in an order of which any first part is a fair sample, since time may run out."""
    rng = np.random.default_rng(0)
    turns = {
        row: i / len(part)
        for part in (rows.train, rows.held)
        for i, row in enumerate(rng.permutation(part).tolist())
    }
    order = sorted(turns, key=turns.__getitem__)
    tokens = np.cumsum([size(rows.examples[row]) for row in order])
    chunk = token_budget(backbone.device) * (_BATCHES_A_CHUNK if math.isinf(clock.limit) else 1)
    late = clock.alarm(_TIME_FOR_FEATURES)
    found: list[Tensor] = []
    done = 0
    with progress("Reading the texts") as show, inference(backbone):
        while done < len(order) and not (done and late()):
            if stop.signal:
                raise Interrupted("Stopped before the first step, with nothing to save.", stop.signal)
            end = max(int(np.searchsorted(tokens, tokens[done] + chunk)), done + 2)
            examples = [rows.examples[row] for row in order[done:end]]
            found.append(head.features(text_vectors(backbone, examples, head.info.pooling)))
            done += len(examples)
            show(tokens[done - 1] / max(tokens[-1], 1))
    if done < len(order):
        note(f"To fit the time, the head and its score use a sample of {done:,} of the {len(order):,} rows.")
    return order[:done], torch.cat(found).clone()
