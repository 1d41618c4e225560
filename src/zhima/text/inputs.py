"""One input to a model. Python, JSON Lines and the command line all arrive at this."""

import unicodedata
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, filterfalse
from numbers import Real
from typing import Any

from zhima.errors import DataError

# A tokenizer holds hundreds of bytes for each character, and aborts the process if it cannot have them.
LONGEST_INPUT = 2_000_000  # characters
_INPUTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 2_000_000


@dataclass(frozen=True, slots=True)
class Input:
    text: str
    pair: str | None = None
    tokens: tuple[str, ...] | None = None  # words that the user split; `text` joins them with spaces
    choices: tuple[str, ...] | None = None

    @property
    def characters(self) -> int:
        """The input's length as a model reads it, with the text repeated before each choice."""
        once = len(self.text) + len(self.pair or "")
        if not self.choices:
            return once
        return once + len(self.text) * (len(self.choices) - 1) + sum(map(len, self.choices))

    @classmethod
    def of(cls, value: object) -> "Input":
        """Make an input from a string or a mapping. A question is `text`, and its context is `pair`."""
        item = cls._of(value)
        if item.characters > LONGEST_INPUT:
            raise DataError(
                f"The input {item.text[:30]!r} has {item.characters:,} characters, and the limit is "
                f"{LONGEST_INPUT:,}. Divide it into several, or shorten it."
            )
        return item

    @classmethod
    def of_words(cls, words: Sequence[str]) -> "Input":
        return cls(" ".join(words), tokens=tuple(words))

    @classmethod
    def _of(cls, value: object) -> "Input":
        if isinstance(value, Input):
            return value
        if isinstance(value, str):
            return cls(checked_text(value))
        if isinstance(value, Mapping):
            if "text" in value:
                pair, given = value.get("text_pair"), value.get("choices")
                # Other tasks ignore the key, whatever it holds.
                named = isinstance(given, list | tuple) and all(isinstance(choice, str) for choice in given)
                choices = _texts(given) if named else None
                return cls(_field(value["text"]), None if is_null(pair) else _field(pair), choices=choices)
            if (tokens := _texts(value.get("tokens"))) is not None:
                return cls.of_words(tokens)
            if "question" in value and "context" in value:
                return cls(_field(value["question"]), _field(value["context"]))
        raise DataError(
            "An input is a string, or an object with 'text' (and perhaps 'text_pair' or 'choices'), a list "
            f"of 'tokens', or 'question' and 'context'; not {value!r:.80}."
        )


@dataclass(frozen=True)
class PlainTexts(Sequence[Input]):
    """Inputs that are strings and no more. Making an `Input` of each would slow a static model by a fifth."""

    texts: Sequence[str]

    @classmethod
    def of(cls, values: Sequence[Any]) -> "PlainTexts | None":
        """Wrap the values. Returns None if any is no string, or is one that `Input.of` refuses."""
        if set(map(type, values)) != {str} or max(map(len, values)) > LONGEST_INPUT:
            return None
        try:
            deque(map(str.encode, filterfalse(str.isascii, values)), maxlen=0)
        except UnicodeEncodeError:
            return None
        return cls(values)

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Input]:
        return map(Input, self.texts)

    def __getitem__(self, index: Any) -> Any:
        return PlainTexts(self.texts[index]) if isinstance(index, slice) else Input(self.texts[index])


def texts_of(inputs: Sequence[Input]) -> Sequence[str]:
    return inputs.texts if isinstance(inputs, PlainTexts) else [item.text for item in inputs]


def portions(inputs: Sequence[Input]) -> Iterator[Sequence[Input]]:
    """Yield the inputs in order, as many at a time as a tokenizer can hold."""
    start = 0
    while some := inputs[start : start + _INPUTS_AT_ONCE]:
        sizes = list(map(len, some.texts) if isinstance(some, PlainTexts) else (x.characters for x in some))
        if sum(sizes) > _CHARACTERS_AT_ONCE:
            some = some[: max(bisect_right(list(accumulate(sizes)), _CHARACTERS_AT_ONCE), 1)]
        yield some
        start += len(some)


def has_pairs(inputs: Sequence[Input]) -> bool:
    return not isinstance(inputs, PlainTexts) and any(item.pair is not None for item in inputs)


def is_null(value: object) -> bool:
    """True for None, NaN, or the NA or NaT of pandas, which need not be installed."""
    if isinstance(value, Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_empty_text(text: str) -> bool:
    """True if a text has only spaces and invisible characters."""
    return all(c.isspace() or unicodedata.category(c) in ("Cc", "Cf") for c in text)


def _field(value: object) -> str:
    """Convert a field to text. As in a file, a null is an empty text and a number is its digits."""
    if is_null(value):
        return ""
    if isinstance(value, float) and value.is_integer():  # pandas makes floats of a column with a gap
        value = int(value)
    return checked_text(str(value) if isinstance(value, Real) else value)


def _texts(value: object) -> tuple[str, ...] | None:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(map(checked_text, value))
    return None


def checked_text(value: object) -> str:
    if not isinstance(value, str):
        raise DataError(f"A text must be a string, not {value!r:.80}.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        problem = f"The text {value!a:.80} has a broken character at place {error.start}."
        raise DataError(f"{problem} If it is from a file, check that file's --encoding.") from None
    return value
