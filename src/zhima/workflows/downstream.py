"""The task that `compare` judges by: rows to learn, rows to score, and the gain of one model over another."""

import copy
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from zhima.checkpoints.source import find
from zhima.console import note, rank_zero_only, warn
from zhima.errors import DataError, SettingsError
from zhima.inference.loading import open_backend
from zhima.readers.reading import Reading
from zhima.tasks.classify import model_names
from zhima.tasks.examples import read_labelled
from zhima.tasks.metrics import evaluate_labels
from zhima.tasks.registry import TASKS
from zhima.tasks.task import Options
from zhima.text.copies import Groups, groups
from zhima.text.inputs import Input
from zhima.text.learned import fingerprints, learned_rows
from zhima.trainer.settings import Launch
from zhima.workflows.tfidf import tfidf_labels
from zhima.workflows.train.main import check_labels, run_training
from zhima.workflows.train.settings import gather
from zhima.workflows.train.split import hold_out

_SET_ASIDE = 0.2

Answers = Sequence[Sequence[str]]  # each seed's label for each test row


class Downstream:
    """The classification task that models are compared on.

    With no `test`, some of `data` is set aside, and no run learns from those rows or stops by them.
    """

    @rank_zero_only()
    def __init__(self, data: Any, test: Any, settings: Mapping[str, Any]) -> None:
        reading = gather(None, settings)
        rows = read_labelled(data, reading)
        if not TASKS[rows.task].has_classes:
            raise SettingsError(f"compare judges by classification, and {rows.name} is for {rows.task}.")
        check_labels(rows)
        self.name, self.data, self.settings = rows.name, data, settings
        self.asked = {"data": data, "test": test, "settings": settings}  # before any rows are set aside
        self.learned, self.unlabelled = list(zip(rows.inputs, rows.labels, strict=True)), rows.unlabelled
        reading = reading.filled(task=rows.task, minus_one="class" if "-1" in rows.labels else "unlabelled")
        if test is None:
            self.scored_by, scored = "held-out rows", self._set_aside()
            if not scored:
                raise DataError(
                    f"{self.name} has too few different texts to set any aside. Give --task-test."
                )
            note(
                f"Setting aside {len(scored):,} of the {len(rows.labels):,} rows of {self.name} to score on."
            )
        else:
            given = read_labelled(test, reading, rows.columns)
            for warning in given.warnings:
                warn(warning)
            names = model_names(given.name, given.labels, sorted(set(rows.labels)))
            seen = learned_rows(given.inputs, fingerprints(rows.inputs))
            if len(seen) == len(given.inputs):
                raise DataError("all its rows are in --task-data too, so none is left to score.", given.name)
            if seen:
                warn(f"Not scoring {len(seen):,} of the rows of {given.name}, as they are trained on too.")
            self.scored_by = given.name
            scored = [(x, names[given.labels[i]]) for i, x in enumerate(given.inputs) if i not in seen]
        self._score_on(scored)

    def for_validation(self) -> Self | None:
        """Return the same task split within the training rows, or None if they are too few.

        A choice made on it never sees a scored row.
        """
        inner = copy.copy(self)
        inner._score_on(inner._set_aside())
        # These two files are read by the user's column names, which the rows have now lost.
        inner.settings = {key: x for key, x in inner.settings.items() if key not in ("dev", "unlabelled")}
        return inner if inner.inputs else None

    def _score_on(self, scored: Sequence[tuple[Input, str]]) -> None:
        self.inputs, self.labels = [x for x, _ in scored], [label for _, label in scored]
        self.groups = groups(self.inputs)

    def _set_aside(self) -> list[tuple[Input, str]]:
        rows = self.learned
        held = set(hold_out([x for x, _ in rows], [label for _, label in rows], _SET_ASIDE, 0))
        self.learned = [row for i, row in enumerate(rows) if i not in held]
        self.data = [
            {"text": x.text, **({} if x.pair is None else {"text_pair": x.pair}), "label": label}
            for x, label in (*self.learned, *((x, "") for x in self.unlabelled))
        ]
        self.settings = {key: x for key, x in self.settings.items() if key not in Reading.model_fields}
        self.settings |= {"task": "classify", "minus_one": "class"}
        return [rows[i] for i in sorted(held)]

    def fine_tuned(self, model: Path, seed: int, launch: Launch, lr: float | None = None) -> list[str]:
        """Fine-tune `model`, and return its label for each scored row."""
        return [result.label for result in self.predictions(model, seed, launch, lr)]

    def predictions(self, model: Path, seed: int, launch: Launch, lr: float | None = None) -> list[Any]:
        """Fine-tune `model`, and return its full result for each scored row."""
        settings = {**self.settings, "model": model, "seed": seed} | ({"lr": lr} if lr else {})
        run_training(self.data, None, None, settings, launch)
        task = open_backend(find(launch.out), launch.device, launch.threads).task(Options()).for_scoring()
        return list(task.predict(self.inputs))

    def brier(self, predictions: Sequence[Any]) -> float:
        """Return the Brier score, the squared error of the probabilities.

        On few rows it is steadier than accuracy.
        """
        return statistics.fmean(
            sum(p * p for p in result.scores.values()) - 2 * result.scores.get(label, 0) + 1
            for result, label in zip(predictions, self.labels, strict=True)
        )

    def tfidf(self) -> list[str]:
        """Return the TF-IDF baseline's label for each scored row."""
        return tfidf_labels([x for x, _ in self.learned], [label for _, label in self.learned], self.inputs)

    def scores(self, answers: Answers) -> dict[str, Any]:
        """Compute accuracy and macro F1: each seed's, their mean and their standard deviation."""
        evaluations, scores = [evaluate_labels("classify", self.labels, own) for own in answers], {}
        for metric in ("accuracy", "macro_f1"):
            each = [getattr(x, metric) for x in evaluations]
            spread = statistics.stdev(each) if len(each) > 1 else None
            scores[metric] = {"mean": statistics.mean(each), "sd": spread, "each": each}
        return scores

    def gain(self, answers: Answers, others: Answers) -> dict[str, Any]:
        """Measure how much more accurate `answers` are than `others`, with a 95% interval."""
        right, rival = ((np.array(x) == np.array(self.labels)).mean(0) for x in (answers, others))
        by_row = right - rival
        return {"mean": float(by_row.mean()), "interval": list(paired_interval(by_row, self.groups))}


def paired_interval(differences: NDArray[np.float64], copies: Groups) -> tuple[float, float]:
    """Return a 95% interval for the mean of the rows' differences (-1 to 1), counting `copies` as one group.

    Two models can agree on a few rows by luck, so one more group is imagined that each of them wins.
    """
    sums, sizes = np.bincount(copies, differences), np.bincount(copies)
    typical = sizes @ sizes / sizes.sum()
    sums, sizes = np.append(sums, [typical, -typical]), np.append(sizes, [typical, typical])
    centre = sums.sum() / sizes.sum()
    margin = statistics.NormalDist().inv_cdf(0.975) * np.linalg.norm(sums - centre * sizes) / sizes.sum()
    return max(float(centre - margin), -1.0), min(float(centre + margin), 1.0)
