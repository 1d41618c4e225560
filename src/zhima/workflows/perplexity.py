"""Scoring a language model on text."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from zhima.console import note, progress, warn
from zhima.corpus.documents import CorpusReading, Documents
from zhima.errors import DataError
from zhima.inference.likelihood import Likelihood
from zhima.inference.memory import token_budget
from zhima.inference.torch_backend import TorchBackend
from zhima.readers.decoding import Text
from zhima.readers.files import open_file
from zhima.readers.lines import PLAIN
from zhima.readers.reading import Reading, TextReading, Wanted
from zhima.readers.rows import read_table
from zhima.tasks.results import LanguageEvaluation
from zhima.tasks.task import check_numbers
from zhima.text.encoders import CorpusEncoder, Numbers, Rare
from zhima.text.sentences import CJK

_WORD = re.compile(rf"[{CJK}]|[^\s{CJK}]+")
_TO_LAST_WORD_END = re.compile(r".*\S(?=\s)", re.S)
_CHARACTERS_AT_ONCE = 1 << 16


def evaluate_text(model: TorchBackend, data: Any, reading: TextReading, stride: int | None) -> Any:
    """Compute a language model's loss and perplexity on a text."""
    likelihood = Likelihood(model)
    stride, encoder = likelihood.stride(stride), likelihood.encoder
    note(f"{model.name} has no task, so it is scored as a language model.")
    ids, rare, words = _tokenised(_chunks(_blocks(data, reading)), encoder)
    spans, at_once = likelihood.spans(len(ids), stride), token_budget(likelihood.backbone)
    nats, tokens, unknown = 0.0, 0, 0
    with progress("Scoring") as show:
        while words and (some := list(islice(spans, max(at_once // likelihood.window, 1)))):
            nats += likelihood.nats(ids, rare, some)
            for span in some:
                tokens += span.stop - span.new
                unknown += int(np.sum(encoder.classes(ids[span.new : span.stop]) == encoder.other))
            show(some[-1].stop / len(ids))
    if not tokens:
        raise DataError("There is too little text to score: it takes two tokens at the least.")
    loss, masked = float(check_numbers(np.array(nats / tokens))), likelihood.masked
    return LanguageEvaluation(
        task="masked-lm" if masked else "lm",
        tokens=tokens,
        words=words,
        window=likelihood.window,
        stride=stride,
        unknown=unknown / tokens,
        loss=loss,
        perplexity=None if masked else _exp(loss),
        word_perplexity=None if masked else _exp(loss * len(ids) / words),
    )


def _exp(nats: float) -> float | None:
    return math.exp(nats) if nats < math.log(sys.float_info.max) else None  # JSON has no infinity


def _blocks(data: Any, reading: TextReading) -> Iterator[str]:
    """Yield the text to score.

    A plain text file is read as written, as other tools score it. Anything else is read as pretraining reads
    it.
    """
    options = reading.model_dump()
    if isinstance(data, str | os.PathLike) and not os.path.isdir(os.path.expanduser(data)):  # noqa: PTH111, PTH112
        with open_file(os.fsdecode(data)) as file:
            table = read_table(file, Reading(**options), Wanted(prose=True, words=True))
            if table.format == PLAIN:
                for warning in table.warnings:
                    warn(warning)
                yield from (block.replace("\ufeff", "") for block in Text(file, table.encoding).blocks())
                return
        if os.fsdecode(data) == "-":
            raise DataError(f"it holds {table.format}. Give that as a file, or send plain text.", file.name)
    documents = Documents(data, CorpusReading(**options))
    documents.report(hint=False)
    yield from (paragraph.text + "\n" for paragraph in documents.paragraphs())


def _chunks(blocks: Iterable[str]) -> Iterator[str]:
    """Regroup the text into chunks that end at the end of a word.

    No token runs on into the space after a word, so the chunks have the same tokens as the whole.
    """
    text = ""
    for block in blocks:
        if len(text := text + block) >= _CHARACTERS_AT_ONCE:
            end = found.end() if (found := _TO_LAST_WORD_END.match(text)) else len(text)
            yield text[:end]
            text = text[end:]
    yield text


def _tokenised(pieces: Iterable[str], encoder: CorpusEncoder) -> tuple[Numbers, Rare, int]:
    ids, rare, words = bytearray(), bytearray(), 0
    for piece in pieces:
        numbers, spellings = encoder.store(encoder.encode([piece])[0][0], len(rare))
        ids += numbers.astype(encoder.dtype).tobytes()
        rare += spellings
        words += len(_WORD.findall(piece))
    return np.frombuffer(ids, encoder.dtype), np.frombuffer(rare, np.uint8), words
