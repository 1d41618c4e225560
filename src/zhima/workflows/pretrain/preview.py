"""What a recipe feeds the model, from the code that feeds it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zhima.console import listed, note
from zhima.corpus.corpus import Corpus
from zhima.errors import DataError, SettingsError
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.masked import MaskedLm
from zhima.text.encoders import CorpusEncoder
from zhima.text.marks import SPECIAL, Level
from zhima.workflows.pretrain.corpus import preparation_for
from zhima.workflows.pretrain.feeds import feed_for
from zhima.workflows.pretrain.plan import PretrainingPlan
from zhima.workflows.pretrain.vocabulary import find_tokenizer

_BYTES = 2_000_000
_MEASURED = 500


def preview(plan: PretrainingPlan, count: int, stage: str | None) -> dict[str, Any]:
    names = [name for name, _ in plan.recipe.masker.by_stage()] if plan.recipe.masker else [""]
    if stage is not None and stage not in names:
        has = f"the stages {listed(names)}" if names[-1] else "no stages"
        raise SettingsError(f"There is no stage '{stage}': {plan.recipe.name} has {has}.")
    chosen = len(names) - 1 if stage is None else names.index(stage)
    if names[chosen] in ("phrase", "entity") and not plan.terms:
        note("With no --terms, phrases and entities are guessed by rules.")

    feed = feed_for(plan, *sample_for(plan))
    examples = [feed.draw(row, chosen) for row in range(max(count, _MEASURED))]
    return {
        "recipe": plan.recipe.name,
        "stage": names[chosen] or None,
        "examples": [_described(example, feed.source) for example in examples[:count]],
        "pair_labels": list(feed.builder.label_names()),
        "measured_on": len(examples),
        "rates": _rates(examples, feed.source, isinstance(feed.objective, MaskedLm), feed.masker is not None),
    }


def sample_for(plan: PretrainingPlan) -> tuple[Corpus, CorpusEncoder]:
    """Prepare enough of the corpus to look at."""
    preparation = preparation_for(plan, find_tokenizer(plan))
    share = min(_BYTES / plan.documents.size, preparation.share)
    if share < preparation.share:
        note(f"Looking at {share:.1%} of the corpus, evenly spread.")
    corpus = replace(preparation, held=0, share=share).corpus()
    if not len(corpus):
        raise DataError(f"The tokenizer finds no token in {plan.documents.name}.")
    return corpus, preparation.encoder


def _described(example: Example, source: CorpusView) -> dict[str, Any]:
    names, rare = source.encoder.names, source.corpus.rare
    shown = {
        "tokens": names(example.text.ids, rare),
        "inputs": names(example.fed, rare),
        "targets": example.targets.tolist(),
        "pair_label": example.pair_label,
        "segments": example.segments.tolist(),
    }
    if len(example.ranks):
        shown |= {"ranks": example.ranks.tolist(), "backward": example.backward}
    return shown


def _rates(examples: Sequence[Example], source: CorpusView, replaces: bool, masks: bool) -> dict[str, float]:
    seen: Counter[str] = Counter()
    for x in examples:
        fed, opens = x.fed[x.targets], np.diff(x.targets, prepend=-2) > 1
        seen.update(
            tokens=int(np.count_nonzero(x.text.marks & SPECIAL == 0)),
            targets=len(fed),
            masked=int(np.count_nonzero(fed == source.encoder.mask)),
            kept=int(np.count_nonzero(fed == x.text.ids[x.targets])),
            runs=int(opens.sum()),
            words=int((opens | np.isin(x.targets, x.text.starts(Level.WORD))).sum()),
            pairs=int(x.pair_label is not None),
            ones=int(x.pair_label == 1),
        )
    targets = max(seen["targets"], 1)
    rates = {"targets": min(seen["targets"] / seen["tokens"], 1)}
    if replaces:
        changed = seen["targets"] - seen["masked"] - seen["kept"]
        rates |= {
            "masked": seen["masked"] / targets,
            "random": changed / targets,
            "kept": seen["kept"] / targets,
        }
    if masks:
        rates["words_in_a_run"] = seen["words"] / max(seen["runs"], 1)
    return rates | ({"pair_label_1": seen["ones"] / seen["pairs"]} if seen["pairs"] else {})
