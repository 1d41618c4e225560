"""Finding rows that are copies, or near-copies that differ by a greeting, a signature, an id or a typo."""

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from zhima.text.inputs import Input
from zhima.text.sentences import CJK

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Groups = NDArray[np.int64]  # a number for each row, from 0, in the order of each group's first row

_STOPS = re.compile(r"[.,;:!?()\[\]|\n。、【】]")
_PIECE = re.compile(rf"[{CJK}]|[^\W{CJK}]+|{_STOPS.pattern}")
# What cannot be found by counting: ids, addresses, dates, and courtesies that may be rare in a file.
_NOISE = re.compile(
    r"(?<![a-z0-9_#@/+-])(?:https?://[!-~]+|[a-z_#/+-]*[0-9@][a-z0-9_@/.+-]*(?<!\.)[年月日号]?)"
    r"|\A(?:hi|hello|hey|dear|good (?:morning|afternoon|evening))(?: \w+){0,2}[,!\n]|['’]|[你您]好|谢谢"
    r"|\b(?:(?<=.{8})(?:(?:best |kind )?regards|best wishes|sincerely|cheers|thanks),.{0,100}\Z"
    r"|(?:hi|hello|please|thanks|thank you|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?= [0-9]))",
    re.DOTALL,
)
_FEW = 8  # this many texts may always be copies of one, however small the file
FEWEST_LETTERS = 12  # in a shorter text, two letters are no typo
_THRESHOLDS = 0.72, 0.8, 0.88, 0.96  # the least for near-copies; the later ones break up a chain
_MISSING, _ADDED = 2.0, 0.5  # Tversky's weights for words only in the smaller text, and only in the larger
_BANDS, _FEATURES_AT_ONCE = 20, 2_000_000


def text_key(item: Input) -> tuple[str, ...]:
    """Return a key that is equal for inputs that differ only in case or spacing."""
    return tuple(map(_folded, (item.text, item.pair, *sorted(item.choices or ()))))


def _folded(text: str | None) -> str:
    return " ".join((text or "").casefold().split())


def numbered(keys: Iterable[Hashable]) -> Groups:
    """Number the distinct keys from 0, in order of first appearance. Returns each key's number."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)


def exact_groups(inputs: Sequence[Input]) -> Groups:
    return numbered(map(text_key, inputs))


def groups(inputs: Sequence[Input]) -> Groups:
    """Give each row its group of near-copies. The texts, the pairs and the choices must all match."""
    return numbered(zip(*(text_groups(texts).tolist() for texts in fields_of(inputs)), strict=True))


def fields_of(inputs: Sequence[Input]) -> list[list[str]]:
    """Return three lists: the inputs' texts, their pairs, and their choices joined as one text."""
    choices = ["\n".join(sorted(map(_folded, x.choices or ()))) for x in inputs]
    return [[x.text for x in inputs], [x.pair or "" for x in inputs], choices]


def text_groups(texts: Sequence[str | None]) -> Groups:
    """Give each text its group of near-copies.

    Texts with the same words are one. Those with nearly the same are found by MinHash, and linked.
    """
    exact = numbered(map(_folded, texts))
    firsts = np.unique(exact, return_index=True)[1].tolist()
    cores = without_boilerplate([normalised_clauses(texts[row] or "") for row in firsts])
    distinct = list(dict.fromkeys(cores))
    if len(distinct) < 2:
        return numbered(cores)[exact]
    features = _features(distinct)
    pairs = _candidates(features)
    similarity, typos = _similarity(features, pairs), _typo_pairs(distinct)
    similarity = np.append(similarity, np.full(typos.shape[1], _THRESHOLDS[1]))
    linked = _components(len(distinct), np.hstack([pairs, typos]), similarity)
    return numbered(linked[numbered(cores)].tolist())[exact]


def boilerplate_threshold(count: int) -> float:
    """Return how many of `count` texts may share something before it is boilerplate, and not copying."""
    return max(_FEW, math.sqrt(count))


def without_boilerplate(plain: Sequence[str]) -> list[str]:
    """Remove the clauses that many texts share, from texts that `normalised_clauses` has normalised."""
    distinct = set(plain)
    counts = Counter(clause for text in distinct for clause in set(text.split("\n")))
    many = boilerplate_threshold(len(distinct))

    def core(text: str) -> str:
        clauses = text.split("\n")
        rarest = min(counts[clause] for clause in clauses)
        return " ".join(clause for clause in clauses if counts[clause] <= max(many, rarest))

    return list(map(core, plain))


def normalised_clauses(text: str) -> str:
    """Normalise a text to a clause on each line, with no noise. A text of nothing but noise keeps it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    clauses = _STOPS.split(" ".join(_PIECE.findall(_NOISE.sub("", text))))
    return "\n".join(filter(None, map(str.strip, clauses))) or " ".join(text.split())


def _features(texts: Sequence[str]) -> "csr_array":
    """Build TF-IDF features of words and bigrams. A bigram takes the weight of its commoner word."""
    from scipy.sparse import csr_array, hstack

    index: dict[str, int] = {}
    found, ends = array("i"), array("i", [0])
    for text in texts:
        found.extend([index.setdefault(word, len(index)) for word in text.split(" ")])
        ends.append(len(found))

    def table(columns: NDArray[np.int32], weights: NDArray[np.float32]) -> csr_array:
        summed = csr_array((weights, columns, np.array(ends)), copy=True)
        summed.sum_duplicates()
        return summed

    words = _spell_corrected(list(index), np.bincount(found))[found]
    frequencies = np.bincount(table(words, np.ones(len(words), np.float32)).indices)
    weights = np.log((len(texts) + 0.01) / frequencies.clip(1)).astype(np.float32)[words]
    neighbours = np.unique(words * np.int64(len(index)) + np.roll(words, 1), return_inverse=True)[1]
    lesser = np.minimum(weights, np.roll(weights, 1))
    lesser[ends[:-1]] = 0
    features = hstack([table(words, weights), table(neighbours.astype(np.int32), lesser)], format="csr")
    features.eliminate_zeros()
    return features


def _spell_corrected(words: Sequence[str], counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Map each word to its own index or, if it is rare, to that of the commonest word one typo away."""

    def variants(word: str) -> Iterator[str]:
        yield word
        if 4 <= len(word) <= 20 and word.isalpha():
            yield from (word[:i] + word[i + 1 :] for i in range(len(word)))

    order = np.argsort(-counts, kind="stable").tolist()
    corrected, ranks = np.arange(len(words), dtype=np.int32), dict[str, int]()
    for rank, i in enumerate(order):
        best = min([ranks.setdefault(variant, rank) for variant in variants(words[i])])
        if counts[i] <= max(2, counts[order[best]] // 20):
            corrected[i] = corrected[order[best]]
    return corrected


def _candidates(features: "csr_array") -> NDArray[np.int64]:
    """Find candidate pairs [2, pairs]: they agree on two weighted MinHashes, and are adjacent by a third."""
    count, width = features.shape
    rng, lengths = np.random.default_rng(0), np.diff(features.indptr)

    def minhash() -> NDArray[np.float32]:
        draws = rng.standard_exponential(width, np.float32)[features.indices]
        times = draws / features.data
        won = times == np.minimum.reduceat(times, features.indptr[:-1]).repeat(lengths)
        return np.maximum.reduceat(draws * won, features.indptr[:-1])

    found, hashes = [], [minhash(), minhash()]
    for _ in range(_BANDS):
        hashes = [minhash(), *hashes[:2]]
        order = np.lexsort(hashes)
        same = (np.diff(hashes[1][order]) == 0) & (np.diff(hashes[2][order]) == 0)
        a, b = order[:-1][same], order[1:][same]
        found.append(np.minimum(a, b) * count + np.maximum(a, b))
    return np.stack(np.divmod(np.unique(np.concatenate(found)), count))


def _similarity(features: "csr_array", pairs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Score each pair by Tversky's index, in which adding to a text costs less than replacing a part."""
    sizes = np.diff(features.indptr)[pairs].sum(0).cumsum()
    parts = np.split(pairs, np.flatnonzero(np.diff(sizes // _FEATURES_AT_ONCE)) + 1, axis=1)
    shared = np.concatenate([features[a].minimum(features[b]).sum(1) for a, b in parts])
    lesser, greater = np.sort(features.sum(1)[pairs], axis=0) - shared
    return np.asarray(shared / (shared + _MISSING * lesser + _ADDED * greater))


def _typo_pairs(texts: Sequence[str]) -> NDArray[np.int64]:
    """Find the pairs [2, pairs] that differ in two letters at one place.

    Such texts are neighbours when sorted, forwards or backwards.
    """
    found = []
    for step in 1, -1:
        letters = [text.replace(" ", "")[::step] for text in texts]
        for i, j in pairwise(sorted(range(len(texts)), key=letters.__getitem__)):
            a, b = letters[i], letters[j]
            if len(a) >= FEWEST_LETTERS and abs(len(a) - len(b)) <= 1:
                start = len(commonprefix([a, b]))  # noqa: RUF071
                rest = max(len(a), len(b)) - start - 2
                if rest <= 0 or a[-rest:] == b[-rest:]:
                    found.append((i, j))
    return np.array(found, np.int64).reshape(-1, 2).T


def _components(count: int, pairs: NDArray[np.int64], similarity: NDArray[np.float64]) -> NDArray[np.int32]:
    """Label the connected components of similar pairs. Stricter thresholds break up any that is too large."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    kept = similarity >= _THRESHOLDS[0]
    for stricter in (*_THRESHOLDS[1:], np.inf, np.inf):
        links = coo_array((np.ones(kept.sum()), tuple(pairs[:, kept])), (count, count))
        found: NDArray[np.int32] = connected_components(links, directed=False)[1]
        chained = np.bincount(found)[found[pairs[0]]] > 2 * boilerplate_threshold(count)
        kept &= ~chained | (similarity >= stricter)
    return found
