"""Finding a control's own learning rate, since one that suits a pretrained model may hold it back."""

import math
from collections.abc import Callable
from pathlib import Path

from zhima.console import only_new_warnings
from zhima.errors import TrainingError
from zhima.trainer.settings import Launch
from zhima.workflows.downstream import Downstream

_FACTOR, _MOST_MOVES = 3, 2

Errors = dict[float, float]  # by learning rate


def try_rates(task: Downstream, model: Path, begin: Callable[[str], Launch], warned: set[str]) -> Errors:
    """Fine-tune at several rates, each judged on held-out training rows. `begin` starts a named run.

    Returns nothing if the user gave a rate, or if there is nothing to fine-tune or to judge by.
    """
    from zhima.trainer.run_folder import stored_settings

    given = task.settings
    if given.get("lr") or given.get("cross_validate") or 0 in (given.get("epochs"), given.get("steps")):
        return {}
    if (validation := task.for_validation()) is None:
        return {}

    def trial(launch: Launch, lr: float | None = None) -> float:
        with only_new_warnings(warned):
            return validation.brier(validation.predictions(model, 0, launch, lr))

    first = trial(launch := begin("usual"))
    if not (usual := stored_settings(launch.out).get("lr")):
        return {}

    def error_at(lr: float) -> float:
        try:
            return trial(begin(f"{lr:g}"), lr)
        except TrainingError:  # it diverged
            return math.inf

    return descend(usual, first, error_at)


def descend(start: float, error: float, error_at: Callable[[float], float]) -> Errors:
    """Raise the rate while the error falls. If the first rise does not help, lower it instead."""
    errors, best = {start: error}, start
    for factor in (_FACTOR, 1 / _FACTOR):
        for _ in range(_MOST_MOVES):
            lr = float(f"{best * factor:.2g}")
            errors[lr] = error_at(lr)
            if not errors[lr] < errors[best]:
                break
            best = lr
        if best != start:
            break
    return {lr: x for lr, x in errors.items() if math.isfinite(x)}
