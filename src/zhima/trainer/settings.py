"""The settings of a run: from `--config`, then flags, then `--set`."""

import time
import tomllib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from zhima.errors import SettingsError, validated
from zhima.pages.commands import IN_MEMORY, Invocation, files_of
from zhima.storage import limits

Share = Annotated[float, Field(ge=0, lt=1)]
Config = str | PathLike[str] | None
Scores = dict[str, Any]
Callback = Callable[[dict[str, Any]], object]  # takes a line of metrics.jsonl
Size = Literal["tiny", "mini", "small", "base", "large"]
BUDGETS = "epochs", "steps", "minutes"
# These may change when a run is resumed, as on another machine. A file's content is checked, not its path.
OF_DATA = "dev", "target", "dev_target", "terms", "unlabelled", "labels"
FREE_TO_CHANGE = (
    *("save_every", "precision", "micro_batch_tokens", "shard", "recompute", "max_drop", "minus_one"),
    *OF_DATA,
)


@dataclass(frozen=True)
class Launch:
    """The options of a command that do not change its result."""

    out: Path
    resume: bool = False
    overwrite: bool = False
    device: str | None = None
    threads: int | None = None
    callback: Callback | None = None
    started: float = field(default_factory=lambda: time.monotonic())  # noqa: PLW0108 (a test swaps the clock)
    invocation: Invocation = field(default_factory=Invocation)

    def reading(self, data: object, own_recipe: bool = False, control: bool = False) -> Self:
        """This launch, with the files of `data` noted for the command in its report."""
        invocation = Invocation(files_of(data), self.invocation.comparison, own_recipe, control)
        return replace(self, invocation=invocation)


class OptimizerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["adamw", "bert-adam", "lamb", "adagrad"] = "adamw"
    warmup: Share = 0.1  # of the run
    decay: Literal["linear", "cosine", "constant", "inverse-sqrt"] = "linear"  # of the rate, from then on
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: PositiveFloat = 1e-6
    outer: PositiveFloat = 1.0  # the rate of the token vectors and the heads, as a multiple of lr
    embeddings: PositiveFloat = 1.0  # a further factor for the token, position and segment vectors

    @model_validator(mode="after")
    def _inverse_sqrt_has_warmup(self) -> Self:
        if self.decay == "inverse-sqrt" and not self.warmup:
            raise ValueError("inverse-sqrt falls from the end of the warmup, so that cannot be 0")
        return self


class RunSettings(BaseModel):
    """The settings that the trainer reads.

    None means that the value is chosen from the data and the model.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    activity: ClassVar[str]
    command: ClassVar[str]

    model: str | None = None
    dev: str | None = None
    epochs: NonNegativeInt | None = None
    steps: NonNegativeInt | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt = 32
    lr: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    keep: Literal["best", "last"] = "best"
    average: PositiveInt | None = None  # also try the mean of this many of the last checkpoints
    patience: NonNegativeInt | None = None  # 0 never stops early
    eval_every: PositiveInt | None = None
    save_every: PositiveInt | None = None
    micro_batch_tokens: PositiveInt | None = None
    precision: Literal["fp32", "bf16"] | None = None
    shard: bool = False
    recompute: bool = False
    optimizer: OptimizerSettings = OptimizerSettings()
    backbone: dict[str, Any] = Field(default_factory=dict)

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, name) is not None for name in BUDGETS)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if sum(getattr(self, name) is not None for name in BUDGETS) > 1:
            raise ValueError("give only one of epochs, steps and minutes")
        return self

    @field_validator("vocab_size", check_fields=False)
    @classmethod
    def _vocabulary_within_limit(cls, size: int | None) -> int | None:
        """Refuse a vocabulary over the limit.

        A tokenizer's trainer allocates it all at once, and aborts the process if it cannot.
        """
        if size and size > limits.VOCABULARY:
            raise ValueError(f"the limit is {limits.VOCABULARY:,}")
        return size

    def filled(self, **defaults: object) -> Self:
        """These settings, with `defaults` wherever one is None."""
        return self.model_copy(update={key: x for key, x in defaults.items() if getattr(self, key) is None})

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """These settings, with `defaults` wherever nothing was given, even if the field has a value."""
        given = self.model_dump(exclude_unset=True, exclude_none=True)
        return validated(
            type(self), merge_settings({key: x for key, x in defaults.items() if x is not None}, given)
        )

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        """These settings, with those of the stopped run in place of today's defaults."""
        return self.with_defaults({key: x for key, x in stored.items() if key not in FREE_TO_CHANGE})

    @abstractmethod
    def merit(self, scores: Scores) -> float:
        """The one number by which scores are compared. Higher is better."""

    def standard_error(self, scores: Scores) -> float:
        """The standard error of `merit`."""
        return 0.0

    @abstractmethod
    def describe(self, scores: Scores) -> str: ...


def merge_settings(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two sets of settings, with `over` winning.

    Tables merge, and one budget takes the place of another. Keys may be dotted, as in `optimizer.clip`.
    """
    over = {key: x for key, x in over.items() if x is not None}
    fields = {key: x for key, x in under.items() if not (key in BUDGETS and over.keys() & BUDGETS)}
    for key, value in over.items():
        table, _, inner = key.replace("-", "_").partition(".")
        value = {inner: value} if inner else fspath(value) if isinstance(value, PathLike) else value
        old = fields.get(table)
        if isinstance(value, Mapping) and isinstance(old, Mapping):
            swapped = table != "optimizer" and value.get("kind") not in (
                None,
                old.get("kind") or value.get("kind"),
            )
            value = value if swapped else {**old, **value}  # another kind of part has other fields
        fields[table] = value
    return fields


def read_config(config: Config) -> dict[str, Any]:
    if config is None:
        return {}
    path = Path(config).expanduser()
    try:
        if path.stat().st_size > limits.CONFIG_BYTES:
            raise SettingsError(f"{path} is over the limit of {limits.CONFIG_BYTES >> 20} MB for a config.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise SettingsError(f"{path} is nested too deeply to be a config.") from None
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None


def data_settings(**sources: Any) -> dict[str, Any]:
    """How a run's settings record data such as `dev`."""
    given = {name: x for name, x in sources.items() if x is not None}
    return {name: x if isinstance(x, str | PathLike) else IN_MEMORY for name, x in given.items()}


def data_source(name: str, given: Any, settings: RunSettings, config: object) -> Any:
    """The data that was given for `name`, such as `dev`, or else the path in the settings."""
    if given is None and getattr(settings, name) == IN_MEMORY:
        raise SettingsError(
            f"{config} is from a run whose {name} data was not in a file. Give it with --{name}."
        )
    return getattr(settings, name) if given is None else given
