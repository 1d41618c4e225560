"""All that `zhima inspect` shows of one input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from zhima.errors import ModelError, SettingsError
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.elmo import Elmo
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.layout import Batch
from zhima.nn.static import Static
from zhima.nn.xlnet import Xlnet
from zhima.pages.page import Page, make_page
from zhima.tasks.task import Options
from zhima.tasks.translate import Translate, with_prefix
from zhima.text.characters import unspell
from zhima.text.inputs import Input
from zhima.text.readable import readable
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Special, Window
from zhima.workflows.inspect.attention import Maps, recorded
from zhima.workflows.inspect.attribution import attribution
from zhima.workflows.inspect.fitting import MOST_TOKENS, fitted, windows
from zhima.workflows.inspect.orders import two_streams
from zhima.workflows.inspect.pretraining_heads import as_fed, head_outputs

_MOST_WORKED_NUMBERS = 600_000  # 3 MB; up to this, the page holds every head's queries, keys and values


@torch.inference_mode()
def inspect(
    model: TorchBackend, item: Input, layer: int, head: int, order: Sequence[int] | None, truncate: int | None
) -> Page:
    """Run the model on one input, and return the page that shows its attention and its outputs."""
    backbone, item = model.network.eval().backbone, replace(item, tokens=None)
    if order is not None and not isinstance(backbone, Xlnet):
        raise SettingsError(f"Only XLNet has a factorisation order, and {model.name} is not one.")
    item = fitted(model, as_fed(model, item), truncate or model.manifest.truncate)
    data: dict[str, Any] = {
        "title": model.name,
        "texts": [x for x in (item.text, item.pair) if x is not None],
    }
    maps: list[Maps] = []
    if model.translates:
        data["texts"], (maps, data["translation"]) = [item.text], _translating(model, item)
    else:
        chosen = model.task(Options()).predict([item])[0].choice if model.reads_choices else 0
        window = windows(model, item)[chosen]
        batch, tokenizer = (
            Batch.of([window.ids], [window.segments], backbone.device),
            model.checkpoint.tokenizer,
        )
        if isinstance(backbone, Elmo):
            data["elmo"] = _elmo(backbone, batch, window)
        elif not isinstance(backbone, Static):  # which has no attention
            assert isinstance(tokenizer, SubwordTokenizer)
            tokens = readable(tokenizer, window.ids.tolist())
            maps = [Maps("Self-attention", tokens, tokens, recorded(lambda: backbone(batch)))]
        if isinstance(backbone, Xlnet):
            specials = [p.ids for p, _ in tokenizer.templates[1].parts if isinstance(p, Special)]
            streams, data["order"] = two_streams(
                backbone, batch, tokens, np.isin(window.ids, specials).tolist(), order
            )
            maps += streams
        if model.manifest.task:
            data["prediction"] = attribution(model, item)
        else:
            data |= head_outputs(model, item)
    return make_page("inspect", data | _attention(model, maps, layer, head))


def _attention(model: TorchBackend, maps: list[Maps], layer: int, head: int) -> dict[str, Any]:
    if not maps:
        return {}
    layers, heads = max(len(x.calls) for x in maps), len(maps[0].calls[0].q)
    if layer > layers or head > heads:
        raise SettingsError(f"{model.name} has the layers 1 to {layers}, and the heads 1 to {heads}.")
    if not all(call.weights.isfinite().all() for x in maps for call in x.calls[-1:]):
        raise ModelError(f"{model.name} gives attention that is not numbers, so its weights are damaged.")
    small = sum(x.numbers_to_work_all() for x in maps) <= _MOST_WORKED_NUMBERS
    worked = None if small else (layer - 1, head - 1)
    return {"layer": layer - 1, "head": head - 1, "attention": [x.data(worked) for x in maps]}


def _translating(model: TorchBackend, item: Input) -> tuple[list[Maps], str]:
    """Record a translator's attention.

    Returns the maps and the target text. The decoder reads the pair's second text, or else the model's own
    translation.
    """
    backbone, task, tokenizer = model.network.backbone, model.task(Options()), model.pair_tokenizer()
    assert isinstance(backbone, EncoderDecoder) and isinstance(task, Translate)
    source = tokenizer.framed(tokenizer.sources([with_prefix(task.prefix, item.text)])[0])
    (given,) = tokenizer.targets([item.pair or ""])
    target = tokenizer.framed(given).tolist() if len(given) else task.write([source])[0]
    target = (target[:-1] if target[-1:] == [tokenizer.end] else target)[
        : min(MOST_TOKENS, backbone.window) - 1
    ]
    fed, batch = (Batch.of([ids], None, backbone.device) for ids in ([tokenizer.start, *target], source))
    calls, depth = recorded(lambda: backbone.decode(fed, batch)), backbone.config.layers
    read, written = (readable(tokenizer.tokenizer, ids) for ids in (source[:-1].tolist(), target))
    read.append("<end>")
    return [
        Maps("Cross-attention, by the token being written", [*written, "<end>"], read, calls[depth + 1 :: 2]),
        Maps("Encoder self-attention", read, read, calls[:depth]),
        Maps("Decoder self-attention", ["<start>", *written], ["<start>", *written], calls[depth::2]),
    ], tokenizer.text(target)


def _elmo(elmo: Elmo, batch: Batch, window: Window) -> dict[str, Any]:
    vectors, depth = elmo.bilm(batch)[0], range(1, elmo.config.layers + 1)
    names = [f"LSTM {i}" for i in depth]
    if elmo.mix.paired:
        vectors = elmo.pair(vectors)
    else:
        names = [f"{name}, {way}" for name in names for way in ("forward", "backward")]
    # Every word's vector shares a large part, which would make all of them look alike.
    directions = F.normalize(vectors - vectors.mean(1, keepdim=True), dim=-1)
    return {
        "words": list(map(unspell, window.ids)),
        "layers": ["Characters", *names],
        "mix": elmo.mix.s.softmax(0).tolist(),
        "gamma": float(elmo.mix.gamma),
        "cosines": (directions @ directions.mT).cpu().numpy(),
    }
