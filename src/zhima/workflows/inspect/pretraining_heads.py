"""What the heads of pretraining say of an input: each mask's candidates, and whether B follows A."""

from typing import Any

from zhima.inference.fill_mask import with_own_mask
from zhima.inference.next_sentence import is_pair
from zhima.inference.torch_backend import TorchBackend
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer

_CANDIDATES = 5


def as_fed(model: TorchBackend, item: Input) -> Input:
    """Replace `[MASK]` with the model's own mask token, as `fill-mask` does."""
    tokenizer = _filling_tokenizer(model)
    return with_own_mask(item, tokenizer) if tokenizer else item


def head_outputs(model: TorchBackend, item: Input) -> dict[str, Any]:
    outputs: dict[str, Any] = {}
    tokenizer, (sides,) = _filling_tokenizer(model), model.checkpoint.tokenizer.split([item])
    if tokenizer and any(tokenizer.mask in side for side in sides):
        (filled,) = model.fill_mask([item], _CANDIDATES)
        outputs["masks"] = [[(x.token, x.score) for x in mask] for mask in filled.masks]
    if model.pair_head and is_pair(sides):
        outputs["next_sentence"] = model.next_sentence([item], None)[0].score
    return outputs


def _filling_tokenizer(model: TorchBackend) -> SubwordTokenizer | None:
    """Return the tokenizer if the model fills masks and has no task, or else None.

    A model with a task is fed what `predict` would feed it.
    """
    tokenizer, fills = model.checkpoint.tokenizer, "fill-mask" in model.abilities and not model.manifest.task
    return tokenizer if fills and isinstance(tokenizer, SubwordTokenizer) else None
