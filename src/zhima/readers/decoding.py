"""Detecting a file's encoding, and decoding its bytes to text."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from charset_normalizer import from_bytes

from zhima.errors import DataError, NotText
from zhima.readers.files import File
from zhima.readers.limits import LONGEST_LINE

HEAD = 1 << 18  # bytes that decide a file's format and layout
_BLOCK, _BLOCKS_SEARCHED = 1 << 13, 1 << 13
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp950", "cp1252"]
_WITHOUT_BOM = ["utf_16_le", "utf_16_be"]  # these decode nearly any bytes, but a line end in them has a zero
_CONTROL = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f]")
_UNDECODED = re.compile("[\udc80-\udcff]")


class Text:
    """A file decoded as text, which can be read by one pass at a time.

    If `lenient`, a byte that does not decode is kept, as a lone surrogate.
    """

    def __init__(self, file: File, encoding: str | None, lenient: bool = False) -> None:
        self.file, self.name, self.lenient, self.warnings = file, file.name, lenient, list[str]()
        self.encoding = encoding or self._guess()
        try:
            self.head = (start := file.start(HEAD)).decode(self.encoding, "ignore").lstrip("\ufeff")
        except LookupError:
            raise DataError(
                f"There is no encoding '{encoding}'. Try --encoding utf-8, gb18030 or cp1252."
            ) from None
        controls = len(_CONTROL.findall(self.head[:_BLOCK]))
        if start.startswith(b"%PDF-") or controls > 1 + len(start[:_BLOCK]) / 50:
            raise NotText("this is not a text file. Save it as plain text, CSV or JSON Lines.", self.name)
        # A carriage return ends lines only in a file that ends them so. Elsewhere it is a stray.
        self.newline = "" if len(re.findall(r"\r(?!\r*\n)", self.head)) > self.head.count("\n") else "\n"
        lines = islice(io.StringIO(self.head, self.newline), 2000)
        self.first_lines = [line.lstrip("\ufeff") for line in lines]
        if len(start) == HEAD and len(self.first_lines) > 1:
            self.first_lines.pop()  # it may be cut short

    def _guess(self) -> str:
        """Guess the encoding from the first bytes that are not ASCII, as all agree on the others."""
        self.file.stream.seek(0)
        blocks = islice(iter(partial(self.file.stream.read, _BLOCK), b""), _BLOCKS_SEARCHED)
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        if more := self.file.stream.read(_BLOCK):  # so that it ends with a whole character
            sample = (sample + more).rstrip(bytes(range(0x30, 0x100)))
            sample += bytes(-len(sample) % 4 if b"\0" in sample else 0)
        with suppress(UnicodeError):  # the library takes some short UTF-8 with emoji for GB18030
            if "\0" not in sample.decode():
                return "utf-8"
        candidates = _ENCODINGS + _WITHOUT_BOM if b"\0" in sample else _ENCODINGS
        with suppress(UnicodeError):  # it also takes short GB2312 for Big5, which is seldom valid GB2312
            candidates = [name for name in candidates if name != "cp950" or not sample.decode("gb2312")]
        match = from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False).best()
        if match and not match.bom and match.encoding != "utf_8":
            shown = next((line for line in str(match).splitlines() if not line.isascii()), str(match))
            self.warnings.append(
                f"{self.name}: the encoding is guessed to be {match.encoding}, which gives "
                f"{shown.strip()[:80]!r}. If that is garbled, name the right one with --encoding."
            )
        return match.encoding.replace("_", "-") if match else "utf-8"

    def lines(self) -> Iterator[str]:
        """Yield the lines with their line ends, and without the byte-order marks of concatenated files."""
        return (line.lstrip("\ufeff") for line in self._read(by_line=True))

    def blocks(self) -> Iterator[str]:
        """Yield the text in blocks, with every line end as \\n."""
        return self._read(by_line=False)

    def _read(self, by_line: bool) -> Iterator[str]:
        stream, line = self.file.stream, 1
        stream.seek(0)
        text = io.TextIOWrapper(stream, self.encoding, "surrogateescape", self.newline if by_line else None)
        read = partial(text.readline, LONGEST_LINE + 1) if by_line else partial(text.read, 1 << 16)
        try:
            for piece in iter(read, ""):
                if len(piece) > LONGEST_LINE:
                    problem = f"this is a line of over {LONGEST_LINE:,} characters. Divide it."
                    raise DataError(problem, self.name, line)
                if not (piece.isascii() or self.lenient) and (stray := _UNDECODED.search(piece)):
                    line += piece.count("\n", 0, stray.start())
                    raise UnicodeError
                yield piece
                line += 1 if by_line else piece.count("\n")
        except UnicodeError:
            problem = f"this is not {self.encoding} text. Mend the line, or name the right --encoding."
            raise DataError(problem, self.name, line) from None
        finally:
            if not stream.closed:
                text.detach()
