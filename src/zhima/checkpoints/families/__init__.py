"""The formats that zhima reads and writes, by `model_type`."""

from zhima import nn
from zhima.checkpoints.families.albert import ALBERT
from zhima.checkpoints.families.bert import BERT, DISTILBERT, ERNIE, ROBERTA, XLM_ROBERTA
from zhima.checkpoints.families.gpt import GPT1, GPT2
from zhima.checkpoints.families.xlnet import XLNET
from zhima.checkpoints.family import Family, PredictorNames
from zhima.errors import ModelError
from zhima.nn.config import Config

FOREIGN = BERT, ERNIE, ROBERTA, XLM_ROBERTA, DISTILBERT, ALBERT, GPT1, GPT2, XLNET

# What transformers has no class for is stored under our own names, so those names are part of the format.
_PLAIN: list[tuple[type[nn.Backbone], type[Config]]] = [
    (nn.Transformer, nn.TransformerConfig),
    (nn.Elmo, nn.ElmoConfig),
    (nn.Bert, nn.BertConfig),
    (nn.Albert, nn.AlbertConfig),
    (nn.Gpt, nn.GptConfig),
]
_PREDICTOR = PredictorNames(
    "", {"*": "zhima.predictor."}, "zhima.predictor.dense.weight", lambda config: config.activation
)
_OWN = [
    Family(
        f"zhima-{backbone.__name__.lower()}",
        backbone,
        config,
        {"*": ""},
        read_more=lambda theirs: theirs.get("backbone", {}),
        write_more=lambda ours: {"backbone": ours.model_dump()},
        predictor=_PREDICTOR if backbone.fills_masks else None,
    )
    for backbone, config in _PLAIN
]

FAMILIES = {family.model_type: family for family in (*FOREIGN, *_OWN)}


def family_for(config: Config) -> Family:
    """The first format that can describe a backbone."""
    for family in FAMILIES.values():
        if family.can_hold(config):
            return family
    raise ModelError(f"There is no format for a backbone with a {type(config).__name__}.")
