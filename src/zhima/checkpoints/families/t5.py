"""The format of T5, T5 1.1 and Flan-T5."""

import torch
from torch import Tensor

from zhima.checkpoints.family import ACTIVATIONS, Family, Fields, share_embeddings
from zhima.checkpoints.names import Table
from zhima.errors import ModelError
from zhima.nn.distances import BUCKETS, FARTHEST
from zhima.nn.t5 import T5, T5Config

_PROJECTIONS = {"query": "q", "key": "k", "value": "v", "output": "o"}
_DENSE = {"up": "wi", "gate": "wi_0", "linear": "wi_1", "down": "wo"}


def _stack(side: str, *attentions: tuple[str, str]) -> Table:
    """The name table of the encoder or the decoder.

    A block numbers its parts, so the feed-forward layer's number depends on the side.
    """
    parts = [(*names, _PROJECTIONS) for names in attentions] + [("feed_forward", "DenseReluDense", _DENSE)]
    table = {
        f"{side}_norm": f"{side}.final_layer_norm",
        f"{side}_distances": f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias",
    }
    for number, (part, module, layers) in enumerate(parts):
        ours, theirs = f"{side}.{{}}.{part}", f"{side}.block.{{}}.layer.{number}"
        table[f"{ours}.norm"] = f"{theirs}.layer_norm"
        table |= {f"{ours}.f.{a}": f"{theirs}.{module}.{b}" for a, b in layers.items()}
    return table


def _read(theirs: Fields) -> Fields:
    kind, tied = theirs.get("feed_forward_proj", "relu"), theirs.get("tie_word_embeddings") is not False
    name = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    if name not in ACTIVATIONS:
        raise ModelError(f"the activation '{kind}' is not supported")
    return {
        "activation": ACTIVATIONS[name],
        "gate": kind.startswith("gated-"),
        "decoder_layers": theirs.get("num_decoder_layers") or theirs.get("num_layers", 6),
        "attention_dropout": theirs.get("dropout_rate", 0.1),
        "tie_output": tied,
        "scale_output": theirs.get("scale_decoder_outputs", tied),
    }


def _write(ours: T5Config) -> Fields:
    name = next(name for name, kind in ACTIVATIONS.items() if kind == ours.activation)
    kind = f"gated-{name}" if ours.gate else name
    return {
        "feed_forward_proj": kind.replace("gated-gelu_new", "gated-gelu"),
        "num_decoder_layers": ours.decoder_layers,
        "tie_word_embeddings": ours.tie_output,
        "scale_decoder_outputs": ours.scale_output,
    }


def _complete(config: T5Config, tensors: dict[str, Tensor]) -> T5Config:
    """Remove copies of the embeddings, and find whether the output is tied to them.

    transformers 5 calls every T5's output tied, so only the tensors can tell.
    """
    share_embeddings(tensors, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    output, words = tensors.get("lm_head.weight"), tensors.get("shared.weight")
    tied = config.tie_output if output is None else words is None or torch.equal(output, words)
    if tied:
        share_embeddings(tensors, "lm_head.weight")
    return config.model_copy(update={"tie_output": tied})


FORMATS = [
    Family(
        "t5",
        T5,
        T5Config,
        {
            "words": "shared",
            "output": "lm_head",
            **_stack("encoder", ("attention", "SelfAttention")),
            **_stack("decoder", ("attention", "SelfAttention"), ("cross", "EncDecAttention")),
        },
        architecture="T5",
        bare="ForConditionalGeneration",
        settings={
            "vocab_size": ("vocab_size", 32128),
            "width": ("d_model", 512),
            "layers": ("num_layers", 6),
            "heads": ("num_heads", 8),
            "head_width": ("d_kv", 64),
            "feed_forward": ("d_ff", 2048),
            "norm_eps": ("layer_norm_epsilon", 1e-6),
            "dropout": ("dropout_rate", 0.1),
            "positions": ("n_positions", 512),
        },
        read_more=_read,
        write_more=_write,
        complete=_complete,
        only={"relative_attention_num_buckets": BUCKETS, "relative_attention_max_distance": FARTHEST},
        constants=("decoder.block.{}.layer.{}.EncDecAttention.relative_attention_bias.weight",),  # never read
    )
]
