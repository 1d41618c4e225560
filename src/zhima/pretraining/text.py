"""From a plan's documents to its tokenizer, its prepared corpus and its feed of examples."""

import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from zhima.checkpoints.source import Folder, find
from zhima.checkpoints.tokenizer_files import read_tokenizer
from zhima.console import listed, note, warn
from zhima.data import cache
from zhima.data.corpus import CORPUS_VERSION, Corpus
from zhima.data.preparing import Preparation, sample_of
from zhima.errors import ModelError, SettingsError
from zhima.nn.elmo import ElmoConfig
from zhima.objectives.builders import Sentences
from zhima.objectives.example import Source
from zhima.objectives.feed import Feed
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import Tokens
from zhima.pretraining.plan import Plan
from zhima.text.encoders import Encoder, encoder_for
from zhima.text.learning import Vocabulary, learn_tokenizer
from zhima.text.tokenizer import Tokenizer
from zhima.text.windows import check_unknown
from zhima.text.words import WORDS, WordTokenizer
from zhima.training.schedule import Clock

_MOST_LEARNED, _LEARNED_A_MINUTE = 8_000_000, 1_500_000  # bytes to learn a vocabulary or collocations from
_WORDS_OF_A_BARE_ELMO = 50_000
_TIMED_BYTES = 200_000
_TIME_TO_TOKENISE, _MOST_TIME_TO_TOKENISE = 0.2, 0.4  # of what is left
_PAIRS_TRIED, _RAREST_LABEL = 400, 0.2


def find_tokenizer(plan: Plan, state: Path | None = None) -> Tokenizer:
    """The base model's, that of the `state` being resumed, or one learned from the corpus."""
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
        texts = sample_of(plan.documents, _bytes_to_learn_from(plan))
        learned = (
            WordTokenizer.learn(slots, texts, size)
            if kind == "words"
            else learn_tokenizer(cast(Vocabulary, kind), texts, size)
        )
        learned.save(partial, settings.length)
        return folder

    folder = cache.entry(
        "tokenizer", CORPUS_VERSION, plan.documents.key, kind, size, _bytes_to_learn_from(plan)
    )
    with cache.holding(folder):
        for made in (state, folder) if state else (folder,):
            with suppress(ModelError):
                return read(made)
        return read(cache.make(folder, learn))


def preparation_for(plan: Plan, tokenizer: Tokenizer) -> Preparation:
    settings, recipe, encoder = plan.settings, plan.recipe, encoder_for(tokenizer)
    if isinstance(recipe.objective, MaskedLm) and encoder.mask is None:
        raise SettingsError(
            f"The recipe {recipe.name} needs a tokenizer with a mask token, and this has none."
        )
    if settings.terms and (recipe.masker is None or isinstance(recipe.masker, Tokens)):
        warn(f"--terms does not change what {recipe.name} hides. The recipe ernie hides each term whole.")
    return Preparation(
        plan.documents,
        encoder,
        plan.terms,
        counted=_bytes_to_learn_from(plan) if recipe.masker and recipe.masker.finds_units else 0,
        end=encoder.end if recipe.examples.ends_documents else None,
        held=0 if settings.dev else settings.dev_tokens,
        share=settings.sample or 1.0,
        paragraphs=settings.sample_paragraphs,
    )


def fit_to_time(preparation: Preparation, clock: Clock) -> tuple[float, int | None]:
    """Prepare as much as there is time for. Returns the share and the paragraphs that give it again."""
    documents = preparation.documents
    if preparation.cached() is None and documents.size > _TIMED_BYTES:
        some = list(documents.paragraphs(_TIMED_BYTES / documents.size))
        preparation.tokenise(some[:1])  # dictionaries load once
        began = time.monotonic()
        preparation.tokenise(some)
        seconds = (time.monotonic() - began) * documents.size / sum(len(x.text.encode()) for x in some)
        affordable = _TIME_TO_TOKENISE * max(clock.left, 1) / seconds
        if affordable < 1:  # rounded, so that a like run finds it in the cache
            share = 2.0 ** math.floor(math.log2(max(affordable, _TIMED_BYTES / documents.size)))
            preparation = replace(preparation, share=share)
    info = preparation.corpus(clock.alarm(_MOST_TIME_TO_TOKENISE)).info
    return preparation.share, info.paragraphs if info.cut_short else None


def feed_for(plan: Plan, corpus: Corpus, encoder: Encoder) -> Feed:
    """Warns of whatever in the recipe the corpus cannot give."""
    settings, recipe, info = plan.settings, plan.recipe, corpus.info
    source = Source(corpus, encoder, settings.length, settings.batch_size)
    feed = Feed(source, recipe.examples, recipe.masker, recipe.objective, settings.seed)
    check_unknown(info.unknown, sum(info.tokens.values()))
    for stage, _ in feed.stages:
        if not {"phrase": info.in_phrases, "entity": info.in_entities}.get(stage, True):
            remedy = (
                f"None of the terms in {settings.terms} occurs."
                if settings.terms
                else "List some in --terms."
            )
            warn(f"The corpus has no unit for the {stage} stage, which will hide smaller ones. {remedy}")
    if recipe.examples.labels_pairs:
        trial = replace(feed, seed=0)
        labels = Counter(trial.draw(row, 0).pair_label for row in range(_PAIRS_TRIED))
        if min(labels[0], labels[1]) < _RAREST_LABEL * _PAIRS_TRIED:
            warn(
                "The corpus has too few documents of several sentences to make fair pairs, so examples are "
                "single segments with no pair loss. If its lines belong together, --set documents=files."
            )
            return replace(feed, builder=Sentences())
        if info.documents == 1 and recipe.examples.mixes_documents:
            note("The corpus is one document, so a false next sentence comes from a distant part of it.")
    return feed


def _bytes_to_learn_from(plan: Plan) -> int:
    affordable = max(plan.settings.minutes or math.inf, 0.2) * _LEARNED_A_MINUTE
    return int(min(affordable, _MOST_LEARNED, plan.documents.size))
