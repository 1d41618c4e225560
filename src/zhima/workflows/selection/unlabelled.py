"""The candidate that also learns from the unlabelled rows, with other views as its teachers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import torch
from torch import Tensor

from zhima.console import note
from zhima.text.inputs import Input
from zhima.text.learned import in_sampling_order
from zhima.workflows.selection.budget import UNLABELLED, Budget
from zhima.workflows.selection.candidates import ROUNDING, Candidate, surely_lower
from zhima.workflows.selection.cross_validation import CrossValidation
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import Examples, LinearHead, Scaler
from zhima.workflows.selection.self_training import Teacher, on_topic
from zhima.workflows.selection.targets import Targets

_MOST_ROWS, _MOST_LOGITS = 100_000, 20_000_000
_ROWS_MEASURED = 200
_ROWS_A_LABEL, _FEWEST_ROWS = 100, 400  # a further teacher may not bring the sample under these
_STUDENT_STRENGTH = 3.0  # times that of the labelled rows alone
_STUDENT_ITERATIONS = 20
_TIME_FOR_READING = 0.3  # of what is left


def affordable_rows(encoders: Sequence[Encoder], inputs: Sequence[Input], budget: Budget) -> int:
    """Count the `inputs`, which are in random order, that all the encoders can read within the budget."""
    cost = sum(fmean(map(x.cost, x.task.read(inputs[:_ROWS_MEASURED]))) for x in encoders)
    return budget.count([cost] * min(len(inputs), _MOST_ROWS), UNLABELLED)


def possible_teachers(
    winner: Candidate, others: Sequence[Candidate]
) -> tuple[list[Candidate], list[Candidate]]:
    """List the winner and the views that tie with it, and the weaker ones that improve its scores."""

    def improves(other: Candidate) -> bool:
        both = winner.logits + other.logits / 2
        errors = winner.targets.errors(both / winner.targets.best_temperature(both))
        return float(errors.mean()) < winner.error - ROUNDING

    others = sorted(others, key=lambda x: float(x.errors.sum()))
    level = [winner, *(x for x in others if not surely_lower(winner.errors, x.errors))]
    # The budget may not afford them all. Few rows can make a view that only knows the topic look as good
    # as one with poles, and its pseudo-labels would then follow the topic.
    level.sort(key=lambda x: not x.encoder.view.poles)
    return level, [x for x in others if x not in level and improves(x)]


def self_trained(
    views: Sequence[CrossValidation],
    students: int,
    inputs: Sequence[Input],
    like: Candidate,
    names: bool,
    budget: Budget,
    precision: str | None,
) -> Candidate | None:
    """Let the views label the `inputs` together, and fit one view's head on those pseudo-labels too.

    The student is one of the first `students` views. The first is always read, and others as the budget goes.
    """
    first, inputs = views[0], in_sampling_order(inputs)
    labels, used = len(first.knowledge.weight), [first]
    enough = min(len(inputs), max(_ROWS_A_LABEL * labels, _FEWEST_ROWS))
    for view in views[1:]:
        if affordable_rows([x.encoder for x in (*used, view)], inputs, budget) >= enough:
            used.append(view)
    count = min(affordable_rows([x.encoder for x in used], inputs, budget), _MOST_LOGITS // labels)
    vectors = _read([x.encoder for x in used], inputs[:count], budget, precision)
    if len(vectors[0]) < len(inputs):
        note(f"Using a sample of {len(vectors[0]):,} of the {len(inputs):,} unlabelled rows.")
    every_row = first.folds.train(first.targets.rows)
    near = on_topic(first.vectors[every_row], vectors[0])
    if far := int((~near).sum()):
        note(f"Leaving out {far:,} of the unlabelled rows, as unlike any labelled one.")
    if not near.any():
        return None

    learners = [
        _Learner.of(view, x[near], like.strength, names) for view, x in zip(used, vectors, strict=True)
    ]
    teacher = Teacher.of_views(
        [x.head for x in learners],
        [x.labelled for x in learners],
        [x.unlabelled for x in learners],
        _smoothing(like, labels),
    )
    eligible = [x for x in learners if x.view in views[:students]]
    if len(eligible) > 1:
        # The labelled rows could not tell these apart, but the many unlabelled ones show which learns best.
        guesses = teacher.pseudo_labels(every_row)
        eligible.sort(key=lambda x: x.error_in_learning(guesses))
    student = eligible[0]

    def fit(train: Tensor, start: Tensor | None) -> Tensor:
        return student.fit(train, teacher.pseudo_labels(train), start)

    others = [x.view.encoder.view for x in learners if x is not student]
    name = f"{student.view.encoder.view}, with {int(near.sum()):,} unlabelled rows"
    name += f" and {len(others)} other view{'s' * (len(others) > 1)} to label them" if others else ""
    return replace(student.view.score(name, student.scaler, like.strength, fit), self_trained=True)


def _smoothing(head: Candidate, labels: int) -> float:
    """Choose how far to trust a row's neighbours.

    The more the head beats chance, the surer it is that near texts share labels.
    """
    if not head.by_fold:
        return 1.0
    accuracy, chance = head.targets.accuracy(head.logits), 1 / labels
    return 0.5 if accuracy is None else max(accuracy - chance, 0) / (1 - chance)


@dataclass(frozen=True)
class _Learner:
    """One view's features for the labelled and the unlabelled rows."""

    view: CrossValidation
    scaler: Scaler
    head: LinearHead
    labelled: Examples
    unlabelled: Tensor

    @classmethod
    def of(cls, view: CrossValidation, vectors: Tensor, strength: float, names: bool) -> Self:
        texts = torch.cat([view.vectors[view.folds.train(view.targets.rows)], vectors])
        scaler, head = view.head_for(texts, strength, names)
        return cls(
            view, scaler, head, (scaler.features(view.vectors), view.targets), scaler.features(vectors)
        )

    def fit(self, train: Tensor, guesses: Targets, start: Tensor | None, rows: slice = slice(None)) -> Tensor:
        """Fit on the labelled vectors in `train`, and on these of the unlabelled rows."""
        known = self.labelled[0][train], self.labelled[1][train]
        head = replace(self.head, strength=self.head.strength * _STUDENT_STRENGTH)
        return head.fit([known, (self.unlabelled[rows], guesses[rows])], start, _STUDENT_ITERATIONS)

    def error_in_learning(self, guesses: Targets) -> float:
        """Learn half of the pseudo-labels, and measure the squared error on the other half."""
        even, odd = slice(0, None, 2), slice(1, None, 2)
        weights = self.fit(torch.zeros(len(self.view.targets), dtype=torch.bool), guesses, None, even)
        return float(guesses[odd].residuals(self.unlabelled[odd] @ weights.T).square().sum())


def _read(
    encoders: Sequence[Encoder], inputs: Sequence[Input], budget: Budget, precision: str | None
) -> list[Tensor]:
    """Return each encoder's vectors, for as many of the first inputs as all had time for."""
    found: list[Tensor] = []
    for encoder in encoders:
        fastest = precision or encoder.backbone.fastest_precision()
        done, vectors = encoder.vectors(encoder.task.read(inputs), budget, _TIME_FOR_READING, fastest)
        inputs, found = inputs[:done], [*found, vectors]
    return [vectors[: len(inputs)] for vectors in found]
