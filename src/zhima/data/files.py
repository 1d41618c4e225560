"""A path or standard input as bytes that can be read more than once."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from zhima.errors import DataError

_OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook (xlsx) or a zip archive",
    b"\xd0\xcf\x11\xe0\xa1\xb1": "an Excel workbook (xls)",
    b"PAR1\x15": "a Parquet file",
}


class NotText(DataError):
    """A file is empty or binary. A folder's reader passes over it."""


@contextmanager
def open_bytes(path: str, name: str) -> Iterator[IO[bytes]]:
    if Path(path).is_dir():
        raise DataError(f"{name} is a folder. Name a file in it.")
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = (
                sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            )
        except FileNotFoundError:
            raise DataError(f"There is no file {name}.") from None
        except OSError as error:
            raise DataError(f"{name} cannot be opened: {error.strerror}.") from None
        if path == "-" or not stream.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            if head(stream).startswith(b"\x1f\x8b"):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
            for mark, kind in _OTHER_FORMATS.items():
                if head(stream).startswith(mark):
                    raise NotText(f"{name} is {kind}, which zhima does not read. Save the table as CSV.")
            yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise DataError(f"{name} is a damaged or incomplete gzip file. Copy it again.") from None


def head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(4096)
    stream.seek(0)
    return start
