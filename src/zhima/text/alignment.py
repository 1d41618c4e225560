"""A text's words, and the token that stands for each one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from zhima.text.atoms import Atoms, Indices
from zhima.text.inputs import Input, portions
from zhima.text.tags import Span
from zhima.text.tokenizer import Ids, Located, Tokenizer


@dataclass(frozen=True)
class Words:
    """A tokenised text, with each word's first token and its offsets in the text."""

    ids: Ids  # of the whole text, with no special tokens
    first: Indices  # [words]: each one's first token
    places: Indices  # [words, 2]: where each is in the user's text
    leads: Indices | None  # the word that starts each of the user's own `tokens`

    def before(self, limit: int) -> "Words":
        """Keep the words that start in the first `limit` tokens."""
        count = int(self.first.searchsorted(limit))
        leads = None if self.leads is None else self.leads[self.leads < count]
        return Words(self.ids[:limit], self.first[:count], self.places[:count], leads)


def word_offsets(item: Input) -> Indices:
    """Return the offsets [words, 2] of the user's `tokens`, or else of words, punctuation and hanzi."""
    if item.tokens is None:
        return _atoms(item.text)
    lengths = np.array([len(token) for token in item.tokens], np.int64)
    ends = (lengths + 1).cumsum() - 1
    return np.stack([ends - lengths, ends], 1)


def covering(spans: Iterable[Span], places: Indices) -> list[Span]:
    """Convert spans of characters to spans of the words that they touch."""
    starts, ends = np.ascontiguousarray(places.T)
    found = (Span(int(ends.searchsorted(a, "right")), int(starts.searchsorted(b)), x) for a, b, x in spans)
    return [span for span in found if span.start < span.end]


def find_words(tokenizer: Tokenizer, inputs: Sequence[Input], split: bool) -> list[Words]:
    """Tokenise the inputs, and align each word with its first token.

    `split` tokenises each word on its own, so that raw text looks just as a file of tokens did. Without it
    the tokenizer gets the text as it is, which is what a published model expects.
    """
    divided = [_divide(item, split) for item in inputs]
    fed = [
        Input.of_words([item.text[a:b] for a, b in places.tolist()]) if split else item
        for item, (places, _) in zip(inputs, divided, strict=True)
    ]
    found, located = [], (sides for portion in portions(fed) for sides in tokenizer.locate(portion))
    for item, (places, leads), (tokens,) in zip(fed, divided, located, strict=True):
        if split and tokenizer.spaces:  # these spaces are ours, and would double the length of Chinese
            not_space = ~np.isin(tokens.ids, tokenizer.spaces)
            tokens = Located(tokens.ids[not_space], tokens.offsets[not_space])
        found.append(_align(tokenizer, tokens, word_offsets(item) if split else places, places, leads))
    return found


def _atoms(text: str) -> Indices:
    atoms = Atoms(text.replace("\n", " "))
    return np.stack([atoms.starts, atoms.ends], 1)


def _divide(item: Input, split: bool) -> tuple[Indices, Indices | None]:
    """Return the words' offsets, and the word that starts each of the user's `tokens`, if there are any."""
    places = word_offsets(item)
    if item.tokens is None:
        return places, None
    if not split:
        return places, np.arange(len(places))
    atoms = _atoms(item.text)
    blank = atoms[:, 0].searchsorted(places[:, 0]) == atoms[:, 0].searchsorted(places[:, 1])
    atoms = np.concatenate([atoms, places[blank]])
    atoms = atoms[atoms[:, 0].argsort()]
    return atoms, atoms[:, 0].searchsorted(places[:, 0])


def _align(
    tokenizer: Tokenizer, tokens: Located, fed: Indices, places: Indices, leads: Indices | None
) -> Words:
    """Match each word to its first token. `fed` is where the words are in what the tokenizer read."""
    first = np.maximum.accumulate(tokens.offsets[:, 1]).searchsorted(fed[:, 0], "right")
    has_token = np.append(tokens.offsets[:, 0], np.iinfo(np.int64).max)[first] < fed[:, 1]
    starts_token = has_token.copy()
    starts_token[has_token] = np.diff(first[has_token], prepend=-1) > 0
    if leads is None:  # words that share a token are one word
        ends = (
            np.maximum.reduceat(places[:, 1] * has_token, np.flatnonzero(starts_token))
            if starts_token.any()
            else first[:0]
        )
        return Words(tokens.ids, first[starts_token], np.stack([places[starts_token, 0], ends], 1), None)

    # A token that the tokenizer drops, such as a zero-width space, still needs a tag.
    lost, ids = np.zeros(len(first), bool), tokens.ids
    lost[leads] = ~starts_token[leads]
    if lost.any():
        ids = np.insert(ids, first[lost], tokenizer.placeholder(), 0)
        first = first + lost.cumsum() - lost
    kept = starts_token | lost
    return Words(ids, first[kept], places[kept], kept.cumsum()[leads] - 1)
