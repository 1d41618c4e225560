"""ELMo's spelling of words, in the authors' ids: each UTF-8 byte plus one, and five markers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

CHARACTER_IDS = 262  # id 0 is never used
SENTENCE_START, SENTENCE_END = "<S>", "</S>"
_MARKERS = {SENTENCE_START: [256], SENTENCE_END: [257]}
_WORD_START, _WORD_END, _FILLER = 258, 259, 260
FILLER_ID = _FILLER + 1


def spell(words: Sequence[str], slots: int) -> NDArray[np.int32]:
    """Convert words to character ids [words, slots]. The model reads a word's first `slots - 2` bytes."""
    ids = np.full((len(words), slots), _FILLER, np.int32)
    for row, word in zip(ids, words, strict=True):
        letters = _MARKERS.get(word) or word.encode()[: slots - 2]
        row[: len(letters) + 2] = [_WORD_START, *letters, _WORD_END]
    return ids + 1


def unspell(ids: NDArray[np.int32]) -> str:
    """Convert character ids back to as much of the word as the model reads."""
    letters = (ids - 1).tolist()
    marker = next((word for word, own in _MARKERS.items() if own[0] in letters), None)
    return marker or bytes(x for x in letters if x < 256).decode(errors="ignore")
