"""Which languages a file's texts are in."""

from collections import Counter
from collections.abc import Iterable

from py3langid.langid import MODEL_FILE, LanguageIdentifier

_ODDS = 20  # how much likelier than English a language must be, as short English is often misjudged
# Tweets pass for Nigerian Pidgin. zxx is numbers, markup and identifiers, which any model reads.
_SAME = {"pcm": "en", "zxx": "en", "wuu": "zh", "yue": "zh"}


def other_languages(texts: Iterable[str]) -> dict[str, float]:
    """Return the share of the texts that are clearly in each language but English, by ISO 639 code."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    counts: Counter[str] = Counter()
    for text in texts:
        if any(map(str.isalpha, text)):
            ranked = identifier.rank(text)
            code, chance = ranked[0]
            counts[_SAME.get(code, code) if chance > _ODDS * dict(ranked)["en"] else "en"] += 1
    return {code: count / counts.total() for code, count in counts.items() if code != "en"}
