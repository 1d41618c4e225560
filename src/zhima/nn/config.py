"""What the configs of all backbones share."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from zhima.storage import limits

Activation = Literal["gelu", "gelu_tanh", "relu", "silu", "tanh"]
Probability = Annotated[float, Field(ge=0, lt=1)]
Layers = Annotated[int, Field(gt=0, le=limits.LAYERS)]
Width = Annotated[int, Field(gt=0, le=limits.WIDTH)]
FeedForward = Annotated[int, Field(gt=0, le=limits.FEED_FORWARD)]
Positions = Annotated[int, Field(gt=0, le=limits.POSITIONS)]
Row = Annotated[int, Field(ge=0, le=limits.POSITIONS)]  # an index into a table, or a count of rows


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def weights(self) -> int:
        """Roughly how many weights the largest matrices hold, if none were shared."""
        return 0

    @model_validator(mode="after")
    def _within_weight_limit(self) -> Self:
        if (count := self.weights()) > limits.WEIGHTS:
            raise ValueError(f"these sizes make {count:,} weights, and the limit is {limits.WEIGHTS:,}")
        return self


class StackConfig(Config):
    """A stack of attention blocks. The defaults are the `base` size of BERT, GPT and XLNet."""

    biased: ClassVar[bool] = True  # whether norms and feed-forward layers have biases
    gated: ClassVar[bool] = False  # whether a feed-forward layer has a gate
    rms_norm: ClassVar[bool] = False  # whether a norm only rescales, and leaves the mean

    vocab_size: int = Field(gt=0, le=limits.VOCABULARY)
    width: Width = 768
    layers: Layers = 12
    heads: Width = 12
    feed_forward: FeedForward = 3072
    activation: Activation = "gelu"
    pre_norm: bool = False
    norm_eps: PositiveFloat = 1e-12
    dropout: Probability = 0.1
    attention_dropout: Probability = 0.1
    positions: Positions = 512

    @property
    def attention_width(self) -> int:
        """The total width of all attention heads."""
        return self.width

    def block_weights(self) -> int:
        """The number of weights in one block's matrices."""
        return self.width * (4 * self.attention_width + (3 if self.gated else 2) * self.feed_forward)

    def weights(self) -> int:
        return self.width * (self.vocab_size + self.positions) + self.layers * self.block_weights()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.attention_width % self.heads:
            raise ValueError(f"{self.heads} heads do not divide a width of {self.width}")
        return self
