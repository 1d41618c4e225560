"""A number for a text or a pair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.tasks.claims import Claim
from zhima.tasks.layouts.numbers import NumberReader
from zhima.tasks.metrics import correlation_interval
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import EncodedInput, Logits, TextTask, TrainingExample, no_labels
from zhima.text.copies import Groups, groups
from zhima.text.inputs import Input

_POINTS = 1000  # in a report


@dataclass(frozen=True)
class Regression:
    value: float


@dataclass(frozen=True)
class RegressionEvaluation(Scored):
    pearson: float
    spearman: float
    rmse: float
    mae: float
    intervals: Intervals


class Regress(TextTask[float, Regression]):
    reader, returns, loss, outputs = NumberReader, Regression, "squared_error", ("value",)
    metrics = "spearman", "pearson"
    architecture, problem_type = "ForSequenceClassification", "regression"
    caption, weighed_by = "The value.", "Error"

    @classmethod
    def check(cls, data: Labelled[float]) -> None:
        if len(set(data.labels)) < 2:
            raise no_labels(
                f"Every row of {data.name} has the label '{data.labels[0]}', "
                "and a regression needs two or more."
            )

    def result(self, read: EncodedInput[None], logits: Logits) -> Regression:
        return Regression(float(logits[0, 0]))

    def targets(self, read: EncodedInput[None], label: float) -> list[TrainingExample]:
        return [TrainingExample(read.pieces, np.array([[label]], np.float32))]

    def as_label(self, result: Regression) -> float:
        return result.value

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[float], results: Sequence[Regression]
    ) -> RegressionEvaluation:
        return evaluate_values(labels, [result.value for result in results], groups(inputs))

    def suits(self, data: Labelled[float]) -> bool:
        own = self.manifest.columns.label if self.manifest.columns else None
        return (data.columns.label or "").lower() in ((own or "label").lower(), "label", "score")

    def verdicts(self, label: float, result: Regression) -> Iterator[Verdict]:
        yield Verdict(f"{label:g}", f"{result.value:g}", False, abs(label - result.value))

    def review(
        self,
        inputs: Sequence[Input],
        labels: Sequence[float],
        results: Sequence[Regression],
        places: Sequence[Origin],
    ) -> dict[str, Any]:
        points = [[a, b.value] for a, b in zip(labels, results, strict=True)]
        sample = points[:: len(points) // _POINTS + 1]
        return super().review(inputs, labels, results, places) | {"points": sample}

    def claims(self, result: Regression) -> list[Claim]:
        return [Claim(f"{result.value:g}", None, "the value", lambda other, _: other.value)]


def evaluate_values(
    gold: Sequence[float], predicted: Sequence[float], groups: Groups | None = None
) -> RegressionEvaluation:
    """Score predicted values.

    A correlation with something constant counts as 0. Spearman's resamples keep their ranks.
    """

    def correlation(x: NDArray[np.float64]) -> float:
        a, b = x - x.mean(1, keepdims=True)
        return float(np.clip(a @ b / math.sqrt((a @ a) * (b @ b)), -1, 1)) if np.ptp(x, 1).all() else 0.0

    values = np.array([gold, predicted])
    ranks, errors = np.stack([_ranks(side) for side in values]), values[1] - values[0]
    intervals = {
        "pearson": correlation_interval(lambda rows: correlation(values[:, rows]), len(gold), groups),
        "spearman": correlation_interval(lambda rows: correlation(ranks[:, rows]), len(gold), groups),
    }
    sizes = math.sqrt(np.mean(errors**2)), float(np.abs(errors).mean())
    return RegressionEvaluation(
        "regress", len(gold), correlation(values), correlation(ranks), *sizes, intervals
    )


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rank the values. Ties share the mean of their ranks."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - counts / 2)[which]
