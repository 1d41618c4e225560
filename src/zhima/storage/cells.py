"""A cell's value as text, or as JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any


def as_text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else "" if cell is None else str(cell)


def as_json(cell: object) -> Any:
    """Keep what JSON has a type for. Anything else, such as a date, becomes text."""
    if isinstance(cell, dict):
        return {key: as_json(x) for key, x in cell.items()}
    if isinstance(cell, list):
        return list(map(as_json, cell))
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    return cell if cell is None or isinstance(cell, int) else as_text(cell)


def json_line(record: Mapping[str, Any]) -> str:
    line = json.dumps(record, ensure_ascii=False, default=vars)
    return line.encode(errors="replace").decode() + "\n"  # a broken row may hold bytes that are no character
