"""The file that `zhima label` keeps: JSON Lines, with one line for each text, which has the text itself."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from zhima.console import warn
from zhima.errors import DataError, explain
from zhima.storage.manifest import Columns
from zhima.tasks.layouts.entities import Tagging
from zhima.tasks.reader import Labelled, Origin
from zhima.text.inputs import Input
from zhima.text.tags import Span
from zhima.workflows.labelling.matching import TextKey, text_key
from zhima.workflows.labelling.sampling import PICKED

LABELS_VERSION = 1
LABEL_KEYS = {"classify": "label", "multilabel": "labels", "tag": "entities"}
_VERSION_KEY = "zhima_labels"  # it starts every line

Label = str | tuple[str, ...] | Tagging


class _Entity(BaseModel):
    start: NonNegativeInt
    end: NonNegativeInt
    label: str = Field(min_length=1)


class _Line(BaseModel):
    zhima_labels: int
    text: str = Field(min_length=1)
    text_pair: str | None = None
    group_name: str | None = None
    picked_by: str | None = None


_SHAPES: dict[str, TypeAdapter[Any]] = {
    "classify": TypeAdapter(str),
    "multilabel": TypeAdapter(list[str]),
    "tag": TypeAdapter(list[_Entity]),
}


@dataclass(frozen=True)
class LabelledText:
    """One line of the file: a text, its label, and how it was picked."""

    item: Input
    label: Label | None = None  # None if only its group has a name
    picked_by: str | None = None
    group_name: str | None = None
    line: bytes = field(default=b"", compare=False)  # as it was read, with any keys of the user's own


def label_from_json(task: str, value: Any, text: str) -> Label | None:
    """Validate and convert a label from the JSON form that the file and the page use."""
    if value is None:
        return None
    try:
        value = _SHAPES[task].validate_python(value)
    except ValidationError as error:
        raise DataError(f"This is no label for the task {task}: {explain(error)}.") from None
    if task != "tag":
        return value if isinstance(value, str) else tuple(dict.fromkeys(value))
    spans = sorted(Span(x.start, x.end, x.label) for x in value)
    inside = all(text[x.start : x.end].strip() and x.end <= len(text) for x in spans)
    if not inside or any(a.end > b.start for a, b in pairwise(spans)):
        raise DataError("An entity must be a part of its text, and cannot overlap another.")
    return Tagging(tuple(spans))


def label_to_json(label: Label | None, text: str) -> Any:
    if isinstance(label, Tagging):
        return [{"start": a, "end": b, "label": name, "text": text[a:b]} for a, b, name in label.spans]
    return list(label) if isinstance(label, tuple) else label


def names_of(label: Label | None) -> tuple[str, ...]:
    """Return the names in a label: its class, its several labels, or its entities' types."""
    if isinstance(label, Tagging):
        return tuple(span.label for span in label.spans)
    return (label,) if isinstance(label, str) else label or ()


def encode_line(task: str, row: LabelledText) -> bytes:
    optional = {"text_pair": row.item.pair, "group_name": row.group_name, PICKED: row.picked_by}
    fields = {
        _VERSION_KEY: LABELS_VERSION,
        "text": row.item.text,
        LABEL_KEYS[task]: label_to_json(row.label, row.item.text),
        **{key: x for key, x in optional.items() if x is not None},
    }
    return json.dumps(fields, ensure_ascii=False).encode()


def is_label_file(source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(path := os.path.expanduser(source)):  # noqa: PTH111, PTH113
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(64).lstrip(b"\xef\xbb\xbf{ \r\n").startswith(f'"{_VERSION_KEY}"'.encode())
    except OSError:  # its reader will say why
        return False


def read_label_file(path: Path) -> tuple[str | None, dict[TextKey, LabelledText]]:
    """Read the file.

    Returns its task, or None if it is empty, and its rows. Of two lines with the same text, the later wins.
    """
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n")
    task, rows = None, dict[TextKey, LabelledText]()
    for number, line in enumerate(lines, 1):
        try:
            if line := line.strip():
                task, row = _decode_line(line, task)
                rows[text_key(row.item)] = row
        except (ValueError, RecursionError):
            if number < len(lines):
                raise DataError("this line is damaged. Mend it or delete it.", str(path), number) from None
            warn(f"The last line of {path} was cut short before it was saved, and is left out.")
        except DataError as error:
            raise DataError(error.problem, str(path), number) from None
    return task, rows


def _decode_line(line: bytes, task: str | None) -> tuple[str, LabelledText]:
    fields = json.loads(line)
    version = fields.get(_VERSION_KEY) if isinstance(fields, dict) else None
    if isinstance(version, int) and version > LABELS_VERSION:
        raise DataError(
            f"it has version {version}, and this zhima reads up to {LABELS_VERSION}. Upgrade zhima."
        )
    try:
        checked = _Line.model_validate(fields)
    except ValidationError as error:
        raise DataError(f"this is not a line of labels: {explain(error)}.") from None
    tasks = [name for name, key in LABEL_KEYS.items() if key in fields and task in (None, name)]
    if not tasks:
        raise DataError(f"this line has no '{LABEL_KEYS[task or 'classify']}'.")
    label = label_from_json(tasks[0], fields[LABEL_KEYS[tasks[0]]], checked.text)
    item = Input.of({"text": checked.text, "text_pair": checked.text_pair})
    return tasks[0], LabelledText(item, label, checked.picked_by, checked.group_name, line)


def as_labelled(name: str, task: str, rows: Iterable[LabelledText]) -> Labelled[Any]:
    """Convert the rows to the form that `train` takes."""
    placed = [(row, Origin(name, i, None, {PICKED: row.picked_by})) for i, row in enumerate(rows, 1)]
    labelled = [(row, place) for row, place in placed if row.label is not None]
    others = [(row, place) for row, place in placed if row.label is None]
    pair = "text_pair" if any(row.item.pair is not None for row, _ in placed) else None
    counts = Counter(name for row, _ in labelled for name in names_of(row.label))
    return Labelled(
        name,
        [row.item for row, _ in labelled],
        [row.label for row, _ in labelled],
        Columns(text=("text",), pair=pair, label=LABEL_KEYS[task]),
        task,
        unlabelled=[row.item for row, _ in others],
        places=[place for _, place in labelled],
        origins={row.item: place for row, place in placed},
        summary={"labels": dict(counts)},
        sentence=f"{name}: {len(labelled):,} texts from zhima label; {len(counts):,} labels.",
        unlabelled_places=[place for _, place in others],
        group_names={row.item: row.group_name for row, _ in others if row.group_name},
    )
