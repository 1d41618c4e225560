"""Parsing a cell: a list or an object that was written out as text, or a number."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from zhima.errors import DataError

_SERIALISED = re.compile(r"""\s*([\[(]\s*([\]\[({'"]|(-?\d|True|False)[\w\s,.-]*[\])]\s*$)|\{\s*['"])""")
_NUMPY = re.compile(r"array\((\[.*?\]),\s*dtype=\w+\)|array\((\[[\d\s,]*\])\)", re.DOTALL)
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d\.?)(\s+(?=['"\d]))?""")
_UNITS = " $€£¥%"
# A pattern for each decimal mark, with its thousands separators. Indian numbers also have groups of two.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{part}]\d{{2,3}})*[{part}]\d{{3}}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, part in ((".", ", '’"), (",", ". '’"))
}


def structured(cell: Any) -> Any:
    """Parse a list or object that JSON, Python or NumPy wrote as text.

    Any other cell is returned as it is.
    """
    if hasattr(cell, "tolist"):
        return cell.tolist()
    if isinstance(cell, str) and _SERIALISED.match(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        # NumPy puts no commas between items, and Python would join such strings into one.
        source = _ITEM.sub(
            lambda found: found[1] + ("," if found[2] else ""), _NUMPY.sub(r"\1\2", cell.strip())
        )
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            if isinstance(value := ast.literal_eval(source), list | tuple | dict | set):
                cell = value
    if isinstance(cell, set):
        return sorted(map(str, cell))
    return list(cell) if isinstance(cell, tuple) else cell


def follow(value: Any, path: str) -> Any:
    """Return the value at a dotted path such as `data.text` or `tags.0`, or None.

    A key may hold dots itself.
    """
    value = structured(value)
    members = (
        dict(enumerate(value)) if isinstance(value, list) else value if isinstance(value, Mapping) else {}
    )
    for key, inner in members.items():
        if path == str(key):
            return inner
        if path.startswith(f"{key}.") and (found := follow(inner, path[len(f"{key}.") :])) is not None:
            return found
    return None


def number(text: str, mark: str = ".") -> float | None:
    """Parse a finite number whose decimal mark is `mark`, or return None.

    It may have a currency sign or %.
    """
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip(_UNITS + "\u200b\ufeff\t\r\n")
    if not _NUMBERS[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(mark, "."))
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    return len(text) < 40 and any(number(text, mark) is not None for mark in _NUMBERS)


def decimal_mark(texts: Iterable[str]) -> str:
    """Infer the decimal mark, "." or ",", from a whole column, since 1,200 alone could be either."""
    readings = {text: (number(text, "."), number(text, ",")) for text in set(texts)}
    point = [text for text, (a, b) in readings.items() if a is not None and b is None]
    comma = [text for text, (a, b) in readings.items() if a is None and b is not None]
    ambiguous = [text for text, (a, b) in readings.items() if None not in (a, b) and a != b]
    # 1.200 is a decimal, unless it stands among hundreds that have none.
    hundreds = any(a == b and (a or 0) >= 100 for a, b in readings.values())
    if point and comma:
        problem = f"{min(comma)} and {min(point)} have different decimal marks"
    elif ambiguous and not (point or comma) and (hundreds or "," in "".join(ambiguous)):
        problem = f"{min(ambiguous)} could be a thousand times more or less"
    else:
        return "," if comma else "."
    raise DataError(f"{problem}. Write the numbers with no mark between thousands, and a point for decimals.")
