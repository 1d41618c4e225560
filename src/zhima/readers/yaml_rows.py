"""The rows of a YAML file, such as Rasa's training data."""

import re
from typing import Any

from zhima.readers.decoding import Text
from zhima.readers.groups import example_row, find_groups
from zhima.readers.json_rows import rows_of_object
from zhima.readers.table import TOO_DEEP, Table


def is_yaml(text: Text) -> bool:
    return text.file.suffix in (".yml", ".yaml") or bool(re.search(r"^nlu:\s*-", text.head, re.MULTILINE))


def read_yaml(table: Table, text: Text) -> None:
    whole = _load(table, "".join(text.blocks()).lstrip("\ufeff"))
    table.format, table.unit = "YAML", "item"
    if (examples := find_groups(table, whole)) is not None:
        return table.take(example_row(table, *numbered) for numbered in enumerate(examples, 1))
    rows = rows_of_object(table, whole) if isinstance(whole, dict) else whole
    if rows is None or isinstance(rows, str):
        raise table.unknown("it has no list of texts.")
    return table.take(table.row(*numbered) for numbered in enumerate(rows, 1))


def _load(table: Table, source: str) -> Any:
    """Parse YAML with every value as a string, so that the intents `yes` and `no` do not become booleans."""
    import yaml

    try:
        events = yaml.parse(source, yaml.BaseLoader) if re.search(r"[\s\[,]&\w", source) else ()
        for event in events:
            if isinstance(event, yaml.AliasEvent):  # a few of them can stand for billions of rows
                problem = (
                    "YAML's aliases are not read. Write the value out, or quote a text that starts with *."
                )
                raise table.error(problem, event.start_mark.line + 1)
        documents = list(yaml.load_all(source, yaml.BaseLoader))
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "a stray character")
        raise table.error(f"this is not valid YAML ({problem}).", mark and mark.line + 1) from None
    except RecursionError:
        raise table.error(TOO_DEEP) from None
    if len(documents) != 1:
        raise table.unknown(f"it has {len(documents)} YAML documents, and only one can be read.")
    return documents[0]
