"""The tokenizer of every backbone that has a vocabulary."""

import json
from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer
from tokenizers.processors import TemplateProcessing

from zhima.text.inputs import Input, texts_of
from zhima.text.packed import Ragged, lengths_of
from zhima.text.tokenizer import Ids, Located, Special, Template, Token, Tokenizer

# The usual spellings of each role, for a tokenizer whose config does not name them.
USUAL_SPECIALS = {
    "unk_token": ("[UNK]", "<unk>"),
    "pad_token": ("[PAD]", "<pad>"),
    "cls_token": ("[CLS]", "<cls>", "<s>"),
    "sep_token": ("[SEP]", "<sep>", "</s>"),
    "mask_token": ("[MASK]", "<mask>"),
    "bos_token": (),
    "eos_token": ("<|endoftext|>",),
}
_TASK_TOKENS = "<|start|>", "<|delimiter|>", "<|classify|>"
_MOST_WORDS_CACHED, _LONGEST_WORD_CACHED = 100_000, 24  # about 15 MB


class SubwordTokenizer(Tokenizer):
    def __init__(self, backend: tokenizers.Tokenizer, named: Mapping[str, object] | None = None) -> None:
        # A stored tokenizer may cut or pad, and would do so silently.
        backend.no_truncation()
        backend.no_padding()
        self.backend = backend
        self.roles: dict[str, str] = {}
        for role, usual in USUAL_SPECIALS.items():
            given = (named or {}).get(role)
            for name in (given.get("content") if isinstance(given, dict) else given, *usual):
                if isinstance(name, str) and backend.token_to_id(name) is not None:
                    self.roles.setdefault(role, name)
        self.unknown, self.mask, self.end = map(self._id, ("unk_token", "mask_token", "eos_token"))
        self.filler = self._special(self.end or self.unknown or 0)
        self.spaces = tuple(i for i in map(backend.token_to_id, "▁Ġ") if i is not None)
        # Whether a written text loses its spaces before punctuation. A tokenizer of bytes is exact as it is.
        cleans = (named or {}).get("clean_up_tokenization_spaces")
        self.cleans_spaces = bool(cleans) and not isinstance(backend.model, tokenizers.models.BPE)
        self._find_templates()
        self._word_cache: dict[str, bytes] = {}

    def __len__(self) -> int:
        return int(max(self.backend.get_vocab().values())) + 1

    def split(self, inputs: Sequence[Input]) -> list[list[Ids]]:
        return _by_input(lambda texts, **_: self._ids(texts).sequences(), inputs)

    def split_texts(self, inputs: Sequence[Input]) -> Ragged:
        return self._ids(list(texts_of(inputs)))

    def target_ids(self, texts: Sequence[str]) -> list[Ids]:
        """Tokenise texts that a decoder is to write."""
        return self._ids(list(texts)).sequences()

    def _ids(self, texts: list[str]) -> Ragged:
        encoded = self._encode_by_word(texts) if self._stops_at_spaces else self._encode(texts)
        return Ragged(np.frombuffer(bytearray().join(encoded), np.int32), lengths_of(encoded) // 4)

    def _encode(self, texts: list[str]) -> list[bytes]:
        """Encode each text as the bytes of its int32 ids, which are quicker to join than arrays are."""
        encoded = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        return [array("i", x.ids).tobytes() for x in encoded]

    def _encode_by_word(self, texts: list[str]) -> list[bytes]:
        """Encode texts through a cache of words. Most words are repeats, so each is tokenised once."""
        if len(self._word_cache) > _MOST_WORDS_CACHED:
            self._word_cache = {}  # a new one, since another thread may be reading the old
        cache, join = self._word_cache, b"".join
        encoded, missed, cached = list[bytes](), dict[int, list[str]](), cache.__getitem__
        for text in texts:
            try:
                encoded.append(join(map(cached, words := text.split(" "))))
            except KeyError:
                missed[len(encoded)] = words
                encoded.append(b"")
        if missed:
            found = {word: cache.get(word) for word in set(chain.from_iterable(missed.values()))}
            new = [word for word, ids in found.items() if ids is None]
            for word, ids in zip(new, self._encode(new), strict=True):
                found[word] = ids
                if len(word) <= _LONGEST_WORD_CACHED:
                    cache[word] = ids
            for row, words in missed.items():
                encoded[row] = join(map(found.__getitem__, words))  # type: ignore[arg-type]
        return encoded

    @cached_property
    def _stops_at_spaces(self) -> bool:
        """True if words can be tokenised one by one, as in BERT, unless an added token has a space."""
        normalizer, added = self.backend.normalizer, self.backend.get_added_tokens_decoder().values()
        return (
            isinstance(normalizer, BertNormalizer)
            and isinstance(self.backend.pre_tokenizer, BertPreTokenizer)
            and not any(" " in normalizer.normalize_str(token.content) for token in added)
        )

    def locate(self, inputs: Sequence[Input]) -> list[list[Located]]:
        return [
            [Located(np.array(x.ids, np.int32), np.array(x.offsets, np.int64).reshape(-1, 2)) for x in sides]
            for sides in _by_input(self.backend.encode_batch, inputs)
        ]

    def tokens(self, item: Input) -> list[list[Token]]:
        return [
            [
                Token(self.backend.id_to_token(i), *span)
                for i, span in zip(side.ids, side.offsets, strict=True)
            ]
            for side in _by_input(self.backend.encode_batch, [item])[0]
        ]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.backend.decode(list(ids)))

    def add_task_tokens(self) -> None:
        """Add GPT-1's input transformation: start, A, delimiter, B, classify."""
        self.backend.add_special_tokens(list(_TASK_TOKENS))
        start, delimiter, classify = _TASK_TOKENS
        self.backend.post_processor = TemplateProcessing(
            single=[start, "$A", classify],
            pair=[start, "$A", delimiter, "$B", classify],
            special_tokens=[(name, self.backend.token_to_id(name)) for name in _TASK_TOKENS],
        )
        self._find_templates()
        self._word_cache = {}

    def save(self, folder: Path, window: int, **options: object) -> None:
        (folder / "tokenizer.json").write_text(self.backend.to_str(), encoding="utf-8")
        inputs = ["input_ids", "attention_mask"]
        if self.templates[1].specials and any(segment for _, segment in self.templates[1].parts):
            inputs.append("token_type_ids")
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": window,
            "model_input_names": inputs,
            # Other libraries pad their batches, and GPT has no token for that.
            "pad_token": self.roles.get("eos_token", self.roles.get("unk_token")),
            "clean_up_tokenization_spaces": self.cleans_spaces,
            **self.roles,
            **options,
        }
        (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")

    def _id(self, role: str) -> int | None:
        return self.backend.token_to_id(self.roles[role]) if role in self.roles else None

    def _special(self, token: int) -> Special:
        return Special(self.backend.id_to_token(token), np.array([token], np.int32))

    def _find_templates(self) -> None:
        """Infer the templates by running the post-processor on an example, which works for every kind."""

        def template(*texts: str) -> Template:
            sides = [self.backend.encode(text, add_special_tokens=False) for text in texts]
            encoded = self.backend.post_process(*sides)
            parts: list[tuple[Special | int, int]] = []
            side = left = 0
            marks = zip(encoded.ids, encoded.type_ids, encoded.special_tokens_mask, strict=True)
            for token, segment, special in marks:
                if special:
                    parts.append((self._special(token), segment))
                    continue
                if not left:
                    parts.append((side, segment))
                    left, side = len(sides[side].ids), side + 1
                left -= 1
            return Template(tuple(parts))

        # A vocabulary with no unknown token drops what it lacks, so the example is taken from it.
        example = "a " + " ".join(self.backend.id_to_token(i) or "" for i in range(8))
        self.templates = template(example), template(example, example)


def _by_input(encode: Callable[..., Any], inputs: Sequence[Input]) -> list[list[Any]]:
    """Encode all the texts at once, and group the results by input: one side, or two for a pair."""
    texts = [text for item in inputs for text in (item.text, item.pair) if text is not None]
    encoded = iter(encode(texts, add_special_tokens=False))
    return [[next(encoded)] if item.pair is None else [next(encoded), next(encoded)] for item in inputs]
