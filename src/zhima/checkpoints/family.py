"""Everything that there is to know about one checkpoint format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from pydantic import ValidationError
from torch import Tensor

from zhima.checkpoints.names import Table, link
from zhima.errors import ModelError, explain
from zhima.nn.backbone import Backbone, Stack
from zhima.nn.config import Activation, Config
from zhima.nn.heads import TokenPredictor
from zhima.storage.manifest import ClassifierInfo
from zhima.tasks.registry import head_task_named
from zhima.tasks.task import HeadTask

Fields = dict[str, Any]

# transformers' name -> ours. Where several mean the same function, the first is the one that is written.
ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    "tanh": "tanh",
}
_REFUSED_EVERYWHERE = {
    "is_decoder": False,
    "add_cross_attention": False,
    "position_embedding_type": "absolute",
    "pruned_heads": {},
    "quantization_config": None,
    "auto_map": None,
}


class HeadNames(NamedTuple):
    """A task's head as transformers has it."""

    architecture: str
    info: ClassifierInfo
    names: Table


def usual_heads(info: ClassifierInfo, names: Table) -> dict[str, HeadNames]:
    """A family's task heads, by the suffix of their class names, given its head for whole texts."""
    tokens = ClassifierInfo(pooling=None)
    heads = (
        HeadNames("ForSequenceClassification", info, names),
        HeadNames("ForMultipleChoice", info, names),
        HeadNames("ForTokenClassification", tokens, {"output": "classifier"}),
        HeadNames("ForQuestionAnswering", tokens, {"output": "qa_outputs"}),
    )
    return {head.architecture: head for head in heads}


def share_embeddings(tensors: dict[str, Tensor], *copies: str) -> None:
    """Keep an encoder-decoder's token vectors under the one name `shared.weight`."""
    for name in filter(tensors.__contains__, copies):
        copy = tensors.pop(name)
        if not torch.equal(tensors.setdefault("shared.weight", copy), copy):
            raise ModelError(f"the tensor '{name}' differs from the one that it should share")


@dataclass(frozen=True)
class PredictorNames:
    """A language-model head as transformers has it."""

    architecture: str  # such as "ForMaskedLM"
    names: Table
    marker: str | None  # a tensor that shows the head is there; None if it has none of its own
    activation: Callable[[Any], Activation | None] = lambda config: None
    bias: bool = True


@dataclass(frozen=True)
class Family:
    """A checkpoint format: how its config and tensor names map to ours."""

    model_type: str
    backbone: Callable[[Any], Backbone]
    config: type[Config]
    names: Table
    architecture: str = ""  # the prefix of transformers' class names
    prefix: str = ""  # of the backbone's tensors, when there are heads beside it
    bare: str = "Model"  # the suffix of transformers' class for the backbone alone
    unprefixed: tuple[str, ...] = ()  # the backbone's tensors that transformers counts as a head's
    # Add the tensors that may be left out, remove copies, and give the config what only they can tell.
    complete: Callable[[Any, dict[str, Tensor]], Config] = lambda config, tensors: config
    settings: Mapping[str, tuple[str, Any]] = field(default_factory=dict)  # ours -> their key and default
    read_more: Callable[[Fields], Fields] = lambda theirs: {}  # settings that are not one to one
    write_more: Callable[[Any], Fields] = lambda ours: {}
    only: Mapping[str, Any] = field(default_factory=dict)  # their settings of which we support one value
    unread: tuple[str, ...] = ()  # settings that change other families and not this one
    activations: Mapping[str, Activation] = field(default_factory=lambda: ACTIVATIONS)
    heads: Mapping[str, HeadNames] = field(default_factory=dict)
    configured: Callable[[HeadNames, Any], HeadNames] = lambda head, ours: head  # if the config shapes them
    predictor: PredictorNames | None = None
    pair: Table | None = None  # the head for next-sentence or sentence-order prediction
    aliases: Mapping[str, str] = field(default_factory=dict)  # a second name -> the first
    constants: tuple[str, ...] = ()  # stored buffers that hold nothing learned
    other_heads: tuple[str, ...] = ()  # kept and saved again, but not run

    @property
    def guards(self) -> set[str]:
        """The weight names of the last layer of each of transformers' heads.

        Saving an empty tensor under such a name makes that class refuse to load, where it would otherwise
        start a random head.
        """
        return {link(head.names, "output.weight").name for head in self.heads.values()}

    def read_config(self, theirs: Fields, overrides: Mapping[str, Any] | None = None) -> Config:
        for key, supported in {**_REFUSED_EVERYWHERE, **self.only}.items():
            if key not in self.unread and theirs.get(key) not in (supported, None):
                raise ModelError(f"the setting {key}={theirs[key]!r} is not supported")
        ours = {name: theirs.get(key, default) for name, (key, default) in self.settings.items()}
        if "activation" in ours:
            if ours["activation"] not in self.activations:
                raise ModelError(f"the activation '{ours['activation']}' is not supported")
            ours["activation"] = self.activations[ours["activation"]]
        try:
            return self.config(**{**ours, **self.read_more(theirs), **(overrides or {})})
        except ValidationError as error:
            raise ModelError(f"its config is not valid: {explain(error)}") from None

    def native_head(self, task: type[HeadTask[Any, Any, Any]] | None, config: Config) -> HeadNames | None:
        """transformers' head for this task, or None if the family has none."""
        head = self.heads.get(task.architecture or "") if task else None
        return head and self.configured(head, config)

    def head_names(self, task: str | None, info: ClassifierInfo, config: Config) -> HeadNames:
        """The names under which a head is stored.

        They are transformers' if it has this kind of head, and else ours, which go with no architecture.
        """
        native = self.native_head(head_task_named(task), config)
        return native if native and native.info == info else HeadNames("", info, {"*": "zhima.classifier."})

    def tokenizer_options(self, theirs: Fields) -> Fields:
        """What transformers' tokenizer must know to feed this model. XLNet's head reads the last place."""
        if self.model_type == "xlnet":
            return {"padding_side": "left"}
        return (
            {}
            if theirs.get("type_vocab_size", 0) > 1
            else {"model_input_names": ["input_ids", "attention_mask"]}
        )

    def new_predictor(self, backbone: Stack, tied: bool = True) -> TokenPredictor:
        head = self.predictor
        if head is None:
            return TokenPredictor(backbone, None, bias=False)
        return TokenPredictor(backbone, head.activation(backbone.config), head.bias, tied)

    def write_config(self, config: Config) -> Fields:
        ours = config.model_dump()
        if "activation" in self.settings:
            names = (name for name, kind in self.activations.items() if kind == ours["activation"])
            ours["activation"] = next(names, ours["activation"])
        theirs = {key: ours[name] for name, (key, _) in self.settings.items()}
        return {"model_type": self.model_type, **theirs, **self.write_more(config)}

    def can_hold(self, config: Config) -> bool:
        """Whether this format describes the same function. Dropout rates do not count."""
        if type(config) is not self.config:
            return False
        try:
            again = self.read_config(self.write_config(config))
        except ModelError:
            return False
        rates = {"dropout", "attention_dropout"}
        return again.model_dump(exclude=rates) == config.model_dump(exclude=rates)
