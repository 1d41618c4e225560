"""A run's tokenizer."""

import math
from contextlib import suppress
from pathlib import Path
from typing import cast, get_args

from zhima.checkpoints.source import Folder, find
from zhima.checkpoints.tokenizer_files import read_tokenizer
from zhima.console import listed
from zhima.corpus import cache
from zhima.corpus.corpus import CORPUS_VERSION
from zhima.corpus.preparing import documents_of
from zhima.errors import ModelError, SettingsError
from zhima.nn.elmo import ElmoConfig
from zhima.text.learning import Vocabulary, learn_tokenizer
from zhima.text.tokenizer import Tokenizer
from zhima.text.words import WORDS, WordTokenizer
from zhima.workflows.pretrain.plan import PretrainingPlan

_MOST_LEARNED, _LEARNED_A_MINUTE = 8_000_000, 1_500_000  # bytes to learn a vocabulary or collocations from
_WORDS_OF_A_BARE_ELMO = 50_000


def find_tokenizer(plan: PretrainingPlan, state: Path | None = None) -> Tokenizer:
    """Return the base model's tokenizer, that of the resumed `state`, or one learned from the corpus."""
    settings, base = plan.settings, plan.base.tokenizer if plan.base else None
    if base is not None and not (isinstance(base, WordTokenizer) and not base.words):
        return base
    config = plan.base.network.backbone.config if plan.base else plan.new_config(1)
    slots = config.characters if isinstance(config, ElmoConfig) else 0
    kind, size = settings.tokenizer or "words", settings.vocab_size or _WORDS_OF_A_BARE_ELMO

    if kind != "words" and kind not in get_args(Vocabulary):
        if "/" not in kind and not Path(kind).expanduser().is_dir():
            raise SettingsError(
                f"tokenizer is a model or one of {listed(get_args(Vocabulary), 9)}, not '{kind}'."
            )
        lender = find(kind)
        return read_tokenizer(lender, lender.json("config.json").get("model_type", ""))

    def read(folder: Path) -> Tokenizer:
        source = Folder(folder)
        if slots and not source.file(WORDS):
            raise source.lacks(WORDS)
        return WordTokenizer(slots, source.json(WORDS, list)) if slots else read_tokenizer(source, "")

    def learn(partial: Path) -> Path:
        texts = documents_of(plan.documents, bytes_to_learn_from(plan))
        learned = (
            WordTokenizer.learn(slots, texts, size)
            if kind == "words"
            else learn_tokenizer(cast(Vocabulary, kind), texts, size)
        )
        learned.save(partial, settings.length)
        return folder

    folder = cache.entry(
        "tokenizer", CORPUS_VERSION, plan.documents.key, kind, size, bytes_to_learn_from(plan)
    )
    with cache.locked(folder, plan.documents.audience):
        for made in (state, folder) if state else (folder,):
            with suppress(ModelError):
                return read(made)
        return read(cache.make(folder, plan.documents.audience, learn))


def bytes_to_learn_from(plan: PretrainingPlan) -> int:
    affordable = max(plan.settings.minutes or math.inf, 0.2) * _LEARNED_A_MINUTE
    return int(min(affordable, _MOST_LEARNED, plan.documents.size))
