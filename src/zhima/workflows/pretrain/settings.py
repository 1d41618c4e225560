"""The settings of `zhima pretrain`. Those that are None come from the recipe, the size and the corpus."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from zhima.corpus.documents import CorpusReading
from zhima.errors import SettingsError
from zhima.nn import Architecture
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

_FROM_SCRATCH = "size", "architecture", "tokenizer", "vocab_size", "start", "dropout"


class PretrainSettings(RunSettings, CorpusReading):
    activity = "Pretraining"
    command = "pretrain"

    recipe: str
    preset: Literal["small", "paper"] = "small"
    size: Size | None = None
    architecture: Architecture | None = None
    tokenizer: str | None = None  # a kind to learn, or a model to take one from
    vocab_size: PositiveInt | None = None
    start: Literal["local", "normal"] | None = None
    dropout: Share | None = None  # replaces the backbone's own in this run
    anchor: NonNegativeFloat = 0.0  # the weight of keeping --model's sentence vectors
    length: int = Field(128, ge=7)  # the most special tokens, and three of text
    terms: str | None = None
    dev_tokens: PositiveInt | None = None
    sample: float | None = Field(None, gt=0, le=1)  # of the corpus
    sample_paragraphs: PositiveInt | None = None
    corpus_rules: Literal[1, 2] = 1  # a run sets it: to 2, unless it was begun before there was a choice
    examples: dict[str, Any] = Field(default_factory=dict)
    masker: dict[str, Any] = Field(default_factory=dict)
    objective: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.model and (given := [name for name in _FROM_SCRATCH if getattr(self, name) is not None]):
            raise ValueError(f"{given[0]} is for a new model, and cannot go with --model")
        if self.anchor and not self.model:
            raise ValueError("anchor keeps the sentence vectors of a --model, so it needs one")
        return self

    def merit(self, scores: Scores) -> float:
        return -float(scores["dev_loss"])

    def describe(self, scores: Scores) -> str:
        return f"dev_loss {scores['dev_loss']:.3f} (unigram {scores['unigram_loss']:.3f})"


def asked_for(config: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the config with the given settings, which win. No defaults are filled in."""
    fields = read_config(config)
    recipe = given.get("recipe") or fields.get("recipe")
    if recipe is None:
        raise SettingsError("Name a --recipe: elmo, gpt, gpt2, bert, ernie, spanbert, albert or xlnet.")
    if recipe != fields.get("recipe", recipe) and "kind" in fields.get("objective", ()):
        raise SettingsError(f"{config} names the parts of {fields['recipe']}, so it cannot go with {recipe}.")
    for key in _FROM_SCRATCH if given.get("model") else ("model",) if given.get("size") else ():
        fields.pop(key, None)
    if "minutes" in fields and any(given.get(key) not in (None, fields.get(key)) for key in BUDGETS):
        # The sample was chosen to fit the config's time, which no longer applies.
        fields = {key: x for key, x in fields.items() if not key.startswith("sample")}
    return merge_settings(fields, given)
