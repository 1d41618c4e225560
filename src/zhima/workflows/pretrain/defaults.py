"""What pretraining uses where the user has not chosen. docs/reference/settings.md lists it."""

import math
from collections.abc import Mapping
from typing import Any

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.inference.memory import token_budget
from zhima.nn import Architecture
from zhima.nn.backbone import Backbone
from zhima.trainer.settings import Size
from zhima.workflows.pretrain.anchor import is_sentence_encoder
from zhima.workflows.pretrain.settings import PretrainSettings

_BY_SIZE: dict[Size, dict[str, Any]] = {
    "tiny": {"vocab_size": 4000, "length": 64, "batch_size": 32, "lr": 2e-3},
    "mini": {"vocab_size": 8000, "length": 128, "batch_size": 32, "lr": 1e-3},
    "small": {"vocab_size": 16_000, "length": 128, "batch_size": 64, "lr": 6e-4},
    "base": {"vocab_size": 32_000, "length": 512, "batch_size": 256, "lr": 2e-4},
    "large": {"vocab_size": 32_000, "length": 512, "batch_size": 256, "lr": 1e-4},
}
_BYTES_A_PIECE = 100  # a corpus supports one vocabulary entry for this many bytes
_CPU_OPERATIONS = 3e13  # about five minutes on two cores
_CPU_OPERATIONS_A_SECOND = 1e11
_SCORES, _SECONDS_TO_SCORE = 10, 10
_ANCHOR = 100.0
_FEWEST_STEPS_AN_EPOCH = 50
DEV_TOKENS = 65_536


def from_scratch(architecture: Architecture, size: Size, corpus_bytes: int) -> dict[str, Any]:
    """Return the defaults for a new model."""
    fields, small = dict(_BY_SIZE[size]), size in ("tiny", "mini", "small")
    fields |= {"start": "local" if small else "normal", "optimizer": {"betas": (0.9, 0.98), "warmup": 0.05}}
    if small and architecture != "elmo":
        fields["optimizer"]["weight_decay"] = 0.1
    if architecture == "elmo":  # an LSTM's time goes by the length, and its vocabulary is of whole words
        length = min(fields["length"] // 2, 128)
        fields |= {"length": length, "vocab_size": 2 * fields["vocab_size"], "lr": 5 * fields["lr"]}
        fields["batch_size"] *= _BY_SIZE[size]["length"] // length
        return fields | ({"objective": {"negatives": 512}} if small else {})
    fields["vocab_size"] = max(min(fields["vocab_size"], corpus_bytes // _BYTES_A_PIECE), 300)
    # A model that is taught only a seventh of its tokens rarely overfits a short run.
    if small and architecture != "gpt":
        fields["dropout"] = 0.0
    return fields


def continuing(base: Checkpoint) -> dict[str, Any]:
    """Return the defaults for continuing from a pretrained model."""
    backbone, anchor = base.network.backbone, _ANCHOR if is_sentence_encoder(base) else 0.0
    # BERT-base then has about the rate of its own pretraining, which Gururangan et al. (2020) keep too.
    lr = backbone.fine_tuning_rate * (3 if backbone.fills_masks and not anchor else 1)
    return {"length": min(128, backbone.window), "lr": round(lr, 6), "anchor": anchor}


def most_epochs(settings: PretrainSettings) -> int:
    """Return the epochs past which more of the same text does little. Fresh masks make it last longer."""
    return (80 if settings.masker else 15) if settings.size else (10 if settings.masker else 3)


def for_short_texts(
    settings: PretrainSettings, asked: PretrainSettings, examples: int, tokens: float
) -> PretrainSettings:
    """Enlarge a new model's batch, and its rate, if its examples are short.

    The batch then holds about as many tokens as if its examples, of `tokens` each, were full.
    """
    if settings.model or settings.preset == "paper" or "batch_size" in asked.model_fields_set:
        return settings
    most = examples // (_FEWEST_STEPS_AN_EPOCH * settings.batch_size)
    times = max(min(round(settings.length / tokens), most), 1)
    lr = asked.lr or round((settings.lr or 0) * math.sqrt(times), 6)
    return settings.model_copy(update={"batch_size": times * settings.batch_size, "lr": lr})


def with_stored_defaults(
    settings: PretrainSettings, asked: PretrainSettings, stored: Mapping[str, Any]
) -> PretrainSettings:
    """Restore a resumed run's defaults to those of the version that began it."""
    if not stored or "outer" in stored.get("optimizer", ()):
        return settings
    before = PretrainSettings.model_validate(stored)
    keys = {"anchor", "batch_size", "lr", "eval_every", *(() if asked.has_budget else ("steps",))}
    update = before.model_dump(include=keys - asked.model_fields_set)
    if "weight_decay" not in asked.optimizer.model_fields_set:
        decay = {"weight_decay": before.optimizer.weight_decay}
        update["optimizer"] = settings.optimizer.model_copy(update=decay)
    return settings.model_copy(update=update)


def for_run(
    settings: PretrainSettings, backbone: Backbone, classes: int, examples: int, tokens: float
) -> PretrainSettings:
    """Fill in the steps, the scoring and the precision. An epoch is `examples` of about `tokens` each."""
    softmax, step_tokens = (
        classes * backbone.width // (6 if settings.masker else 1),
        tokens * settings.batch_size,
    )
    step_cost = 6 * (backbone.cost * (2 if settings.anchor else 1) + softmax) * step_tokens
    epoch = math.ceil(examples / settings.batch_size)
    steps = epoch * (most_epochs(settings) if settings.epochs is None else settings.epochs)
    if settings.minutes:
        steps = min(steps, int(60 * settings.minutes * _CPU_OPERATIONS_A_SECOND / step_cost))
    elif not settings.has_budget:
        if backbone.device.type == "cpu":
            steps = min(steps, max(int(_CPU_OPERATIONS / step_cost), 100))
        settings = settings.filled(steps=steps)
    on_cpu, token_cost = backbone.device.type == "cpu", 2 * (backbone.cost + softmax)
    seconds = min(_SECONDS_TO_SCORE, 60 * (settings.minutes or math.inf) / 25)
    affordable = max(int(seconds * _CPU_OPERATIONS_A_SECOND / token_cost), 2048) if on_cpu else DEV_TOKENS
    dev_tokens = settings.dev_tokens or min(affordable, DEV_TOKENS)
    # A score reads forwards only, and should take no more than a twentieth of the time.
    min_interval = max(7 * dev_tokens // (settings.length * settings.batch_size), 1)
    return settings.filled(
        dev_tokens=dev_tokens,
        eval_every=max(min((settings.steps or steps) // _SCORES, 2000), min_interval),
        patience=0,
        micro_batch_tokens=token_budget(backbone, training=True),
        precision=backbone.fastest_precision(),
    )
