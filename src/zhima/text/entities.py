"""English names, found by their capitals."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from zhima.text.atoms import Atoms, Flags, Span
from zhima.text.phrases import FUNCTION_WORDS

# A letter for each atom: N is a name, F a name that is first in its sentence, and the rest may link names.
_LINKS = {"of": "o", "the": "t"} | dict.fromkeys(("de", "da", "del", "van", "von", "bin", "-", "&"), "-")
_RUN = re.compile("[FN](?:(?:ot?|-)?N)*")
_LONGEST = 6  # atoms; a longer run is a headline or shouting


class Names:
    """Finds names by their capitals, with counts from a sample of the corpus."""

    def __init__(self, sample: Atoms) -> None:
        # How much more often each word has a capital than not, where no sentence start can explain it.
        self.lead: Counter[str] = Counter()
        for (before, word), key in zip(pairwise(sample.spellings), sample.keys[1:], strict=True):
            if word[0].islower():
                self.lead[key] -= 1
            elif word[0].isupper() and (before[-1].islower() or before == ","):
                self.lead[key] += 1

    def find(self, atoms: Atoms, first: Flags) -> Iterator[Span]:
        """Yield the spans of names. `first` says which atoms start a sentence."""
        letters, opening = [], True
        words, keys = atoms.spellings, atoms.keys
        capital = [w[0].isupper() and key not in FUNCTION_WORDS for w, key in zip(words, keys, strict=True)]
        for at, (word, key, starts) in enumerate(zip(words, keys, first.tolist(), strict=True)):
            opening = opening or starts
            if not capital[at]:
                letters.append(" " if starts else _LINKS.get(key, " "))
            # Any word may open a sentence or a quotation. If the sample cannot tell, the next word does.
            elif opening and self.lead[key] + any(capital[at + 1 : at + 2]) <= 0:
                letters.append(" ")
            else:
                letters.append("F" if starts else "N")
            opening = word in '"“:' or (opening and not word[0].isalnum())
        return (run.span() for run in _RUN.finditer("".join(letters)) if len(run[0]) <= _LONGEST)
