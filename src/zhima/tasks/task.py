"""The base classes of tasks: how rows become targets, and a network's outputs become results and scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from zhima.errors import DataError, ModelError, SettingsError
from zhima.readers.reading import Reading
from zhima.storage.manifest import Manifest, MaskPooling
from zhima.tasks.claims import MOST_RIVALS, Claim
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.ranking import set_field
from zhima.tasks.reader import Label, Labelled, Origin, Reader
from zhima.tasks.review import Verdict, review
from zhima.tasks.topic import Topic, Vectors
from zhima.text.atoms import Indices
from zhima.text.inputs import Input, has_pairs, is_empty_text, portions, texts_of
from zhima.text.packed import PackedExamples
from zhima.text.prompts import with_template
from zhima.text.tokenizer import Ids, Tokenizer
from zhima.text.windows import InputWindows, Windower

Result = TypeVar("Result")
Extra = TypeVar("Extra")
Logits = NDArray[np.float32]  # [vectors, the head's outputs]
# A softmax over the outputs, a sigmoid of each, the outputs as they are, or a softmax over a row's vectors.
LossName = Literal["cross_entropy", "binary_cross_entropy", "squared_error", "pointer"]

Precision = Literal["fp32", "bf16", "int8"]  # of inference

_SCORES_AT_ONCE = 1 << 16


class Options(BaseModel):
    """What a user may ask of a prediction. Each task names those that apply to it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    truncate: PositiveInt | None = None
    top_k: PositiveInt | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)  # None is the model's own
    max_error: float | None = Field(default=None, gt=0, le=1)
    no_answer: bool | None = None
    beams: PositiveInt | None = None  # None, here and below, is the model's own
    length_penalty: NonNegativeFloat | None = None
    max_new_tokens: PositiveInt | None = None
    prefix: str | None = None


class Decoding(BaseModel):
    """The options of text generation."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max_new_tokens: PositiveInt = 40
    beams: PositiveInt = 1
    temperature: NonNegativeFloat | None = None
    top_k: PositiveInt | None = None
    top_p: float | None = Field(None, gt=0, le=1)
    seed: NonNegativeInt = 0
    truncate: PositiveInt | None = None
    int8: bool = False

    @property
    def samples(self) -> bool:
        return self.temperature != 0 and any((self.temperature, self.top_k, self.top_p))

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.samples and self.beams > 1:
            raise ValueError("beam search does not sample, so leave out temperature, top_k and top_p")
        return self


class HeadInput(NamedTuple):
    """What a head reads: one vector pooled over windows, or the states of some rows of one window."""

    windows: InputWindows
    rows: Indices | None = None

    @property
    def vectors(self) -> int:
        return 1 if self.rows is None else len(self.rows)


@dataclass(frozen=True)
class PooledPieces(Sequence[HeadInput]):
    """A piece for each example, which a backend can run without unpacking them."""

    examples: PackedExamples

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: Any) -> Any:
        found = self.examples[index]
        return list(map(HeadInput, found)) if isinstance(index, slice) else HeadInput(found)


def examples_of(pieces: Sequence[HeadInput]) -> Sequence[InputWindows]:
    return pieces.examples if isinstance(pieces, PooledPieces) else [piece.windows for piece in pieces]


@dataclass(frozen=True)
class EncodedInput(Generic[Extra]):
    """One input, tokenised."""

    item: Input
    pieces: list[HeadInput]
    extra: Extra


class TrainingExample(NamedTuple):
    """One row of a training batch. `weight` is how many rows it counts as; at 0 it cannot be learned."""

    pieces: list[HeadInput]
    values: NDArray[Any]
    weight: float = 1.0


class Runner(Protocol):
    """What a task needs of whatever runs its network."""

    windower: Windower
    reads_last: bool
    precision: Precision

    def in_fp32(self) -> AbstractContextManager[None]: ...

    @property
    def topic(self) -> Topic | None: ...

    def logits(self, pieces: Sequence[HeadInput]) -> Logits: ...

    def logits_and_vectors(self, pieces: Sequence[HeadInput]) -> tuple[Logits, Vectors]: ...

    def pair_tokenizer(self) -> PairTokenizer: ...

    def translate(
        self, sources: Sequence[Ids], limits: Sequence[int], options: Options
    ) -> list[list[int]]: ...


class Task(ABC, Generic[Label, Result]):
    """The base of every task.

    The class says how the task is trained, and an instance runs it on one model.
    """

    reader: ClassVar[type[Reader[Any]]]
    returns: ClassVar[type]  # the dataclass of a result
    metrics: ClassVar[tuple[str, ...]]  # the first chooses among checkpoints
    takes: ClassVar[tuple[str, ...]] = ()  # of `Options`, besides `truncate`
    settings: ClassVar[tuple[str, ...]] = ()  # those of `zhima train` that not every task has
    example: ClassVar[Mapping[str, Any] | None] = None  # an input, if a text or a pair will not do
    has_classes: ClassVar[bool] = False  # each row's label is one of a few
    reads_choices: ClassVar[bool] = False
    answers_blank: ClassVar[bool] = False  # an empty text is allowed, and gets an empty result
    most_held_out: ClassVar[int] = 3000  # enough rows for a steady score
    patience: ClassVar[int] = 0  # evaluations with no gain that end a run; 0 lets it go on
    weighed_by: ClassVar[str] = "Score"  # what ranks its mistakes
    scoring = False

    def __init__(self, manifest: Manifest, backend: Runner, options: Options | None = None) -> None:
        self.manifest, self.backend, self.options = manifest, backend, options or Options()
        self.labels, self.windower = manifest.labels, backend.windower
        if manifest.classifier and isinstance(pooling := manifest.classifier.pooling, MaskPooling):
            prompted = with_template(self.windower.tokenizer, pooling.template)
            self.windower = Windower(prompted, self.windower.size)
        self.truncate = self.options.truncate or manifest.truncate
        self.check_options(self.options, manifest.task)

    @classmethod
    def check_options(cls, options: Options, task: str | None) -> None:
        for name in sorted(options.model_fields_set - {"truncate", *cls.takes}):
            raise SettingsError(f"{name} does not apply to a model whose task is {task}.")

    @classmethod
    def check(cls, data: Labelled[Label]) -> None:
        """Refuse a file that has nothing to learn."""

    @classmethod
    def defaults(cls, data: Labelled[Label]) -> dict[str, Any]:
        """Return the task's default settings for `zhima train`."""
        return {"metric": cls.metrics[0]}

    @classmethod
    def shared(cls, inputs: Sequence[Input]) -> list[Input] | None:
        """Return the part of each input that must not cross a split, such as its context, or None."""
        return None

    @abstractmethod
    def predict(self, inputs: Sequence[Input]) -> list[Result]: ...

    @abstractmethod
    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[Label], results: Sequence[Result]
    ) -> Any: ...

    def verdicts(self, label: Label, result: Result) -> Iterable[Verdict]:
        """Pair each answer in a result with the right one, for a report."""
        return ()

    def review(
        self,
        inputs: Sequence[Input],
        labels: Sequence[Label],
        results: Sequence[Result],
        places: Sequence[Origin],
    ) -> dict[str, Any]:
        return review(
            inputs, places, map(self.verdicts, labels, results), self.weighed_by, self.learns_labels()
        )

    def answers(
        self, inputs: Sequence[Input], labels: Sequence[Label], results: Sequence[Result]
    ) -> list[tuple[int, float, bool]]:
        """List what `max_error`'s thresholds are set by: a row's index, its score and if it is right."""
        return []

    @classmethod
    def learns_labels(cls) -> bool:
        """True if the model's labels come from the user's file."""
        return False

    def for_scoring(self) -> Self:
        """Return a copy whose results score only the labels that they give, which saves memory."""
        task = copy(self)
        task.scoring = True
        return task

    def reading(self, asked: Reading) -> Reading:
        """Return the options for reading a labelled file. The model knows whether -1 is a class."""
        minus_one = asked.minus_one or ("class" if "-1" in self.labels else "unlabelled")
        return asked.model_copy(update={"task": self.manifest.task, "minus_one": minus_one})

    def labels_of(self, data: Labelled[Label]) -> list[Label]:
        """Return a file's labels, under the model's own names for them."""
        return data.labels

    def suits(self, data: Labelled[Label]) -> bool:
        """True if the file's labels are for this model. Unlabelled files often have something like them."""
        return True

    @classmethod
    def refuse_blank(cls, item: Input, row: int | None = None) -> None:
        """Refuse an empty text, to which a model would give a confident answer.

        `row` counts from 1, among several inputs.
        """
        if not cls.answers_blank and any(x is not None and is_empty_text(x) for x in (item.text, item.pair)):
            which = "text" if is_empty_text(item.text) else "second text"
            where = f"row {row} (counting from 1)" if row else "this input"
            raise DataError(f"The {which} of {where} is missing or empty. Fill it in, or leave it out.")

    @classmethod
    def refuse_blanks(cls, inputs: Sequence[Input]) -> None:
        pairs = has_pairs(inputs)
        for row, text in enumerate(texts_of(inputs)):
            if pairs or not text[:1].isalnum():  # a quick test that lets most texts skip the call
                cls.refuse_blank(inputs[row], row + 1 if len(inputs) > 1 else None)

    def refuse_pairs(self, inputs: Sequence[Input]) -> None:
        if has_pairs(inputs):
            raise DataError("This model was trained on single texts, and was given a pair.")


class HeadTask(Task[Label, Result], Generic[Label, Result, Extra]):
    """A task that is one layer on top of any backbone."""

    loss: ClassVar[LossName]
    by_token: ClassVar[bool] = False  # the head reads each token's state, and not one vector for a text
    outputs: ClassVar[tuple[str, ...]] = ()  # the head's, unless it has one for each of the file's labels
    architecture: ClassVar[str | None] = None  # how the name of transformers' class for it ends
    problem_type: ClassVar[str | None] = None  # where that class has several
    learns_transitions: ClassVar[bool] = False  # its outputs are tags, of which some tend to follow others
    has_topic: ClassVar[bool] = False  # its results say whether a text is `off_topic`
    fewest_steps: ClassVar[int] = 200  # a small file gets more epochs
    first_batch_size: ClassVar[int | None] = None  # for a model that is new to the task
    caption: ClassVar[str] = ""  # of a result, on a page
    explained_with: ClassVar[Options] = Options()

    @classmethod
    def learns_labels(cls) -> bool:
        return not cls.outputs

    @classmethod
    def label_names(cls, data: Labelled[Label]) -> Iterable[str]:
        """List the outputs that a head needs for this file."""
        return list(data.summary["labels"])

    @classmethod
    def manifest_fields(
        cls, data: Labelled[Label], tokenizer: Tokenizer, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return what else a trained model must remember.

        `settings` are those of the task's own that were given.
        """
        return {}

    @abstractmethod
    def read(self, inputs: Sequence[Input]) -> list[EncodedInput[Extra]]: ...

    @abstractmethod
    def result(self, read: EncodedInput[Extra], logits: Logits) -> Result: ...

    @abstractmethod
    def targets(self, read: EncodedInput[Extra], label: Label) -> list[TrainingExample]:
        """Make the training targets for one input. Between them they hold its pieces, in order."""

    @abstractmethod
    def as_label(self, result: Result) -> Label:
        """Return the label that a file would have if this result were right."""

    def label_names_in(self, label: Label) -> Sequence[str]:
        """List the names that a row's label is made of. Only a task that has a topic needs this."""
        raise NotImplementedError

    def parts_of_outputs(self) -> NDArray[np.float32] | None:
        """Return [outputs, parts] if outputs share parts, so that a row of one teaches the others."""
        return None

    def claims(self, result: Result) -> list[Claim]:
        """List what a result says, for a page that shows which words drove it."""
        return []

    def rivals(self, result: Result, item: Input) -> list[tuple[str, float]]:
        """List the likeliest answers with their scores, if answers compete."""
        return list(getattr(result, "scores", {}).items())[:MOST_RIVALS]

    def predict(self, inputs: Sequence[Input]) -> list[Result]:
        results: list[Result] = []
        for portion in portions(inputs):
            if topic := self.backend.topic:
                found, excess = self.predict_with_topic_scores(portion, topic)
                results += self.flagged(list(found), (excess > 0).tolist())
            else:
                results += self._run(portion, with_vectors=False)[0]
        return results

    def _run(self, inputs: Sequence[Input], with_vectors: bool) -> tuple[Iterable[Result], Any]:
        """Return the results, and each input's vector if that is asked for."""
        reads = self.read(inputs)
        if with_vectors:
            logits, vectors = self.logits_and_vectors(reads)
        else:
            logits, vectors = self.backend.logits([piece for read in reads for piece in read.pieces]), None
        return self._results(reads, logits), vectors

    def predict_with_topic_scores(
        self, inputs: Sequence[Input], topic: Topic
    ) -> tuple[Iterable[Result], Vectors]:
        """Find the results, and how far each input lies beyond the topic's limit."""
        results, vectors = self._run(inputs if self.by_token else topic.readable(inputs), with_vectors=True)
        excess, unrelated = topic.distances(vectors) - topic.farthest, topic.other_topic_scores(vectors)
        if not self.by_token:
            excess[topic.misleading(inputs)] = np.inf
        if topic.boundary is not None:
            results = (
                self.empty_result(x) if far > 0 else x for x, far in zip(results, unrelated, strict=True)
            )
        return results, np.maximum(excess, unrelated)

    def empty_result(self, result: Result) -> Result:
        """Return the result for a text on one of the other topics that training saw."""
        return result

    def flagged(self, results: list[Result], off_topic: list[bool]) -> list[Result]:
        """Set `off_topic` on new results, in place."""
        set_field(results, "off_topic", off_topic)
        return results

    def logits_and_vectors(self, reads: Sequence[EncodedInput[Extra]]) -> tuple[Logits, Vectors]:
        """Run the network. An input's vector is the sum of those of its pieces."""
        logits, by_piece = self.backend.logits_and_vectors([piece for x in reads for piece in x.pieces])
        if not self.by_token:
            return logits, by_piece
        vectors = np.zeros((len(reads), by_piece.shape[1]), np.float32)
        np.add.at(vectors, np.repeat(np.arange(len(reads)), [len(x.pieces) for x in reads]), by_piece)
        return logits, vectors

    def results(self, reads: Sequence[EncodedInput[Extra]], logits: Logits) -> Iterator[Result]:
        """Convert logits to results, for a score during training."""
        return self.for_scoring()._results(reads, logits)

    def _results(self, reads: Sequence[EncodedInput[Extra]], logits: Logits) -> Iterator[Result]:
        return map(self.result, reads, split_by_group(check_numbers(logits), [read.pieces for read in reads]))


class TextTask(HeadTask[Label, Result, None]):
    """A task whose head reads one vector for each text or pair."""

    settings: ClassVar[tuple[str, ...]] = ("cross_validate", "template")

    def read(self, inputs: Sequence[Input]) -> list[EncodedInput[None]]:
        self._check_pairs(inputs)
        examples = self.windower.examples(inputs, self.truncate)
        return [
            EncodedInput(item, [HeadInput(example)], None)
            for item, example in zip(inputs, examples, strict=True)
        ]

    def _check_pairs(self, inputs: Sequence[Input]) -> None:
        if columns := self.manifest.columns:
            if not columns.pair:
                self.refuse_pairs(inputs)
            elif any(item.pair is None for item in inputs):
                raise DataError("This model was trained on pairs, so each input needs a 'text_pair'.")


class RankingTask(TextTask[Label, Result]):
    """A task whose results rank the labels. Many rows are ranked at once, to spare calls to numpy."""

    has_topic = True

    @abstractmethod
    def ranking(self, logits: Logits) -> list[Result]:
        """Make a result for each row of logits."""

    def result(self, read: EncodedInput[None], logits: Logits) -> Result:
        return self.ranking(logits)[0]

    def _results(self, reads: Sequence[EncodedInput[None]], logits: Logits) -> Iterator[Result]:
        return self._ranked_in_blocks(logits)

    def _run(self, inputs: Sequence[Input], with_vectors: bool) -> tuple[Iterable[Result], Any]:
        """Run the inputs without unpacking them, since these results need only the logits."""
        self._check_pairs(inputs)
        pieces, backend = PooledPieces(self.windower.packed(inputs, self.truncate)), self.backend
        logits, vectors = (
            backend.logits_and_vectors(pieces) if with_vectors else (backend.logits(pieces), None)
        )
        return self._ranked_in_blocks(logits), vectors

    def _ranked_in_blocks(self, logits: Logits) -> Iterator[Result]:
        rows = max(_SCORES_AT_ONCE // check_numbers(logits).shape[1], 1)
        return chain.from_iterable(self.ranking(logits[i : i + rows]) for i in range(0, len(logits), rows))


def no_labels(problem: str) -> DataError:
    """Make the error for a file with nothing to learn, with a hint about `--label-column`."""
    return DataError(f"{problem} Is --label-column right?")


def check_numbers(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `x`, or raise if it has a NaN or an infinity."""
    if not np.isfinite(x).all():
        raise ModelError("The model gave scores that are not numbers, so its weights are damaged.")
    return x


def split_by_group(logits: NDArray[Any], groups: Sequence[Sequence[HeadInput]]) -> list[NDArray[Any]]:
    """Split the rows of `logits` into one array for each group of pieces."""
    return np.split(logits, list(accumulate(sum(piece.vectors for piece in group) for group in groups)))[:-1]


def softmax(logits: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return np.asarray(np.divide(odds, odds.sum(-1, keepdims=True), out=odds))
