"""The contract of a pretraining objective."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from zhima.errors import SettingsError
from zhima.nn.backbone import Backbone
from zhima.nn.devices import upload
from zhima.nn.heads import Network
from zhima.nn.layout import Batch
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.maskers import Masker
from zhima.objectives.part import Part
from zhima.text.encoders import Numbers
from zhima.text.passage import Indices, Passage


@dataclass
class Step:
    """What the examples of one optimiser step share, however they are divided among passes and processes."""

    number: int = 0
    seed: int = 0
    memory: dict[int, Tensor] = field(default_factory=dict)  # by lane, from the step before
    remembered: dict[int, Tensor] = field(default_factory=dict)  # for the step after


class Objective(Part):
    """A pretraining objective: what to hide in an example, which heads to add, and the losses."""

    needs: ClassVar[str]  # in words, the backbones that it `fits`
    takes_masker: ClassVar[bool] = True
    takes_pairs: ClassVar[bool] = False

    @abstractmethod
    def fits(self, backbone: type[Backbone]) -> bool: ...

    def heads(self, backbone: Backbone, classes: int, pairs: bool) -> dict[str, nn.Module]:
        """New heads by name, besides the token predictor that every Transformer is given."""
        return {}

    @abstractmethod
    def hide(
        self, example: Example, masker: Masker | None, source: CorpusView, rng: Generator, scoring: bool
    ) -> None:
        """Set the example's `targets`, and what is `fed` if that is not its text."""

    def weights(self) -> dict[str, float]:
        """Each loss's weight in the total. The weights steer training, and do not affect `dev_loss`."""
        return {"tokens": 1.0}

    def counts(self, examples: Sequence[Example]) -> dict[str, float]:
        """What each loss is divided by: the number of targets, unless a subclass says otherwise."""
        return dict.fromkeys(self.weights(), sum(len(example.targets) for example in examples))

    @abstractmethod
    def losses(self, network: Network, examples: Sequence[Example], step: Step) -> dict[str, Tensor]:
        """Each loss, summed over its targets."""


def collate(examples: Sequence[Example], device: torch.device) -> tuple[Batch, Tensor, Tensor]:
    """Batch some examples. Returns the batch, the rows of its targets, and their labels."""
    batch = Batch.of([x.inputs for x in examples], [x.segments for x in examples], device)
    return batch, rows_of(batch, (x.targets for x in examples)), joined((x.labels for x in examples), device)


def rows_of(batch: Batch, places: Iterable[Numbers]) -> Tensor:
    """Convert positions within each example to rows of the batch."""
    firsts = np.cumsum([0, *batch.layout.lengths[:-1]])
    return joined((own + first for own, first in zip(places, firsts, strict=True)), batch.ids.device)


def joined(arrays: Iterable[Numbers], device: torch.device) -> Tensor:
    """Concatenate arrays into one int64 tensor on the device."""
    return upload(np.concatenate(list(arrays)), device)


def choose(masker: Masker | None, text: Passage, rng: Generator) -> Indices:
    """Run a masker, and return the chosen positions, without special tokens.

    The masker may be the user's, so its answer is checked.
    """
    assert masker is not None
    chosen = np.asarray(masker.choose(text, rng))
    if chosen.dtype != bool or chosen.shape != (len(text),):
        raise SettingsError(f"{type(masker).__name__}.choose must return one bool for each token.")
    return np.flatnonzero(chosen & text.eligible)
