"""ModernBERT's format. transformers 4 and 5 describe its layers by different keys, and both are written."""

from zhima.checkpoints.family import ACTIVATIONS, Family, Fields, HeadNames, PredictorNames, usual_heads
from zhima.checkpoints.names import Link
from zhima.errors import ModelError
from zhima.nn.modernbert import ModernBert, ModernBertConfig
from zhima.storage.manifest import ClassifierInfo

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_HIDDEN = {"dense": "head.dense", "norm": "head.norm"}  # the layers that every head begins with


def _layer_types(layers: int, every: int) -> list[str]:
    return [_LOCAL if i % every else _GLOBAL for i in range(layers)]


def _global_every(theirs: Fields) -> object:
    stated, types = theirs.get("global_attn_every_n_layers", 3), theirs.get("layer_types")
    if not types:
        return stated
    second = [*types, _GLOBAL].index(_GLOBAL, 1)
    for every in (stated or second, second):
        if types == _layer_types(len(types), every):
            return every
    raise ModelError("layer_types is supported only with global layers evenly spaced from the first")


def _theta(theirs: Fields, kind: str, otherwise: object) -> object:
    rope = (theirs.get("rope_parameters") or {}).get(kind) or {}
    if rope.get("rope_type", "default") != "default":
        raise ModelError(f"the setting rope_type={rope['rope_type']!r} is not supported")
    return rope.get("rope_theta", otherwise)


def _read(theirs: Fields) -> Fields:
    global_theta = _theta(theirs, _GLOBAL, theirs.get("global_rope_theta", 160_000.0))
    pooling, activation = theirs.get("classifier_pooling", "cls"), theirs.get("classifier_activation", "gelu")
    return {
        "global_every": _global_every(theirs),
        "reach": theirs.get("local_attention", 128) // 2,
        "global_theta": global_theta,
        "local_theta": _theta(theirs, _LOCAL, theirs.get("local_rope_theta", 10_000.0) or global_theta),
        "head_activation": ACTIVATIONS.get(activation, activation),
        "head_pooling": "first" if pooling == "cls" else pooling,
    }


def _write(ours: ModernBertConfig) -> Fields:
    thetas = {_GLOBAL: ours.global_theta, _LOCAL: ours.local_theta}
    return {
        "global_attn_every_n_layers": ours.global_every,
        "layer_types": _layer_types(ours.layers, ours.global_every),
        "local_attention": 2 * ours.reach,
        "global_rope_theta": ours.global_theta,
        "local_rope_theta": ours.local_theta,
        "rope_parameters": {kind: {"rope_type": "default", "rope_theta": x} for kind, x in thetas.items()},
        "classifier_activation": ours.head_activation,
        "classifier_pooling": "cls" if ours.head_pooling == "first" else ours.head_pooling,
    }


def _head(head: HeadNames, ours: ModernBertConfig) -> HeadNames:
    pooling = head.info.pooling and ours.head_pooling
    return head._replace(
        info=ClassifierInfo(pooling=pooling, dense=ours.head_activation, norm_eps=ours.norm_eps)
    )


MODERNBERT = Family(
    "modernbert",
    ModernBert,
    ModernBertConfig,
    architecture="ModernBert",
    prefix="model.",
    settings={
        "vocab_size": ("vocab_size", 50368),
        "width": ("hidden_size", 768),
        "layers": ("num_hidden_layers", 22),
        "heads": ("num_attention_heads", 12),
        "feed_forward": ("intermediate_size", 1152),
        "activation": ("hidden_activation", "gelu"),
        "norm_eps": ("norm_eps", 1e-5),
        "dropout": ("embedding_dropout", 0.0),
        "attention_dropout": ("attention_dropout", 0.0),
        "positions": ("max_position_embeddings", 8192),
    },
    read_more=_read,
    write_more=_write,
    only={
        **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias"), False),
        **dict.fromkeys(("rope_scaling", "sliding_window")),
        "decoder_bias": True,
    },
    unread=("position_embedding_type",),
    names={
        "words": "embeddings.tok_embeddings",
        "first_norm": "embeddings.norm",
        "blocks.{}.attention.f.query": Link("layers.{}.attn.Wqkv", third=0),
        "blocks.{}.attention.f.key": Link("layers.{}.attn.Wqkv", third=1),
        "blocks.{}.attention.f.value": Link("layers.{}.attn.Wqkv", third=2),
        "blocks.{}.attention.f.output": "layers.{}.attn.Wo",
        "blocks.{}.attention.norm": "layers.{}.attn_norm",
        "blocks.{}.feed_forward.f.up": "layers.{}.mlp.Wi",
        "blocks.{}.feed_forward.f.down": "layers.{}.mlp.Wo",
        "blocks.{}.feed_forward.norm": "layers.{}.mlp_norm",
        "norm": "final_norm",
    },
    heads={
        name: head._replace(names={**_HIDDEN, "output": "classifier"})
        for name, head in usual_heads(ClassifierInfo(pooling="first"), {}).items()
    },
    configured=_head,
    predictor=PredictorNames(
        "ForMaskedLM",
        {**_HIDDEN, "output": "decoder"},
        marker="decoder.bias",
        activation=lambda config: config.head_activation,
    ),
    other_heads=("head.", "classifier."),
)

FORMATS = [MODERNBERT]
