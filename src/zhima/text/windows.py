"""Fitting inputs of any length to a model's window."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

from zhima.console import warn
from zhima.errors import SettingsError
from zhima.text.inputs import Input, has_pairs, portions
from zhima.text.packed import InputWindows as InputWindows
from zhima.text.packed import PackedExamples
from zhima.text.tokenizer import Ids, Token, Tokenizer

Side = TypeVar("Side", Ids, list[Token])

_UNKNOWN_SHARE = 0.1
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Windower:
    """Tokenises inputs into windows of at most `size` tokens, special ones included."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.tokenizer = tokenizer
        self.size = size
        self._warned = False

    def examples(self, inputs: Sequence[Input], truncate: int | None = None) -> list[InputWindows]:
        sides = (own for portion in portions(inputs) for own in self.tokenizer.split(portion))
        examples = [self._windows(own, truncate) for own in sides]
        self.check(examples)
        return examples

    def packed(self, portion: Sequence[Input], truncate: int | None = None) -> PackedExamples:
        """Do `examples` for one of `portions`, with no work for each input if all are short single texts."""
        if not portion or has_pairs(portion):
            return PackedExamples.of(self.examples(portion, truncate))
        texts, template = self.tokenizer.split_texts(portion), self.tokenizer.templates[0]
        if (template.specials or texts.lengths.all()) and self._fits(texts.lengths.max(), 1, truncate):
            examples = template.fill_each(texts)
        else:
            examples = PackedExamples.of([self._windows([ids], truncate) for ids in texts.sequences()])
        self.check(examples)
        return examples

    def _windows(self, sides: list[Ids], truncate: int | None) -> InputWindows:
        template = self.tokenizer.templates[len(sides) - 1]
        if self.tokenizer.filler and not template.specials and not any(map(len, sides)):
            sides[0] = self.tokenizer.filler.ids
        fits = self._fits(sum(map(len, sides)), len(sides), truncate)
        return list(map(template.fill, [sides] if fits else self._cut(sides, truncate)))

    def _fits(self, tokens: int, sides: int, truncate: int | None) -> bool:
        specials = self.tokenizer.templates[sides - 1].specials
        return tokens + specials + sides <= min(self.size, truncate or self.size)

    def tokens(self, item: Input, truncate: int | None = None) -> list[Token]:
        """List the tokens of an input's windows, end to end."""
        sides = self.tokenizer.tokens(item)
        template = self.tokenizer.templates[len(sides) - 1]
        if self.tokenizer.filler and not template.specials and not any(sides):
            return [Token(self.tokenizer.filler.text, 0, 0)]
        return [token for part in self._cut(sides, truncate) for token in template.describe(part)]

    def room(self, size: int | None = None, sides: int = 1) -> int:
        """Count the tokens of text that fit beside the special ones in `size`, by default the window."""
        specials = self.tokenizer.templates[sides - 1].specials
        if (size or self.size) < specials + sides:
            raise SettingsError(f"--truncate and the model's window must be at least {specials + sides}.")
        return (size or self.size) - specials

    def _cut(self, sides: list[Side], truncate: int | None) -> list[list[Side]]:
        if truncate is not None:
            kept = shorten([len(side) for side in sides], self.room(truncate, len(sides)))
            sides = [side[:n] for side, n in zip(sides, kept, strict=True)]
        spans = divide([len(side) for side in sides], self.room(sides=len(sides)))
        return [[side[span] for side, span in zip(sides, part, strict=True)] for part in spans]

    def check(self, examples: Sequence[InputWindows]) -> None:
        """Warn, once, if the vocabulary does not suit the text."""
        if self._warned or self.tokenizer.unknown is None or not examples:
            return
        ids = PackedExamples.of(examples).ids
        unknown = int((ids == self.tokenizer.unknown).sum())
        self._warned = check_unknown(unknown, len(ids) - self.tokenizer.templates[0].specials * len(examples))


def check_unknown(unknown: int, tokens: int) -> bool:
    """Warn if the vocabulary does not suit the text, and say whether it did."""
    share = unknown / max(tokens, 1)
    unsuited = share > _UNKNOWN_SHARE and unknown > 2
    if unsuited:
        warn(
            f"{share:.0%} of the tokens are unknown to this model's vocabulary, so it cannot read them. "
            f"For Chinese and other languages, try {MULTILINGUAL_MODEL}."
        )
    return unsuited


def shorten(lengths: Sequence[int], room: int) -> list[int]:
    """Return how many tokens each side keeps. The longer side of a pair loses first."""
    if len(lengths) == 1:
        return [min(lengths[0], room)]
    second = min(lengths[1], max(room // 2, room - lengths[0]))
    return [min(lengths[0], room - second), second]


def overlapping(length: int, room: int, overlap: int) -> list[slice]:
    """Slice a text into full windows, each starting `overlap` tokens before the last one ends."""
    starts = range(0, max(length - overlap, 1), room - overlap)
    return [slice(start, min(start + room, length)) for start in starts]


def divide(lengths: Sequence[int], room: int) -> list[list[slice]]:
    """Split an input into the fewest windows of near-equal size. Returns each one's span of each side.

    The shorter side of a pair is repeated in each window if it takes half the room or less.
    """
    if sum(lengths) <= room:
        return [[slice(None)] * len(lengths)]
    repeated = [len(lengths) == 2 and n <= room // 2 for n in lengths]
    count = -(-sum(lengths) // room)
    while sum(n if whole else -(-n // count) for n, whole in zip(lengths, repeated, strict=True)) > room:
        count += 1
    spans = [
        [slice(None) if whole else slice(a, b) for a, b in pairwise(n * i // count for i in range(count + 1))]
        for n, whole in zip(lengths, repeated, strict=True)
    ]
    return [list(part) for part in zip(*spans, strict=True)]
