"""Dividing the labelled rows into those to train on and those to score."""

from collections import Counter
from dataclasses import dataclass

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import listed, note, warn
from zhima.data.examples import Labelled
from zhima.data.split import folds, hold_out, text_key
from zhima.errors import DataError
from zhima.nn.heads import Classifier
from zhima.tasks.classify import respell, true_labels
from zhima.text.windows import Example, Windower
from zhima.training import defaults
from zhima.training.settings import Settings

_FOLDS = 5


@dataclass(frozen=True)
class Rows:
    """The training file's rows, followed by the dev file's."""

    examples: list[Example]
    truth: list[str]
    train: list[int]
    held: list[int]  # empty under cross-validation
    folds: list[list[int]]
    own: int  # how many are the training file's: the dev file is never trained on


def divide_rows(
    checkpoint: Checkpoint, head: Classifier, data: Labelled, dev: Labelled | None, settings: Settings
) -> Rows:
    inputs, truth, own = data.inputs, respell(data.labels, head.labels), len(data.inputs)
    held: list[int] = []
    parts: list[list[int]] = []
    if dev:
        inputs, truth = inputs + dev.inputs, truth + true_labels(dev, head.labels)
        held = list(range(own, len(inputs)))
        seen = set(map(text_key, data.inputs))
        if overlap := sum(text_key(item) in seen for item in dev.inputs):
            warn(
                f"{overlap:,} of the {len(held):,} rows of {dev.name} are in {data.name} too, "
                "which flatters the score."
            )
    elif settings.cross_validate:
        parts = folds(inputs, truth, _FOLDS, settings.seed)
        note("With so few rows, only the head is fitted, and cross-validated. --epochs N fine-tunes anyway.")
    else:
        held = hold_out(inputs, truth, settings.held_out or 0, settings.seed)
        note(f"Holding out {len(held):,} of the {own:,} rows.")
    if not held and len(parts) < 2:
        raise DataError(
            f"{data.name} has too few different texts to hold any out. Add rows, or give --dev FILE."
        )
    if lonely := [label for label, count in Counter(truth[:own]).items() if count == 1]:
        warn(f"These labels have one row each, which is too few to learn and test: {listed(lonely)}.")
    if defaults.is_skewed(data.labels) and not settings.class_weights:
        note(f"The labels are skewed. Choosing by {settings.metric}; --class-weights favours rare labels.")

    windower = Windower(checkpoint.tokenizer, checkpoint.network.backbone.window)
    examples = windower.examples(inputs, settings.truncate)
    if long := sum(len(example) > 1 for example in examples):
        note(f"{long:,} of the rows are longer than the model's window, and are read in several.")
    return Rows(examples, truth, sorted({*range(own)} - {*held}), held, parts, own)
