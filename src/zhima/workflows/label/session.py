"""The texts of a labelling session and their labels. A change takes effect only once it is on disk."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from zhima.errors import DataError
from zhima.readers.labels import label_key, tidy
from zhima.tasks.layouts.entities import Tagging
from zhima.tasks.reader import Labelled
from zhima.text.inputs import Input
from zhima.text.learned import in_sampling_order
from zhima.workflows.label.store import LabelStore, NotSaved
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.label_file import Label, LabelledText, as_labelled, names_of
from zhima.workflows.labelling.matching import TextKey, text_key
from zhima.workflows.labelling.sampling import PICKED

_LONGEST_NAME = 200


class Conflict(NotSaved):
    """The page sent a change that is based on a label which has changed since."""


class Session:
    """The texts and labels of one run of `zhima label`.

    A text's number is its place in `items`, whose unlabelled texts are in random order. Threads share the
    session under `lock`. `offered` has the labels of `--labels` and of the model, which may have no text yet.
    """

    def __init__(self, data: Labelled[Any], store: LabelStore, offered: Descriptions) -> None:
        self.data, self.store, self.offered = data, store, dict(offered)
        self.lock, self.changed = threading.RLock(), threading.Event()
        self.version = 0  # goes up with each attempt to change the labels
        self.skipped: set[int] = set()  # for this session only
        self.items: list[Input] = []
        self.keys: list[TextKey] = []
        self.numbers: dict[TextKey, int] = {}
        self._from_files = {
            text_key(item): LabelledText(item, group_name=name) for item, name in data.group_names.items()
        }
        for item, label, place in zip(data.inputs, data.labels, data.places, strict=True):
            picked_by = str(place.added.get(PICKED) or "") or None
            self._from_files[text_key(item)] = LabelledText(item, label, picked_by)
        self._add(in_sampling_order(data.unlabelled) + data.inputs)
        self._add(row.item for row in store.rows.values())

    def _add(self, items: Iterable[Input]) -> None:
        for item in items:
            if (key := text_key(item)) not in self.numbers:
                self.numbers[key] = len(self.items)
                self.items.append(item)
                self.keys.append(key)

    def row(self, number: int) -> LabelledText:
        """Return a text with its current label.

        The file of labels overrules the source file, and its copy of the text is used because entity offsets
        refer to that copy.
        """
        if not 0 <= number < len(self.keys):
            raise DataError(f"There is no text {number}.")
        own, given = (rows.get(self.keys[number]) for rows in (self.store.rows, self._from_files))
        if own and own.label is None and given and given.label is not None:
            return given
        return own or given or LabelledText(self.items[number])

    def rows(self) -> dict[int, LabelledText]:
        """Return the rows that have a label or a named group, by number, the oldest first."""
        with self.lock:
            numbers = (self.numbers[key] for key in (*self._from_files, *self.store.rows))
            return {number: self.row(number) for number in numbers}

    def counts(self) -> dict[str, int]:
        """Count the uses of each label. A label that only names a group, or is only offered, has 0."""
        rows = self.rows().values()
        counts = Counter(name for row in rows for name in names_of(row.label))
        groups = (row.group_name for row in rows if row.group_name and row.label is None)
        return dict.fromkeys([*self.offered, *groups], 0) | counts

    def as_data(self, rows: Sequence[LabelledText]) -> Labelled[Any]:
        """Convert rows to the form that a head is fitted on."""
        data = as_labelled(self.data.name, self.data.task, rows)
        names = dict.fromkeys([*self.offered, *data.group_names.values()], 0)
        return replace(
            data,
            columns=self.data.columns,
            unlabelled=[],
            summary={"labels": names | data.summary["labels"]},
            group_names=data.group_names if data.task == "classify" else {},
        )

    def answer(self, number: int, label: Label | None, was: Label | None, picked_by: str | None) -> None:
        """Give a text a label, or take it away with None. `was` is the label that the page showed."""
        with self._changing():
            row, key = self.row(number), self.keys[number]
            label = _renamed(label, self._spelling())
            if row.label not in (was, label):
                raise Conflict("This text has been labelled in another tab or program since it was shown.")
            if label is None and (given := self._from_files.get(key)) and given.label is not None:
                raise DataError("This label is in your own file, so it can be changed but not removed.")
            picked_by = row.picked_by if row.label is not None else picked_by
            row = replace(row, label=label, picked_by=None if label is None else picked_by)
            self.store.save({key: _unless_empty(row)})

    def name_group(self, numbers: Iterable[int], name: str | None) -> None:
        with self._changing():
            name = None if name is None else self._spelling()(name)
            rows = {self.keys[number]: replace(self.row(number), group_name=name) for number in numbers}
            self.store.save({key: _unless_empty(row) for key, row in rows.items() if row.label is None})

    def rename(self, old: str, new: str) -> None:
        """Rename a label everywhere. If `new` is a label already, the two are merged."""
        with self._changing():
            if old not in self.counts():
                raise Conflict(f"There is no label '{old}' any more.")
            new = self._spelling(without=old)(new)

            def name(x: str) -> str:
                return new if x == old else x

            changes = {}
            for number, row in self.rows().items():
                group_name = row.group_name and name(row.group_name)
                if (changed := replace(row, label=_renamed(row.label, name), group_name=group_name)) != row:
                    changes[self.keys[number]] = changed
            self.store.save(changes)
            if old in self.offered:
                self.offered.setdefault(new, self.offered.pop(old))

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the lock for a change. Outside edits are loaded before it, and the learner is woken after."""
        with self.lock:
            try:
                if self.store.refresh():
                    self._add(row.item for row in self.store.rows.values())
                yield
            except OSError as error:
                raise NotSaved(f"Cannot read {self.store.path}: {error.strerror}.") from None
            finally:
                self.version += 1
                self.changed.set()

    def _spelling(self, without: str | None = None) -> Callable[[str], str]:
        """Return a function that normalises a typed name.

        A name that differs from a known label only by case or spaces becomes that label.
        """
        known = {label_key(name): name for name in self.counts() if name != without}

        def spelling(name: str) -> str:
            if label_key(name) not in known and not 0 < len(tidy(name)) <= _LONGEST_NAME:
                raise DataError(f"A label's name has from 1 to {_LONGEST_NAME} characters.")
            return known.setdefault(label_key(name), tidy(name))

        return spelling


def _renamed(label: Label | None, name: Callable[[str], str]) -> Label | None:
    if isinstance(label, Tagging):
        return replace(label, spans=tuple(span._replace(label=name(span.label)) for span in label.spans))
    if isinstance(label, tuple):
        return tuple(dict.fromkeys(map(name, label)))
    return None if label is None else name(label)


def _unless_empty(row: LabelledText) -> LabelledText | None:
    return None if row.label is None and row.group_name is None else row
