"""ELMo's tokenizer: whole words, spelled out. Reading them needs no vocabulary."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from zhima.text.characters import SENTENCE_END, spell
from zhima.text.inputs import Input
from zhima.text.spread import Spread
from zhima.text.tokenizer import Ids, Special, Template, Token, Tokenizer

WORDS = "words.json"
_OTHER = "<UNK>"
_CJK = "\u3000-\u303f\u3400-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003134f"
_CHUNK = re.compile(rf"(?!\s)[{_CJK}]|[^\s{_CJK}]+")
_OPENING, _CLOSING = '"([{“‘', '")]}”’,;:!?.'


class WordTokenizer(Tokenizer):
    """Splits at spaces, peels punctuation off a word's ends, and takes Chinese a character at a time."""

    def __init__(self, slots: int, words: Sequence[str] = ()) -> None:
        self.slots = slots
        self.words = words  # what pretraining's softmax predicts, if there is one
        between = Special(SENTENCE_END, spell([SENTENCE_END], slots))
        self.templates = Template(((0, 0),)), Template(((0, 0), (between, 0), (1, 1)))

    def split(self, inputs: Sequence[Input]) -> list[list[Ids]]:
        return [[spell([t.text for t in side], self.slots) for side in self.tokens(item)] for item in inputs]

    def tokens(self, item: Input) -> list[list[Token]]:
        if item.tokens is None:
            return [list(_words(text)) for text in (item.text, item.pair) if text is not None]
        tokens, start = [], 0
        for word in item.tokens:
            tokens.append(Token(word, start, start + len(word)))
            start += len(word) + 1
        return [tokens]

    def save(self, folder: Path, window: int, **options: object) -> None:
        """Write the vocabulary, if there is one. The backbone's config has the number of slots."""
        if self.words:
            (folder / WORDS).write_text(json.dumps(list(self.words), ensure_ascii=False), encoding="utf-8")

    @classmethod
    def learn(cls, slots: int, documents: Iterable[str], size: int) -> Self:
        """Learn a vocabulary: a class for unknown words, then the commonest that many documents share.

        A lone character gives nothing away, so it need only come twice.
        """
        spread = Spread(documents)
        shared = spread.shared(lambda texts: ([token.text for token in _words(text)] for text in texts))
        shared.discard(_OTHER)
        counts = Counter(token.text for text in spread.sentences for token in _words(text))
        common = [word for word, n in counts.most_common() if word in shared or (len(word) == 1 and n > 1)]
        return cls(slots, [_OTHER, *common[: size - 1]])


def _words(text: str) -> Iterator[Token]:
    for chunk in _CHUNK.finditer(text):
        word = chunk[0].lstrip(_OPENING).rstrip(_CLOSING)
        start = chunk.end() - len(chunk[0].lstrip(_OPENING))
        if not word:  # all punctuation, such as "..."
            start, word = chunk.start(), chunk[0]
        elif "." in word and text.startswith(".", start + len(word)):  # "U.S." keeps its last stop
            word += "."
        end = start + len(word)
        yield from (Token(text[i], i, i + 1) for i in range(chunk.start(), start))
        yield Token(word, start, end)
        yield from (Token(text[i], i, i + 1) for i in range(end, chunk.end()))
