"""The models, as ordinary `torch.nn.Module`s for people who write their own loop."""

from zhima.nn.albert import Albert, AlbertConfig
from zhima.nn.backbone import Backbone
from zhima.nn.bert import Bert, BertConfig
from zhima.nn.elmo import Elmo, ElmoConfig
from zhima.nn.gpt import Gpt, GptConfig
from zhima.nn.layout import Batch, Layout
from zhima.nn.transformer import Transformer, TransformerConfig
from zhima.nn.xlnet import Xlnet, XlnetConfig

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
    "Transformer",
    "TransformerConfig",
    "Xlnet",
    "XlnetConfig",
]
