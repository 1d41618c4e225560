"""A number for a text or a pair."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.errors import DataError
from zhima.readers.cells import decimal_mark, is_number, number
from zhima.readers.columns import choose_columns, class_columns, meant_label, profile, quoted, unclear
from zhima.readers.labels import has_fractions, is_blank, many_numbers
from zhima.readers.names import name_key, names_id
from zhima.readers.table import Fault, JsonNumber, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.claims import Claim
from zhima.tasks.metrics import correlation_interval
from zhima.tasks.reader import Labelled, Origin, Reader
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import Logits, Read, Target, TextTask, no_labels
from zhima.text.copies import Groups, groups
from zhima.text.inputs import Input

_POINTS = 1000  # in a report
_SCORES = re.compile(
    r".*(score|rating|similarity|relatedness|stars|grade|price|分数|评分|得分|相似度|价格)|value|y|amount|金额"
)


class NumberReader(Reader[float]):
    task, purpose = "regress", "rows to score (regress)"
    counted = "number", "", "text"

    def find_columns(self, table: Table) -> Columns:
        values = {name: table.texts(name) for name in table.answers or table.names if not names_id(name)}
        found = [
            name for name, texts in values.items() if sum(map(is_number, texts)) >= max(len(texts) / 2, 1)
        ]
        if table.reading.label_column is not None or meant_label(table) in found or len(table.names) == 1:
            return choose_columns(table)
        found = [name for name in found if not _counts_rows(values[name])] or found
        named = [name for name in found if _SCORES.fullmatch(name_key(name))]
        if len(found := named or [name for name in found if many_numbers(values[name])] or found) != 1:
            problem = f"the number could be in {quoted(found)}" if found else "no column holds numbers"
            raise unclear(table, problem, "--label-column")
        return choose_columns(table, found[0])

    def fits(self) -> bool:
        """Any column may hold numbers, so its name must say that these are what to learn."""
        table, column, meant = self.table, self.columns.label or "", meant_label(self.table)
        texts = [text for cell in self.cells(column) if not is_blank(text := str(cell).strip())]
        if not many_numbers(texts) or meant not in (None, column):
            return False
        fractions, named = has_fractions(texts), _SCORES.fullmatch(name_key(column))
        rest = set(table.names) - {column, *self.columns.text, self.columns.pair}
        classes = [] if meant else class_columns(table, sorted(rest))
        if others := [name for name in classes if profile(table, name).distinct > 1]:
            if named:
                raise unclear(table, f"the label could be in {quoted([column, *others])}", "--label-column")
            return False
        return bool(named) or (fractions and bool(meant or not table.has_header))

    def prepare(self, rows: list[Row]) -> None:
        written = [str(x) for x in self.cells(self.columns.label) if not isinstance(x, JsonNumber)]
        try:
            self.mark = decimal_mark(written)
        except DataError as error:
            raise self.table.error(f"in column '{self.columns.label}', {error}") from None

    def label(self, row: Row, item: Input) -> float:
        cell = row.cells.get(self.columns.label or "", "")
        if (value := number(str(cell), "." if isinstance(cell, JsonNumber) else self.mark)) is None:
            raise (
                Unlabelled("no label")
                if is_blank(str(cell))
                else Fault("a label that is not a finite number")
            )
        return value

    def facts(self, data: Labelled[float]) -> dict[str, Any]:
        return {"range": [min(data.labels), max(data.labels)], "mean": fmean(data.labels)}


def _counts_rows(texts: list[str]) -> bool:
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 20]
    return len(numbers) == len(texts) > 2 and numbers == sorted(set(numbers))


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

    def result(self, read: Read[None], logits: Logits) -> Regression:
        return Regression(float(logits[0, 0]))

    def targets(self, read: Read[None], label: float) -> list[Target]:
        return [Target(read.pieces, np.array([[label]], np.float32))]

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
    """A correlation with something constant counts as 0. Spearman's resamples keep their ranks."""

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
    """Ties share the mean of their ranks."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - counts / 2)[which]
