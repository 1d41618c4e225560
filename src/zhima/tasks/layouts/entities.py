"""A table of texts with entities: a tag for each word, spans of characters, or each slot's values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from typing import Any, ClassVar

from zhima.errors import DataError
from zhima.readers.cells import structured
from zhima.readers.columns import choose_columns, declared_label, named_column
from zhima.readers.conll import have_positions, looks_like_sentences, without_position
from zhima.readers.intents import words_in
from zhima.readers.labels import looks_tagged, merge_spellings
from zhima.readers.names import TAGS, WORDS, by_name, is_id_name, is_text_name, name_key
from zhima.readers.offsets import CHARACTERS, JAVASCRIPT, choose_convention
from zhima.readers.reading import WHOLE_LINE, Wanted
from zhima.readers.refusals import quoted, unclear
from zhima.readers.slots import SlotColumn, locate, slot_column, slot_columns, slots_are_labels
from zhima.readers.spans import as_mark, holds_spans, span_items, spans_in
from zhima.readers.table import Cells, Fault, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.layouts.questions import marks_answers
from zhima.tasks.reader import Labelled, Reader
from zhima.text.alignment import word_offsets
from zhima.text.inputs import Input
from zhima.text.tags import OUTSIDE, Scheme, Span, normalised_tags, scheme_of, spans_of

_SPANS = "entities", "spans"
_LAYOUT = "text\nfly to [Oslo](city) on [Friday](day)"
_UTF16_TOOLS = "doccano", "Label Studio"  # JavaScript counts an emoji as two
_FEWEST_UNMARKED = 10
_BETWEEN_HANZI = re.compile("(?<=[\u3400-\u9fff]) (?=[\u3400-\u9fff])")  # a space that only parts tokens
_SENTENCES = "sentence_id", "sent_id", "sentence #", "sentence_idx", "sentence", "sent", "句子编号"


@dataclass(frozen=True)
class Tagging:
    """A text's entities: spans in code points of its `text`, in order, disjoint and never empty."""

    spans: tuple[Span, ...]
    scheme: Scheme = "marked"  # of the whole file


class PartialTagging(Tagging):
    """Only some of the text's entities. Nothing is known of its other words."""


class TagReader(Reader[Tagging]):
    """Reads entities from a tag for each word, from character offsets, or from the values of slots."""

    task, purpose = "tag", "texts to tag"
    titles = "|".join(map(name_key, (*WORDS, *TAGS)))
    wants: ClassVar = {"words": True, "whole_lines": True}
    offsets = uses_unlabelled = True
    counted = "label", "spans", "first span"
    scheme: Scheme | None = None  # of the tags, if the file has one for each word
    slots: Sequence[SlotColumn] = ()  # the columns that give entities by their values

    def find_columns(self, table: Table) -> Columns:
        reading, labelled, learnt = (
            table.reading,
            table.wanted.labels,
            table.wanted.trained or Columns(text=("",)),
        )
        if table.format.startswith("CoNLL") or (len(table.names) == 1 and not (labelled or table.has_header)):
            return Columns(text=(table.names[0],), label=table.names[1] if labelled else None)
        if len(reading.text_column) > 1 or reading.pair_column:
            raise unclear(
                table, "tags belong to one text, with nothing joined or paired to it", "--text-column"
            )
        text = named_column(table, reading.text_column[0], "--text-column") if reading.text_column else None
        label = declared_label(table) if reading.label_column else None
        free = [name for name in table.names if name not in (text, label)]
        lists = [name for name in free if any(_is_words(structured(x.get(name))) for x in table.sample)]
        spans = [name for name in table.names if any(holds_spans(x.get(name)) for x in table.sample)]
        words = by_name(lists, (learnt.text[0], *WORDS, *filter(is_text_name, lists)))
        tags = [name for name in lists if name != words]
        if labelled and not spans and (columns := self._find_slots(table, text, label)):
            return columns
        if not label:
            tags += [name for name in free if name not in tags and _holds_tags(table, name)]
            label = by_name(tags + spans, [learnt.label]) or (by_name(tags, TAGS) if words else None)
            label = label or by_name(spans, _SPANS) or next(iter(spans), None) or by_name(tags, TAGS)
            label = label or by_name(free, (learnt.label, *_SPANS, *TAGS))
            if not label and labelled and not table.has_header and len(free) > 1 - bool(text):
                label = free[-1]
            label = label or (tags[0] if len(tags) == 1 else None)
            others = [name for name in tags if name != label and by_name([name], (*TAGS, "chunk_tags"))]
            if labelled and others and not table.wanted.trained:
                table.warn(f"the tags in '{label}' are used, not {quoted(others)}. See --label-column.")
        free = [name for name in free if name != label and not is_id_name(name)]
        raw = [name for name in free if any(isinstance(structured(x.get(name)), str) for x in table.sample)]
        named = by_name(raw, (learnt.text[0], "text", *WORDS))
        # Offsets index the user's own string, where there is one.
        text = text or ((named or words) if label in spans or not labelled else (words or named))
        text = text or (free[0] if labelled and not table.has_header and free else None)
        if labelled and not label:
            raise table.no_labels("no column holds tags, spans, or values that are in the texts.", _LAYOUT)
        return Columns(text=(text or _text_column(table, label),), label=label if labelled else None)

    def _find_slots(self, table: Table, text: str | None, label: str | None) -> Columns | None:
        if any(_holds_tags(table, name) for name in ([label] if label else table.names)):
            return None
        with suppress(DataError):
            learnt = by_name(table.names, table.wanted.trained.text) if table.wanted.trained else None
            text = text or learnt or _text_column(table, label)
            if label:
                self.slots = [x for x in [slot_column(table, label, text)] if x.share >= 0.5]
            else:
                self.slots = slot_columns(table, text)
            names = tuple(column.name for column in self.slots)
            if len(names) == 1:
                return Columns(text=(text,), label=names[0])
            return Columns(text=(text,), flags=names) if names else None
        return None

    def fits(self) -> bool:
        fits = (
            slots_are_labels(self.table, self.slots, self.columns.text[0]) if self.slots else self._tags_fit()
        )
        if fits and (intent := by_name(set(self.table.names) - {self.columns.label}, ["intent"])):
            self.table.warn(f"column '{intent}' is not used. --task classify reads it.")
        return fits

    def _tags_fit(self) -> bool:
        table, label, text = self.table, self.columns.label or "", self.columns.text[0]
        if table.format.startswith("CoNLL"):
            return True
        if (meant := declared_label(table)) not in (None, label) and table.texts(meant):
            return False
        if any(holds_spans(cells.get(label)) for cells in table.sample):
            return not marks_answers(table, label)
        pairs = [(structured(cells.get(text, "")), structured(cells.get(label))) for cells in table.sample]
        tags = [words_in(cell) for _, cell in pairs]
        if max(map(len, tags)) > 1 and OUTSIDE in chain(*tags) and scheme_of(chain(*tags)) == "marked":
            return True
        if split := [len(a) == len(b) for a, b in pairs if isinstance(a, list) and isinstance(b, list)]:
            return sum(split) >= len(split) / 2
        if table.reading.label_column or max(map(len, tags)) > 1:
            return False
        rows = (row.cells for row in islice(self.rows(), len(tags) if by_name([text], WORDS) else 0))
        blocks = [
            list(zip(x[text], words_in(x[label]), strict=False))
            for x in rows
            if isinstance(x.get(text), list) and label in x
        ]
        return looks_tagged(list(chain(*tags))) or looks_like_sentences(blocks)

    def rows(self) -> Iterator[Row]:
        """Yield a row for each text, joining the rows of a table that has one for each word.

        Such a table has its sentences between blank lines, or numbered in a column.
        """
        table, text, label = self.table, self.columns.text[0], self.columns.label or ""
        seen = [structured(cells.get(name, "")) for cells in table.sample for name in (text, label)]
        phrases = sum(len(x.split()) > 1 for x in seen if isinstance(x, str))
        single = all(isinstance(x, str) for x in seen) and phrases <= len(seen) / 40
        one_word = by_name([text], WORDS) and not text.endswith("s") and len(table.names) > 1
        if self.slots or not (single and (label or one_word)):
            yield from table.rows
            return
        group = by_name(set(table.names) - {text}, _SENTENCES) or ""
        sentence, last, name, placed = None, 0, None, have_positions(table.texts(text))
        for row in table.rows:
            if row.error:  # which sentence it spoils is not known
                raise row.error
            if any(str(cell).strip() for cell in row.cells.values()):
                # Some tables name a sentence only on its first word.
                if not sentence or row.number > last + 1 or (row.cells.get(group) or name) != name:
                    yield from [sentence] if sentence else ()
                    sentence = Row(row.number, {column: [] for column in (text, label) if column})
                for column, cells in sentence.cells.items():
                    cell = row.cells.get(column, "")
                    cells.append(without_position(cell) if placed and column == text else cell)
                last, name = row.number, row.cells.get(group) or name
        yield from [sentence] if sentence else ()

    def prepare(self, rows: list[Row]) -> None:
        label = self.columns.label or ""
        cells = [row.cells.get(label) for row in rows]
        if self.slots or self.table.unconfirmed:
            _set_aside_unmarked(rows, self.columns.flags or [label])
        if self.slots:
            slots = [slot for row in rows for slot, _ in self._values(row)]
            self.spelling = merge_spellings(self.table, slots)
            return
        has_spans = self.table.tool or by_name([label], _SPANS) or any(map(holds_spans, cells))
        if has_spans and not _holds_tags(self.table, label):
            self._prepare_spans(rows)
            return
        self.usual = normalised_tags({tag for cell in cells for tag in words_in(cell)})
        self.scheme = scheme_of(self.usual.values())
        if self.usual and all(tag.lstrip("-").isdecimal() for tag in self.usual):
            self.table.warn(
                "the tags are numbers, so each word is tagged on its own. To find entities, write their "
                "names, such as B-PER and O."
            )

    def _prepare_spans(self, rows: list[Row]) -> None:
        table, marked = self.table, []
        for row in rows:
            with suppress(DataError):  # reported when the row is read
                items = [] if row.unlabelled else span_items(row.cells.get(self.columns.label or ""))
                marked.append((self.input_of(row).text, list(map(as_mark, items or ()))))
        self.spelling = merge_spellings(table, [mark.label for _, marks in marked for mark in marks])
        usual = JAVASCRIPT if table.tool in _UTF16_TOOLS else CHARACTERS
        try:
            self.convention = choose_convention(marked, usual)
        except DataError as error:
            raise table.error(error.problem) from None
        if self.convention not in (usual, CHARACTERS):
            table.warn(f"its offsets are taken to count {self.convention}, since those fit its words.")
        if partial := sum(row.partial for row in rows):
            table.warn(
                f"{partial:,} of the rows have only single spans that were accepted, and may have other "
                "entities. Their unmarked words are neither learned nor scored."
            )

    def input(self, cells: Cells) -> Input:
        cell, name = cells.get(self.columns.text[0]), self.columns.text[0]
        plain = name in ("text", "1", WHOLE_LINE) and isinstance(cell, str)
        words = cell if plain and not (self.scheme and _is_words(structured(cell))) else structured(cell)
        if isinstance(words, str) and (self.scheme or by_name([name], WORDS)):
            # Chinese is tagged by character, with no spaces between.
            tags = words_in(cells.get(self.columns.label or ""))
            by_character = len(words.split()) == 1 and len(words) == len(tags) > 1
            words = list(words) if by_character else words.split()
        if isinstance(words, list):
            return Input.of(
                {"tokens": [str(word) if isinstance(word, int | float) else word for word in words]}
            )
        return super().input(cells)

    def label(self, row: Row, item: Input) -> Tagging:
        if self.slots:
            return Tagging(locate(((self.spelling[x], y) for x, y in self._values(row)), item.text))
        if not self.scheme:
            return self._spans(row, item)
        cell = row.cells.get(self.columns.label or "")
        words, tags = item.tokens or (), [self.usual[tag] for tag in words_in(cell)]
        if not any(tags):
            raise Unlabelled("no tags")
        if len(tags) != len(words):
            raise Fault("unequal numbers of words and tags")
        if not all(words) or not all(tags):
            raise Fault("an empty word or tag")
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        return Tagging(
            tuple(Span(starts[a], starts[b] - 1, x) for a, b, x in spans_of(tags, self.scheme)), self.scheme
        )

    def _values(self, row: Row) -> list[tuple[str, str]]:
        text = str(row.cells.get(self.columns.text[0], ""))
        return [value for column in self.slots for value in column.values(row.cells, text)]

    def _spans(self, row: Row, item: Input) -> Tagging:
        cell = row.cells.get(self.columns.label or "")
        # Tools leave the key out where the annotator found nothing, and so does Rasa beside an intent.
        answered = self.table.tool or (cell is None and row.cells.get("intent"))
        if (items := [] if answered and not cell else span_items(cell)) is None:
            raise Unlabelled("no annotation")
        marks = [x._replace(label=self.spelling.get(x.label, x.label)) for x in map(as_mark, items)]
        spans = spans_in(marks, item.text, self.convention)
        edges = set(word_offsets(item).ravel().tolist()) if item.tokens else None
        if edges and not all(edges >= {start, end} for start, end, _ in spans):
            raise Fault("a span that cuts one of its tokens (offsets count characters, not tokens)")
        return PartialTagging(spans) if row.partial else Tagging(spans)

    def uses(self, item: Input, label: Tagging) -> Iterable[tuple[str, str]]:
        for start, end, name in label.spans:
            yield name, _BETWEEN_HANZI.sub("", item.text[start:end]) if item.tokens else item.text[start:end]

    def facts(self, data: Labelled[Tagging]) -> dict[str, Any]:
        return {
            "tokens": sum(len(x.tokens or ()) for x in data.inputs) or None,
            "scheme": data.labels[0].scheme,
        }


def without_entities(table: Table) -> Table:
    """Drop a table's columns of tags and spans, if it has labels of another kind beside them."""
    marks = [
        name
        for name in table.names
        if (name == "entities" and not any(x.get(name) for x in table.sample))
        or _holds_tags(table, name)
        or any(holds_spans(x.get(name)) for x in table.sample[:200])
    ]
    names, answers = ([x for x in own if x not in marks] for own in (table.names, table.answers))
    if table.reading.label_column or not marks or len(names) < 2:
        return table
    return replace(table, names=names, answers=answers)


def _set_aside_unmarked(rows: list[Row], columns: Sequence[str]) -> None:
    """Mark a long final run of unmarked rows as unlabelled, since that is where the annotator stopped.

    Any other text with no marks has no entities.
    """
    runs = [0]
    for row in rows:
        if any(row.cells.get(name) for name in columns):
            runs.append(0)
        else:
            runs[-1] += 1
    if runs[-1] >= max(_FEWEST_UNMARKED, 2 * max(runs[:-1], default=0)):
        for row in rows[-runs[-1] :]:
            row.unlabelled = "no marks, after the last one that has any"


def _text_column(table: Table, label: str | None) -> str:
    without_labels = replace(table, wanted=Wanted(trained=Columns(text=("text",))), warnings=[])
    return choose_columns(without_labels, label).text[0]


def _holds_tags(table: Table, name: str) -> bool:
    """True if a column has a row of BIO tags for each text."""
    rows = [words_in(cells.get(name)) for cells in table.sample[:50]]
    return any(len(row) > 1 for row in rows) and looks_tagged(list({tag for row in rows for tag in row}))


def _is_words(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str | int)
