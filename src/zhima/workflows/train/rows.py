"""Dividing the labelled rows into those to train on and those to score."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zhima.console import listed, note, warn
from zhima.errors import DataError
from zhima.tasks.classify import is_skewed
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.text.copies import exact_groups, groups
from zhima.text.learned import NOTHING, Keys, fingerprints, learned_rows
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.split import folds, hold_out

_FOLDS, _MAX_SHARE_OF_NEW_ROWS, _ROWS_FOR_CURVES = 5, 1 / 3, 500


@dataclass(frozen=True)
class Split:
    """Which rows are trained on and which are scored.

    Rows are numbered through the training file, and on through the dev file.
    """

    train: list[int]
    held: list[int]  # the held-out rows that judge fine-tuning
    folds: list[list[int]]  # for cross-validation; the first is `held`, if any row can be held out
    own: int  # how many rows are the training file's; the dev file is never trained on
    seen: int = 0  # rows that are not scored, as the model has learned them or will
    has_unseen_rows: bool = True  # if False, a score can only choose among checkpoints

    def holding(self, held: list[int]) -> "Split":
        """Return this split with other held-out rows."""
        train = sorted({*range(self.own)} - {*held}) if len(self.train) < self.own else self.train
        return replace(
            self,
            train=train,
            held=held,
            folds=[held, *self.folds[1:]] if self.has_unseen_rows else self.folds,
        )


def divide_rows(
    data: Labelled[Any],
    dev: Labelled[Any] | None,
    share: float | None,
    seed: int,
    cross_validate: bool = False,
    learned: Keys = NOTHING,
    exact_copies: bool = False,
) -> Split:
    """Split the rows, keeping near-copies on one side. A dev file is a single fold.

    `learned` is what the model already knows. `exact_copies` repeats the split of a version 1 state.
    """
    own = len(data.inputs)
    if dev:
        seen = (
            set() if exact_copies else learned_rows(dev.inputs, np.append(learned, fingerprints(data.inputs)))
        )
        new = [own + row for row in range(len(dev.inputs)) if row not in seen]
        if seen:
            rows = f"{len(seen):,} of the {len(dev.inputs):,} rows of {dev.name}"
            warn(f"{rows} are training rows too, or near-copies of them.")
        held = new or [own + row for row in sorted(seen)]
        return Split([*range(own)], held, [held], own, len(seen), bool(new))

    grouped = exact_groups if exact_copies else groups
    task = TASKS[data.task]
    strata, copies = data.labels if task.has_classes else [""] * own, grouped(data.inputs)
    units = [(data.inputs, copies)]
    if shared := task.shared(data.inputs):  # tried first, though there may be too few different ones
        units.insert(0, (shared, grouped(shared)))

    def divide(excluded: set[int], share: float) -> tuple[list[int], list[list[int]]]:
        if excluded:  # hold out as many as usual, but leave most of the new rows to be learned
            share = min(share * own / max(own - len(excluded), 1), _MAX_SHARE_OF_NEW_ROWS)
        for inputs, group_of_row in units:
            if held := hold_out(inputs, strata, share, seed, group_of_row, excluded):
                break
        if not cross_validate:
            return held, [held] if held else []
        known, held_set = set(group_of_row[sorted(excluded)].tolist()), set(held)
        all_folds = folds(inputs, strata, _FOLDS - bool(held), seed, group_of_row, held_set)
        parts = [[row for row in part if group_of_row[row] not in known] for part in all_folds]
        parts = list(filter(None, [held, *parts]))
        return held, parts if held or len(parts) > 1 else []

    if share == 0:  # nothing is held out, so the curves of fine-tuning show a sample of the training rows
        some, parts = divide(set(), min(0.1, _ROWS_FOR_CURVES / own))
        return Split([*range(own)], some or [*range(own)], parts, own, has_unseen_rows=False)
    if seen := learned_rows(data.inputs, learned):
        note(f"The model has already learned {len(seen):,} of the {own:,} rows, so those are not scored.")
    held, parts = divide(seen, share or 0)
    if not (has_unseen_rows := bool(parts)):
        held, parts = divide(set(), share or 0)
    if not parts:
        raise DataError(
            f"{data.name} has too few different texts to hold any out. Add rows, or give --dev FILE."
        )
    if len(parts) == 1:
        note(f"Holding out {len(held):,} of the {own:,} rows.")
    return Split(sorted({*range(own)} - {*held}), held, parts, own, len(seen), has_unseen_rows)


def check_balance(labels: list[str], settings: Settings) -> None:
    """Warn of labels with a single row, and point out skewed labels."""
    if singletons := [label for label, count in Counter(labels).items() if count == 1]:
        warn(f"These labels have one row each, which is too few to learn and test: {listed(singletons)}.")
    if is_skewed(labels) and not settings.class_weights:
        note(f"The labels are skewed. Judge by {settings.metric}; --class-weights favours rare labels.")
