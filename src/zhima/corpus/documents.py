"""A pretraining corpus as a stream of paragraphs, grouped into documents."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from zhima.console import listed, note, warn
from zhima.corpus.parts import CorpusPart, InMemory, OnDisk
from zhima.corpus.prose import Division, Paragraph
from zhima.corpus.sampling import Runs
from zhima.errors import DataError, NotText
from zhima.readers.reading import Reading, TextReading
from zhima.readers.table import in_memory
from zhima.storage.manifest import MANIFEST
from zhima.storage.permissions import Audience
from zhima.storage.runs import holds_run

_MOST_WARNINGS = 5
_READER_VERSION = 3  # increase it when the way a file is read changes, so that the cache misses
_SEVERAL_PASSES = "Pretraining reads its corpus several times, so save it to a file first."


class CorpusReading(TextReading):
    documents: Division = "auto"


class Documents:
    """A corpus of files, folders or rows. Opening it reads only the head of each file."""

    def __init__(self, source: object, reading: CorpusReading, without: Iterable[str] = ()) -> None:
        """Open the source.

        `without` names files that a folder may hold and that are not part of the corpus.
        """
        columns = Reading(**reading.model_dump(include={*TextReading.model_fields}))
        values: list[object]
        values = [source] if isinstance(source, str | os.PathLike) else list(in_memory(source))
        paths = [os.fsdecode(value) for value in values if isinstance(value, str | os.PathLike)]
        said = columns.model_dump(exclude_defaults=True)
        digest = hashlib.sha256(repr((_READER_VERSION, said, reading.documents)).encode())
        self._parts: list[CorpusPart] = []
        self.cut = False  # whether it stands for a sample of its files
        self.first_rules = False
        self._skipped: list[str] = []
        self._warned: set[str] = set()
        if values and len(paths) == len(values):
            self.name = listed(paths, 2)
            for path, name, named in _files(paths, without):
                try:
                    if not path.is_file():
                        raise NotText(f"{name} is a pipe or a device. {_SEVERAL_PASSES}")
                    self._parts.append(OnDisk(path, name, columns, reading.documents))
                except NotText:
                    if named:
                        raise
                    self._skipped.append(name)
                else:
                    digest.update(repr((path, path.stat().st_size, path.stat().st_mtime_ns)).encode())
            if not self._parts:
                raise DataError(f"There is no text file in {self.name}.")
        else:
            self._parts.append(InMemory(values, columns, reading.documents))
            self.name = self._parts[0].name
            for paragraph in self._parts[0].paragraphs(None):
                digest.update(repr(paragraph).encode())
        self.paths = {part.path for part in self._parts if isinstance(part, OnDisk)}
        self.named = set(map(_real_path, paths))
        self.size = sum(part.size for part in self._parts)
        self.key = digest.hexdigest()

    @cached_property
    def audience(self) -> Audience:
        """Who may read all of it. Rows in memory may be from anywhere, so they are for their owner alone."""
        return Audience.of([*self.named, *self.paths]) if self.paths else Audience(everyone=False)

    def follow_first_rules(self) -> None:
        """Read, sample and divide the text as a run whose `corpus_rules` are 1 did, so that it can resume."""
        self.first_rules, self.key = True, f"{self.key}-first"
        for part in self._parts:
            part.finds_lines = False

    def read_through_at_most(self, most: int) -> None:
        """Keep only a sample of gzip files and tables, if reading them through for each pass is too slow."""
        slow = [part for part in self._parts if not part.seeks]
        total = sum(part.size for part in slow)
        if total > most:
            for part in slow:
                if self.first_rules:
                    part.size, part.cut = max(part.size * most // total, 1), True
                else:
                    part.thin(most / total)
            self.size, self.key = sum(part.size for part in self._parts), f"{self.key}-{most}"
            self.cut, where = True, "from its start" if self.first_rules else "evenly spread"
            warn(
                f"There is no time to use all of {listed(part.name for part in slow)}, so it is sampled: "
                f"about {most / total:.1%} of it, {where}."
            )

    def report(self, hint: bool = True) -> None:
        """Tell the user how the corpus is being read, and what was skipped."""
        count = len(self._parts)
        ways = Counter(part.describe() for part in self._parts[:: count // 200 + 1])
        files = f" ({count:,} files)" if count > 1 else ""
        how = listed((f"[{way}]" for way, _ in ways.most_common()), 3) if len(ways) > 1 else next(iter(ways))
        note(f"Reading {self.name}{files}: {how}.")
        if hint:
            note("To divide documents another way: --set documents=files, headings, blank-lines or lines.")
        if skipped := self._skipped:
            self._warn([f"Skipped what is empty or not text: {listed(skipped)}."])
        self._warn([warning for part in self._parts for warning in part.warnings])

    def paragraphs(self, share: float = 1.0) -> Iterator[Paragraph]:
        """Yield all the paragraphs in order, or about `share` of them in evenly spread runs."""
        runs = Runs.of(self.size, share) if share < 1 else None
        offset, found = 0, False
        for part in self._parts:
            for paragraph in part.paragraphs(runs and runs._replace(offset=offset)):
                found = True
                yield paragraph
            offset += part.size
        if not found:
            whole = (paragraph for part in self._parts for paragraph in part.paragraphs(None))
            if not (first := next(whole, None)):
                raise DataError(f"There is no text in {self.name}.")
            yield first
        elif runs is None:  # only a whole pass has the counts
            empty = [part for part in self._parts if part.empty.count]
            self._warn([f"{part.name}: left out {part.empty.rows('an empty text')}." for part in empty])
            self._warn([warning for part in self._parts for warning in part.warnings])

    def _warn(self, warnings: list[str]) -> None:
        new = [warning for warning in warnings if warning not in self._warned]
        self._warned.update(new)
        for warning in new[:_MOST_WARNINGS]:
            warn(warning)
        if len(new) > _MOST_WARNINGS:
            warn(f"{len(new) - _MOST_WARNINGS:,} more warnings like these are not shown.")


def _real_path(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111 (Path raises on ~nobody)


def _files(names: list[str], without: Iterable[str]) -> Iterator[tuple[Path, str, bool]]:
    """Yield each file once: its real path, its name in messages, and whether the user named it."""
    seen: set[Path] = set()
    others = {Path(name).expanduser().resolve() for name in without}

    def walk(name: str, named: bool) -> Iterator[tuple[Path, str, bool]]:
        path = _real_path(name)
        if path in seen:  # named twice, or a link that loops
            return
        if not named and (
            path in others or holds_run(path) or (path / MANIFEST).exists() or path.name == "compare.json"
        ):
            note(f"Leaving {name} out of the corpus.")
            return
        seen.add(path)
        if not path.is_dir():
            yield path, name, named
            return
        try:
            children = sorted(child.name for child in path.iterdir())
        except OSError as error:
            raise DataError(f"{name} cannot be opened: {error.strerror}.") from None
        for child in children:
            if not child.startswith("."):
                yield from walk(str(Path(name, child)), False)

    for name in names:
        if name == "-":
            raise DataError(f"The corpus cannot be standard input. {_SEVERAL_PASSES}")
        if not os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111 (Path raises on a long name)
            like_path = re.search(r"\.\w{1,6}$|^\S*[/\\]", name) or not re.search(r"[\s，。！？]", name)
            if like_path and len(name) < 256 and "\n" not in name:
                raise DataError(f"There is no file or folder {name}.")
            raise DataError(f'There is no file {name!r:.60}. To train on texts, pass [{{"text": ...}}, ...].')
        yield from walk(name, True)
