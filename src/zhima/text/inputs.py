"""One input to a model. Python, JSON Lines and the command line all arrive at this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zhima.errors import DataError


@dataclass(frozen=True, slots=True)
class Input:
    text: str
    pair: str | None = None
    tokens: tuple[str, ...] | None = None  # words that the user split; `text` joins them with spaces
    choices: tuple[str, ...] | None = None

    @classmethod
    def of(cls, value: object) -> "Input":
        """From a string or a mapping. A question is `text`, and its context is `pair`."""
        if isinstance(value, Input):
            return value
        if isinstance(value, str):
            return cls(_text(value))
        if isinstance(value, Mapping):
            if "text" in value:
                pair, given = value.get("text_pair"), value.get("choices")
                # Other tasks ignore the key, whatever it holds.
                named = isinstance(given, list | tuple) and all(isinstance(choice, str) for choice in given)
                choices = _texts(given) if named else None
                return cls(_text(value["text"]), None if pair is None else _text(pair), choices=choices)
            if (tokens := _texts(value.get("tokens"))) is not None:
                return cls(" ".join(tokens), tokens=tokens)
            if "question" in value and "context" in value:
                return cls(_text(value["question"]), _text(value["context"]))
        raise DataError(
            "An input is a string, or an object with 'text' (and perhaps 'text_pair' or 'choices'), a list "
            f"of 'tokens', or 'question' and 'context'; not {value!r:.80}."
        )


def _texts(value: object) -> tuple[str, ...] | None:
    return tuple(map(_text, value)) if isinstance(value, Sequence) and not isinstance(value, str) else None


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise DataError(f"A text must be a string, not {value!r:.80}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise DataError(f"The text {value!a:.80} has a broken character at place {error.start}.") from None
    return value
