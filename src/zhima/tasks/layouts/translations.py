"""A table of texts and their translations."""

import re
from typing import ClassVar

from zhima.readers.columns import declared_label, text_columns
from zhima.readers.lines import ALIGNED
from zhima.readers.names import all_by_name, by_name, is_id_name, is_label_name, name_key
from zhima.readers.profiles import are_codes, profile
from zhima.readers.reading import WHOLE_LINE
from zhima.readers.refusals import unclear
from zhima.readers.table import Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Reader
from zhima.text.inputs import Input

_SOURCES = "source", "src", "原文", "源语言", "original", "input", "text", "sentence"
_TARGETS = "target", "tgt", "trg", "译文", "目标语言", "translation", "output", "reference"
_LANGUAGES = re.compile(
    "ar|bg|bn|ca|cs|da|de|el|en|es|et|fa|fi|fr|he|hi|hr|hu|it|ja|ko|lt|lv|nl|pl|pt|ro|ru|sk|"
    "sl|sv|th|tr|uk|vi|zh|zhcn|zhtw|enus|engb|dede|frfr|eses|ptbr|ara|cmn|deu|eng|fra|ita|jpn|"
    "kor|por|rus|spa|zho|arabic|chinese|czech|dutch|english|french|german|hindi|italian|"
    "japanese|korean|polish|portuguese|russian|spanish|swedish|turkish|vietnamese|deutsch|"
    "englisch|中文|英文|汉语|英语|日文|日语|德语|法语"
)


class PairReader(Reader[str]):
    task, purpose = "translate", "pairs to translate"
    titles = "|".join((*_SOURCES, *_TARGETS, _LANGUAGES.pattern))
    wants: ClassVar = {"whole_lines": True, "verbatim": True}
    one_answer = False
    counted = "target", "", "source"

    def find_columns(self, table: Table) -> Columns:
        reading, (labelled, trained, *_) = table.reading, table.wanted
        if table.format == ALIGNED:
            return Columns(text=("source",), label="target")
        text = text_columns(table)
        label = declared_label(table) if reading.label_column or table.answers else None
        if label in text:
            raise unclear(table, "one column is named for two jobs", "--text-column and --label-column")
        if trained:
            # Two columns with no names have only their order, so a model trained in reverse reads them so.
            free = [name for name in table.names if name not in (*text, label)]
            same = not table.has_header and len(table.names) == 2 and trained.text == ("2",)
            text = text or (trained.text if same and "2" in free else all_by_name(free, trained.text))
            label = label or by_name(set(free) - set(text), [trained.label])
        names = [name for name in table.names if not _holds_ids(table, name)] or table.names
        worded = [name for name in names if len(names) < 3 or profile(table, name).words]
        found = [name for name in _named_sides(table.names) or worded if name not in (*text, label)]
        if not text:
            if not (source := by_name(found, _SOURCES)) and not 0 < len(found) <= 2 - bool(label):
                raise unclear(table, "it is not clear which column to translate", "--text-column")
            text = (source or found[0],)
            if not labelled and not table.has_header and len(found) > 1:
                table.warn(
                    f"only column '{text[0]}' is translated. If each line is one text, pass "
                    f"--text-column {WHOLE_LINE}."
                )
        found = [name for name in found if name not in text]
        if labelled and not label and len(found) != 1:
            raise unclear(
                table,
                "no column is clearly the translation. Name a file of them with --target",
                "--label-column",
            )
        columns = Columns(text=text, label=(label or found[0]) if labelled else None)
        for before, now in ((trained.text[0], text[0]), (trained.label, columns.label)) if trained else ():
            keys = {name_key(before or ""), name_key(now or "")}
            if len(keys) == 2 and all(map(_LANGUAGES.fullmatch, keys)):
                table.warn(f"the model was trained on '{before}', and is given '{now}'.")
        return columns

    def fits(self) -> bool:
        """True if the columns' names show a translation, or else their texts are in two languages."""
        table, sides = self.table, (self.columns.text[0], self.columns.label or "")
        source, target = (profile(table, name) for name in sides)
        if table.format == ALIGNED or table.tool == "Hugging Face":
            return True
        if (
            min(source.words, target.words) < 0.5
            or source.aside
            or target.aside
            or declared_label(table) not in (None, sides[1])
        ):
            return False
        varied = target.distinct > 0.6 * target.filled  # short sentences do repeat
        # In a handful of rows every class may come only once.
        if not (target.prose or (varied and (target.filled >= 20 or not is_label_name(sides[1])))):
            return False
        named = set(_named_sides(table.names)) == set(sides)
        if named and not (by_name(sides, _SOURCES[5:]) and not by_name(sides, _TARGETS[3:6])):
            return True
        others = [x for x in table.names if x not in sides and table.texts(x) and not is_id_name(x)]
        if others or not (varied and target.prose):
            return False
        from zhima.text.languages import other_languages

        first, second = (other_languages([" ".join(table.texts(name))[:2000]]) for name in sides)
        return first != second

    def label(self, row: Row, item: Input) -> str:
        if not (target := Input.of({"text": row.cells.get(self.columns.label or "", "")}).text).strip():
            raise Unlabelled("an empty translation")
        return target


def _holds_ids(table: Table, name: str) -> bool:
    """True if a column holds IDs, by its name or, for the first of several unnamed ones, by its cells."""
    if table.has_header or name != "1" or len(table.names) == 1:
        return is_id_name(name)
    texts = table.texts(name)
    # In a file with labels, a word beside a phrase may be an entry of a dictionary.
    spare = not table.wanted.labels or len(table.names) > 2
    bare = all(x.isascii() and " " not in x for x in texts) and profile(table, "2").prose
    return are_codes(texts) or (spare and bare)


def _named_sides(names: list[str]) -> list[str]:
    """Return the source and target columns, if their names say which they are."""
    bare = {re.sub(r"[ _-]?(sentences?|sent|text)$", "", name, flags=re.I) or name: name for name in names}
    if (source := by_name(bare, _SOURCES)) and (target := by_name(bare, _TARGETS)):
        return [bare[source], bare[target]]
    languages = [name for name in names if _LANGUAGES.fullmatch(name_key(name))]
    return languages if len(languages) == 2 else []
