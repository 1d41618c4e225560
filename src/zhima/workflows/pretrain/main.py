"""Checking the settings and the files of `zhima pretrain`, and starting its run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from zhima.console import rank_zero_only
from zhima.errors import DataError, SettingsError, validated
from zhima.storage.folder import check_destination, summary_of
from zhima.trainer.settings import Config, Launch, data_settings, data_source

if TYPE_CHECKING:
    from zhima.corpus.documents import Documents
    from zhima.workflows.pretrain.plan import PretrainingPlan


@rank_zero_only()
def run_pretraining(
    corpus: Any, dev: Any, config: Config, given: Mapping[str, Any], launch: Launch, untrained: bool = False
) -> dict[str, Any]:
    """Check the settings and files, and pretrain. Returns what the model's manifest records of the run."""
    check_destination(out := launch.out, launch.resume, launch.overwrite)
    plan = plan_for(corpus, config, {**given, **data_settings(dev=dev)})

    from zhima.recipes import RECIPES
    from zhima.trainer.run import run
    from zhima.workflows.pretrain.pretraining import Pretraining

    held = dev_documents(dev, plan, config)
    if out.resolve() in plan.documents.named:
        raise SettingsError(
            f"{out} is a folder of the corpus, so the run would become a part of it. Choose another --out."
        )
    launch = launch.reading(corpus, own_recipe=plan.recipe.name not in RECIPES, control=untrained)
    job = Pretraining(launch, plan, held, untrained)
    plan.documents.report()
    if held:
        held.report(hint=False)
    run(job)
    return job.group.on_rank_zero(lambda: summary_of(out))


def dev_documents(dev: Any, plan: PretrainingPlan, config: object) -> Documents | None:
    from zhima.corpus.documents import Documents

    if (dev := data_source("dev", dev, plan.settings, config)) is None:
        return None
    try:
        return Documents(dev, plan.settings)
    except DataError:  # the corpus may be a table, and this plain text
        return Documents(dev, plan.settings.model_copy(update={"text_column": (), "header": None}))


def plan_for(corpus: Any, config: Config, given: Mapping[str, Any]) -> PretrainingPlan:
    """Check the settings and the corpus, and make the plan.

    The quickest checks come first: settings, then files, then the model.
    """
    from zhima.corpus.documents import Documents
    from zhima.workflows.pretrain.settings import PretrainSettings, asked_for

    recipe = given.get("recipe")
    asked = asked_for(config, {**given, "recipe": getattr(recipe, "name", recipe)})
    own = validated(PretrainSettings, asked)
    documents = Documents(corpus, own, without=filter(None, (own.dev, own.terms, str(config or ""))))

    from zhima.recipes import Recipe
    from zhima.workflows.pretrain.plan import make_plan

    return make_plan(documents, asked, recipe if isinstance(recipe, Recipe) else None)
