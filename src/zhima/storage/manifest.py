"""A model folder's `zhima.json`."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from zhima.errors import ModelError, explain
from zhima.storage import limits
from zhima.storage.json_files import check_version, read_json
from zhima.text.tags import Scheme

FORMAT_VERSION = 4  # each version only adds keys, so older folders read as they are
EXPORT_VERSION = 1
MANIFEST = "zhima.json"
OF_THE_BACKBONE = "pooling", "normalize", "encoder", "pretraining"  # the keys that outlast a head

TextPooling = Literal["first", "last", "mean", "max"]
HeadActivation = Literal["gelu", "relu", "silu", "tanh"]
Transitions = tuple[tuple[NonNegativeInt, NonNegativeInt, PositiveInt], ...]  # a tag, the next, and a count
LabelType = Literal["str", "int", "float", "bool"]


class Columns(BaseModel, frozen=True):
    """The names of the columns that a task reads. A file with no header has "1", "2" and so on."""

    text: tuple[str, ...]
    pair: str | None = None
    label: str | None = None
    choices: tuple[str, ...] = ()  # one that holds a list, or one for each choice
    flags: tuple[str, ...] = ()  # in place of `label`: a column of 0 and 1 for each label


class MaskPooling(BaseModel, frozen=True):
    """The mean of the states at the masks of a template that is put around the text."""

    template: str
    token: NonNegativeInt  # the mask's id


Pooling = TextPooling | MaskPooling


class ClassifierInfo(BaseModel, frozen=True):
    """How a task's head gets from token states to scores."""

    pooling: Pooling | None  # None scores each token
    dense: HeadActivation | None = None  # that of a hidden layer, if it has one
    norm_eps: PositiveFloat | None = None  # of a norm after that layer, which has no bias
    normalize: bool = False
    bias: bool = True
    transitions: Transitions = ()  # of a tagger whose scores are weighed by which tags follow which

    @property
    def dense_bias(self) -> bool:
        """True if the hidden layer has a bias. Before a norm, only a masked language model's does."""
        return self.norm_eps is None or isinstance(self.pooling, MaskPooling)


class EmbeddingSettings(BaseModel, frozen=True):
    """A sentence encoder's settings for `embed`, by sentence-transformers' names."""

    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None
    include_prompt: bool = True
    truncate_dim: PositiveInt | None = None

    @property
    def prompt(self) -> str | None:
        return None if self.default_prompt_name is None else self.prompts[self.default_prompt_name]

    @model_validator(mode="after")
    def _check(self) -> "EmbeddingSettings":
        if self.default_prompt_name not in (None, *self.prompts):
            raise ValueError(f"default_prompt_name '{self.default_prompt_name}' is not among its prompts")
        if self.prompt and not self.include_prompt:
            raise ValueError("include_prompt=false is not supported with a default prompt")
        return self


class Answering(BaseModel, frozen=True):
    """How a question's context is read, in tokens. The defaults are BERT's for SQuAD."""

    window: PositiveInt = 384
    overlap: NonNegativeInt = 128
    longest_answer: int = Field(default=30, gt=0, le=limits.ANSWER_TOKENS)
    no_answer: bool | None = None  # whether training had unanswerable questions, if that is known


class Export(BaseModel, frozen=True):
    """What running a graph needs to know of the backbone that it came from."""

    format_version: int = EXPORT_VERSION
    source: str
    window: int = Field(gt=0, le=limits.POSITIONS)
    reads_last: bool
    int8: bool
    own_thresholds: bool = False  # whether `training.coverage` was measured on this graph

    def refusal(self, name: str) -> ModelError:
        return ModelError(
            f"{name} is an export, which only predicts and embeds. Use its source, {self.source}."
        )


class Manifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    task: str | None = None
    labels: tuple[str, ...] = Field(default=(), max_length=limits.LABELS)
    label_type: LabelType = "str"  # what Python gets them as
    columns: Columns | None = None
    pooling: TextPooling = "mean"  # of `embed`
    normalize: bool = False
    encoder: EmbeddingSettings = EmbeddingSettings()
    classifier: ClassifierInfo | None = None
    scheme: Scheme | None = None  # of a tagger's labels
    # The score above which a multilabel model gives a label.
    threshold: float = Field(default=0.5, ge=0, le=1)
    split_words: bool = False  # a tagger tokenises each word on its own
    answering: Answering | None = None
    longest_source: PositiveInt | None = None  # a translator takes a longer text by sentences
    prefix: str | None = None  # the instruction that goes before each of its sources
    truncate: PositiveInt | None = None
    training: dict[str, Any] | None = None
    pretraining: dict[str, Any] | None = None
    export: Export | None = None
    run: str | None = Field(default=None, pattern="^[0-9a-f]{32}$")  # names its record in the run's folder
    checksums: dict[Annotated[str, Field(pattern=r"^\w[\w.]*$")], str] = {}  # of the weights, by file

    @model_validator(mode="after")
    def _transitions_are_of_its_tags(self) -> "Manifest":
        if self.classifier and any(max(x[:2]) >= len(self.labels) for x in self.classifier.transitions):
            raise ValueError("its transitions are of tags that it does not have")
        return self

    @property
    def published(self) -> bool:
        """True if the labels are a published head's, which files often give by number."""
        return self.training is None or bool(self.training.get("published_head"))

    def with_coverage(self, coverage: list[dict[str, float]] | None) -> "Manifest":
        """Copy an export's manifest, with thresholds for `max_error` that were measured on it, or none."""
        assert self.export
        export = self.export.model_copy(update={"own_thresholds": bool(coverage)})
        training = self.training and self.training | {"coverage": coverage}
        return self.model_copy(update={"export": export, "training": training})

    def public(self) -> "Manifest":
        """Copy the manifest without what tells of the user's machine or rows."""
        fields = self.model_dump()
        for record in filter(None, (fields["training"], fields["pretraining"], fields["export"])):
            record.pop("data_digest", None)  # version 2 kept it here
            for part, key in ((record, "base_model"), (record, "source"), (record.get("teacher"), "model")):
                if part and part.get(key):
                    part[key] = without_path(part[key])
        return Manifest.model_validate(fields)

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        return cls.of(read_json(path), path)

    @classmethod
    def of(cls, fields: dict[str, Any], path: Path) -> "Manifest":
        check_version(fields.get("format_version"), FORMAT_VERSION, path)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ModelError(f"{path} is damaged: {explain(error)}.") from None


def without_path(model: str) -> str:
    """Shorten a path outside the project to its last part. A hub name or a path within it stays as it is."""
    path = PureWindowsPath(model)  # which knows both separators
    return path.name if path.anchor or model.startswith(("~", "..")) else model
