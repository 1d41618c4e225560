"""BERT's objective (Devlin et al. 2019, section 3.1): hidden tokens, and the label of a pair."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn

from zhima.checkpoints.pair_head import new_pair_head
from zhima.errors import SettingsError
from zhima.nn.backbone import Backbone
from zhima.nn.heads import Network
from zhima.nn.layout import Batch
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective, Step, choose, collate


class MaskedLm(Objective):
    """Masked language modelling, plus a pair loss if the examples have pair labels."""

    needs = "a BERT or an ALBERT"
    takes_pairs = True

    masked: float = Field(default=0.8, ge=0, le=1)
    random: float = Field(default=0.1, ge=0, le=1)  # the rest stay as they are
    replacement: Literal["unigram", "uniform"] = "unigram"
    draw: Literal["token", "span"] = "token"  # whether each token or each span draws among those three
    pair_weight: NonNegativeFloat = 1.0

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.masked + self.random > 1 + 1e-9:
            raise ValueError("masked and random add up to more than 1")
        return self

    def fits(self, backbone: type[Backbone]) -> bool:
        return backbone.fills_masks

    def heads(self, backbone: Backbone, classes: int, pairs: bool) -> dict[str, nn.Module]:
        return {"pair": new_pair_head(backbone.width)} if pairs else {}

    def hide(
        self, example: Example, masker: Masker | None, source: CorpusView, rng: Generator, scoring: bool
    ) -> None:
        assert source.encoder.mask is not None
        example.targets = targets = choose(masker, example.text, rng)
        draws = np.zeros(len(targets)) - 1 if scoring else rng.random(len(targets))
        if self.draw == "span":
            draws = draws[np.cumsum(np.diff(targets, prepend=-2) > 1) - 1]
        example.fed = fed = example.text.ids.copy()
        fed[targets[draws < self.masked]] = source.encoder.mask
        replaced = targets[(self.masked <= draws) & (draws < self.masked + self.random)]
        if self.replacement == "unigram":
            fed[replaced] = source.corpus.draw(len(replaced), rng)
        else:
            fed[replaced] = rng.integers(source.encoder.size, size=len(replaced))

    def weights(self) -> dict[str, float]:
        return {"tokens": 1.0, "pair": self.pair_weight}

    def counts(self, examples: Sequence[Example]) -> dict[str, float]:
        return super().counts(examples) | {"pair": sum(x.pair_label is not None for x in examples)}

    def losses(self, network: Network, examples: Sequence[Example], step: Step) -> dict[str, Tensor]:
        batch, targets, labels = collate(examples, network.backbone.device)
        return self.read(network, examples, batch, targets, labels)[0]

    def extra_losses(self, network: Network, states: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return a subclass's own losses, from the targets' states and true ids.

        Each is a sum, named in `weights`.
        """
        return {}

    def read(
        self,
        network: Network,
        examples: Sequence[Example],
        batch: Batch,
        targets: Tensor,
        labels: Tensor,
        *more: Tensor,
    ) -> tuple[dict[str, Tensor], Sequence[Tensor]]:
        """Run the network, and return the losses and the states at `more` rows.

        The last block computes only the rows that are needed.
        """
        assert network.predictor
        paired = [i for i, example in enumerate(examples) if example.pair_label is not None]
        wanted = targets, batch.layout.first[paired], *more
        rows, where = torch.cat(wanted).unique(return_inverse=True)
        states = network.backbone(batch, rows.cpu())  # rows on the device would stall the last block
        hidden, first, *others = states[where].split([len(x) for x in wanted])

        losses = {"tokens": network.predictor.loss(hidden, labels), "pair": hidden.new_zeros(()).float()}
        if "pair" in network.heads:
            label = labels.new_tensor([examples[i].pair_label for i in paired])
            losses["pair"] = F.cross_entropy(network.heads["pair"](first).float(), label, reduction="sum")
        extra = self.extra_losses(network, hidden, labels)
        for name, loss in extra.items():
            if name not in self.weights() or loss.ndim:
                raise SettingsError(
                    f"{type(self).__name__}'s loss '{name}' must be one number, summed over the targets, "
                    "and have a weight in `weights`."
                )
        return losses | extra, others
