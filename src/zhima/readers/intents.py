"""Tagged sentences on one line each: `word/TAG` pairs, or words and then tags that end with the intent."""

import re
from collections.abc import Iterable
from itertools import permutations

from zhima.readers.cells import structured
from zhima.readers.labels import looks_tagged
from zhima.readers.names import by_name, is_id_name
from zhima.readers.table import Cells, Row, Table

_PAIR = re.compile(r"(\S+)[/:]([A-Za-z][\w.-]*)")


def words_in(cell: object) -> list[str]:
    """List the words or tags of a cell, which is a list or has spaces between them."""
    value = structured(cell)
    words = value.split() if isinstance(value, str) else value if isinstance(value, list) else []
    return ["" if word is None else str(word).strip() for word in words]


def are_tagged_words(lines: list[str]) -> bool:
    """True if the lines are sentences such as `Oslo/LOC waits/O`, or `to:O Oslo:B-city <=> flight`."""
    words = [word for line in lines[:200] for word in line[:10_000].partition("<=>")[0].split()]
    tags = [found[2] for word in words if (found := _PAIR.fullmatch(word))]
    several = len(words) >= 2 * len(lines[:200])
    return several and len(tags) > 0.9 * len(words) and len(set(tags)) <= len(tags) / 2


def read_tagged_words(table: Table, lines: Iterable[tuple[int, str]]) -> None:
    def split(line: str) -> Cells:
        sentence, arrow, intent = line.partition("<=>")
        pairs = [found.groups() if (found := _PAIR.fullmatch(x)) else (x, "") for x in sentence.split()]
        cells = {"tokens": [word for word, _ in pairs], "tags": [tag for _, tag in pairs]}
        return cells | ({"intent": intent.strip()} if arrow else {})

    table.format = "tagged words"
    table.take(Row(number, split(line)) for number, line in lines if line.strip())


def split_intents(table: Table) -> None:
    """Give the intent a column of its own, and drop the BOS and EOS that stand around the words."""
    names = [name for name in table.names if not is_id_name(name)]
    if not 1 < len(names) < 5 or table.wanted.prose or by_name(names, ["intent"]):
        return
    sample = table.sample[:50]
    pairs = permutations(names, 2)
    found = (
        x for x in pairs if 2 * sum(_has_intent(cells, *x) for cells in sample) > len(table.texts(x[0])[:50])
    )
    if not (pair := next(found, None)):
        return
    text, tags = pair

    def split(row: Row) -> Row:
        words, row_tags = words_in(row.cells.get(text)), words_in(row.cells.get(tags))
        intent = "".join(row_tags[-1:])
        if _has_bos_and_eos(words):
            words, row_tags = words[1:-1], row_tags[1:] if len(row_tags) == len(words) else row_tags
        cells = {"text": " ".join(words), "tags": " ".join(row_tags[:-1]), "intent": intent}
        return Row(row.number, cells, error=row.error)

    table.format, table.names, table.delimiter = "ATIS", [], None
    table.take(map(split, table.rows))


def _has_bos_and_eos(words: list[str]) -> bool:
    return [word.strip("<>").upper() for word in words[:1] + words[-1:]] == ["BOS", "EOS"]


def _has_intent(cells: Cells, text: str, tags: str) -> bool:
    words, row_tags = words_in(cells.get(text)), words_in(cells.get(tags))
    if len(row_tags) < 2 or not (len(row_tags) == len(words) + 1 or _has_bos_and_eos(words)):
        return False
    return looks_tagged(["O", "B-", *row_tags[:-1]]) and not looks_tagged(["O", "B-", row_tags[-1]])
