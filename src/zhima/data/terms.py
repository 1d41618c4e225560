"""A user's list of terms that masking keeps whole."""

import os
from os import PathLike

from zhima.console import warn
from zhima.data.encodings import find_encoding, guess_warnings, lines
from zhima.data.files import open_bytes
from zhima.errors import DataError


def read_terms(path: str | PathLike[str]) -> list[str]:
    """One term a line, in any encoding that a table may have."""
    path = os.fspath(path)
    name = "standard input" if path == "-" else path
    with open_bytes(os.path.expanduser(path), name) as stream:  # noqa: PTH111 (Path would make ./- into -)
        encoding = find_encoding(stream, name, None)
        for warning in guess_warnings(stream, name, encoding):
            warn(warning.replace("name the right one with --encoding", "save it as UTF-8"))
        terms = [term for line in lines(stream, encoding) if (term := line.strip())]
    if not terms:
        raise DataError(f"{name} has no terms. Write one term on each line.")
    return terms
