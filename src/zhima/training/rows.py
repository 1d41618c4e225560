"""Dividing the labelled rows into those to train on and those to score."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from zhima.console import listed, note, warn
from zhima.data.labelled import Labelled
from zhima.data.split import folds, hold_out, text_key
from zhima.errors import DataError
from zhima.text.inputs import Input
from zhima.training import defaults
from zhima.training.settings import Settings

_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """The rows are the training file's, followed by the dev file's."""

    train: list[int]
    held: list[int]  # empty under cross-validation
    folds: list[list[int]]
    own: int  # how many are the training file's: the dev file is never trained on


def divide_rows(
    data: Labelled[Any],
    dev: Labelled[Any] | None,
    share: float | None,
    seed: int,
    cross_validate: bool = False,
) -> Split:
    own, share = len(data.inputs), share or 0
    strata = data.labels if data.task == "classify" else [""] * own
    held: list[int] = []
    parts: list[list[int]] = []
    if dev:
        held = list(range(own, own + len(dev.inputs)))
        seen = set(map(text_key, data.inputs))
        if overlap := sum(text_key(item) in seen for item in dev.inputs):
            warn(
                f"{overlap:,} of the {len(held):,} rows of {dev.name} are in {data.name} too, "
                "which flatters the score."
            )
    elif cross_validate:
        parts = folds(data.inputs, strata, _FOLDS, seed)
        note("With so few rows, only the head is fitted, and cross-validated. --epochs N fine-tunes anyway.")
    else:
        if data.task == "qa":  # the questions on one context stay together, if there are contexts enough
            held = hold_out([Input(item.pair or "") for item in data.inputs], strata, share, seed)
        held = held or hold_out(data.inputs, strata, share, seed)
        note(f"Holding out {len(held):,} of the {own:,} rows.")
    if not held and len(parts) < 2:
        raise DataError(
            f"{data.name} has too few different texts to hold any out. Add rows, or give --dev FILE."
        )
    return Split(sorted({*range(own)} - {*held}), held, parts, own)


def check_balance(labels: list[str], settings: Settings) -> None:
    if lonely := [label for label, count in Counter(labels).items() if count == 1]:
        warn(f"These labels have one row each, which is too few to learn and test: {listed(lonely)}.")
    if defaults.is_skewed(labels) and not settings.class_weights:
        note(f"The labels are skewed. Choosing by {settings.metric}; --class-weights favours rare labels.")
