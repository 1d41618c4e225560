"""Rewording messages for Python: they are written with the command line's flags, which become keywords."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCHES = {
    "allow-no-answer": "no_answer=True",
    "always-answer": "no_answer=False",
    "class-weights": "class_weights=True",
    "embedding": "embedding=True",
    "header": "header=True",
    "int8": "int8=True",
    "no-header": "header=False",
    "overwrite": "overwrite=True",
    "recompute": "recompute=True",
    "resume": "resume=True",
    "shard": "shard=True",
}
# Each of these is the keyword of its name. Any other `--word` is the user's own, or has no keyword.
_TAKE_A_VALUE = re.compile(
    "batch-size|config|count|data|dev|dev-target|device|encoding|epochs|label-column|labels|layers|length|lr|"
    "max-drop|max-error|max-new-tokens|minus-one|minutes|model|out|pair-column|recipe|report|seed|seeds|"
    "sheet|size|steps|stride|student|target|task|task-data|task-test|terms|text-column|threads|"
    "threshold|top-k|truncate|unlabelled"
)
# The words that are a flag's value, and not the rest of the sentence.
_CHOICES = {
    "device": "cpu",
    "encoding": "utf-8",
    "minus-one": "class|unlabelled",
    "student": "static",
    "task": "classify|multilabel|regress|tag|qa|choice|translate",
    "text-column": "whole-line",
}
_AS_WRITTEN = r"\d+(?:\.\d+)?|N|FILE|DIR"  # a number or a placeholder
# Where Python does it in another way.
_PHRASES = {
    "Repeat --text-column": "Give text_column= a list",
    "--text-column (repeat it to join columns)": "text_column= (a list joins columns)",
    "--recipe or --config, once for each": "recipes= or configs=",
    "--resume to the same command": "resume=True to the same call",
    "--overwrite it": "replace it with overwrite=True",
}

_QUOTED = r"""`[^`\n]*`|(?<!\w)'.*?'(?!\w)|(?<!\w)".*?"(?!\w)"""  # a shell command, or the user's words
_PART = re.compile(
    rf"(?P<quoted>{_QUOTED})|(?<![^\s(])(?:(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})"
    r"|--set (?P<key>[a-z_.]+)=(?P<setting>[\w-]+)"
    r"|--(?P<flag>[a-z][a-z0-9-]*))(?=[.,:;?)]*(?:\s|\Z))"
)
_WORDS_AROUND = 4  # how many words on each side of a flag are tried as part of a path

_keeps_flags = False  # not a context variable, since the server's threads must see it too


@contextmanager
def flag_wording() -> Iterator[None]:
    """Leave messages as they are written, while a command runs."""
    global _keeps_flags  # noqa: PLW0603
    before, _keeps_flags = _keeps_flags, True
    try:
        yield
    finally:
        _keeps_flags = before


def worded(message: str) -> str:
    """Reword a message as its reader would type it: `--task tag` is `task="tag"` in Python."""
    if _keeps_flags or "--" not in message:
        return message
    parts, done = [], 0
    while found := _PART.search(message, done):
        keyword, end = _translated(found)
        parts += [message[done : found.start()], keyword]
        done = end
    return "".join([*parts, message[done:]])


def _translated(found: re.Match[str]) -> tuple[str, int]:
    """Return what replaces a matched part of a message, and where that part ends, with its value."""
    flag, end = found["flag"], found.end()
    if found["quoted"] or _is_in_a_path(found):
        return found[0], end
    if found["phrase"]:
        return _PHRASES[found["phrase"]], end
    if found["key"]:
        table, _, key = found["key"].partition(".")
        value = found["setting"] if re.fullmatch(_AS_WRITTEN, found["setting"]) else f'"{found["setting"]}"'
        return f'{table}={{"{key}": {value}}}' if key else f"{table}={value}", end
    if not _TAKE_A_VALUE.fullmatch(flag):
        return _SWITCHES.get(flag, found[0]), end
    value, length = _value(flag, found.string[: found.start()], found.string[end:])
    return f"{flag.replace('-', '_')}={value}", end + length


def _value(flag: str, before: str, after: str) -> tuple[str, int]:
    """Return a flag's value as Python, and how many characters it takes up. There may be none."""
    if (column := re.fullmatch(r" (.+)\.", after)) and f"'{column[1]}'" in before:
        return f'"{column[1]}"', column.end(1)  # as in "If 'topic' is, pass --label-column topic."
    if after.startswith(" '"):
        return "", 1  # a quoted value is Python already
    if plain := re.match(rf" ({_AS_WRITTEN})\b", after):
        return plain[1], plain.end()
    if flag in _CHOICES and (choice := re.match(rf" ({_CHOICES[flag]})\b", after)):
        return f'"{choice[1]}"', choice.end()
    return "", 0


def _is_in_a_path(found: re.Match[str]) -> bool:
    """True if the matched flag is part of an existing path.

    Paths are not quoted, so only the disk can tell that `old --model runs` is a folder.
    """
    before, after = found.string[: found.start()].split(" "), found.string[found.end() :].split(" ")
    spans = (
        " ".join(before[-left:]) + found[0] + " ".join(after[:right])
        for left in range(1, _WORDS_AROUND + 2)
        for right in range(1, _WORDS_AROUND + 2)
    )
    return any(os.path.lexists(span.rstrip(".,:;")) for span in spans)
