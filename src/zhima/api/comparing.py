"""`zhima.compare`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zhima.api.arguments import check_positive
from zhima.trainer.settings import Callback, Launch
from zhima.workflows.compare import arms_of, run_comparison
from zhima.workflows.downstream import Downstream

if TYPE_CHECKING:
    from zhima.recipes import Recipe


def compare(
    corpus: Any,
    out: str | PathLike[str],
    *,
    task_data: Any,
    recipes: Sequence[str | Recipe] = (),
    configs: Sequence[str | PathLike[str]] = (),
    task_test: Any = None,
    task_settings: Mapping[str, Any] | None = None,
    seeds: int = 3,
    dev: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Pretrain by each recipe or config, and score it against its own control and TF-IDF.

    Returns what `out/compare.json` holds. `settings` are those of `pretrain`, and `task_settings` those of
    `train`. `callback` gets each record that a run logs, with the name of its `run`.
    """
    check_positive(seeds=seeds)
    launch = Launch(Path(out).expanduser(), resume, overwrite, device, threads, callback)
    arms = arms_of(_several(recipes), list(map(Path, _several(configs))), settings)
    task = Downstream(task_data, task_test, task_settings or {})
    return run_comparison(corpus, dev, arms, task, seeds, launch)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
