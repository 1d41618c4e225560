"""Text from a file too large to check first: its head, all of it in blocks, or runs spread through it."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from zhima.data.encodings import head_encoding
from zhima.errors import DataError, NotText

HEAD = 1 << 18  # bytes that decide a file's encoding, format and layout
_BLOCK, _REACH = 1 << 16, 1 << 13
_CONTROL = bytes([*range(7), *range(14, 26), *range(28, 32)])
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


def read_head(stream: IO[bytes], name: str, stated: str | None) -> tuple[bytes, str]:
    """The leading bytes and their encoding."""
    start = stream.read(HEAD)
    binary = NotText(f"{name} is not a text file. Save its text as plain text, JSON Lines or CSV.")
    controls = len(start) - len(start.translate(None, _CONTROL))
    looks_binary = controls > len(start) / 50 or b"\0\0" in start
    if start.startswith(b"%PDF-"):
        raise binary
    # Half a UTF-8 character at the cut would look like another encoding.
    whole = start[:-3] + re.sub(rb"[\xc2-\xf4].*", b"", start[-3:]) if len(start) == HEAD else start
    try:
        encoding = head_encoding(whole, name, stated)
    except DataError:
        if looks_binary and not stated:
            raise binary from None
        raise
    if looks_binary:  # as UTF-16 does until it is decoded
        text = start.decode(encoding, "replace")
        wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
        if not wide or text.count("\0") + text.count("\ufffd") > len(text) / 50 + 1:
            raise binary
    if not any(block.strip("\ufeff").strip() for block in blocks(stream, name, encoding)):
        raise NotText(f"{name} is empty.")
    return start, encoding


def blocks(stream: IO[bytes], name: str, encoding: str, start: int = 0, end: int = 1 << 62) -> Iterator[str]:
    """The text between two byte offsets, with every line end as \\n."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    stream.seek(start)
    at, line = start, 1
    while True:
        data = stream.read(min(_BLOCK, end - at))
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            line += len(re.findall(r"\r\n?|\n", before.decode(encoding, "ignore")))
            place = f"near byte {at + len(before):,}" if start else f"line {line}"
            raise DataError(
                f"{name}, {place}: this is not {encoding} text. Mend the line, or name the right --encoding."
            ) from None
        yield text.replace("\ufeff", "")
        if not data:
            return
        at, line = at + len(data), line + text.count("\n")


def can_seek(encoding: str, head: bytes) -> bool:
    name = codecs.lookup(encoding).name
    return name == "utf-8" or bool(_SEEKABLE.fullmatch(name) and re.search(rb"[\r\n]", head))


def aligned(stream: IO[bytes], spans: list[tuple[int, int]], in_lines: bool) -> Iterator[tuple[int, int]]:
    """The spans, moved on to where lines start. `in_lines` lets them cut a long line of UTF-8."""

    def boundary(at: int) -> int:
        stream.seek(at := at - 1)
        while data := stream.read(_REACH):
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
