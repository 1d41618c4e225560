"""Runs of bytes, spread evenly through a corpus that is too large to read."""

import codecs
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import IO, NamedTuple

_SEARCH_BYTES = 1 << 13
_GOLDEN = (math.sqrt(5) - 1) / 2
# Reading can start after any line end in these. The others have wide units or shift states.
_SEEKABLE = re.compile(r"utf-8.*|ascii|gb.*|big5.*|cp9[345]\d|cp125\d|iso8859.*|euc.*|shift_jis")


class Runs(NamedTuple):
    """A sample: the first `length` bytes of every `period`, counted through all files end to end."""

    length: int
    period: int
    offset: int = 0  # of one file

    @classmethod
    def of(cls, size: int, share: float) -> "Runs":
        count = max(size * share / (1 << 14), min(size * share / (1 << 10), 16), 1)
        period = math.ceil(size / round(count))
        return cls(math.ceil(period * share), period)

    def holds(self, position: int) -> bool:
        return (self.offset + position) % self.period < self.length

    def within(self, size: int) -> list[tuple[int, int]]:
        starts = range(-(self.offset % self.period), size, self.period)
        return [(max(at, 0), at + self.length) for at in starts if at + self.length > 0]


def is_taken(row: int, share: float) -> bool:
    """True if a row is in an even sample. Multiples of the golden ratio keep step with no pattern of rows."""
    return row * _GOLDEN % 1 < share


def skimmed(stream: IO[bytes], runs: Runs) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and whole lines of each run, from a stream of unknown size that is slow to seek."""
    stream.seek(0)
    while run := stream.read(runs.length):
        start = stream.tell() - len(run)
        yield start, run + _rest_of_line(stream)
        ahead = -stream.tell() % runs.period
        while ahead and (skipped := stream.read(min(ahead, 1 << 20))):
            ahead -= len(skipped)
        _rest_of_line(stream)


def _rest_of_line(stream: IO[bytes]) -> bytes:
    """Read to the end of the line. It uses `read`, which is what explains a damaged file."""
    return b"".join(takewhile(bool, iter(partial(stream.read, 1), b"\n")))


def can_seek(encoding: str, head: str) -> bool:
    """True if a text in this encoding can be read from a point in its middle."""
    name = codecs.lookup(encoding).name
    return name == "utf-8" or bool(_SEEKABLE.fullmatch(name) and re.search(r"[\r\n]", head))


def aligned(stream: IO[bytes], spans: list[tuple[int, int]], in_lines: bool) -> Iterator[tuple[int, int]]:
    """Move the spans forward to where lines start. `in_lines` lets them cut a long line of UTF-8."""

    def boundary(at: int) -> int:
        stream.seek(at := at - 1)
        while data := stream.read(_SEARCH_BYTES):
            found = re.search(rb"[\r\n]", data)
            if not found and in_lines:
                found = re.search(rb" ", data) or re.search(rb"(?s).(?=[^\x80-\xbf])", data)
            if found:
                return at + found.end()
            at += len(data)
        return at

    done = 0
    for start, end in spans:
        start = done = boundary(start) if start > done else done
        if start < end:
            done = boundary(end)
            yield start, done
