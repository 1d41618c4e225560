"""Heads, each written once for all backbones, and the network that holds them beside a backbone."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.backbone import Backbone, Stack
from zhima.nn.config import Activation
from zhima.nn.kernels import Linear
from zhima.nn.layout import Batch, Layout
from zhima.nn.products import ACTIVATIONS
from zhima.nn.softmax import softmax_loss
from zhima.nn.static import Static
from zhima.storage.manifest import ClassifierInfo, MaskPooling, Pooling


def pooling_rows(layout: Layout, pooling: Pooling) -> Tensor | None:
    """The rows that a pooling needs, or None for all of them. The last block can skip the rest."""
    return layout.first if pooling == "first" else layout.last if pooling == "last" else None


def pool(x: Tensor, layout: Layout, pooling: Pooling) -> Tensor:
    """Pool the states at `pooling_rows` into one vector for each sequence, [B, W]."""
    if pooling in ("first", "last"):
        return x
    pooled = x.new_zeros(len(layout.lengths), x.shape[1])
    if pooling == "max":
        return pooled.scatter_reduce(0, layout.sequence[:, None].expand_as(x), x, "amax", include_self=False)
    return pooled.index_add(0, layout.sequence, x) / layout.counts.clamp(min=1)[:, None]


def pooled_states(backbone: Backbone, batch: Batch, pooling: Pooling) -> Tensor:
    """Run the backbone and pool its states into one vector for each sequence, [B, W]."""
    if isinstance(backbone, Static) and pooling == "mean" and backbone.reads_tables_directly():
        return backbone.mean(batch)
    if isinstance(pooling, MaskPooling):
        masks = batch.ids.eq(pooling.token).nonzero().squeeze(1).cpu()
        return pool(backbone(batch, masks), batch.layout.select(masks), "mean")
    return pool(backbone(batch, pooling_rows(batch.layout, pooling)), batch.layout, pooling)


class Classifier(nn.Module):
    """Every task's head: one score for each label, from a pooled vector or from a token's state."""

    def __init__(self, width: int, labels: Sequence[str], info: ClassifierInfo) -> None:
        super().__init__()
        self.labels = tuple(labels)
        self.index = {label: i for i, label in enumerate(labels)}
        self.info = info
        self.dense = Linear(width, width, info.dense_bias) if info.dense else None
        self.norm = nn.LayerNorm(width, info.norm_eps, bias=False) if info.norm_eps else None
        if self.dense and self.norm and not self.dense.weight.is_meta:
            # The activation is almost linear near zero and the norm undoes the scale, so little is lost.
            self.dense.weight.data = 0.1 * torch.eye(width)
        self.output = Linear(width, len(labels), info.bias)

    def features(self, x: Tensor) -> Tensor:
        """The input of the output layer."""
        if self.dense is not None and self.info.dense:
            x = ACTIVATIONS[self.info.dense](self.dense(x))
        x = self.norm(x) if self.norm else x
        return F.normalize(x) if self.info.normalize else x

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.output(self.features(x))
        return logits

    @torch.no_grad()
    def rescale(self, scale: float, shift: float = 0.0) -> None:
        """Change the output layer in place, so that it gives scale · score + shift."""
        self.output.weight.mul_(scale)
        if self.info.bias:
            self.output.bias.mul_(scale).add_(shift)


class TokenPredictor(nn.Module):
    """A language-model head, which scores the vocabulary.

    BERT-like models put a dense layer and a norm before the projection.
    """

    def __init__(self, backbone: Stack, activation: Activation | None, bias: bool, tied: bool = True) -> None:
        super().__init__()
        vocab_size, width = backbone.words.weight.shape
        self.tied = tied
        self.activation = ACTIVATIONS[activation] if activation else None
        if activation:
            self.dense = Linear(backbone.width, width, backbone.config.biased)
            self.norm = nn.LayerNorm(width, backbone.config.norm_eps, bias=backbone.config.biased)
        self.output = Linear(width, vocab_size, bias)
        if tied:
            self.output.weight = backbone.words.weight

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.output(self.features(x))
        return logits

    def features(self, x: Tensor) -> Tensor:
        return self.norm(self.activation(self.dense(x))) if self.activation else x

    def loss(self, x: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy, summed."""
        return softmax_loss(self.features(x), self.output.weight, self.output.bias, labels)


class Network(nn.Module):
    """A backbone and the heads that came with it."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.heads = nn.ModuleDict()

    @property
    def classifier(self) -> Classifier | None:
        head = getattr(self.heads, "classifier", None)
        return head if isinstance(head, Classifier) else None

    @property
    def predictor(self) -> TokenPredictor | None:
        head = getattr(self.heads, "predictor", None)
        return head if isinstance(head, TokenPredictor) else None
