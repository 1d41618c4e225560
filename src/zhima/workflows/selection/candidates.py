"""A candidate model, its out-of-fold scores, and the choice among candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import Scaler
from zhima.workflows.selection.targets import Targets

_LARGE_GAIN = 0.05  # of the error
_MUCH_WORSE = 1.5  # times the error
_SURELY = 2.0  # standard errors
ROUNDING = 1e-4  # a mean error that is no gain


@dataclass(frozen=True)
class Folds:
    """Which rows are scored together, by a head that was fitted without them."""

    of_row: Tensor  # the fold of each row, or -1 if it is not scored
    trainable: int  # the rows from here on are a dev file's
    # Any rows after those of `of_row` have weak labels.

    @classmethod
    def of(cls, folds: Sequence[Sequence[int]], rows: int, trainable: int) -> Self:
        of_row = torch.full((rows,), -1)
        for number, fold in enumerate(folds):
            of_row[list(fold)] = number
        return cls(of_row, trainable)

    def train(self, rows: Tensor, without: int | None = None) -> Tensor:
        """Mask the `rows` that a head may learn from."""
        trainable = (rows < self.trainable) | (rows >= len(self.of_row))
        return trainable if without is None else trainable & (self._fold_of(rows) != without)

    def scored(self, rows: Tensor) -> Tensor:
        return self._fold_of(rows) >= 0

    def _fold_of(self, rows: Tensor) -> Tensor:
        return F.pad(self.of_row, (0, 1), value=-1)[rows.clamp(max=len(self.of_row))]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A way to fit a head on one view, and how it did on the folds."""

    name: str
    encoder: Encoder
    cost: float  # of two that are equal within noise, the cheaper wins
    strength: float
    scaler: Scaler
    by_fold: dict[int, Tensor]  # the weights that were fitted without each fold
    on_all_rows: Callable[[], Tensor]  # fits the weights that are saved
    targets: Targets  # of the scored rows
    logits: Tensor  # for those, at the temperature
    temperature: float
    errors: Tensor  # of each scored row
    self_trained: bool = False
    transitions: bool = False  # a tagger's scores are weighed by which tags follow which

    @property
    def error(self) -> float:
        return float(self.errors.mean())

    @property
    def rows(self) -> Tensor:
        """The scored rows, in ascending order."""
        rows: Tensor = self.targets.rows.unique()
        return rows


def lower_beyond_noise(errors: Tensor, others: Tensor, standard_errors: float = 1.0) -> bool:
    """Test whether the first errors are lower than the second, on the same rows, by more than chance."""
    gains = others - errors
    return len(gains) > 1 and bool(
        gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5 + ROUNDING
    )


def surely_lower(errors: Tensor, others: Tensor) -> bool:
    """True if the first errors are lower by two standard errors."""
    return lower_beyond_noise(errors, others, _SURELY)


def clearly_lower(errors: Tensor, others: Tensor) -> bool:
    """True for a gain that is worth a costlier model.

    Few rows are noisy, so a large gain counts even within noise.
    """
    return lower_beyond_noise(errors, others) or bool(
        errors.mean() < (1 - _LARGE_GAIN) * others.mean() - ROUNDING
    )


def convincingly_lower(errors: Tensor, others: Tensor) -> bool:
    """True for a gain that is worth keeping fine-tuning for.

    The test is stricter, since fine-tuning is judged on one fold, and can be lucky at each evaluation.
    """
    large = bool(errors.mean() < (1 - 2 * _LARGE_GAIN) * others.mean())
    return surely_lower(errors, others) or (large and lower_beyond_noise(errors, others))


def select(candidates: Sequence[Candidate], rows: Tensor | slice = slice(None)) -> Candidate:
    """Choose the cheapest candidate that the best does not clearly beat, on these of the scored rows.

    A self-trained one has seen far more texts than the scores have, so it wins unless they show it worse.
    With no scored rows, the first candidate wins.
    """
    plain = [x for x in candidates if not x.self_trained]
    winner = plain[0]
    if len(winner.errors):
        best = min(plain, key=lambda x: float(x.errors[rows].mean()))
        level = [x for x in plain if not clearly_lower(best.errors[rows], x.errors[rows])]
        winner = min(level, key=lambda x: (x.cost, float(x.errors[rows].mean())))
    others = (x for x in candidates if x.self_trained)
    return next((x for x in others if not _shown_worse(x.errors[rows], winner.errors[rows])), winner)


def _shown_worse(errors: Tensor, others: Tensor) -> bool:
    """True if the errors are surely higher. Few rows are seldom sure, so a very large loss will do too."""
    very_large = bool(errors.mean() > _MUCH_WORSE * others.mean())
    return surely_lower(others, errors) or (very_large and lower_beyond_noise(others, errors))


def nested_logits(candidates: Sequence[Candidate], winner: Candidate, folds: Folds) -> Tensor:
    """Score each fold by the candidate that the other folds choose.

    The winner's own scores flatter it, since its luck on those rows is part of why it won.
    """
    logits = winner.logits.clone()
    by_row, by_vector = folds.of_row[winner.rows], folds.of_row[winner.targets.rows]
    for fold in winner.by_fold if len(winner.by_fold) > 1 else ():
        chosen = select(candidates, by_row != fold)
        if chosen.targets.rows.equal(winner.targets.rows):  # two vocabularies may find different words
            logits[by_vector == fold] = chosen.logits[by_vector == fold]
    return logits
