"""Pretraining several ways on one budget, and judging each by fine-tuning."""

import json
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zhima.api.model import load
from zhima.api.pretraining import plan_for, run_pretraining
from zhima.api.training import run_training
from zhima.console import leads, note, one_voice
from zhima.data.columns import Reading
from zhima.data.examples import read_labelled
from zhima.data.folder import MANIFEST, Manifest, check_destination, writing
from zhima.errors import SettingsError
from zhima.training.settings import BUDGETS, gather, read_config

COMPARISON_VERSION = 1
_STEPS, _TASK_EPOCHS = 1000, 4


@dataclass(frozen=True)
class Arm:
    name: str
    config: Path | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    corpus: Sequence[str]
    task_data: str
    task_test: str | None
    task_settings: Mapping[str, Any]
    seeds: int
    out: Path
    resume: bool
    overwrite: bool
    device: str | None
    threads: int | None

    @one_voice()
    def run(
        self, recipes: Sequence[str], configs: Sequence[Path], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Everything that can be wrong with the request is found before the first run."""
        arms = self._arms(recipes, configs, given)
        task = gather(None, self.task_settings)
        columns = read_labelled(self.task_data, task).columns
        if self.task_test:
            read_labelled(self.task_test, task, columns)
        for arm in arms:
            check_destination(self.out / arm.name / "pretrained", self.resume, self.overwrite)

        rows = [self._try(arm) for arm in arms]
        result = {
            "format_version": COMPARISON_VERSION,
            "scored_by": self.task_test or "held-out rows",
            "seeds": self.seeds,
            "results": rows,
        }
        if leads():
            with writing(self.out):
                (self.out / "compare.json").write_text(json.dumps(result, indent=2), encoding="utf-8")
        return result

    def _arms(self, recipes: Sequence[str], configs: Sequence[Path], given: Mapping[str, Any]) -> list[Arm]:
        if not (recipes or configs):
            raise SettingsError("Name what to compare, with --recipe or --config, once for each.")
        arms = [
            Arm(
                "-".join(filter(None, (recipe, config.stem if config else ""))),
                config,
                {**given, "recipe": recipe or None},
            )
            for recipe in recipes or [""]
            for config in list[Path | None](configs) or [None]
        ]
        if len({"control", *(arm.name.lower() for arm in arms)}) <= len(arms):
            raise SettingsError("Each recipe or config file needs a name of its own, other than 'control'.")
        first, *_ = [plan_for(self.corpus, arm.config, arm.settings).settings for arm in arms]

        # The first one's budget is everyone's, and so is the size of its step unless that is being varied.
        budget = first.model_dump(include={*BUDGETS}, exclude_none=True) or {"steps": _STEPS}
        for arm in arms:
            own = {**read_config(arm.config), **{key: x for key, x in given.items() if x is not None}}
            arm.settings.update(dict.fromkeys(BUDGETS), **budget)
            arm.settings.update(first.model_dump(include={"length", "batch_size"} - own.keys()))
        untrained = {**arms[0].settings, **dict.fromkeys(BUDGETS), "steps": 0}
        return [*arms, Arm("control", arms[0].config, untrained)]

    def _try(self, arm: Arm) -> dict[str, Any]:
        folder, how = self.out / arm.name, (self.resume, self.overwrite, self.device, self.threads)
        note(f"\n{arm.name}: pretraining")
        summary = run_pretraining(self.corpus, folder / "pretrained", None, arm.config, *how, arm.settings)
        scores = []
        for seed in range(self.seeds):
            note(f"\n{arm.name}: fine-tuning with seed {seed}")
            settings = {**self.task_settings, "model": folder / "pretrained", "seed": seed}
            if not settings.keys() & BUDGETS:
                settings["epochs"] = _TASK_EPOCHS
            run_training(self.task_data, folder / f"seed-{seed}", None, None, *how, settings)
            scores.append(self._score(folder / f"seed-{seed}"))
        row = {"name": arm.name} | {
            key: summary[key] for key in ("steps", "tokens", "dev_loss", "unigram_loss")
        }
        for metric in ("accuracy", "macro_f1"):
            each = [score[metric] for score in scores]
            spread = statistics.stdev(each) if len(each) > 1 else None
            row[metric] = {"mean": statistics.mean(each), "sd": spread, "each": each}
        return row

    def _score(self, folder: Path) -> Mapping[str, Any]:
        if self.task_test is None:
            return Manifest.read(folder / MANIFEST).training or {}
        reading = {key: x for key, x in self.task_settings.items() if key in Reading.model_fields}
        return vars(
            load(folder, device=self.device, threads=self.threads).evaluate(self.task_test, **reading)
        )
