"""A path or standard input as bytes, which can be read more than once."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from zhima.errors import DataError
from zhima.readers.limits import check_unpacked


class File(NamedTuple):
    """An open, seekable stream of bytes. `packed` is true if it is being decompressed from gzip."""

    name: str
    stream: IO[bytes]
    suffix: str = ""  # in lower case, without .gz
    packed: bool = False

    def start(self, size: int) -> bytes:
        self.stream.seek(0)
        return self.stream.read(size)


@contextmanager
def open_file(path: str, name: str | None = None) -> Iterator[File]:
    name = name or ("standard input" if path == "-" else path)
    with ExitStack() as stack:
        try:
            named = os.path.expanduser(path)  # noqa: PTH111 (Path would make ./- into -)
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(named).open("rb"))
            if path == "-" or not stream.seekable():
                shutil.copyfileobj(stream, copy := stack.enter_context(tempfile.TemporaryFile()))
                stream = copy
        except FileNotFoundError:
            raise DataError("there is no file of that name.", name) from None
        except OSError as error:
            raise DataError(f"it cannot be opened: {error.strerror}.", name) from None
        file = File(name, stream, Path(path.lower().removesuffix(".gz")).suffix)
        if file.start(2) == b"\x1f\x8b":
            file = file._replace(stream=cast(IO[bytes], _Gzip(file)), packed=True)
        yield file


class _Gzip(gzip.GzipFile):
    def __init__(self, file: File) -> None:
        self._name, self._packed = file.name, file.stream.seek(0, os.SEEK_END)
        file.stream.seek(0)
        super().__init__(fileobj=file.stream, mode="rb")

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read, size)

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1, size)

    def _checked(self, read: Callable[..., bytes], size: int | None) -> bytes:
        try:
            found = read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError("this gzip file is damaged or incomplete. Copy it again.", self._name) from None
        check_unpacked(self._name, self._packed, self.tell())
        return found
