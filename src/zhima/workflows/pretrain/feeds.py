"""The examples that a run trains on, and those that it scores."""

import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np

from zhima.console import note, warn
from zhima.corpus.corpus import Corpus
from zhima.corpus.documents import Documents
from zhima.corpus.preparing import Preparation
from zhima.errors import DataError
from zhima.objectives.builders import Sentences
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.feed import Feed
from zhima.text.encoders import CorpusEncoder
from zhima.text.windows import check_unknown
from zhima.workflows.pretrain.plan import PretrainingPlan

_PAIRS_TRIED, _RAREST_LABEL = 400, 0.2
_FEWEST_TARGETS, _MOST_UNKNOWN = 100, 0.4
_DEV_BYTES = 2_000_000  # of a larger dev file, unless more tokens are to be scored


def feed_for(plan: PretrainingPlan, corpus: Corpus, encoder: CorpusEncoder) -> Feed:
    """Build the feed of training examples. Warns of whatever in the recipe the corpus cannot give."""
    settings, recipe, info = plan.settings, plan.recipe, corpus.info
    source = CorpusView(corpus, encoder, settings.length, settings.batch_size)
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
        if not makes_fair_pairs(feed):
            warn(
                "The corpus has too few documents of several sentences to make fair pairs, so examples are "
                "single segments with no pair loss. If its lines belong together, --set documents=files."
            )
            return replace(feed, builder=Sentences())
        if info.documents == 1 and recipe.examples.mixes_documents:
            note("The corpus is one document, so a false next sentence comes from a distant part of it.")
    return feed


def makes_fair_pairs(feed: Feed) -> bool:
    """True if a trial draw of pairs gives both labels often enough."""
    trial, labels = replace(feed, seed=0), Counter[int | None]()
    for row in range(_PAIRS_TRIED):
        labels[trial.draw(row, 0).pair_label] += 1
        if min(labels[0], labels[1]) >= _RAREST_LABEL * _PAIRS_TRIED:
            return True
    return False


def held_out(
    plan: PretrainingPlan, feed: Feed, preparation: Preparation, dev: Documents | None, tokens: int
) -> tuple[list[Example], str]:
    """Return the examples to score (the same under any seed), and a digest of all that the run reads."""
    if dev:
        share = min(max(_DEV_BYTES, 16 * tokens) / dev.size, 1)
        corpus = replace(preparation, documents=dev, share=share, paragraphs=None).corpus()
        if dev.key == plan.documents.key or dev.paths & plan.documents.paths:
            warn("--dev is a part of the corpus too, so dev_loss will flatter the model.")
    else:
        corpus = Corpus(feed.source.corpus.folder, "held")
    source = replace(feed.source, corpus=corpus, lanes=1)
    held = replace(feed, source=source, seed=0).fixed(tokens) if len(corpus) > 1 else []
    if not any(len(example.targets) for example in held):
        raise DataError(
            f"{(dev or plan.documents).name} gives no target to score on. Add text, or another --dev."
        )
    labels = np.concatenate([example.labels for example in held])
    if len(labels) < _FEWEST_TARGETS:
        warn(f"The held-out text has only {len(labels)} targets, so dev_loss is rough. Give more with --dev.")
    other = np.mean(preparation.encoder.classes(corpus.ids[:tokens]) == preparation.encoder.other)
    if other > _MOST_UNKNOWN:
        warn(f"{other:.0%} of the held-out tokens are outside the vocabulary, so dev_loss says little.")
    read = feed.source.corpus.info.digest, corpus.info.digest, *preparation.terms
    return held, hashlib.sha256("\n".join(read).encode()).hexdigest()
