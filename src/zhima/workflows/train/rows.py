"""Dividing the labelled rows into those to train on and those to score."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from zhima.console import listed, note, warn
from zhima.errors import DataError
from zhima.tasks.classify import is_skewed
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.text.copies import exact_groups, groups
from zhima.text.learned import NOTHING, Keys, fingerprints, rows_in
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.split import folds, hold_out

_FOLDS, _MOST_OF_NEW, _SHOWN = 5, 1 / 3, 500


@dataclass(frozen=True)
class Split:
    """The rows are the training file's, followed by the dev file's."""

    train: list[int]
    held: list[int]  # empty under cross-validation
    folds: list[list[int]]
    own: int  # how many are the training file's: the dev file is never trained on
    seen: int = 0  # rows that are not scored, as the model has learned them or will
    honest: bool = True  # False if there are no others, so that a score can only choose among checkpoints


def divide_rows(
    data: Labelled[Any],
    dev: Labelled[Any] | None,
    share: float | None,
    seed: int,
    cross_validate: bool = False,
    learned: Keys = NOTHING,
    exact_copies: bool = False,
) -> Split:
    """`learned` is what the model already knows. `exact_copies` repeats the split of a version 1 state."""
    own = len(data.inputs)
    if dev:
        seen = set() if exact_copies else rows_in(dev.inputs, np.append(learned, fingerprints(data.inputs)))
        held = [own + row for row in range(len(dev.inputs)) if row not in seen]
        if seen:
            rows = f"{len(seen):,} of the {len(dev.inputs):,} rows of {dev.name}"
            warn(f"{rows} are training rows too, or near-copies of them.")
        return Split(
            [*range(own)], held or [own + row for row in sorted(seen)], [], own, len(seen), bool(held)
        )

    grouped = exact_groups if exact_copies else groups
    task = TASKS[data.task]
    strata, copies = data.labels if task.has_classes else [""] * own, grouped(data.inputs)

    def divide(barred: set[int]) -> tuple[list[int], list[list[int]]]:
        if cross_validate:
            known = set(copies[sorted(barred)].tolist())
            parts = folds(data.inputs, strata, _FOLDS, seed, copies)
            parts = [new for part in parts if (new := [row for row in part if copies[row] not in known])]
            return [], parts if len(parts) > 1 else []
        # As many as usual, but most of the new rows are there to be learned.
        part = min((share or 0) * own / max(own - len(barred), 1), _MOST_OF_NEW) if barred else share or 0
        held: list[int] = []
        if shared := task.shared(data.inputs):  # this holds none out if there are too few different ones
            held = hold_out(shared, strata, part, seed, grouped(shared), barred)
        return held or hold_out(data.inputs, strata, part, seed, copies, barred), []

    if share == 0 and not cross_validate:  # the curves are then of some of the training rows
        some = hold_out(data.inputs, strata, min(0.1, _SHOWN / own), seed, copies)
        return Split([*range(own)], some or [*range(own)], [], own, honest=False)
    if seen := rows_in(data.inputs, learned):
        note(f"The model has already learned {len(seen):,} of the {own:,} rows, so those are not scored.")
    held, parts = divide(seen)
    if not (honest := bool(held or parts)):
        held, parts = divide(set())
    if not (held or parts):
        raise DataError(
            f"{data.name} has too few different texts to hold any out. Add rows, or give --dev FILE."
        )
    if parts:
        note("With so few rows, only the head is fitted, and cross-validated. --epochs N fine-tunes anyway.")
    else:
        note(f"Holding out {len(held):,} of the {own:,} rows.")
    return Split(sorted({*range(own)} - {*held}), held, parts, own, len(seen), honest)


def check_balance(labels: list[str], settings: Settings) -> None:
    if lonely := [label for label, count in Counter(labels).items() if count == 1]:
        warn(f"These labels have one row each, which is too few to learn and test: {listed(lonely)}.")
    if is_skewed(labels) and not settings.class_weights:
        note(f"The labels are skewed. Choosing by {settings.metric}; --class-weights favours rare labels.")
