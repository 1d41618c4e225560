"""The models, as ordinary `torch.nn.Module`s for people who write their own loop."""

from typing import Literal

from zhima.nn.albert import Albert, AlbertConfig
from zhima.nn.backbone import Backbone
from zhima.nn.bert import Bert, BertConfig
from zhima.nn.config import Config
from zhima.nn.elmo import Elmo, ElmoConfig
from zhima.nn.gpt import Gpt, GptConfig
from zhima.nn.layout import Batch, Layout
from zhima.nn.modernbert import ModernBert, ModernBertConfig
from zhima.nn.mpnet import Mpnet, MpnetConfig
from zhima.nn.static import Static, StaticConfig
from zhima.nn.transformer import Transformer, TransformerConfig
from zhima.nn.xlnet import Xlnet, XlnetConfig

# Checkpoints and pretraining both read this table. A name is part of the stored formats.
BACKBONES: dict[str, tuple[type[Backbone], type[Config]]] = {
    "transformer": (Transformer, TransformerConfig),
    "elmo": (Elmo, ElmoConfig),
    "bert": (Bert, BertConfig),
    "albert": (Albert, AlbertConfig),
    "gpt": (Gpt, GptConfig),
    "xlnet": (Xlnet, XlnetConfig),
    "mpnet": (Mpnet, MpnetConfig),
    "modernbert": (ModernBert, ModernBertConfig),
    "static": (Static, StaticConfig),
}
Architecture = Literal["bert", "albert", "gpt", "xlnet", "elmo"]  # those that can be pretrained

__all__ = [
    "Albert",
    "AlbertConfig",
    "Backbone",
    "Batch",
    "Bert",
    "BertConfig",
    "Elmo",
    "ElmoConfig",
    "Gpt",
    "GptConfig",
    "Layout",
    "ModernBert",
    "ModernBertConfig",
    "Mpnet",
    "MpnetConfig",
    "Static",
    "StaticConfig",
    "Transformer",
    "TransformerConfig",
    "Xlnet",
    "XlnetConfig",
]
