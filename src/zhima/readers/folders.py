"""Data that is spread over files: brat's, line-aligned words and tags, or a folder for each class."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from zhima.console import listed
from zhima.errors import DataError
from zhima.readers.decoding import Text
from zhima.readers.files import open_file
from zhima.readers.names import are_splits
from zhima.readers.spans import without_overlaps
from zhima.readers.table import Row, RowTally, Table

_ALIGNED = {"text": r"seq[._]in", "tags": r"seq[._]out", "intent": r"labels?|intents?"}
_ALIGNED_NAME = re.compile(rf"(?i)(.*?)(?:{'|'.join(f'(?P<{x}>{y})' for x, y in _ALIGNED.items())})(\.txt)?")
_TEXT_BOUND = re.compile(r"T\S*\s+(.+?) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)(?:\s(.*))?")
_TABLES = ".csv", ".tsv", ".json", ".jsonl", ".yml", ".yaml", ".xlsx", ".parquet", ".conll"


def files_of(path: Path, labelled: bool) -> list[Path] | None:
    """List a folder's files, or those that belong with this one. None if it is a file that stands alone."""
    if path.is_dir():
        files = (x for x in path.rglob("*") if x.is_file())
        return sorted(x for x in files if not any(part[0] == "." for part in x.relative_to(path).parts))
    if not path.is_file():
        return None
    if path.suffix.lower() == ".ann":
        return [x for x in path.parent.iterdir() if x.stem == path.stem]
    # If no labels are wanted, `seq.in` is read alone, as plain text.
    if (name := _ALIGNED_NAME.fullmatch(path.name)) and (name["tags"] or (name["text"] and labelled)):
        beside = _aligned_sets(sorted(path.parent.iterdir())).get((path.parent, name[1]), {})
        return list(beside.values()) or None
    return None


def read_folder(table: Table, folder: Path, paths: list[Path]) -> None:
    if any(path.suffix.lower() == ".ann" for path in paths):
        table.format, table.tool, table.answers, table.unconfirmed = "standoff", "brat", ["entities"], True
        rows = _brat_rows(table, folder, paths)
    elif sets := _aligned_sets(paths):
        table.format, table.unit = "aligned files", "line" if len(sets) == 1 else "row"
        examples = (cells for files in sets.values() for cells in _aligned_rows(table, files))
        rows = (Row(*numbered) for numbered in enumerate(examples, 1))
        paths = [files["text"] for files in sets.values()]
    else:
        return table.take(_class_folder_rows(table, folder, paths))
    parts = sorted({x.relative_to(folder).parts[0] for x in paths if x.parent != folder})
    if table.wanted.labels and are_splits(parts):
        table.warn(f"its folders {listed(parts)} are read as one. To keep one for scoring, name the other.")
    return table.take(rows)


def _read(table: Table, path: Path) -> str:
    with open_file(str(path)) as file:
        text = Text(file, table.reading.encoding)
        table.encoding = text.encoding
        if not table.warnings:  # one warning serves the whole folder
            table.warnings += text.warnings[:1]
        return "".join(text.blocks()).lstrip("\ufeff")


def _brat_rows(table: Table, folder: Path, paths: list[Path]) -> Iterator[Row]:
    """Yield a row for each .txt file, with the entities of its .ann file."""
    texts, annotations = (
        {x.with_suffix(""): x for x in paths if x.suffix.lower() == y} for y in (".txt", ".ann")
    )
    for stem in sorted(annotations.keys() - texts.keys()):
        raise DataError(f"its text is missing. Put {stem.name}.txt beside it.", str(annotations[stem]))
    nested = RowTally("file")
    for number, (stem, path) in enumerate(texts.items(), 1):
        name, text = path.relative_to(folder).as_posix(), _read(table, path).rstrip("\n")
        spans = list(_text_bound(table, annotations[stem], text)) if stem in annotations else []
        kept = without_overlaps(sorted(spans, key=lambda span: span["start"] - span["end"]))
        if len(kept) < len(spans):  # a document is too much to lose for one span
            nested.add(name)
        cells = {"id": name, "text": text, "entities": kept}
        yield Row(
            number,
            cells,
            {"file": name, "text": text},
            unlabelled="" if stem in annotations else "no .ann file",
        )
    if nested.count and table.wanted.labels:
        table.warn(f"kept only the longest of the spans that overlap in {nested.rows('nested spans')}.")


def _text_bound(table: Table, path: Path, text: str) -> Iterator[dict[str, Any]]:
    """Yield the entities of a .ann file: its T lines. Other letters are relations, events and notes."""
    for number, line in enumerate(_read(table, path).split("\n"), 1):
        if not line.lstrip().startswith("T"):
            continue
        if not (found := _TEXT_BOUND.fullmatch(line.strip())):
            raise DataError("this is not a span such as 'T1<tab>city 7 11<tab>Oslo'.", str(path), number)
        label, offsets, quoted = found.groups()
        pieces = [tuple(map(int, piece.split())) for piece in offsets.split(";")]
        # brat breaks a span at a line's end. A span with words between its pieces is several.
        close = len(pieces) > 1 and all(after[0] - before[1] < 5 for before, after in pairwise(pieces))
        if close and " ".join((quoted or "").split()) in " ".join(text.split()):
            pieces = [(pieces[0][0], pieces[-1][1])]
        for start, end in pieces:
            yield {"start": start, "end": end, "label": label, "text": quoted if len(pieces) == 1 else None}


def _aligned_sets(paths: list[Path]) -> dict[tuple[Path, str], dict[str, Path]]:
    """Group the files by their folder and what their names start with, such as `train.`."""
    sets: dict[tuple[Path, str], dict[str, Path]] = {}
    for path in paths:
        if name := _ALIGNED_NAME.fullmatch(path.name):
            column = next(column for column in _ALIGNED if name[column])
            sets.setdefault((path.parent, name[1]), {})[column] = path
    return {key: files for key, files in sets.items() if "text" in files}


def _aligned_rows(table: Table, files: dict[str, Path]) -> Iterator[dict[str, str]]:
    columns = {x: _read(table, files[x]).rstrip().split("\n") for x in _ALIGNED if x in files}
    if len(set(map(len, columns.values()))) > 1:  # an editor may have added blank lines to one of them
        columns = {name: list(filter(str.strip, lines)) for name, lines in columns.items()}
    for name, lines in columns.items():
        if len(lines) != len(columns["text"]):
            problem = f"it has {len(lines):,} lines, and {files['text'].name} has {len(columns['text']):,}."
            raise DataError(f"{problem} Each line must belong to the same line there.", str(files[name]))
    for cells in zip(*columns.values(), strict=True):
        yield dict(zip(columns, map(str.strip, cells), strict=True))


def _class_folder_rows(table: Table, folder: Path, paths: list[Path]) -> Iterator[Row]:
    """Yield a row for each file, labelled with the name of its folder."""
    if tables := [path for path in paths if path.suffix.lower() in _TABLES]:
        raise table.unknown(f"a folder of files such as {tables[0].name} is not read. Name one file.")
    if deep := [x for x in paths if len(x.relative_to(folder).parts) > 2]:
        raise table.error(
            f"this folder has folders within folders. Name a file, or one such as {deep[0].parents[1]}."
        )
    classes = sorted({x.parent.name for x in paths if x.parent != folder})
    if table.wanted.labels and (len(classes) < 2 or are_splits(classes)):
        raise table.no_labels("this folder does not have a folder of texts for each class.")
    for number, path in enumerate(paths, 1):
        label = "" if path.parent == folder or are_splits(classes) else path.parent.name
        cells = {"text": _read(table, path).strip("\n"), "label": label}
        yield Row(number, cells, {"file": path.relative_to(folder).as_posix(), **cells})
