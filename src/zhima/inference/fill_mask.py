"""The likeliest tokens for each mask."""

from collections.abc import Sequence

import numpy as np

from zhima.errors import DataError
from zhima.inference.memory import within_memory
from zhima.inference.packing import Packing
from zhima.nn.backbone import Backbone
from zhima.nn.heads import TokenPredictor
from zhima.tasks.results import Candidate, FilledMasks
from zhima.tasks.task import check_numbers
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids, Window


def fill_masks(
    backbone: Backbone, head: TokenPredictor, tokenizer: SubwordTokenizer, inputs: Sequence[Input], top_k: int
) -> list[FilledMasks]:
    inputs = [with_own_mask(item, tokenizer) for item in inputs]
    examples, wanted = [], []
    for item, sides in zip(inputs, tokenizer.split(inputs), strict=True):
        if not any(tokenizer.mask in side for side in sides):
            raise DataError(f"The text {item.text!r:.60} has nothing to fill. Mark a gap with [MASK].")
        windows = _windows(tokenizer, sides, backbone.window)
        examples.append([window for window, _ in windows])
        wanted += [masks for _, masks in windows]

    return within_memory(
        backbone,
        lambda budget: _fill(
            backbone, head, tokenizer, Packing(examples, backbone.device, budget), wanted, top_k
        ),
    )


def with_own_mask(item: Input, tokenizer: SubwordTokenizer) -> Input:
    """Replace "[MASK]" with the tokenizer's own mask token."""
    mask = tokenizer.roles["mask_token"]
    return Input(item.text.replace("[MASK]", mask), item.pair and item.pair.replace("[MASK]", mask))


def _fill(
    backbone: Backbone,
    head: TokenPredictor,
    tokenizer: SubwordTokenizer,
    packing: Packing,
    wanted: Sequence[slice],
    top_k: int,
) -> list[FilledMasks]:
    vocabulary = tokenizer.backend.get_vocab_size()  # a table may have spare rows that no token uses
    found: list[list[Candidate]] = []
    for batch in packing.batches():
        rows = batch.ids.eq(tokenizer.mask or 0).nonzero().squeeze(1).cpu()
        top = head(backbone(batch, rows)).softmax(-1)[:, :vocabulary].topk(min(top_k, vocabulary))
        for tokens, scores in zip(
            top.indices.tolist(), check_numbers(top.values.cpu().numpy()).tolist(), strict=True
        ):
            names = (tokenizer.backend.decode([token], skip_special_tokens=False).strip() for token in tokens)
            found.append(list(map(Candidate, names, scores)))

    in_order = iter(found)
    by_window = {
        i: [next(in_order) for _ in range((packing.windows[i].ids == tokenizer.mask).sum())]
        for i in packing.order
    }
    results = [FilledMasks([]) for _ in range(packing.count)]
    for i, owner in enumerate(packing.owners):
        results[owner].masks.extend(by_window[i][wanted[i]])
    return results


def _windows(tokenizer: SubwordTokenizer, sides: list[Ids], size: int) -> list[tuple[Window, slice]]:
    """Windows, and which of each one's masks it answers for. In a long text each mask gets its own."""
    template = tokenizer.templates[len(sides) - 1]
    room = size - template.specials
    if sum(map(len, sides)) <= room:
        return [(template.fill(sides), slice(None))]
    if len(sides) > 1:
        raise DataError(f"A pair to fill must fit the model's window of {size} tokens.")
    ids, windows = sides[0], []
    for place in np.flatnonzero(ids == tokenizer.mask).tolist():
        start = min(max(place - room // 2, 0), len(ids) - room)
        earlier = int((ids[start:place] == tokenizer.mask).sum())
        windows.append((template.fill([ids[start : start + room]]), slice(earlier, earlier + 1)))
    return windows
