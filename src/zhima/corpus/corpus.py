"""A tokenised corpus on disk, read through memory maps."""

import math
import mmap
import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel

from zhima.corpus import cache
from zhima.text.marks import LEVEL, Level
from zhima.text.passage import Passage

CORPUS_VERSION = 1
INFO = "corpus.json"
PARTS = "train", "held"
_MARKS_AT_ONCE = 1 << 20
_PLACES_TO_CUT = Level.SENTENCE, Level.ENTITY


class CorpusInfo(BaseModel):
    format_version: int = CORPUS_VERSION
    dtype: str
    tokens: dict[str, int]  # in each part
    digest: str = ""  # of the ids
    paragraphs: int = 0
    characters: int = 0
    documents: int = 0
    unknown: int = 0
    in_phrases: int = 0  # tokens
    in_entities: int = 0
    cut_short: bool = False  # time ran out before the text did


class Corpus:
    """One part of a prepared corpus."""

    def __init__(self, folder: Path, part: str = "train") -> None:
        self.folder, self.part = folder, part
        self.info = CorpusInfo.model_validate_json((folder / INFO).read_bytes())
        self._maps: list[mmap.mmap] = []
        self._chunks: dict[int, NDArray[np.int64]] = {}
        self.ids = self._map(f"{part}.ids", self.info.dtype)
        self.marks = self._map(f"{part}.marks", np.uint8)
        self.counts: NDArray[np.int64] = np.fromfile(folder / "counts", "<i8")  # of the training tokens
        self.rare = self._map("rare", np.uint8)
        if (
            not len(self.ids) == len(self.marks) == self.info.tokens[part]
            or self.counts.sum() != self.info.tokens["train"]
        ):
            raise ValueError("a file is incomplete")

    def __len__(self) -> int:
        return len(self.ids)

    def read(self, start: int, stop: int) -> Passage:
        ahead = Passage(self.ids[start : stop + 1].astype(np.int64), self.marks[start : stop + 1])
        return ahead.cut(0, stop - start)

    def sentences(self, start: int, wanted: int, most: int) -> Passage:
        """Read whole sentences until there are `wanted` tokens or the document ends, but at most `most`."""
        levels = self.marks[start + 1 : start + most] & LEVEL
        ends = levels == int(Level.DOCUMENT)
        ends[wanted - 1 :] |= levels[wanted - 1 :] == int(Level.SENTENCE)
        return self.read(start, start + (int(ends.argmax()) + 1 if ends.any() else most))

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Sample tokens from the unigram distribution."""
        return self._cumulative.searchsorted(rng.integers(self._cumulative[-1], size=count), "right")

    @cached_property
    def log_unigram(self) -> NDArray[np.float64]:
        """The unigram log-probabilities, with add-one smoothing so that an unseen token is not impossible."""
        return np.log1p(self.counts) - math.log((self.counts + 1).sum())

    @cached_property
    def _cumulative(self) -> NDArray[np.int64]:
        return self.counts.cumsum()

    def chunks(self, room: int) -> NDArray[np.int64]:
        """Return the start, stop and document of each run of whole sentences that fits in `room` tokens."""
        if room not in self._chunks:
            path = self.folder / f"{self.part}.chunks-{room}"
            if (found := self._stored_chunks(path)) is None:
                with cache.writing_to(self.folder):
                    self._write_chunks(path, room)
                found = self._map(path.name, "<i8").reshape(-1, 3)
            self._chunks[room] = found
        return self._chunks[room]

    def release(self) -> None:
        """Hand the pages that were read back to the system's cache, or they would count as ours."""
        if hasattr(mmap, "MADV_DONTNEED"):
            for mapped in self._maps:
                mapped.madvise(mmap.MADV_DONTNEED)

    def _stored_chunks(self, path: Path) -> NDArray[np.int64] | None:
        """Load the stored chunks, or return None if they are missing or damaged.

        They are made after the entry's checksums, so they are checked by whether they tile the corpus.
        """
        try:
            found = self._map(path.name, "<i8").reshape(-1, 3)
        except (OSError, ValueError):
            return None
        start, stop, _ = found.T
        if not len(found) or start[0] or stop[-1] != len(self) or (start[1:] != stop[:-1]).any():
            return None
        return found if (start < stop).all() else None

    def _write_chunks(self, path: Path, room: int) -> None:
        partial, found = path.with_name(f"{path.name}.{os.getpid()}"), self._divide(room)
        try:
            with partial.open("wb") as file:
                while some := list(islice(found, 4096)):
                    file.write(np.array(some, "<i8").tobytes())
                file.flush()
                os.fsync(file.fileno())
            shutil.copymode(self.folder / INFO, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _divide(self, room: int) -> Iterator[tuple[int, int, int]]:
        """Yield the chunks. An overlong sentence is cut between units, and an overlong unit anywhere."""
        start = document = base = 0
        levels = b""
        while start < len(self):
            if start + room >= base + len(levels):
                base, levels = start, (self.marks[start : start + room + _MARKS_AT_ONCE] & LEVEL).tobytes()
                levels += bytes([Level.DOCUMENT]) * (room + 1 if base + len(levels) == len(self) else 0)
                self.release()
            span = start - base + 1, start - base + room + 1
            ends = levels.find(Level.DOCUMENT, *span), *(levels.rfind(x, *span) for x in _PLACES_TO_CUT)
            stop = next((base + end for end in ends if end > 0), start + room)
            yield start, stop, document
            start, document = stop, document + (ends[0] > 0)

    def _map(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        with (self.folder / name).open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                return np.empty(0, dtype)
            self._maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return np.frombuffer(self._maps[-1], dtype)
