"""`zhima.pretrain`, and its previews."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zhima.api.arguments import check_positive
from zhima.api.model import Model, load
from zhima.errors import ModelError, SettingsError
from zhima.trainer.settings import Callback, Launch
from zhima.workflows.pretrain.main import plan_for, run_pretraining

if TYPE_CHECKING:
    from zhima.pages.page import Page
    from zhima.recipes import Recipe

_SHOWN = "bert", "ernie", "spanbert", "albert", "xlnet", "gpt"


def pretrain(
    corpus: Any,
    out: str | PathLike[str],
    *,
    recipe: str | Recipe | None = None,
    dev: Any = None,
    config: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Model:
    """Pretrain a model, save it in `out` and return it.

    `corpus` and `dev` are each a file or folder, a list of them, a list of dicts or a DataFrame. `settings`
    are the flags of `zhima pretrain` and the keys of its config, such as `size`, `model` or `minutes`.
    """
    out = Path(out).expanduser()
    launch = Launch(out, resume, overwrite, device, threads, callback)
    run_pretraining(corpus, dev, config, {**settings, "recipe": recipe}, launch)
    return load(out, device=device, threads=threads)


def preview(
    corpus: Any,
    *,
    recipe: str | Recipe | None = None,
    count: int = 3,
    stage: str | None = None,
    config: str | PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Return the `examples` that `pretrain` would make with these settings, and their measured `rates`."""
    check_positive(count=count)
    plan = plan_for(corpus, config, {**settings, "recipe": recipe})
    plan.documents.report()

    from zhima.workflows.pretrain import preview

    return preview.preview(plan, count, stage)


def preview_page(
    corpus: Any,
    *,
    recipes: Sequence[str | Recipe] = (),
    count: int = 3,
    stage: str | None = None,
    config: str | PathLike[str] | None = None,
    **settings: Any,
) -> Page:
    """Draw a page of `count` texts under each of the `recipes`.

    The default is those that fit the settings.
    """
    check_positive(count=count)
    plans, refusals = [], []
    asked: Sequence[Any] = [recipes] if isinstance(recipes, str) else recipes
    for recipe in asked or ((None,) if config else _SHOWN):
        try:
            plans.append(plan_for(corpus, config, {**settings, "recipe": recipe}))
        except (SettingsError, ModelError) as error:
            refusals.append(error)
    if refusals and (recipes or not plans):
        raise refusals[0]
    plans[0].documents.report()

    from zhima.workflows.pretrain.side_by_side import side_by_side

    return side_by_side(plans, count, stage).quoting(corpus)
