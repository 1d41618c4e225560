"""How an encoder-decoder's source and target become tokens, and tokens become its text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zhima.storage.generation import GenerationConfig
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids

_LOOSE_SPACE = re.compile(r" ([.?!,]|n't|'(?:m|s|ve|re))| (') ")


def spaced(text: str) -> str:
    """Put one space before each word, so that a first word is spelled like any other."""
    return "".join(f" {word}" for word in text.split())


@dataclass(frozen=True)
class PairTokenizer:
    """Tokenises an encoder-decoder's sources and targets, and decodes what it writes.

    A published model has a `generation` config, and its tokenizer says which tokens go around a text. In one
    that zhima made, one token closes a source, and both opens and closes a target.
    """

    tokenizer: SubwordTokenizer
    generation: GenerationConfig | None
    longest: int  # the most tokens in a source or a target, with the special ones

    @property
    def end(self) -> int:
        return self.generation.eos_token_id if self.generation else self.tokenizer.end or 0

    @property
    def start(self) -> int:
        return self.generation.decoder_start_token_id if self.generation else self.end

    @property
    def specials(self) -> int:
        return self.tokenizer.templates[0].specials if self.generation else 1

    def sources(self, texts: Sequence[str]) -> list[Ids]:
        """Tokenise sources, with no special tokens."""
        return [ids for (ids,) in self.tokenizer.split([Input(self._prepared(text)) for text in texts])]

    def targets(self, texts: Sequence[str]) -> list[Ids]:
        return self.tokenizer.target_ids([self._prepared(text) for text in texts])

    def _prepared(self, text: str) -> str:
        return text if self.generation else spaced(text)

    def framed(self, ids: Ids, truncate: int | None = None) -> Ids:
        """Add the special tokens to a source or a target."""
        if not self.generation:
            return np.append(ids[:truncate], self.end)
        return self.tokenizer.templates[0].fill([ids[: truncate and max(truncate - self.specials, 1)]]).ids

    def text(self, ids: Sequence[int]) -> str:
        text = self.tokenizer.decode(ids).strip()
        return _LOOSE_SPACE.sub(r"\1\2", text) if self.tokenizer.cleans_spaces else text
