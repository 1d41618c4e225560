"""The values of JSON Lines or of one JSON array, without holding the file."""

import json
import re
from collections.abc import Callable, Iterator

from zhima.data.limits import LONGEST_LINE
from zhima.errors import DataError

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).raw_decode
_BETWEEN = re.compile(r"[\s,]*")
_LINES_OF_ARRAYS = re.compile(r"\s*\[.*\][ \t]*\n\s*\[")


def json_values(blocks: Iterator[str], place: Callable[[int], str]) -> Iterator[tuple[int, object]]:
    """Each value, with the number of the line it starts on."""
    text, at, counted, line = "", 0, 0, 1
    first, in_array = True, False

    def read_more() -> bool:
        nonlocal text, at, counted, line
        if len(text) - at > LONGEST_LINE:
            raise DataError(
                f"{place(line)}: this JSON value has over {LONGEST_LINE:,} characters. Divide it."
            )
        parts, wanted = (
            [],
            min(len(text) - at, LONGEST_LINE - len(text) + at),
        )  # doubling keeps a long row linear
        while wanted >= 0 and (block := next(blocks, None)) is not None:
            parts.append(block)
            wanted -= len(block)
        if parts:
            line += text.count("\n", counted, at)
            text, at, counted = text[at:] + "".join(parts), 0, 0
        return bool(parts)

    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if at == len(text):
            if read_more():
                continue
            if in_array:
                raise DataError(f"{place(line)}: the file ends inside its JSON array. Copy it again.")
            return
        opens = first and text[at] == "[" and not _LINES_OF_ARRAYS.match(text)
        first = False
        if opens or (in_array and text[at] == "]"):
            in_array, at = opens, at + 1
            continue
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = _decode(text, at)
        except json.JSONDecodeError as error:
            cut_short = error.pos > len(text) - 16 or error.msg.startswith("Unterminated")
            if cut_short and read_more():
                continue
            raise DataError(
                f"{place(line)}: this is not valid JSON ({error.msg.removesuffix(' at')}). "
                "Write one object a line, or one array of objects."
            ) from None
        except RecursionError:
            raise DataError(f"{place(line)}: this JSON is nested too deeply to be rows.") from None
        yield line, value
