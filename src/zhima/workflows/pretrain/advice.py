"""How to fine-tune a model that zhima pretrained. Its manifest holds this, for `train` to read."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PositiveInt

from zhima.errors import validated
from zhima.nn.albert import Albert
from zhima.nn.backbone import Backbone, Stack

_SMALL = 5e6  # multiply-adds a token: up to the size `mini`
_NEW_WORDS = 0.02  # the root mean square of a new table of token vectors


class Advice(BaseModel, frozen=True):
    """Fine-tuning settings for a model, as tables of `zhima train`'s settings.

    A long run is what a small file gets if no flag says how long to train.
    """

    steps: PositiveInt  # of a long run
    most_epochs: PositiveInt
    short_text: PositiveInt  # tokens, on average
    always: dict[str, Any]
    in_a_long_run: dict[str, Any]
    on_short_texts: dict[str, Any] = {}  # these two are for a head that reads whole texts
    in_a_long_run_on_long_texts: dict[str, Any] = {}
    task_network: bool = False

    def epochs(self, steps_an_epoch: int) -> int:
        return min(math.ceil(self.steps / steps_an_epoch), self.most_epochs)

    def settings_for(self, tokens_a_row: float, by_token: bool, long_run: bool) -> dict[str, Any]:
        settings = self.always | (self.in_a_long_run if long_run else {})
        if by_token:
            return settings
        if tokens_a_row <= self.short_text:
            return settings | self.on_short_texts
        return settings | (self.in_a_long_run_on_long_texts if long_run else {})


def advice_for(backbone: Backbone, anchored: bool) -> Advice | None:
    """Make the advice for a small model from scratch, or None for any other.

    It has poor features, so it needs a long run and much regularising.
    """
    if anchored or backbone.cost >= _SMALL:
        return None
    usual = backbone.fine_tuning_rate
    advice = Advice(
        steps=750,
        most_epochs=40,
        short_text=26,
        always={"dropout": 0.2, "patience": 0, "lr": 3 * usual, "optimizer": {"outer": 6.0}},
        in_a_long_run={"keep": "last", "refit": 0.4},  # so few rows are held out that the best step is luck
    )
    if not isinstance(backbone, Stack):
        # As in ELMo's paper, the biLM stays frozen. Tuning it on a few labels loses more than it had learned.
        always = {"patience": 0, "lr": 5e-3, "optimizer": {"outer": 3.0}}
        return advice.model_copy(update={"steps": 250, "always": always, "task_network": True})
    # The adversarial perturbation grows with the text, and in a long one can erase the few words that matter.
    # Without it, many epochs at the high rates undo the pretraining.
    slow = {"lr": usual, "optimizer": {"outer": 1.0}}
    short: dict[str, Any] = {"adversarial": 0.15}
    if isinstance(backbone, Albert):
        # The embeddings are normalised, so vectors that pretraining made n times longer learn n times slower.
        growth = int(backbone.words.weight.detach().square().mean().sqrt() / _NEW_WORDS)
        short["optimizer"] = advice.always["optimizer"] | {"embeddings": float(max(growth, 1))}
    return advice.model_copy(update={"on_short_texts": short, "in_a_long_run_on_long_texts": slow})


def advice_of(pretraining: Mapping[str, Any] | None, backbone: Backbone) -> Advice | None:
    """Read the advice in a manifest's record. Up to version 3, a model folder holds none."""
    if not pretraining:
        return None
    if "fine_tuning" not in pretraining:
        return advice_for(backbone, bool(pretraining.get("anchor")))
    return pretraining["fine_tuning"] and validated(Advice, pretraining["fine_tuning"], "fine_tuning")
