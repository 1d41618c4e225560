"""One label for a text or a pair."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, mean, median
from typing import TYPE_CHECKING, Any

import numpy as np

from zhima.console import listed, note, warn
from zhima.errors import DataError
from zhima.readers.cells import is_number, structured
from zhima.readers.columns import meant_label, unclear
from zhima.readers.labels import code_number, is_blank, label_key, looks_tagged, many_numbers, merge_spellings
from zhima.readers.names import by_name, names_label
from zhima.readers.table import Row, Unlabelled
from zhima.storage.manifest import Manifest
from zhima.tasks.abstention import coverage_curve, measured_again, threshold_for
from zhima.tasks.claims import Claim, label_claim
from zhima.tasks.metrics import evaluate_labels
from zhima.tasks.reader import Labelled, Origin, Reader
from zhima.tasks.results import Evaluation
from zhima.tasks.review import Verdict
from zhima.tasks.task import Logits, Options, RankingTask, Read, Target, no_labels, softmax
from zhima.text.copies import groups
from zhima.text.inputs import Input

if TYPE_CHECKING:
    from zhima.inference.backend import Backend

_SKEW = 3  # the commonest label against the mean of the others
_FEW_ROWS, _FEW_ROWS_A_LABEL = 300, 15
_SCALES = "sentiment", "polarity", "stance", "情感", "情绪"


class ClassReader(Reader[str]):
    task, purpose = "classify", "rows to classify"
    uses_unlabelled = True

    def fits(self) -> bool:
        table, column = self.table, self.columns.label
        labels = [x for cell in self.cells(column) if not is_blank(x := str(cell).strip())]
        counts = Counter(map(label_key, labels))
        meant = names_label(column or "") or not table.has_header or column == meant_label(table)
        if joined := _joined(counts):
            doubt, other = f"{joined[0]!r} could be one label or several", "multilabel"
        elif many_numbers(labels) and not (meant and _class_numbers(counts)):
            other = "regress"
            doubt = f"'{column}' has {len(counts):,} different numbers, which could be classes or amounts"
        elif len(labels) > 20 and len(counts) > 0.9 * len(labels):
            other = "translate"
            doubt = f"nearly every row has a '{column}' of its own, as an ID or a translation would"
        else:
            return True
        problem = f"{doubt}. Pass --task classify or --task {other}, if that column is right"
        raise unclear(table, problem, "--label-column")

    def prepare(self, rows: list[Row]) -> None:
        labels = [label for cell in self.cells(self.columns.label) if isinstance(label := _single(cell), str)]
        kept = {label for label in set(labels) if not is_blank(label)}
        if "-1" in (keys := set(map(label_key, kept))) and not self._minus_one_is_a_class(keys):
            kept = {label for label in kept if label_key(label) != "-1"}
        self.spelling = merge_spellings(self.table, [label for label in labels if label in kept])
        if looks_tagged(list(kept)):
            self.table.warn(
                f"each tag in '{self.columns.label}' is taken for a class. If it is not, pass --task tag."
            )

    def _minus_one_is_a_class(self, keys: set[str]) -> bool:
        """It marks a row with no label, unless it is the other end of a scale."""
        if said := self.table.reading.minus_one:
            return said == "class"
        if keys == {"-1", "0", "1"} and not by_name([self.columns.label or ""], _SCALES):
            raise self.table.error(
                "beside 0 and 1, the label -1 could be a class or mark a row with no label. "
                "Pass --minus-one class or --minus-one unlabelled."
            )
        return "-2" in keys or ("1" in keys and keys <= {"-1", "0", "1"})

    def label(self, row: Row, item: Input) -> str:
        if not isinstance(label := _single(row.cells.get(self.columns.label or "", "")), str):
            raise DataError(
                f"the label {label!r:.60} is not a single value. Keep one label a row, pick another column "
                "with --label-column, or pass --task multilabel."
            )
        if "\n" in item.text and self.table.format == "CSV":
            self._check_swallowed(item.text)
        if label not in self.spelling:
            raise Unlabelled("no label")
        return self.spelling[label]

    def _check_swallowed(self, text: str) -> None:
        """Two stray quotes make valid CSV of the rows between them. Their labels give them away."""
        lines = [re.split("[,;]", line) for line in text.splitlines()]
        for some, at in ((lines[:-1], -1), (lines[1:], 0)):
            if some and all(len(cells) > 1 and cells[at] in self.spelling for cells in some):
                raise DataError(
                    "a quote opens here and swallows the rows below. "
                    'Close it, and write a quote inside a cell as "".'
                )

    def uses(self, item: Input, label: str) -> Iterable[tuple[str, str]]:
        return [(label, item.text)]


def _joined(labels: Collection[str]) -> list[str]:
    """Those whose every part is also a label, or a part of another. In a number a comma may be a mark."""
    parts = {label: re.split(r" ?[,;|#、] ?", label) for label in labels}
    uses = Counter(part for label in labels if not is_number(label) for part in set(parts[label]))
    return [
        label
        for label, own in parts.items()
        if len(own) > 1 and all(own) and ("#" in label or all(x in labels or uses[x] > 1 for x in own))
    ]


def _single(cell: object) -> object:
    """Out of a list of one."""
    value = structured(cell)
    if isinstance(value, list) and len(value) < 2 and not any(isinstance(x, list | dict) for x in value):
        return "".join(map(str, value))
    return value


def _class_numbers(counts: Counter[str]) -> bool:
    """They count up from 0 or 1, or repeat often."""
    numbers = [int(key) for key in counts if re.fullmatch(r"\d{1,18}", key)]
    counting = bool(numbers) and min(numbers) <= 1 and max(numbers) < 1.5 * len(numbers)
    return len(numbers) > 0.8 * len(counts) and counts.total() >= (1.5 if counting else 10) * len(counts)


@dataclass(frozen=True)
class Classification:
    label: str | None  # None declines, under `max_error`
    score: float
    scores: dict[str, float]  # likeliest first


@dataclass(frozen=True)
class SelectiveEvaluation(Evaluation):
    """Under `max_error`. The other scores are of every row, as if the model had answered."""

    answered: float  # the share of rows
    error: float  # among those


class Classify(RankingTask[str, Classification]):
    reader, returns, loss = ClassReader, Classification, "cross_entropy"
    metrics = "accuracy", "macro_f1"
    takes, settings = ("top_k", "max_error"), ("cross_validate", "class_weights", "unlabelled", "labels")
    architecture, problem_type = "ForSequenceClassification", "single_label_classification"
    has_classes, fewest_steps = True, 0
    caption = "The likeliest labels."

    def __init__(self, manifest: Manifest, backend: "Backend", options: Options | None = None) -> None:
        super().__init__(manifest, backend, options)
        error, self.coverage = self.options.max_error, (manifest.training or {}).get("coverage")
        self.least_score = threshold_for(self.coverage, error) if error else 0.0

    @classmethod
    def check(cls, data: Labelled[str]) -> None:
        if len(data.summary["labels"]) < 2:
            raise no_labels(
                f"Every row of {data.name} has the label '{data.labels[0]}', "
                "and a classifier needs two or more."
            )

    @classmethod
    def defaults(cls, data: Labelled[str]) -> dict[str, Any]:
        counts = Counter(data.labels)
        return {
            "metric": "macro_f1" if is_skewed(data.labels) else "accuracy",
            "patience": 2,
            "cross_validate": counts.total() < _FEW_ROWS or median(counts.values()) < _FEW_ROWS_A_LABEL,
        }

    def ranking(self, logits: Logits) -> Iterator[Classification]:
        for labels, scores in self.ranked(softmax(logits), 1 if self.scoring else self.options.top_k):
            label = labels[0] if scores[0] >= self.least_score else None
            yield Classification(label, scores[0], dict(zip(labels, scores, strict=True)))

    def targets(self, read: Read[None], label: str) -> list[Target]:
        known = label in self.labels
        return [Target(read.pieces, np.array([self.labels.index(label) if known else 0]), known)]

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
        numbers = map(str, range(len(self.labels) * self.manifest.published))
        known = dict.fromkeys((*self.labels, *numbers))
        names = spellings(data.labels, list(known))
        return 2 * sum(names[label] in known for label in data.labels) > len(data.labels)

    def verdicts(self, label: str, result: Classification) -> Iterator[Verdict]:
        yield Verdict(label, said := self.as_label(result), label == said, result.score)

    def review(
        self,
        inputs: Sequence[Input],
        labels: Sequence[str],
        results: Sequence[Classification],
        places: Sequence[Origin],
    ) -> dict[str, Any]:
        rows = np.unique(groups(inputs), return_index=True)[1]  # copies of a text prove no more than one
        scores = [x.score for x in results]
        right = [self.as_label(x) == label for x, label in zip(results, labels, strict=True)]
        curves = {"coverage": coverage_curve([scores[i] for i in rows], [right[i] for i in rows])}
        if self.coverage:
            curves["stored_coverage"] = measured_again(self.coverage, scores, right)
        return super().review(inputs, labels, results, places) | curves

    def claims(self, result: Classification) -> list[Claim]:
        return [label_claim(result, label := self.as_label(result), label)]


def is_skewed(labels: Sequence[str]) -> bool:
    most, *others = sorted(Counter(labels).values(), reverse=True)
    return bool(others) and (most >= _SKEW * mean(others) or most >= _SKEW**2 * others[-1])


def spellings(labels: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Each label as `known` spells it, where they differ only in case, spaces, or 1 against 1.0 or 01."""
    by_key = {label_key(name): name for name in known}
    uses = Counter(map(code_number, known))
    by_number = {number: name for name in known if (number := code_number(name)) and uses[number] == 1}

    def spelling(label: str) -> str:
        return by_key.get(label_key(label)) or by_number.get(code_number(label) or "", label)

    return {label: label if label in known else spelling(label) for label in set(labels)}


def model_names(
    file: str, labels: Iterable[str], known: Sequence[str], by_number: bool = False
) -> dict[str, str]:
    """A file's labels -> a model's names. Published classifiers often come with files of class numbers."""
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
