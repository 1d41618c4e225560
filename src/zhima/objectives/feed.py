"""The endless series of examples that a recipe makes of a corpus."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zhima.objectives.builders import Builder
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective

_FEISTEL_ROUNDS = 4
_LENGTH_SAMPLE = 200


@dataclass(frozen=True)
class Feed:
    """Makes a run's examples on demand.

    An example depends only on the seed, the stage, the epoch and its number.
    """

    source: CorpusView
    builder: Builder
    masker: Masker | None
    objective: Objective
    seed: int

    @cached_property
    def epoch(self) -> int:
        """The number of examples in an epoch."""
        return self.builder.count(self.source)

    @cached_property
    def stages(self) -> list[tuple[str, Masker | None]]:
        return list(self.masker.by_stage()) if self.masker else [("", None)]

    def draw(self, row: int, stage: int) -> Example:
        """The run's example number `row`."""
        epoch, place = divmod(row, self.epoch)
        index = shuffled(place, self.epoch, self.seed, epoch) if self.builder.shuffled else place
        return self._make(index, epoch, stage, scoring=False)

    def fixed(self, tokens: int) -> list[Example]:
        """Examples to score on, evenly spread, with the last stage's targets and all of them hidden."""
        count = min(max(tokens // self.source.length, 1), self.epoch)
        last = len(self.stages) - 1
        return [self._make(i * self.epoch // count, 0, last, scoring=True) for i in range(count)]

    def mean_length(self) -> float:
        """The mean length in tokens of some evenly spread examples. It is the same under any seed."""
        rng, places = np.random.default_rng(0), range(0, self.epoch, -(-self.epoch // _LENGTH_SAMPLE))
        return float(np.mean([len(self.builder.build(self.source, i, rng).text) for i in places]))

    def _make(self, index: int, epoch: int, stage: int, scoring: bool) -> Example:
        rng, source = np.random.default_rng([self.seed, stage, epoch, index]), self.source
        example = self.builder.build(source, index, rng)
        example.fed = example.text.ids
        self.objective.hide(example, self.stages[stage][1], source, rng, scoring)
        example.inputs = source.encoder.inputs(example.fed, source.corpus.rare)
        example.labels = source.encoder.classes(example.text.ids[example.targets])
        return example


def shuffled(place: int, count: int, seed: int, epoch: int) -> int:
    """Map `place` through a random permutation of range(count), without storing the permutation.

    A Feistel cipher is applied until its result is in range.
    """
    bits = (max(count, 8).bit_length() + 1) // 2
    low = (1 << bits) - 1
    while True:
        left, right = place >> bits, place & low
        for turn in range(_FEISTEL_ROUNDS):
            noise = hashlib.blake2s(b"%d %d %d %d" % (seed, epoch, turn, right), digest_size=8).digest()
            left, right = right, left ^ int.from_bytes(noise) & low
        if (place := left << bits | right) < count:
            return place
