"""The settings of a run: from `--config`, then flags, then `--set`."""

import tomllib
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from zhima.data.columns import Reading
from zhima.errors import SettingsError, explain

Share = Annotated[float, Field(ge=0, lt=1)]
_BUDGETS = "epochs", "steps", "minutes"


class OptimizerSettings(BaseModel):
    """AdamW, with a linear warm-up and a linear decay to zero."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    warmup: Share = 0.1
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: PositiveFloat = 1e-6


class Settings(Reading):
    """None means that the value is chosen from the data and the model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    task: Literal["classify"] = "classify"
    model: str | None = None
    dev: str | None = None
    epochs: NonNegativeInt | None = None
    steps: NonNegativeInt | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt = 32
    lr: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    class_weights: bool = False
    truncate: PositiveInt | None = None
    held_out: float | None = Field(None, gt=0, le=0.5)
    cross_validate: bool | None = None
    metric: Literal["accuracy", "macro_f1"] | None = None
    keep: Literal["best", "last"] = "best"
    patience: NonNegativeInt | None = None  # 0 never stops early
    eval_every: PositiveInt | None = None
    save_every: PositiveInt | None = None
    micro_batch_tokens: PositiveInt | None = None
    precision: Literal["fp32", "bf16"] | None = None
    lm_weight: NonNegativeFloat = 0.5
    optimizer: OptimizerSettings = OptimizerSettings()
    backbone: dict[str, Any] = Field(default_factory=dict)

    @property
    def has_budget(self) -> bool:
        return any(getattr(self, name) is not None for name in _BUDGETS)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(getattr(self, name) is not None for name in _BUDGETS) > 1:
            raise ValueError("give only one of epochs, steps and minutes")
        if self.cross_validate and (self.epochs or self.steps or self.minutes or self.dev):
            raise ValueError(
                "cross_validate fits the head alone, so it takes no epochs, steps, minutes or dev"
            )
        return self

    def filled(self, **defaults: object) -> Self:
        """These settings, with `defaults` wherever one is None."""
        return self.model_copy(update={key: x for key, x in defaults.items() if getattr(self, key) is None})


def gather(config: str | PathLike[str] | None, given: Mapping[str, Any]) -> Settings:
    """Keys may be dotted, as in `optimizer.warmup`. What is given wins over the file."""
    fields = {} if config is None else _read_toml(Path(config).expanduser())
    given = {key: x for key, x in given.items() if x is not None}
    if given.keys() & _BUDGETS:
        fields = {key: x for key, x in fields.items() if key not in _BUDGETS}
    if given.keys() & {*_BUDGETS, "dev"} and fields.pop("cross_validate", None):
        fields.pop("epochs", None)  # the 0 that came with it
    for key, value in given.items():
        table, _, inner = key.replace("-", "_").partition(".")
        value = {inner: value} if inner else fspath(value) if isinstance(value, PathLike) else value
        merges = isinstance(value, Mapping) and isinstance(fields.get(table), dict)
        fields[table] = {**fields[table], **value} if merges else value
    try:
        return Settings.model_validate(fields)
    except ValidationError as error:
        raise SettingsError(f"Check the settings: {explain(error)}.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.") from None
