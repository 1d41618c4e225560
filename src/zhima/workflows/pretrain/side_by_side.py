"""The same texts under several recipes, from the code that hides their targets in training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from zhima.errors import SettingsError
from zhima.objectives.boundary import SpanBoundary
from zhima.objectives.builders import Builder, Sentences
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.feed import Feed
from zhima.objectives.masked import MaskedLm
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective
from zhima.pages.page import Page, make_page
from zhima.text.encoders import Numbers
from zhima.text.marks import IN_ENTITY, IN_PHRASE, SPECIAL, Level
from zhima.text.readable import readable
from zhima.text.subwords import SubwordTokenizer
from zhima.workflows.pretrain.feeds import makes_fair_pairs
from zhima.workflows.pretrain.plan import PretrainingPlan
from zhima.workflows.pretrain.preview import sample_for

_DRAWS, _TRIED = 8, 20  # for each text that is shown


def side_by_side(plans: Sequence[PretrainingPlan], count: int, stage: str | None) -> Page:
    """Draw the page that compares recipes.

    All share the tokenizer of the recipe that needs most from it, so that their tokens line up.
    """
    known = {name for plan in plans if plan.recipe.masker for name, _ in plan.recipe.masker.by_stage()}
    if stage is not None and stage not in known:
        raise SettingsError(f"None of the recipes has a stage '{stage}'.")
    lead = max(plans, key=_needs)
    corpus, encoder = sample_for(lead)
    source = CorpusView(corpus, encoder, lead.settings.length, 1)
    total, rng = Sentences().count(source), np.random.default_rng(lead.settings.seed)
    tried = rng.choice(total, min(count * _TRIED, total), replace=False).tolist()
    texts = sorted((Sentences().build(source, i, rng) for i in tried), key=_interest, reverse=True)[:count]
    cards = []
    for recipe in (plan.recipe for plan in plans):
        stages: Sequence[tuple[str, Masker | None]] = (
            recipe.masker.by_stage() if recipe.masker else [("", None)]
        )
        for name, masker in [x for x in stages if x[0] == stage] or stages:
            draws = [_draws(recipe.objective, masker, name, source, text, rng) for text in texts]
            parts = {"masker": masker and type(masker).__name__, "objective": type(recipe.objective).__name__}
            cards.append({"recipe": recipe.name, "stage": name, **parts, "draws": draws})
    data = {"title": lead.documents.name, "texts": [_text(source, text) for text in texts], "cards": cards}
    pairs = [
        {"recipe": recipe.name, "draws": _pairs(recipe.examples, source, rng)}
        for recipe in (plan.recipe for plan in plans)
        if recipe.examples.labels_pairs
        and makes_fair_pairs(Feed(source, recipe.examples, recipe.masker, recipe.objective, 0))
    ]
    return make_page("preview", data | {"guessed": not lead.terms, "pairs": pairs})


def _pairs(builder: Builder, source: CorpusView, rng: Generator) -> list[dict[str, Any]]:
    """Draw labelled pairs from anywhere in the corpus. A lone sentence may have no label, and is left out."""
    shown = []
    for index in rng.integers(builder.count(source), size=_DRAWS).tolist():
        example = builder.build(source, index, rng)
        if example.pair_label is not None:
            label = builder.label_names()[example.pair_label]
            shown.append({"label": label, "text": _text(source, example)})
    return shown


def _needs(plan: PretrainingPlan) -> tuple[bool, ...]:
    recipe = plan.recipe
    finds_units = bool(recipe.masker and recipe.masker.finds_units)
    return isinstance(recipe.objective, MaskedLm), finds_units, plan.settings.tokenizer != "words"


def _text(source: CorpusView, example: Example) -> list[dict[str, Any]]:
    words, units = (set(example.text.starts(level).tolist()) for level in (Level.WORD, Level.ENTITY))
    return [
        {
            "name": name,
            "special": bool(mark & SPECIAL),
            "starts": "unit" if i in units else "word" if i in words else None,
            "unit": "entity" if mark & IN_ENTITY else "phrase" if mark & IN_PHRASE else None,
        }
        for i, (name, mark) in enumerate(
            zip(_names(source, example.text.ids), example.text.marks, strict=True)
        )
    ]


def _interest(text: Example) -> int:
    """Score how much a text would show: one point for a phrase, and one for an entity."""
    marks = text.text.marks & (IN_PHRASE | IN_ENTITY)
    return int((marks == IN_PHRASE).any()) + int((marks & IN_ENTITY).any())


def _draws(
    objective: Objective, masker: Masker | None, stage: str, source: CorpusView, text: Example, rng: Generator
) -> list[dict[str, Any]]:
    """Hide a text's targets several times. A draw that hides one of the stage's own units comes first."""
    examples = [replace(text, fed=text.text.ids) for _ in range(_DRAWS)]
    for example in examples:
        objective.hide(example, masker, source, rng, scoring=False)
    own = {"phrase": IN_PHRASE, "entity": IN_ENTITY}.get(stage, 0)
    examples.insert(
        0, examples.pop(int(np.argmax([(x.text.marks[x.targets] & own).any() for x in examples])))
    )
    return [_described(objective, source, example) for example in examples]


def _described(objective: Objective, source: CorpusView, example: Example) -> dict[str, Any]:
    targets, fed = example.targets, example.fed[example.targets]
    turns = example.ranks[targets].argsort().argsort() + 1 if len(example.ranks) else np.zeros_like(targets)
    fates = np.where(
        fed == example.text.ids[targets], "kept", np.where(fed == source.encoder.mask, "masked", "random")
    )
    ends = np.union1d(*objective.bounded(example)[1:]) if isinstance(objective, SpanBoundary) else targets[:0]
    columns = (
        targets.tolist(),
        fates.tolist(),
        [_names(source, fed[i : i + 1])[0] for i in range(len(fed))],
        turns.tolist(),
    )
    return {"targets": list(zip(*columns, strict=True)), "boundaries": ends.tolist()}


def _names(source: CorpusView, ids: Numbers) -> list[str]:
    tokenizer = source.encoder.tokenizer
    if isinstance(tokenizer, SubwordTokenizer):
        return readable(tokenizer, ids.tolist())
    return source.encoder.names(ids, source.corpus.rare)
