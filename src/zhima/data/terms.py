"""A user's list of terms that masking keeps whole."""

import os
from os import PathLike

from zhima.console import warn
from zhima.data.encodings import find_encoding, guess_warnings, lines
from zhima.data.files import open_source
from zhima.errors import DataError


def read_terms(path: str | PathLike[str]) -> list[str]:
    """One term a line, in any encoding that a table may have."""
    with open_source(os.fspath(path)) as source:
        stream, name = source.stream, source.name
        if source.kind:
            raise DataError(f"{name} is a table. Save the terms as plain text, one on each line.")
        encoding = find_encoding(source, None)
        for warning in guess_warnings(stream, name, encoding):
            warn(warning.replace("name the right one with --encoding", "save it as UTF-8"))
        terms = [term for line in lines(stream, name, encoding) if (term := line.strip())]
    if not terms:
        raise DataError(f"{name} has no terms. Write one term on each line.")
    return terms
