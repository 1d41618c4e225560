"""A run's prepared corpus: all of it, or as much as there is time for."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from zhima.console import note, warn
from zhima.corpus.corpus import Corpus
from zhima.corpus.preparing import Preparation
from zhima.errors import DataError, SettingsError
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import Tokens
from zhima.storage.folder import manifest_of
from zhima.text.encoders import encoder_for
from zhima.text.tokenizer import Tokenizer
from zhima.trainer.group import Group
from zhima.trainer.run_folder import last_state, stored_settings
from zhima.trainer.schedule import Clock
from zhima.trainer.settings import Launch
from zhima.workflows.pretrain import defaults
from zhima.workflows.pretrain.plan import PretrainingPlan
from zhima.workflows.pretrain.vocabulary import bytes_to_learn_from, find_tokenizer

_RULES = 2
_FEWEST_TOKENS = 200
_BYTES_READ_A_MINUTE = 20_000_000  # a table of short rows takes a tenth of that minute
_TIMED_BYTES = 200_000
_TIME_TO_TOKENISE, _MOST_TIME_TO_TOKENISE = 0.2, 0.4  # of what is left


def preparation_for(plan: PretrainingPlan, tokenizer: Tokenizer) -> Preparation:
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
        counted=bytes_to_learn_from(plan) if recipe.masker and recipe.masker.finds_units else 0,
        end=encoder.end if recipe.examples.ends_documents else None,
        held=0 if settings.dev else max(settings.dev_tokens or 0, defaults.DEV_TOKENS),
        share=settings.sample or 1.0,
        paragraphs=settings.sample_paragraphs,
    )


def prepare(
    plan: PretrainingPlan, group: Group, clock: Clock, launch: Launch
) -> tuple[PretrainingPlan, Preparation]:
    """Choose the tokenizer, and how much of the corpus to use.

    Rank zero decides, and a resumed run keeps both.
    """
    begun, stored = group.on_rank_zero(lambda: _begun(launch))
    rules = stored.get("corpus_rules", 1) if stored else _RULES
    settings = plan.settings.model_copy(update={"corpus_rules": rules})
    if rules < _RULES:
        note("This run goes on with its corpus divided as it was when the run began.")
        plan.documents.follow_first_rules()
    if settings.minutes:
        plan.documents.read_through_at_most(int(max(settings.minutes, 0.2) * _BYTES_READ_A_MINUTE))
    tokenizer = group.on_rank_zero(lambda: find_tokenizer(plan, begun))
    preparation = preparation_for(plan, tokenizer)

    def settle() -> tuple[float, int | None]:
        if settings.minutes and not settings.sample:
            if stored.get("sample"):
                return stored["sample"], stored.get("sample_paragraphs")
            return _fit_to_time(preparation, clock)
        preparation.corpus()
        return preparation.share, preparation.paragraphs

    share, paragraphs = group.on_rank_zero(settle)
    if share < 1 or paragraphs:
        sample = f"{share:.2%} of it, evenly spread" if share < 1 else "its text"
        sample = f"the first {paragraphs:,} paragraphs of {sample}" if paragraphs else sample
        why = "There is no time" if settings.minutes and not settings.sample else "The settings say not"
        warn(f"{why} to tokenise all of {plan.documents.name}, so it is sampled: {sample}.")
    settings = settings.filled(sample=share, sample_paragraphs=paragraphs)
    return replace(plan, settings=settings), replace(preparation, share=share, paragraphs=paragraphs)


def _begun(launch: Launch) -> tuple[Path | None, dict[str, Any]]:
    """Return the state or finished model that `--resume` finds, if any, and the settings of its run."""
    if not launch.resume:
        return None, {}
    finished = launch.out if not launch.overwrite and manifest_of(launch.out) else None
    begun = last_state(launch.out) or finished
    return begun, stored_settings(launch.out) if begun else {}


def open_corpus(preparation: Preparation, group: Group) -> Corpus:
    corpus, name = preparation.corpus(), preparation.documents.name
    info = corpus.info
    if len(corpus) < _FEWEST_TOKENS:
        raise DataError(
            f"{name} is too small: it has {sum(info.tokens.values()):,} tokens, and pretraining needs at "
            f"least {_FEWEST_TOKENS} besides those held out. It takes hundreds of thousands to learn much."
        )
    if group.most(group.on_rank_zero(lambda: info.digest) != info.digest):
        raise DataError(f"{name} is not the same on every host.")
    note(
        f"{len(corpus):,} tokens in {info.documents:,} document{'s' * (info.documents > 1)}, with a "
        f"vocabulary of {preparation.encoder.size:,}"
        + (f"; {info.tokens['held']:,} more are held out." if preparation.held else ".")
    )
    return corpus


def _fit_to_time(preparation: Preparation, clock: Clock) -> tuple[float, int | None]:
    """Prepare as much as there is time for. Returns the share and the paragraphs that give it again."""
    documents = preparation.documents
    if preparation.cached() is None and documents.size > _TIMED_BYTES:
        some = list(documents.paragraphs(_TIMED_BYTES / documents.size))
        preparation.tokenise(some[:1])  # dictionaries load once
        began = time.monotonic()
        preparation.tokenise(some)
        seconds = (time.monotonic() - began) * documents.size / sum(len(x.text.encode()) for x in some)
        affordable = _TIME_TO_TOKENISE * max(clock.left, 1) / seconds
        if affordable < 1:  # rounded, so that a similar run finds it in the cache
            share = 2.0 ** math.floor(math.log2(max(affordable, _TIMED_BYTES / documents.size)))
            preparation = replace(preparation, share=share)
    info = preparation.corpus(clock.alarm(_MOST_TIME_TO_TOKENISE)).info
    return preparation.share, info.paragraphs if info.cut_short else None
