"""The formats of BART and Marian."""

from dataclasses import replace

import torch
from torch import Tensor

from zhima.checkpoints.family import Family, Fields, share_embeddings
from zhima.checkpoints.names import Link, Table
from zhima.errors import ModelError
from zhima.nn.bart import Bart, BartConfig
from zhima.nn.marian import Marian, MarianConfig

_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_BLOCK = {
    **{f"attention.f.{ours}": f"self_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()},
    **{f"cross.f.{ours}": f"encoder_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()},
    "attention.norm": "self_attn_layer_norm",
    "cross.norm": "encoder_attn_layer_norm",
    "feed_forward.f.up": "fc1",
    "feed_forward.f.down": "fc2",
    "feed_forward.norm": "final_layer_norm",
}
_SIDES = "encoder", "decoder"
_NAMES: Table = {
    "words": "shared",
    "output.bias": Link("final_logits_bias", as_row=True),
    **{
        f"{side}.{{}}.{ours}": f"{side}.layers.{{}}.{theirs}"
        for side in _SIDES
        for ours, theirs in _BLOCK.items()
    },
    **{f"{side}_input.positions": f"{side}.embed_positions" for side in _SIDES},
    **{f"{side}_input.norm": f"{side}.layernorm_embedding" for side in _SIDES},
}


def _read_shape(theirs: Fields) -> Fields:
    """Refuse a decoder whose heads or feed-forward width differ from the encoder's."""
    for name in ("attention_heads", "ffn_dim"):
        if theirs.get(f"encoder_{name}") != theirs.get(f"decoder_{name}"):
            raise ModelError(f"its encoder_{name} and decoder_{name} differ, which is not supported")
    return {}


def _write_shape(ours: BartConfig | MarianConfig) -> Fields:
    # CTranslate2's converter reads `normalize_before`, which transformers no longer writes.
    return {
        "decoder_attention_heads": ours.heads,
        "decoder_ffn_dim": ours.feed_forward,
        "normalize_before": False,
    }


def _complete(config: BartConfig | MarianConfig, tensors: dict[str, Tensor]) -> BartConfig | MarianConfig:
    share_embeddings(tensors, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
    tensors.setdefault("final_logits_bias", torch.zeros(1, config.vocab_size))
    return config


BART = Family(
    "bart",
    Bart,
    BartConfig,
    _NAMES,
    architecture="Bart",
    bare="ForConditionalGeneration",
    prefix="model.",
    unprefixed=("final_logits_bias",),
    settings={
        "vocab_size": ("vocab_size", 50265),
        "width": ("d_model", 1024),
        "layers": ("encoder_layers", 12),
        "decoder_layers": ("decoder_layers", 12),
        "heads": ("encoder_attention_heads", 16),
        "feed_forward": ("encoder_ffn_dim", 4096),
        "activation": ("activation_function", "gelu"),
        "dropout": ("dropout", 0.1),
        "attention_dropout": ("attention_dropout", 0.0),
        "positions": ("max_position_embeddings", 1024),
        "scale_words": ("scale_embedding", False),
    },
    read_more=_read_shape,
    write_more=_write_shape,
    complete=_complete,
    only={"tie_word_embeddings": True, "normalize_before": False},
    constants=("encoder.version", "decoder.version"),
)

MARIAN = replace(
    BART,
    model_type="marian",
    backbone=Marian,
    config=MarianConfig,
    architecture="Marian",
    bare="MTModel",
    settings={**BART.settings, "vocab_size": ("vocab_size", 58101), "padding": ("pad_token_id", 58100)},
    only={**BART.only, "share_encoder_decoder_embeddings": True},
    constants=("encoder.embed_positions.weight", "decoder.embed_positions.weight"),  # the sinusoids
)

FORMATS = [BART, MARIAN]
