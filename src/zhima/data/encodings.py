"""Which encoding a file has, decided in streaming passes."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

from charset_normalizer import from_bytes
from charset_normalizer.utils import is_multi_byte_encoding

from zhima.data.files import Source, head
from zhima.data.limits import LONGEST_LINE
from zhima.errors import DataError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# The bytes of everyday characters: punctuation and first-level hanzi, or accents among ASCII letters.
_EVERYDAY = {
    "gb18030": re.compile(rb"([\xa1-\xa3\xb0-\xd7][\xa1-\xfe])|[\x81-\xfe].", re.DOTALL),
    "cp950": re.compile(rb"([\xa1-\xc6][\x40-\xfe])|[\x81-\xfe].", re.DOTALL),
    "cp1252": re.compile(rb"([\x80-\xff]{1,2}(?![\x80-\xff]))|[\x80-\xff]+"),
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def lines(stream: IO[bytes], name: str, encoding: str, errors: str = "strict") -> Iterator[str]:
    """The lines from the start, with their ends. One pass at a time."""
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, errors, newline="")
    try:
        for line in iter(partial(text.readline, LONGEST_LINE + 1), ""):
            if len(line) > LONGEST_LINE:
                raise DataError(
                    f"{name} has a line of over {LONGEST_LINE:,} characters. Put each row on its own."
                )
            yield line.lstrip("\ufeff")  # files joined end to end have a mark at each seam
    finally:
        if not stream.closed:
            text.detach()


def find_encoding(source: Source, stated: str | None, lenient: bool = False) -> str:
    """One in which the whole file decodes. `lenient` lets pass a few stray bytes in what is clearly UTF-8."""
    stream, name = source.stream, source.name
    encoding = _known(stated) if stated else _detect(stream, name)
    if lenient and encoding == "utf-8":
        return encoding
    try:
        for _ in codecs.iterdecode(_blocks(stream), encoding):
            pass
    except UnicodeError:
        try:
            numbered = enumerate(lines(stream, name, encoding, "replace"), 1)
            line = next((n for n, text in numbered if "\ufffd" in text), 1)
        except UnicodeError:  # UTF-16 with no mark
            line = 1
        raise DataError(
            f"{name}, line {line}: this is not {encoding} text. Mend the line, or name the right --encoding."
        ) from None
    return encoding


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    return iter(partial(stream.read, 1 << 20), b"")


def head_encoding(start: bytes, name: str, stated: str | None) -> str:
    """The encoding of a file's leading bytes, without a pass over the rest."""
    return _known(stated) if stated else _detect(io.BytesIO(start), name)


def _known(encoding: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # refuses codecs that are not for text
    except LookupError:
        raise DataError(
            f"There is no encoding '{encoding}'. Try --encoding utf-8, gb18030 or cp1252."
        ) from None
    return encoding


def guess_warnings(stream: IO[bytes], name: str, encoding: str) -> list[str]:
    """For a detected encoding. Code pages decode one another's bytes, so only a reader can tell."""
    if encoding == "utf-8" or head(stream).startswith(tuple(_MARKS)):
        return []
    beyond_ascii = next((line for line in lines(stream, name, encoding, "replace") if not line.isascii()), "")
    line = beyond_ascii or next(lines(stream, name, encoding, "replace"), "")
    at = next((at for at, character in enumerate(line) if not character.isascii()), 0)
    shown = line[max(at - 15, 0) : at + 30]
    return [
        f"{name}: the encoding is guessed to be {encoding}, which gives {shown.strip()!r}. "
        "If that is garbled, name the right one with --encoding."
    ]


def _detect(stream: IO[bytes], name: str) -> str:
    start = head(stream)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding in ("utf-16-le", "utf-16-be"):
        text = start.decode(encoding, "replace")
        line_ends_fit = text.count("\n") >= start.count(b"\n") / 4 and re.search("[\n\r\t ,]", text)
        if start.count(b"\0") > 1 and "\0" not in text and line_ends_fit:
            return encoding
    if b"\0\0" in start:
        raise DataError(f"{name} is not a text file. Save the table as CSV.")

    if all(block.isascii() for block in _blocks(stream)):
        return "utf-8"

    beyond_ascii = (line[:2000] for line in lines(stream, name, "latin-1") if not line.isascii())
    sample = "".join(islice(beyond_ascii, 200)).encode("latin-1")
    text = sample.decode("utf-8", "surrogateescape")
    broken = len(_UNDECODED.findall(text))
    beyond = sum(not character.isascii() for character in text)
    if not broken or (beyond > 8 and broken < beyond / 4):  # damaged UTF-8 is still not another encoding
        return "utf-8"

    # The detector needs a few sentences, and cannot tell one Western code page from the next.
    guess = from_bytes(sample).best()
    shares = {encoding: _everyday_share(sample, encoding) for encoding in _EVERYDAY}
    if guess and broken > 100 and shares["cp1252"] < 0.9 and is_multi_byte_encoding(guess.encoding):
        return {"big5": "cp950", "gb2312": "gb18030", "gbk": "gb18030"}.get(guess.encoding, guess.encoding)
    # Chinese comes in runs; an accent and the letter after it only happen to spell a hanzi.
    if shares["cp1252"] == 1 and re.search(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][a-z]{2}", sample):
        return "cp1252"
    best = max(shares, key=shares.__getitem__)
    if shares[best] < 0.7:
        hint = f", perhaps --encoding {guess.encoding}" if guess else ""
        raise DataError(
            f"The encoding of {name} is unclear. Save it as UTF-8, or name it with --encoding{hint}."
        )
    return best


def _everyday_share(sample: bytes, encoding: str) -> float:
    if sample.decode(encoding, "replace").count("\ufffd") > len(sample) // 2000:
        return 0
    found = _EVERYDAY[encoding].findall(sample)
    return sum(map(bool, found)) / max(len(found), 1)
