"""The best of several choices: a score for the text paired with each, and a softmax over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from zhima.errors import DataError
from zhima.tasks.claims import Claim, label_claim
from zhima.tasks.layouts.choices import ChoiceReader
from zhima.tasks.metrics import wilson
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import (
    EncodedInput,
    HeadInput,
    HeadTask,
    Logits,
    TrainingExample,
    softmax,
)
from zhima.text.copies import groups
from zhima.text.inputs import Input


@dataclass(frozen=True)
class Choice:
    choice: int  # from 0
    text: str
    score: float
    scores: list[float]  # in the order of the choices


@dataclass(frozen=True)
class ChoiceEvaluation(Scored):
    accuracy: float
    intervals: Intervals


class Choose(HeadTask[int, Choice, tuple[str, ...]]):
    """The task `choice`: pick one of an input's choices."""

    reader, returns, loss, outputs = ChoiceReader, Choice, "pointer", ("choice",)
    metrics, settings = ("accuracy",), ("cross_validate",)
    example: ClassVar = {"text": "The street is wet. Why?", "choices": ["It rained.", "It was dark."]}
    architecture, reads_choices = "ForMultipleChoice", True
    caption = "The score of each choice. The attention below is of the text with the best one."

    def read(self, inputs: Sequence[Input]) -> list[EncodedInput[tuple[str, ...]]]:
        pairs = []
        for item in inputs:
            if not item.choices or len(item.choices) < 2:
                raise DataError(f"The input {item.text!r:.40} needs two or more 'choices' beside its 'text'.")
            text = f"{item.text} {item.pair}" if item.pair else item.text
            pairs += [Input(text, choice) for choice in item.choices]
        examples = iter(self.windower.examples(pairs, self.truncate))
        return [
            EncodedInput(x, [HeadInput(next(examples)) for _ in x.choices or ()], x.choices or ())
            for x in inputs
        ]

    def result(self, read: EncodedInput[tuple[str, ...]], logits: Logits) -> Choice:
        scores = softmax(logits[:, 0])
        best = int(scores.argmax())
        return Choice(best, read.extra[best], float(scores[best]), scores.tolist())

    def targets(self, read: EncodedInput[tuple[str, ...]], label: int) -> list[TrainingExample]:
        return [TrainingExample(read.pieces, np.array([[label]]))]

    def as_label(self, result: Choice) -> int:
        return result.choice

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[int], results: Sequence[Choice]
    ) -> ChoiceEvaluation:
        right = [result.choice == label for result, label in zip(results, labels, strict=True)]
        intervals = {"accuracy": wilson(right, groups(inputs))}
        return ChoiceEvaluation("choice", len(right), sum(right) / len(right), intervals)

    def verdicts(self, label: int, result: Choice) -> Iterator[Verdict]:
        yield Verdict(f"Choice {label}", f"Choice {result.choice}", label == result.choice, result.score)

    def claims(self, result: Choice) -> list[Claim]:
        return [label_claim(result, result.choice, result.text)]

    def rivals(self, result: Choice, item: Input) -> list[tuple[str, float]]:
        return list(zip(item.choices or (), result.scores, strict=True))
