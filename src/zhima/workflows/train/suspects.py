"""The rows whose labels are likeliest to be wrong, by heads that were fitted without them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from zhima.tasks.reader import Labelled
from zhima.workflows.labelling.likely_wrong import Suspect
from zhima.workflows.selection.candidates import Folds
from zhima.workflows.selection.comparison import LOGITS_IN_ALL_FOLDS, Outcome
from zhima.workflows.selection.targets import row_blocks

_MAX_SUSPECTS, _IN_A_REPORT = 5000, 50
_FALSE_ALARMS = 0.03  # the share of right labels that may be listed
_MIN_ODDS = 2
_FOLDS, _ROWS_FOR_THE_ODDS = 5, 5000


def find_suspects(outcome: Outcome) -> list[Suspect]:
    """List the training rows that the winner's out-of-fold scores contradict, the most doubtful first."""
    table, scored = outcome.table, outcome.winner
    task, own = table.encoder.task, table.folds.trainable
    if not (task.reader.labels_are_names and scored.by_fold and own):
        return []
    # The winner was scored on a dev file, so the training rows need folds of their own.
    if int(scored.rows[0]) >= own:
        folds = Folds.of([range(i, own, _FOLDS) for i in range(_FOLDS)], len(table.folds.of_row), own)
        if own * len(task.labels) > LOGITS_IN_ALL_FOLDS or not folds.scored(table.targets.rows).any():
            return []
        scored = replace(table, folds=folds).plain(scored.strength)
    logits, y = scored.logits, scored.targets.y
    residuals = (scored.targets[x].residuals(logits[x].double()) for x in row_blocks(*logits.shape))
    doubt = torch.cat([x.abs_().amax(1) for x in residuals])
    order = doubt.argsort(descending=True, stable=True)

    def guess(i: int) -> str:
        predicted = logits[i].argmax()[None] if task.has_classes else (logits[i] > 0).nonzero()[:, 0]
        return ", ".join(task.labels[label] for label in predicted)

    rows, listed = scored.rows.tolist(), order[is_suspect(logits, y)[order]][:_MAX_SUSPECTS].tolist()
    return [(rows[i], guess(i), float(doubt[i])) for i in listed]


def is_suspect(logits: Tensor, y: Tensor) -> Tensor:
    """Mask the rows whose label has high odds against it. `y` is class numbers, or a table of 0 and 1.

    How long is set by the calibrated scores themselves, so that they expect few right labels to be listed.
    """
    sample = logits[:: len(logits) // _ROWS_FOR_THE_ODDS + 1]
    if y.ndim == 1:
        log_odds, probabilities = sample.amax(1, keepdim=True) - sample, sample.softmax(1)
        against = logits.amax(1) - logits.gather(1, y[:, None])[:, 0]
    else:
        log_odds, probabilities = sample.abs(), (-sample.abs()).sigmoid()
        against = (logits * (1 - 2 * y)).amax(1)
    sorted_odds, order = log_odds.flatten().sort(descending=True)
    expected = probabilities.flatten()[order].cumsum_(0).div_(len(sample))
    too_low = sorted_odds[expected > _FALSE_ALARMS][:1].tolist()
    return against > max([math.log(_MIN_ODDS), *too_low])


def for_report(data: Labelled[Any], suspects: Sequence[Suspect], sheet: str) -> dict[str, Any]:
    """Describe the most doubtful rows for the run's report."""
    rows = [
        {
            "file": data.places[row].file,
            "row": data.places[row].number,
            "texts": [text[:400] for text in (data.inputs[row].text, data.inputs[row].pair) if text],
            "label": label if isinstance(label := data.labels[row], str) else ", ".join(label),
            "guess": guess,
            "doubt": doubt,
        }
        for row, guess, doubt in suspects[:_IN_A_REPORT]
    ]
    return {"rows": rows, "count": len(suspects), "sheet": sheet}
