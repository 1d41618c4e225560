"""A table of texts with entities: a tag for each word, spans of characters, or each slot's values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from typing import Any, ClassVar

from zhima.readers.cells import structured
from zhima.readers.columns import choose_columns, meant_label, named_column, quoted, unclear
from zhima.readers.conll import looks_like_sentences
from zhima.readers.labels import looks_tagged
from zhima.readers.names import TAGS, WORDS, by_name, name_key, names_id, names_text
from zhima.readers.reading import WHOLE_LINE, Wanted
from zhima.readers.spans import holds_spans, span_items, spans_in
from zhima.readers.table import Cells, Fault, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Reader
from zhima.text.alignment import places_of
from zhima.text.inputs import Input
from zhima.text.tags import OUTSIDE, Scheme, Span, respelt, scheme_of, spans_of

_SPANS = "entities", "spans"
_SENTENCES = "sentence_id", "sent_id", "sentence #", "sentence_idx", "sentence", "sent", "句子编号"


@dataclass(frozen=True)
class Tagging:
    """Spans in code points of the input's `text`, in order, apart from one another, and never empty."""

    spans: tuple[Span, ...]
    scheme: Scheme = "marked"  # of the whole file


class TagReader(Reader[Tagging]):
    """From a tag for each word, or from character offsets."""

    task, purpose = "tag", "texts to tag"
    titles = "|".join(map(name_key, (*WORDS, *TAGS)))
    wants: ClassVar = {"words": True, "whole_lines": True}
    offsets = True
    counted = "label", "spans", "first span"
    scheme: Scheme | None = None  # of the tags, if the file has one for each word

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
        label = meant_label(table) if reading.label_column else None
        free = [name for name in table.names if name not in (text, label)]
        lists = [name for name in free if any(_is_words(structured(x.get(name))) for x in table.sample)]
        spans = [name for name in table.names if any(holds_spans(x.get(name)) for x in table.sample)]
        words = by_name(lists, (learnt.text[0], *WORDS, *filter(names_text, lists)))
        tags = [name for name in lists if name != words]
        if not label:
            label = by_name(tags + spans, [learnt.label]) or (by_name(tags, TAGS) if words else None)
            label = label or by_name(spans, _SPANS) or next(iter(spans), None) or by_name(tags, TAGS)
            label = label or by_name(free, (learnt.label, *_SPANS, *TAGS))
            if not label and labelled and not table.has_header and len(free) > 1 - bool(text):
                label = free[-1]
            label = label or (tags[0] if len(tags) == 1 else None)
            others = [name for name in tags if name != label and by_name([name], (*TAGS, "chunk_tags"))]
            if labelled and others and not table.wanted.trained:
                table.warn(f"the tags in '{label}' are used, not {quoted(others)}. See --label-column.")
        free = [name for name in free if name != label and not names_id(name)]
        raw = [name for name in free if any(isinstance(structured(x.get(name)), str) for x in table.sample)]
        named = by_name(raw, (learnt.text[0], "text", *WORDS))
        # Offsets index the user's own string, where there is one.
        text = text or ((named or words) if label in spans or not labelled else (words or named))
        text = text or (free[0] if labelled and not table.has_header and free else None)
        alone = replace(table, wanted=Wanted(trained=Columns(text=("text",))), warnings=[])
        if labelled and not label:
            raise unclear(table, "no column holds tags or spans", "--label-column")
        return Columns(
            text=(text or choose_columns(alone, label).text[0],), label=label if labelled else None
        )

    def fits(self) -> bool:
        table, label, text = self.table, self.columns.label or "", self.columns.text[0]
        if table.format.startswith("CoNLL"):
            return True
        if meant_label(table) not in (None, label):
            return False
        if any(holds_spans(cells.get(label)) for cells in table.sample):
            return True
        pairs = [(structured(cells.get(text, "")), structured(cells.get(label))) for cells in table.sample]
        tags = [_tags_in(cell) for _, cell in pairs]
        if max(map(len, tags)) > 1 and OUTSIDE in chain(*tags) and scheme_of(chain(*tags)) == "marked":
            return True
        if split := [len(a) == len(b) for a, b in pairs if isinstance(a, list) and isinstance(b, list)]:
            return sum(split) >= len(split) / 2
        if table.reading.label_column or max(map(len, tags)) > 1:
            return False
        rows = (row.cells for row in islice(self.rows(), len(tags) if by_name([text], WORDS) else 0))
        blocks = [
            list(zip(x[text], _tags_in(x[label]), strict=False))
            for x in rows
            if isinstance(x.get(text), list) and label in x
        ]
        return looks_tagged(list(chain(*tags))) or looks_like_sentences(blocks)

    def rows(self) -> Iterator[Row]:
        """A table with a row for each word has its sentences between blank lines, or numbered in a column."""
        table, text, label = self.table, self.columns.text[0], self.columns.label or ""
        seen = [structured(cells.get(name, "")) for cells in table.sample for name in (text, label)]
        phrases = sum(len(x.split()) > 1 for x in seen if isinstance(x, str))
        single = all(isinstance(x, str) for x in seen) and phrases <= len(seen) / 40
        one_word = by_name([text], WORDS) and not text.endswith("s") and len(table.names) > 1
        if not (single and (label or one_word)):
            yield from table.rows
            return
        group = by_name(set(table.names) - {text}, _SENTENCES) or ""
        sentence, last, name = None, 0, None
        for row in table.rows:
            if row.error:  # which sentence it spoils is not known
                raise row.error
            if any(str(cell).strip() for cell in row.cells.values()):
                # Some tables name a sentence only on its first word.
                if not sentence or row.number > last + 1 or (row.cells.get(group) or name) != name:
                    yield from [sentence] if sentence else ()
                    sentence = Row(row.number, {column: [] for column in (text, label) if column})
                for column, cells in sentence.cells.items():
                    cells.append(row.cells.get(column, ""))
                last, name = row.number, row.cells.get(group) or name
        yield from [sentence] if sentence else ()

    def prepare(self, rows: list[Row]) -> None:
        cells = [row.cells.get(self.columns.label or "") for row in rows]
        if by_name([self.columns.label or ""], _SPANS) or any(map(holds_spans, cells)):
            return
        self.usual = respelt({tag for cell in cells for tag in _tags_in(cell)})
        self.scheme = scheme_of(self.usual.values())
        if self.usual and all(tag.lstrip("-").isdecimal() for tag in self.usual):
            self.table.warn(
                "the tags are numbers, so each word is tagged on its own. To find entities, write their "
                "names, such as B-PER and O."
            )

    def input(self, cells: Cells) -> Input:
        cell, name = cells.get(self.columns.text[0]), self.columns.text[0]
        plain = name in ("text", "1", WHOLE_LINE) and isinstance(cell, str)
        words = cell if plain and not (self.scheme and _is_words(structured(cell))) else structured(cell)
        if isinstance(words, str) and (self.scheme or by_name([name], WORDS)):
            # Chinese is tagged by character, with no spaces between.
            tags = _tags_in(cells.get(self.columns.label or ""))
            by_character = len(words.split()) == 1 and len(words) == len(tags) > 1
            words = list(words) if by_character else words.split()
        if isinstance(words, list):
            return Input.of(
                {"tokens": [str(word) if isinstance(word, int | float) else word for word in words]}
            )
        return super().input(cells)

    def label(self, row: Row, item: Input) -> Tagging:
        cell = row.cells.get(self.columns.label or "")
        if not self.scheme:
            # Tools leave the key out where the annotator found nothing.
            if (items := [] if self.table.tool and not cell else span_items(cell)) is None:
                raise Unlabelled("no annotation")
            spans, edges = (
                spans_in(items, item.text),
                set(places_of(item).ravel().tolist()) if item.tokens else None,
            )
            if edges and not all(edges >= {start, end} for start, end, _ in spans):
                raise Fault("a span that cuts one of its tokens (offsets count characters, not tokens)")
            return Tagging(spans)
        words, tags = item.tokens or (), [self.usual[tag] for tag in _tags_in(cell)]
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

    def uses(self, item: Input, label: Tagging) -> Iterable[tuple[str, str]]:
        return ((name, item.text[start:end]) for start, end, name in label.spans)

    def facts(self, data: Labelled[Tagging]) -> dict[str, Any]:
        return {
            "tokens": sum(len(x.tokens or ()) for x in data.inputs) or None,
            "scheme": data.labels[0].scheme,
        }


def _tags_in(cell: object) -> list[str]:
    value = structured(cell)
    tags = value.split() if isinstance(value, str) else value if isinstance(value, list) else []
    return ["" if tag is None else str(tag).strip() for tag in tags]


def _is_words(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str | int)
