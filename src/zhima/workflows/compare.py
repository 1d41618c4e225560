"""Pretraining several ways on one budget, and judging each by fine-tuning."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zhima.console import is_rank_zero, note, only_new_warnings, rank_zero_only
from zhima.errors import SettingsError
from zhima.pages.commands import Invocation, comparison_command, files_of
from zhima.pages.reports import comparison_report, save_report
from zhima.storage.files import write_atomically
from zhima.storage.folder import check_destination, writing
from zhima.storage.json_files import check_version, read_json
from zhima.storage.runs import REPORT, is_foreign_page
from zhima.trainer.settings import BUDGETS, Launch, data_settings
from zhima.workflows.control_rate import Errors, try_rates
from zhima.workflows.downstream import Downstream
from zhima.workflows.pretrain.main import dev_documents, plan_for, run_pretraining

if TYPE_CHECKING:
    from zhima.recipes import Recipe

COMPARISON_VERSION = 2
_RESULT, _STEPS = "compare.json", 1000
_MODELS = "pretrained", "control"
_RATES = "control-rates"  # the folder of the runs that choose a control's rate


@dataclass(frozen=True)
class Arm:
    """One of the compared ways to pretrain: a recipe, a config file, or both."""

    name: str
    config: Path | None
    settings: dict[str, Any]


@rank_zero_only()
def run_comparison(
    corpus: Any, dev: Any, arms: list[Arm], task: Downstream, seeds: int, launch: Launch
) -> dict[str, Any]:
    """Pretrain and fine-tune every arm and its control, and save the scores.

    The settings and files are checked before the first run.
    """
    out, warned = launch.out, set[str]()
    command = _command(corpus, dev, arms, task, seeds)
    launch = replace(launch, invocation=Invocation(comparison=command))
    _share_budget(arms, corpus, dev)
    version = _stored_version(out)
    runs = [f"{model}{x}" for model in _MODELS for x in ("", *(f"-seed-{seed}" for seed in range(seeds)))]
    names = [f"{arm.name}/{run}" for arm in arms for run in runs]
    for name in names:
        check_destination(out / name, launch.resume, launch.overwrite)
    if version and not (launch.resume or launch.overwrite):
        raise SettingsError(
            f"{out / _RESULT} already exists. Choose another --out, go on with --resume, "
            "or replace it with --overwrite."
        )

    def begin(name: str) -> Launch:
        note(f"Run {names.index(name) + 1} of {len(names)}: {name}" if name in names else f"Trying {name}")
        user_callback = launch.callback
        callback = user_callback and (lambda record: user_callback({"run": name, **record}))
        return replace(launch, out=out / name, callback=callback, started=time.monotonic())

    baseline, rows = [task.tfidf()], []
    for arm in arms:
        summaries, answers = {}, {model: list[list[str]]() for model in _MODELS}
        for model in _MODELS:
            pretraining = begin(f"{arm.name}/{model}")
            with only_new_warnings(warned):
                control = model == "control"
                summaries[model] = run_pretraining(
                    corpus, dev, arm.config, arm.settings, pretraining, control
                )
            rates = _control_rates(task, arm, launch, begin, warned) if control else {}
            lr = min(rates, key=rates.__getitem__, default=None)
            for seed in range(seeds):
                fine_tuning = begin(f"{arm.name}/{model}-seed-{seed}")
                with only_new_warnings(warned):
                    answers[model].append(task.fine_tuned(pretraining.out, seed, fine_tuning, lr))
        rows.append(
            {
                "name": arm.name,
                **{x: summaries["pretrained"][x] for x in ("steps", "tokens", "dev_loss", "unigram_loss")},
                **task.scores(answers["pretrained"]),
                "control": task.scores(answers["control"]),
                "control_lr": lr,
                "control_rates": [{"lr": rate, "brier": rates[rate]} for rate in sorted(rates)],
                "gain": task.gain(answers["pretrained"], answers["control"]),
                "over_tfidf": task.gain(answers["pretrained"], baseline),
            }
        )
    result = {
        "format_version": COMPARISON_VERSION,
        "scored_by": task.scored_by,
        "scored_rows": len(task.inputs),
        "seeds": seeds,
        "results": rows,
        "tfidf": task.scores(baseline),
    }
    if is_rank_zero():
        with writing(out):
            if version == 1:
                _keep_version_1(out)
            write_atomically(out / _RESULT, json.dumps(result, indent=2))
            save_report(out, comparison_report(out, task.name, result, command))
    return result


def _control_rates(
    task: Downstream, arm: Arm, launch: Launch, begin: Callable[[str], Launch], warned: set[str]
) -> Errors:
    from zhima.trainer.run_folder import stored_settings

    folder = launch.out / arm.name
    begun = launch.resume and not launch.overwrite and stored_settings(folder / "control-seed-0")
    if begun and not (folder / _RATES).exists():  # it began at the shared rate, and must keep that
        return {}
    return try_rates(task, folder / "control", lambda name: begin(f"{arm.name}/{_RATES}/{name}"), warned)


def arms_of(recipes: Sequence[str | Recipe], configs: Sequence[Path], given: Mapping[str, Any]) -> list[Arm]:
    """Make an arm for each recipe or config, or for each pair of them."""
    if not (recipes or configs):
        raise SettingsError("Name what to compare, with --recipe or --config, once for each.")
    arms = [
        Arm(
            "-".join(filter(None, (str(getattr(recipe, "name", recipe)), config.stem if config else ""))),
            config,
            {**given, "recipe": recipe or None},
        )
        for recipe in recipes or [""]
        for config in list[Path | None](configs) or [None]
    ]
    if len({arm.name.lower() for arm in arms}) < len(arms):
        raise SettingsError("Each recipe or config file needs a name of its own.")
    for arm in arms:
        if arm.name in ("", "..", _RESULT, REPORT) or Path(arm.name).name != arm.name:
            raise SettingsError(f"A recipe's name is that of its folder, which cannot be '{arm.name}'.")
    return arms


def _command(corpus: Any, dev: Any, arms: list[Arm], task: Downstream, seeds: int) -> str | None:
    """Return the command line that repeats a comparison, or None if a recipe was given as a Python object."""
    settings = dict(arms[0].settings) | ({} if dev is None else {"dev": dev})
    del settings["recipe"]
    recipes = [arm.settings["recipe"] for arm in arms]
    if not all(isinstance(recipe, str | None) for recipe in recipes):
        return None
    options: list[tuple[str, object]] = [
        *(("--recipe", recipe) for recipe in dict.fromkeys(recipes) if recipe),
        *(("--config", config) for config in dict.fromkeys(arm.config for arm in arms) if config),
    ]
    for name in ("data", "test"):
        if (source := task.asked[name]) is not None:
            options.append((f"--task-{name}", next(iter(files_of(source)), name.upper())))
    return comparison_command(corpus, [*options, ("--seeds", seeds)], settings, task.asked["settings"])


def _share_budget(arms: list[Arm], corpus: Any, dev: Any) -> None:
    """Give every arm the same budget. With `steps`, that means the same number of tokens."""
    settled = []
    for arm in arms:
        plan = plan_for(corpus, arm.config, arm.settings | data_settings(dev=dev))
        dev_documents(dev, plan, arm.config)
        settled.append(plan.settings)

    stated = [each.model_dump(include={*BUDGETS}, exclude_none=True) for each in settled if each.has_budget]
    budget = stated[0] if stated else {"steps": _STEPS}
    if any(other != budget for other in stated):
        raise SettingsError(
            "The config files have different budgets. Give one for all, with --steps or --minutes."
        )
    for arm, own in zip(arms, settled, strict=True):
        arm.settings.update(budget)
        if "steps" in budget:  # an arm with more tokens a step takes fewer steps
            ratio = settled[0].length * settled[0].batch_size / (own.length * own.batch_size)
            arm.settings["steps"] = math.ceil(budget["steps"] * ratio)


def _stored_version(out: Path) -> int | None:
    if not os.path.isfile(path := out / _RESULT):  # noqa: PTH113 (Path may raise)
        return None
    check_version(version := read_json(path).get("format_version"), COMPARISON_VERSION, path)
    return int(version)


def _keep_version_1(out: Path) -> None:
    """Move the results of version 1 into a subfolder.

    They are of other runs, with one control for all, so the new ones do not replace them.
    """
    (kept := out / "version-1").mkdir(exist_ok=True)
    for path in (out / REPORT, out / _RESULT):
        if path.exists() and not (path.name == REPORT and is_foreign_page(path)):
            path.replace(kept / path.name)
