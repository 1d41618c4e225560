"""Chats in OpenAI's layout, ShareGPT's or Gemini's: the user's turn is a text, and the reply its label."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from zhima.readers.cells import structured
from zhima.readers.names import by_name, is_label_name, is_text_name
from zhima.readers.spans import first_of, records_in
from zhima.readers.table import Cells, Row, Table
from zhima.readers.verdicts import NOT_YET, Item

_USERS, _ASSISTANTS = ("user", "human"), ("assistant", "gpt", "model", "bot", "chatbot")
_CONTENT_KEYS = "content", "value", "parts"
_OWN_LABELS = "label", "labels", "intent", "标签", "意图"  # a `category` is more often the chat's source
_AROUND_REPLY = re.compile(r"\A\s*(<think>.*?</think>\s*)?(```(json)?)?|```\s*\Z", re.DOTALL)


def is_chat(cells: Cells) -> bool:
    """True if a row has a chat's turns, and no text and label columns of its own."""
    has_text = any(is_text_name(name) and isinstance(cell, str) for name, cell in cells.items())
    return not (has_text and any(map(is_label_name, cells))) and bool(_exchanges(cells))


def read_chat(cells: Cells) -> Item:
    """Read the last exchange, or all that the user said if the whole chat has a label."""
    exchanges = _exchanges(cells) or [("", "")]
    if given := by_name(cells, _OWN_LABELS):
        return Item({"text": "\n".join(text for text, _ in exchanges)}, {given: cells[given]})
    text, reply = exchanges[-1]
    fields = {"text": text} | {name: cell for name, cell in cells.items() if is_label_name(name)}
    if isinstance(answer := structured(reply), Mapping):
        named = {key: x for key, x in answer.items() if isinstance(key, str) and is_label_name(key)}
        return Item(fields, named or {"entities": answer})
    return Item(fields, {"label": answer}, "" if reply else NOT_YET, submitted=True, several=answer == [])


def split_exchanges(table: Table) -> None:
    """Give a row to each earlier exchange that has a label.

    One that other chats repeat is a few-shot example in the prompt, and is left out.
    """
    if (
        not table.wanted.labels
        or by_name(table.names, _OWN_LABELS)
        or not any(map(is_chat, table.sample[:5]))
    ):
        return
    chats = [(row, _exchanges(row.cells)) for row in table.rows]
    labels = {exchanges[-1][1] for _, exchanges in chats if exchanges} - {""}
    uses = Counter(exchange for _, exchanges in chats for exchange in exchanges)

    def rows() -> Iterator[Row]:
        for row, exchanges in chats:
            for text, reply in exchanges[:-1]:
                if reply in labels and uses[text, reply] == 1:
                    turns = [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]
                    yield Row(row.number, {"messages": turns})
            yield row

    table.take(rows())


def _exchanges(cells: Cells) -> list[tuple[str, str]]:
    """List each of the user's turns with its reply. The turns may be in any lists, or be the row itself."""
    exchanges: list[tuple[str, str]] = []
    for listed in [list(cells.values())] if "1" in cells else cells.values():
        for record in records_in(listed):
            turn = {str(key).lower(): x for key, x in record.items()}
            role, content = str(first_of(turn, ("role", "from"))).lower(), first_of(turn, _CONTENT_KEYS)
            if not isinstance(content, str):
                content = "\n".join(str(part.get("text") or "") for part in records_in(content))
            if role in _USERS:
                exchanges.append((content, ""))
            elif role in _ASSISTANTS and exchanges:
                exchanges[-1] = exchanges[-1][0], _AROUND_REPLY.sub("", content).strip()
    return exchanges
