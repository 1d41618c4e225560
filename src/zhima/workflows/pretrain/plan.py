"""Settling every setting and part of a run, before any time is spent on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import listed
from zhima.corpus.documents import Documents
from zhima.corpus.terms import read_terms
from zhima.errors import ModelError, SettingsError, validated
from zhima.nn.backbone import Backbone
from zhima.nn.config import Config
from zhima.nn.elmo import Elmo
from zhima.objectives.builders import Builder, Lanes
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective
from zhima.recipes import RECIPES, Recipe
from zhima.trainer.settings import merge_settings
from zhima.workflows.pretrain import defaults
from zhima.workflows.pretrain.settings import PretrainSettings
from zhima.workflows.pretrain.sizes import ARCHITECTURES, shape


@dataclass(frozen=True)
class PretrainingPlan:
    """Everything that a pretraining run is made from."""

    settings: PretrainSettings
    recipe: Recipe  # with the parts as the settings change them
    documents: Documents
    terms: list[str]
    base: Checkpoint | None  # to continue from
    asked: PretrainSettings  # with no defaults filled in

    def new_config(self, vocab_size: int) -> Config:
        """Make a new backbone's config.

        It has no more positions than it is trained on, so longer texts are read in windows.
        """
        settings = self.settings
        assert settings.architecture and settings.size
        fields = shape(settings.architecture, settings.size)
        if settings.architecture != "elmo":
            fields |= {"vocab_size": vocab_size, "positions": settings.length}
        return validated(ARCHITECTURES[settings.architecture][1], fields | settings.backbone, "backbone")


def make_plan(
    documents: Documents, asked: Mapping[str, Any], recipe: Recipe | None = None
) -> PretrainingPlan:
    own = validated(PretrainSettings, asked)
    recipe = recipe or RECIPES.get(own.recipe.lower())
    if recipe is None:
        raise SettingsError(f"There is no recipe '{own.recipe}'. Choose from {listed(RECIPES, 10)}.")
    if "vocab_size" in own.backbone:
        raise SettingsError("The tokenizer decides backbone.vocab_size. Set vocab_size to choose its size.")
    base = open_checkpoint(own.model, own.backbone) if own.model else None
    fields = _defaults(own, recipe, base, documents.size)
    settings = validated(PretrainSettings, merge_settings(fields, {**asked, "recipe": recipe.name}))

    has_masker = recipe.masker or "kind" in settings.masker
    if settings.masker and not has_masker:
        raise SettingsError(f"The recipe {recipe.name} predicts every token, so it takes no masker.")
    recipe = replace(
        recipe,
        examples=Builder.changed(recipe.examples, settings.examples, "examples"),
        masker=Masker.changed(recipe.masker, settings.masker, "masker") if has_masker else None,
        objective=Objective.changed(recipe.objective, settings.objective, "objective"),
    )
    parts = {"examples": recipe.examples, "masker": recipe.masker, "objective": recipe.objective}
    settings = settings.model_copy(update={name: part.settings() for name, part in parts.items() if part})
    plan = PretrainingPlan(settings, recipe, documents, read_terms(own.terms) if own.terms else [], base, own)
    _check_parts(recipe)
    _check_backbone(plan)
    return plan


def _defaults(
    own: PretrainSettings, recipe: Recipe, base: Checkpoint | None, corpus_bytes: int
) -> dict[str, Any]:
    paper = dict(recipe.paper) if own.preset == "paper" else {}
    if base:
        paper.pop("vocab_size", None)
        fields = merge_settings(defaults.continuing(base), paper)
    else:
        size = own.size or ("base" if paper else "tiny")
        architecture = own.architecture or recipe.architecture
        fields = {"size": size, "architecture": architecture, "tokenizer": recipe.tokenizer}
        fields |= {"backbone": dict(recipe.backbone), "start": "normal"}
        fields = merge_settings(fields, paper or defaults.from_scratch(architecture, size, corpus_bytes))
    if own.backbone.keys() & {"dropout", "attention_dropout"}:
        fields.pop("dropout", None)
    for table in ("masker", "objective"):  # those defaults are for the paper's own parts
        part = getattr(recipe, table)
        swapped = getattr(own, table).get("kind") not in (None, type(part).__name__)
        if swapped or part is not getattr(RECIPES.get(recipe.name), table, None):
            fields.pop(table, None)
    return fields


def _check_parts(recipe: Recipe) -> None:
    objective = type(recipe.objective).__name__
    if recipe.objective.takes_masker != (recipe.masker is not None):
        raise SettingsError(f"{objective} {'takes no' if recipe.masker else 'needs a'} masker.")
    if recipe.examples.labels_pairs and not recipe.objective.takes_pairs:
        raise SettingsError(f"{objective} has no loss for the pairs of {type(recipe.examples).__name__}.")


def _check_backbone(plan: PretrainingPlan) -> None:
    settings, objective = plan.settings, plan.recipe.objective
    if plan.base:
        kind: type[Backbone] = type(plan.base.network.backbone)
        name, window = f"{plan.base.name} is", plan.base.network.backbone.window
    else:
        assert settings.architecture
        kind = ARCHITECTURES[settings.architecture][0]
        name, window = "the architecture is", getattr(plan.new_config(1), "positions", settings.length)
    if not objective.fits(kind):
        fitting = [key for key, recipe in RECIPES.items() if recipe.objective.fits(kind)]
        raise (ModelError if plan.base else SettingsError)(
            f"The recipe {settings.recipe} needs {objective.needs}, and {name} of the kind {kind.__name__}. "
            + (f"For that, --recipe is one of {listed(fitting)}." if fitting else "No recipe pretrains that.")
        )
    if issubclass(kind, Elmo) and isinstance(plan.recipe.examples, Lanes):
        raise SettingsError("Lanes need special tokens, which ELMo lacks.")
    if issubclass(kind, Elmo) and settings.dropout is not None:
        raise SettingsError("ELMo's rate in pretraining is objective.dropout, not dropout.")
    if settings.length > window:
        raise SettingsError(f"length is {settings.length}, and the model has only {window} positions.")
    if not plan.base and (settings.tokenizer == "words") != (settings.architecture == "elmo"):
        raise SettingsError("The tokenizer 'words' and the architecture 'elmo' go only with each other.")
