"""Tokenising a corpus into the cache, a little at a time."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from zhima.console import progress
from zhima.corpus import cache
from zhima.corpus.corpus import CORPUS_VERSION, INFO, PARTS, Corpus, CorpusInfo
from zhima.corpus.documents import Documents
from zhima.corpus.holding import HELD_ONE_IN, hold_out
from zhima.corpus.prose import Paragraph
from zhima.text.encoders import CorpusEncoder
from zhima.text.marks import FIXED, IN_ENTITY, IN_PHRASE, LEVEL, SPECIAL, Level
from zhima.text.passage import Passage
from zhima.text.sentences import sentence_starts
from zhima.text.units import Marker

_CHARACTERS_AT_ONCE = 100_000
_BYTES_A_TOKEN, _LONG_SENTENCE = 4, 100
_LONGEST_HELD_RUN = 1024


def sample_of(documents: Documents, size: int) -> list[str]:
    """Sample about `size` bytes of paragraphs, from all over the corpus."""
    return [paragraph.text for paragraph in documents.paragraphs(min(size / documents.size, 1))]


def documents_of(documents: Documents, size: int) -> list[str]:
    """Take the same sample as `sample_of`, as documents with a paragraph on each line."""
    found: list[list[str]] = []
    for text, opens in documents.paragraphs(min(size / documents.size, 1)):
        if opens or not found:
            found.append([])
        found[-1].append(text)
    return ["\n".join(paragraphs) for paragraphs in found]


@dataclass(frozen=True)
class Preparation:
    """Everything that determines a tokenised corpus, and so its entry in the cache."""

    documents: Documents
    encoder: CorpusEncoder
    terms: Sequence[str] = ()
    counted: int = 0  # bytes of text in which to count phrases and names; with 0, none are looked for
    end: int | None = None  # a token to follow each document
    held: int = 0  # the most tokens to hold out
    share: float = 1.0  # of the text to read
    paragraphs: int | None = None  # the most paragraphs to read

    @cached_property
    def marker(self) -> Marker:
        counts = self.counted and not self.terms
        return Marker(self.terms, sample_of(self.documents, self.counted) if counts else None)

    def folder(self, paragraphs: int | None) -> Path:
        options = list(self.terms), self.counted, self.end, self.held, self.share, paragraphs
        return cache.entry("corpus", CORPUS_VERSION, self.documents.key, self.encoder.key, options)

    def cached(self) -> Corpus | None:
        with suppress(OSError, ValueError):  # a damaged entry is made again
            Corpus(self.folder(self.paragraphs), "held")
            return Corpus(self.folder(self.paragraphs))
        return None

    def corpus(self, late: Callable[[], bool] = lambda: False) -> Corpus:
        """Load the corpus from the cache, or tokenise it. Tokenising stops early once `late()` is true."""
        folder, audience = self.folder(self.paragraphs), self.documents.audience
        with cache.locked(folder, audience):
            if (corpus := self.cached()) is None:
                corpus = Corpus(cache.make(folder, audience, lambda to: self._write(to, late)))
            cache.reserve(corpus.folder, corpus)
            return corpus

    def tokenise(self, paragraphs: Sequence[Paragraph], first: bool = True) -> Passage:
        texts = [paragraph.text + "\n" for paragraph in paragraphs]
        places = list(accumulate(map(len, texts), initial=0))[:-1]
        ids, offsets = self.encoder.encode(texts)
        sentences = [
            place + start
            for place, paragraph in zip(places, paragraphs, strict=True)
            for start in sentence_starts(paragraph.text)
        ]
        spans = np.concatenate([own + place for own, place in zip(offsets, places, strict=True)])
        passage = Passage(np.concatenate(ids), self.marker.mark("".join(texts), sentences, spans))
        passage.marks[np.isin(passage.ids, self.encoder.specials)] |= FIXED

        firsts = np.cumsum([0, *map(len, ids)])[:-1]
        opens = np.unique(firsts[[paragraph.opens_document for paragraph in paragraphs]])
        opens = opens[opens < len(passage)]
        passage.marks[opens] = passage.marks[opens] & ~np.uint8(LEVEL) | Level.DOCUMENT
        if self.end is None:
            return passage
        ends = opens[opens > 0] if first else opens
        marks = np.insert(passage.marks, ends, FIXED | SPECIAL | Level.ENTITY)
        return Passage(np.insert(passage.ids, ends, self.end), marks)

    def _write(self, folder: Path, late: Callable[[], bool]) -> Path:
        expected = self.share * self.documents.size
        read = islice(self.documents.paragraphs(self.share), self.paragraphs)
        with ExitStack() as stack:
            show = stack.enter_context(progress("Tokenising"))
            held_by_writer = self.held if self.documents.first_rules else 0
            writer = _Writer(folder, stack, self.encoder, held_by_writer, expected / _BYTES_A_TOKEN)
            info, done = writer.info, 0
            for batch in _batches(read):
                if done and late():
                    info.cut_short = True
                    break
                writer.add(self.tokenise(batch, first=not done))
                info.paragraphs += len(batch)
                info.characters += sum(len(paragraph.text) for paragraph in batch)
                done += sum(len(paragraph.text.encode()) for paragraph in batch)
                show(min(done / expected, 1))
        info.digest = writer.digest.hexdigest()
        if self.held and not held_by_writer and info.tokens["train"]:
            passage = _run_length(info.tokens["train"])
            writer.counts = hold_out(folder, info, self.encoder, self.held, passage)
        (folder / "counts").write_bytes(writer.counts.astype("<i8").tobytes())
        (folder / INFO).write_text(info.model_dump_json(indent=2), encoding="utf-8")
        return self.folder(info.paragraphs if info.cut_short else self.paragraphs)


class _Writer:
    """Appends tokens to the files. Under the first rules, it holds out `held` of them in even runs."""

    def __init__(
        self, folder: Path, stack: ExitStack, encoder: CorpusEncoder, held: int, expected: float
    ) -> None:
        self.encoder = encoder
        names = [f"{part}.{kind}" for part in PARTS for kind in ("ids", "marks")]
        self.files = {name: stack.enter_context((folder / name).open("wb")) for name in (*names, "rare")}
        self.run = _run_length(expected) if held else 0
        self.period = max(self.run * HELD_ONE_IN, int(self.run * expected / max(held, 1)), 1)
        self.counts = np.zeros(encoder.size, np.int64)
        self.digest, self.was_held = hashlib.sha256(), False
        self.info = CorpusInfo(dtype=encoder.dtype, tokens=dict.fromkeys(PARTS, 0))

    def add(self, passage: Passage) -> None:
        info, marks = self.info, passage.marks
        ids, rare = self.encoder.store(passage.ids, self.files["rare"].tell())
        self.files["rare"].write(rare)
        if not len(passage):
            return
        info.documents += len(passage.starts(Level.DOCUMENT))
        info.unknown += int((ids == self.encoder.unknown).sum())
        info.in_phrases += int(np.count_nonzero(marks & IN_PHRASE))
        info.in_entities += int(np.count_nonzero(marks & IN_ENTITY))

        starts = np.union1d([0], passage.starts(Level.SENTENCE))
        if self.run and len(free := passage.starts(Level.ENTITY)):  # a text with no stops is divided too
            places = free[np.unique(free // self.run, return_index=True)[1]]
            far = places - starts[starts.searchsorted(places, "right") - 1] >= max(self.run, _LONG_SENTENCE)
            starts = np.union1d(starts, places[far])
        held = (sum(info.tokens.values()) + starts) % self.period < self.run
        gaps = starts[np.diff(held, prepend=self.was_held)]  # so that no example bridges one
        marks[gaps] = marks[gaps] & ~np.uint8(LEVEL) | Level.DOCUMENT
        self.was_held = held[-1]
        held = held.repeat(np.diff(starts, append=len(passage)))
        for part, own in zip(PARTS, (~held, held), strict=True):
            stored = ids[own].astype(info.dtype).tobytes()
            self.files[f"{part}.ids"].write(stored)
            self.files[f"{part}.marks"].write(marks[own].tobytes())
            self.digest.update(stored)
            info.tokens[part] += int(own.sum())
        self.counts += np.bincount(self.encoder.classes(ids[~held]), minlength=len(self.counts))


def _run_length(tokens: float) -> int:
    """Return the length of a held-out passage, in a corpus of this many tokens."""
    return int(np.clip(tokens / 100, 32, _LONGEST_HELD_RUN))


def _batches(paragraphs: Iterable[Paragraph]) -> Iterator[list[Paragraph]]:
    batch: list[Paragraph] = []
    characters = 0
    for paragraph in paragraphs:
        batch.append(paragraph)
        characters += len(paragraph.text)
        if characters >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
