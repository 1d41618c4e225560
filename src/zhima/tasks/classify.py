"""One label for a text or a pair."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from statistics import fmean, mean
from typing import Any

import numpy as np

from zhima.console import listed, note, warn
from zhima.errors import DataError
from zhima.readers.labels import code_number, label_key
from zhima.storage.manifest import Manifest
from zhima.tasks.abstention import coverage_curve, remeasure_curve, threshold_for
from zhima.tasks.claims import Claim, label_claim
from zhima.tasks.layouts.classes import ClassReader
from zhima.tasks.metrics import evaluate_labels
from zhima.tasks.ranking import LazyScores, Ranking, set_field
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.results import Evaluation
from zhima.tasks.review import Verdict
from zhima.tasks.task import (
    EncodedInput,
    Logits,
    Options,
    RankingTask,
    Runner,
    TrainingExample,
    no_labels,
    softmax,
)
from zhima.text.copies import groups
from zhima.text.inputs import Input

_SKEW = 3  # labels are skewed if the commonest has this many times the mean count of the others
_ROUNDING_ODDS = 3  # bf16 and int8 seldom change a label's odds by so large a factor


@dataclass(frozen=True)
class Classification(LazyScores):
    label: str | None  # None declines, under `max_error`
    score: float
    scores: dict[str, float]  # likeliest first
    off_topic: bool | None = None  # None if the model cannot tell


@dataclass(frozen=True)
class SelectiveEvaluation(Evaluation):
    """An evaluation under `max_error`.

    The inherited scores are of every row, as if the model had answered.
    """

    answered: float  # the share of rows
    error: float  # among those


class Classify(RankingTask[str, Classification]):
    reader, returns, loss = ClassReader, Classification, "cross_entropy"
    metrics = "accuracy", "macro_f1"
    takes, settings = (
        ("top_k", "max_error"),
        ("cross_validate", "template", "class_weights", "unlabelled", "labels"),
    )
    architecture, problem_type = "ForSequenceClassification", "single_label_classification"
    has_classes, fewest_steps, patience = True, 0, 2
    caption = "The likeliest labels."

    def __init__(self, manifest: Manifest, backend: Runner, options: Options | None = None) -> None:
        super().__init__(manifest, backend, options)
        error, self.coverage = self.options.max_error, (manifest.training or {}).get("coverage")
        self.least_score = threshold_for(self.coverage, error) if error else 0.0

    @classmethod
    def check(cls, data: Labelled[str]) -> None:
        if len(data.summary["labels"]) < 2:
            if data.group_names:
                raise DataError(
                    f"The groups of {data.name} have one name, and a classifier needs two or more."
                )
            raise no_labels(
                f"Every row of {data.name} has the label '{data.labels[0]}', "
                "and a classifier needs two or more."
            )

    @classmethod
    def defaults(cls, data: Labelled[str]) -> dict[str, Any]:
        return {"metric": "macro_f1" if data.labels and is_skewed(data.labels) else "accuracy"}

    def predict(self, inputs: Sequence[Input]) -> list[Classification]:
        """Classify the inputs.

        The thresholds of `max_error` were measured in fp32, so rows that are near one are run again in fp32.
        """
        results = super().predict(inputs)
        if self.options.max_error and self.backend.precision != "fp32":
            low = _with_odds_times(self.least_score, 1 / _ROUNDING_ODDS)
            # Under 0.5, rounding may swap the top two.
            high = _with_odds_times(max(self.least_score, 0.5), _ROUNDING_ODDS)
            near = [row for row, result in enumerate(results) if low <= result.score <= high]
            with self.backend.in_fp32():
                for row, result in zip(near, super().predict([inputs[row] for row in near]), strict=True):
                    results[row] = result
        return results

    def ranking(self, logits: Logits) -> list[Classification]:
        probabilities = softmax(logits)
        best = probabilities.argmax(1)
        labels, scores = np.array(self.labels, object)[best], probabilities[np.arange(len(best)), best]
        labels[scores < self.least_score] = None
        ranking = Ranking(self.labels, probabilities, 1 if self.scoring else self.options.top_k)
        return Classification.from_ranking(ranking, len(logits), label=labels.tolist(), score=scores.tolist())

    def flagged(self, results: list[Classification], off_topic: list[bool]) -> list[Classification]:
        if self.options.max_error:
            set_field(compress(results, off_topic), "label", repeat(None))
        return super().flagged(results, off_topic)

    def label_names_in(self, label: str) -> list[str]:
        return [label]

    def targets(self, read: EncodedInput[None], label: str) -> list[TrainingExample]:
        known = label in self.labels
        return [TrainingExample(read.pieces, np.array([self.labels.index(label) if known else 0]), known)]

    def labels_of(self, data: Labelled[str]) -> list[str]:
        names = model_names(data.name, data.labels, self.labels, by_number=self.manifest.published)
        return [names[label] for label in data.labels]

    def as_label(self, result: Classification) -> str:
        return next(iter(result.scores))

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[str], results: Sequence[Classification]
    ) -> Evaluation:
        whole = evaluate_labels(self.reader.task, labels, list(map(self.as_label, results)), groups(inputs))
        if not self.options.max_error:
            return whole
        wrong = [x.label != label for label, x in zip(labels, results, strict=True) if x.label is not None]
        return SelectiveEvaluation(
            **vars(whole), answered=len(wrong) / len(labels), error=fmean(wrong or [0])
        )

    def suits(self, data: Labelled[str]) -> bool:
        numbers = map(str, range(len(self.labels))) if self.manifest.published else ()
        known = dict.fromkeys((*self.labels, *numbers))
        names = spellings(data.labels, list(known))
        return 2 * sum(names[label] in known for label in data.labels) > len(data.labels)

    def verdicts(self, label: str, result: Classification) -> Iterator[Verdict]:
        yield Verdict(label, predicted := self.as_label(result), label == predicted, result.score)

    def review(
        self,
        inputs: Sequence[Input],
        labels: Sequence[str],
        results: Sequence[Classification],
        places: Sequence[Origin],
    ) -> dict[str, Any]:
        _, scores, right = zip(*self.answers(inputs, labels, results), strict=True)
        curves = {"coverage": coverage_curve(scores, right)}
        if self.coverage:
            every = [self.as_label(x) == label for x, label in zip(results, labels, strict=True)]
            on_topic = [-1 if x.off_topic else x.score for x in results]  # `max_error` declines the others
            curves["stored_coverage"] = remeasure_curve(self.coverage, on_topic, every)
        return super().review(inputs, labels, results, places) | curves

    def answers(
        self, inputs: Sequence[Input], labels: Sequence[str], results: Sequence[Classification]
    ) -> list[tuple[int, float, bool]]:
        rows = np.unique(groups(inputs), return_index=True)[1]  # copies of a text prove no more than one
        return [(i, results[i].score, self.as_label(results[i]) == labels[i]) for i in rows.tolist()]

    def claims(self, result: Classification) -> list[Claim]:
        return [label_claim(result, label := self.as_label(result), label)]


def _with_odds_times(chance: float, factor: float) -> float:
    return chance * factor / (chance * factor + 1 - chance)


def is_skewed(labels: Sequence[str]) -> bool:
    """True if one label is much commoner than the others."""
    most, *others = sorted(Counter(labels).values(), reverse=True)
    return bool(others) and (most >= _SKEW * mean(others) or most >= _SKEW**2 * others[-1])


def spellings(labels: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Map each label to its spelling in `known`, where they differ only in case, spaces, or 1, 1.0 and 01."""
    by_key = {label_key(name): name for name in known}
    uses = Counter(map(code_number, known))
    by_number = {number: name for name in known if (number := code_number(name)) and uses[number] == 1}

    def spelling(label: str) -> str:
        return by_key.get(label_key(label)) or by_number.get(code_number(label) or "", label)

    return {label: label if label in known else spelling(label) for label in set(labels)}


def model_names(
    file: str, labels: Iterable[str], known: Sequence[str], by_number: bool = False
) -> dict[str, str]:
    """Map a file's labels to a model's names.

    `by_number` also accepts class numbers, which the files of published classifiers often have.
    """
    names = spellings(labels, known)
    unseen = sorted(set(names.values()) - set(known))
    if unseen and len(unseen) == len(set(names.values())):
        numbered = {label_key(str(i)): name for i, name in enumerate(known)}
        if not (by_number and all(label_key(label) in numbered for label in unseen)):
            raise DataError(
                f"{file} has the labels {listed(unseen)}, and the model knows none of them: "
                f"it has {listed(known)}. Is --label-column right?"
            )
        note(f"Reading the labels as class numbers: {listed(f'{i} is {n}' for i, n in enumerate(known))}.")
        return {label: numbered[label_key(label)] for label in names}
    if unseen:
        warn(f"{file} has labels that are new to the model, and so count as wrong: {listed(unseen)}.")
    return names
