"""The settings of `zhima train`."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from zhima.errors import SettingsError, validated
from zhima.readers.reading import Reading
from zhima.storage import limits
from zhima.tasks.registry import TASKS
from zhima.tasks.results import shown
from zhima.text.prompts import parse_template
from zhima.trainer.settings import (
    BUDGETS,
    Config,
    RunSettings,
    Scores,
    Share,
    Size,
    merge_settings,
    read_config,
)
from zhima.workflows.selection.views import View


class Settings(RunSettings, Reading):
    activity = "Training"
    command = "train"

    class_weights: bool = False
    truncate: PositiveInt | None = None
    held_out: float | None = Field(default=None, ge=0, le=0.5)
    cross_validate: bool | None = None
    metric: str | None = None
    calibrate: bool = True
    lm_weight: NonNegativeFloat = 0.5
    dropout: Share | None = None  # replaces the backbone's own in this run
    # The size of the perturbation of token embeddings, relative to their norm.
    adversarial: NonNegativeFloat | None = None
    tune_bilm: bool | None = None  # train ELMo's biLM, and not only its layer mix
    task_network: bool | None = None  # between ELMo's mix and the head
    frozen_layers: NonNegativeInt | None = None
    refit: Share | None = None  # the share of the run, at its end, that also trains on the held-out rows

    views: list[View] | None = Field(default=None, min_length=1)  # to compare, in place of the default ones
    template: str | None = None
    portable: bool = False  # try only what other libraries can compute

    unlabelled: str | None = None
    labels: str | None = None
    use_unlabelled: bool = True
    use_names: bool = True
    second_encoder: str | None = None  # it helps to guess the unlabelled rows' labels

    window: int | None = Field(default=None, ge=8)
    overlap: NonNegativeInt | None = None
    longest_answer: int | None = Field(default=None, gt=0, le=limits.ANSWER_TOKENS)

    size: Size | None = None
    dev_target: str | None = None
    vocab_size: PositiveInt | None = None
    batch_tokens: PositiveInt | None = None
    label_smoothing: Share | None = None
    prefix: str | None = None  # an instruction before every source, as T5 needs
    by_sentence: bool | None = None  # whether the model may take a long text a sentence at a time

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.cross_validate and (self.epochs or self.steps or self.minutes or self.dev):
            raise ValueError(
                "cross_validate fits the head alone, so it takes no epochs, steps, minutes or dev"
            )
        if self.refit and (self.minutes or self.average or self.dev):
            raise ValueError(
                "refit ends by learning the held-out rows, so it takes no minutes, average or dev"
            )
        if self.metric not in (None, *(name for task in TASKS.values() for name in task.metrics)):
            raise ValueError(f"there is no metric '{self.metric}'")
        if self.model and (self.size or self.vocab_size):
            raise ValueError("size and vocab_size are for a new translator, and cannot go with --model")
        if self.template and self.portable:
            raise ValueError("other libraries cannot compute a template, so it cannot go with portable")
        if self.dev_target and not self.dev:
            raise ValueError("dev_target translates the lines of --dev, so it needs that too")
        return self

    def for_task(self, task: str) -> Self:
        """Check that the settings suit the task, and fill it in."""
        for name in {name for kind in TASKS.values() for name in kind.settings} - {*TASKS[task].settings}:
            if getattr(self, name) not in (None, False):
                tasks = sorted(key for key, kind in TASKS.items() if name in kind.settings)
                raise SettingsError(f"{name} is a setting for {', '.join(tasks)}, and the task is {task}.")
        if self.template:
            parse_template(self.template)
        if self.metric not in (None, *TASKS[task].metrics):
            raise SettingsError(f"The metric of {task} is one of {', '.join(TASKS[task].metrics)}.")
        return self.filled(task=task)

    def merit(self, scores: Scores) -> float:
        return float(scores[self.metric or ""])

    def standard_error(self, scores: Scores) -> float:
        low, high = scores.get("intervals", {}).get(self.metric, (0, 0))
        return float(high - low) / 4

    def describe(self, scores: Scores) -> str:
        return shown(self.metric or "", self.merit(scores))


def gather(config: Config, given: Mapping[str, Any]) -> Settings:
    """Merge the config with the given settings. Fields of the config that conflict with those are dropped."""
    fields = read_config(config)
    asked = {key for key, x in given.items() if x is not None}
    if asked & {*BUDGETS, "dev"} and fields.pop("cross_validate", None):
        fields.pop("epochs", None)  # the 0 that came with it
    if asked & {"minutes", "average", "dev"}:
        fields.pop("refit", None)
    if "batch_size" in asked:
        fields.pop("batch_tokens", None)
    if {"model", "views"} <= asked:
        raise SettingsError("views names its own models, so it cannot go with --model.")
    # A run's own config lists what it compared, with the winner as `model`.
    listed = [view.get("model") for view in fields.get("views") or () if isinstance(view, Mapping)]
    if "model" in asked or fields.get("model") not in (None, *listed):
        fields.pop("views", None)
    elif "template" in asked and any(model != listed[0] for model in listed):
        fields.pop("model", None)  # the user never chose it, and it may fill no masks
    if "model" in asked:
        fields = {key: x for key, x in fields.items() if key not in ("size", "vocab_size")}
    return validated(Settings, merge_settings(fields, given))
