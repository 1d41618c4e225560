"""Marian's tokenizer: a SentencePiece model for each language, and one vocabulary for both."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_pb2 import SentencePieceText

from zhima.text.inputs import Input
from zhima.text.packed import Ragged
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids, Token, Tokenizer

SOURCE, TARGET, VOCABULARY = "source.spm", "target.spm", "vocab.json"
_LANGUAGE_CODE = re.compile(r">>.*?<<")  # it tells a multilingual model which language to write


class MarianTokenizer(SubwordTokenizer):
    """Tokenises with SentencePiece. `backend` only knows the vocabulary and the special tokens."""

    def __init__(
        self, source: bytes, target: bytes, vocabulary: dict[str, int], options: Mapping[str, Any]
    ) -> None:
        self.source, self.target = (SentencePieceProcessor(model_proto=x) for x in (source, target))
        self.vocabulary = vocabulary
        self.languages = {key: options.get(key) for key in ("source_lang", "target_lang")}
        backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
        backend.decoder = tokenizers.decoders.Metaspace()
        backend.add_special_tokens(["</s>", "<unk>", "<pad>"])
        backend.post_processor = tokenizers.processors.TemplateProcessing(
            single="$A </s>", pair="$A $B </s>", special_tokens=[("</s>", vocabulary["</s>"])]
        )
        super().__init__(backend, {"eos_token": "</s>"})

    def _ids(self, texts: list[str]) -> Ragged:
        return Ragged.of(self._cut(self.source, texts))

    def target_ids(self, texts: Sequence[str]) -> list[Ids]:
        return self._cut(self.target, texts)

    def _cut(self, model: SentencePieceProcessor, texts: Sequence[str]) -> list[Ids]:
        found = []
        for code, text in map(_without_code, texts):
            pieces = ([code] if code else []) + model.encode(text, out_type=str)
            found.append(np.array([self.vocabulary.get(x, self.unknown) for x in pieces], np.int32))
        return found

    def tokens(self, item: Input) -> list[list[Token]]:
        sides = []
        for code, text in (_without_code(x) for x in (item.text, item.pair) if x is not None):
            tokens, raw = [Token(code, 0, len(code))] if code else [], text.encode()
            found = SentencePieceText.FromString(self.source.encode(text, out_type="serialized_proto"))
            for piece in found.pieces:
                start = len(code) + len(raw[: piece.begin].decode())  # SentencePiece counts bytes
                tokens.append(Token(piece.piece, start, start + len(piece.surface)))
            sides.append(tokens)
        return sides

    locate = Tokenizer.locate

    def save(self, folder: Path, window: int, **options: object) -> None:
        (folder / SOURCE).write_bytes(self.source.serialized_model_proto())
        (folder / TARGET).write_bytes(self.target.serialized_model_proto())
        (folder / VOCABULARY).write_text(json.dumps(self.vocabulary), encoding="utf-8")
        config = {"tokenizer_class": "MarianTokenizer", "model_max_length": window, **self.languages}
        (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")


def _without_code(text: str) -> tuple[str, str]:
    code = _LANGUAGE_CODE.match(text)
    return (code[0], text[code.end() :]) if code else ("", text)
