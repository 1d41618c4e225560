"""Any number of labels for a text or a pair: a yes or no for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from zhima.errors import DataError
from zhima.storage.limits import MOST_DECISIONS
from zhima.tasks.claims import Claim, label_claim
from zhima.tasks.classify import model_names
from zhima.tasks.layouts.label_sets import Labels, LabelsReader
from zhima.tasks.metrics import evaluate_sets
from zhima.tasks.ranking import LazyScores, Ranking
from zhima.tasks.reader import Labelled
from zhima.tasks.results import SetEvaluation
from zhima.tasks.review import NOTHING, Verdict
from zhima.tasks.task import EncodedInput, Logits, RankingTask, TrainingExample, no_labels
from zhima.text.copies import groups
from zhima.text.inputs import Input


@dataclass(frozen=True)
class Labelling(LazyScores):
    labels: list[str]  # likeliest first
    scores: dict[str, float]
    off_topic: bool | None = None  # None if the model cannot tell


class Multilabel(RankingTask[Labels, Labelling]):
    reader, returns, loss = LabelsReader, Labelling, "binary_cross_entropy"
    metrics = "f1", "macro_f1", "accuracy"
    takes, settings = ("top_k", "threshold"), ("cross_validate", "template", "unlabelled")
    architecture, problem_type = "ForSequenceClassification", "multi_label_classification"
    caption = "The likeliest labels, each scored on its own."

    @classmethod
    def check(cls, data: Labelled[Labels]) -> None:
        if not (count := len(data.summary["labels"])):
            raise no_labels(f"No row of {data.name} has a label.")
        if len(data.labels) * count > MOST_DECISIONS:
            raise DataError(
                f"{data.name} has {count:,} labels for {len(data.labels):,} rows, and multilabel's limit on "
                f"rows × labels is {MOST_DECISIONS:,}. Drop the rare labels, or keep "
                f"{MOST_DECISIONS // count:,} rows."
            )

    def ranking(self, logits: Logits) -> list[Labelling]:
        probabilities = np.exp(-np.logaddexp(0, -logits, dtype=np.float64))
        threshold = self.manifest.threshold if self.options.threshold is None else self.options.threshold
        counts = (probabilities > threshold).sum(1).tolist()
        likeliest = Ranking(self.labels, probabilities, max(counts, default=0))
        given = [labels[:n] for labels, n in zip(likeliest.columns()[0].tolist(), counts, strict=True)]
        if not self.scoring:
            ranking = Ranking(self.labels, probabilities, self.options.top_k)
            return Labelling.from_ranking(ranking, len(given), labels=given)
        scores = likeliest.columns()[1][:, : self.options.top_k].tolist()
        return [Labelling(x, dict(zip(x, own, strict=False))) for x, own in zip(given, scores, strict=True)]

    def label_names_in(self, label: Labels) -> Labels:
        return label

    def targets(self, read: EncodedInput[None], label: Labels) -> list[TrainingExample]:
        return [TrainingExample(read.pieces, np.array([[name in label for name in self.labels]], np.float32))]

    def labels_of(self, data: Labelled[Labels]) -> list[Labels]:
        names = model_names(data.name, chain(*data.labels), self.labels, by_number=self.manifest.published)
        return [tuple(names[label] for label in labels) for labels in data.labels]

    def as_label(self, result: Labelling) -> Labels:
        return tuple(result.labels)

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[Labels], results: Sequence[Labelling]
    ) -> SetEvaluation:
        gold, predicted = (
            [{(x,) for x in row} for row in side] for side in (labels, [r.labels for r in results])
        )
        return evaluate_sets(
            self.reader.task,
            gold,
            predicted,
            [(a == b, 1) for a, b in zip(gold, predicted, strict=True)],
            groups(inputs),
        )

    def verdicts(self, label: Labels, result: Labelling) -> Iterator[Verdict]:
        for name in dict.fromkeys((*result.labels, *label)):
            true, predicted = (name if name in side else NOTHING for side in (label, result.labels))
            score = result.scores.get(name)  # top_k may have left it out
            yield Verdict(true, predicted, true == predicted, score if name in result.labels else None)

    def claims(self, result: Labelling) -> list[Claim]:
        nothing = [label_claim(result, x, f"No label; {x} is nearest") for x in list(result.scores)[:1]]
        return [label_claim(result, label, label) for label in result.labels] or nothing
