"""One input to a model. Python, JSON Lines and the command line all arrive at this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zhima.errors import DataError


@dataclass(frozen=True, slots=True)
class Input:
    text: str
    pair: str | None = None
    tokens: tuple[str, ...] | None = None  # words that the user split; `text` joins them with spaces

    @classmethod
    def of(cls, value: object) -> "Input":
        """From a string, or a mapping with `text` and perhaps `text_pair`, or with `tokens`."""
        if isinstance(value, Input):
            return value
        if isinstance(value, str):
            return cls(_text(value))
        if isinstance(value, Mapping):
            if "text" in value:
                pair = value.get("text_pair")
                return cls(_text(value["text"]), None if pair is None else _text(pair))
            words = value.get("tokens")
            if isinstance(words, Sequence) and not isinstance(words, str):
                tokens = tuple(map(_text, words))
                return cls(" ".join(tokens), tokens=tokens)
        raise DataError(
            "An input is a string, or an object with 'text' (and perhaps 'text_pair') or a list of 'tokens', "
            f"not {value!r:.80}."
        )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise DataError(f"A text must be a string, not {value!r:.80}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise DataError(f"The text {value!a:.80} has a broken character at place {error.start}.") from None
    return value
