"""One pretraining example, and what it is drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from zhima.corpus.corpus import Corpus
from zhima.text.encoders import CorpusEncoder, Numbers
from zhima.text.marks import FIXED, SPECIAL, Level
from zhima.text.passage import Indices, Passage
from zhima.text.tokenizer import Special

_SPECIAL_MARK = np.array([FIXED | SPECIAL | Level.ENTITY], np.uint8)


def _empty() -> Indices:
    return np.empty(0, np.int64)


@dataclass(eq=False)
class Example:
    """One pretraining example. The builder, the objective and the feed each fill in some of its fields."""

    # From the example builder:
    text: Passage  # special tokens included
    segments: Numbers
    pair_label: int | None = None
    lane: int = 0  # XLNet: which reader of the corpus this is from,
    continues: bool = False  # whether that reader's last example came just before,
    reuse: int = 0  # how many leading tokens go into its memory,
    backward: bool = False  # and whether it reads backwards
    # From the objective:
    targets: Indices = field(default_factory=_empty)
    fed: Numbers = field(default_factory=_empty)  # the text's ids, after hiding
    ranks: Indices = field(default_factory=_empty)  # XLNet's order
    # As the network takes them:
    inputs: Numbers = field(default_factory=_empty)
    labels: Numbers = field(default_factory=_empty)  # one for each target


@dataclass(frozen=True)
class CorpusView:
    """A corpus, with the encoder and the sizes by which it is cut into examples."""

    corpus: Corpus
    encoder: CorpusEncoder
    length: int  # of an example, special tokens included
    lanes: int  # examples in a step

    def room(self, sides: int) -> int:
        """How much text fits in an example of one side or two."""
        return self.length - self.encoder.tokenizer.templates[sides - 1].specials

    def example(self, sides: Sequence[Passage], pair_label: int | None = None) -> Example:
        """Make an example of one side or two, adding the tokenizer's special tokens."""
        template = self.encoder.tokenizer.templates[len(sides) - 1]
        ids, segments = template.fill([side.ids for side in sides])  # type: ignore[misc]
        marks = [_SPECIAL_MARK if isinstance(p, Special) else sides[p].marks for p, _ in template.parts]
        return Example(Passage(ids, np.concatenate(marks)), segments, pair_label)
