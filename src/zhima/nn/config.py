"""What the configs of all backbones share."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

Activation = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh"]
Architecture = Literal["bert", "albert", "gpt", "xlnet", "elmo"]  # those that can be pretrained
Probability = Annotated[float, Field(ge=0, lt=1)]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StackConfig(Config):
    """A stack of attention blocks. The defaults are the `base` size of BERT, GPT and XLNet."""

    vocab_size: PositiveInt
    width: PositiveInt = 768
    layers: PositiveInt = 12
    heads: PositiveInt = 12
    feed_forward: PositiveInt = 3072
    activation: Activation = "gelu"
    pre_norm: bool = False
    norm_eps: PositiveFloat = 1e-12
    dropout: Probability = 0.1
    attention_dropout: Probability = 0.1
    positions: PositiveInt = 512

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self
