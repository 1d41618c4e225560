"""The random rows of a sheet to label. Rows that a model picks are hard ones, so they understate a score."""

from collections.abc import Sequence

from zhima.errors import SettingsError
from zhima.tasks.reader import Origin
from zhima.tasks.registry import TASKS

PICKED, AT_RANDOM, BY_THE_MODEL = "picked_by", "chance", "model"
RANDOM_SHARE = 0.25  # of the rows that are suggested for labelling
_FEWEST_RANDOM_ROWS = 10


def check_task(task: str, command: str) -> None:
    """Refuse a task that cannot use unlabelled rows."""
    if not TASKS[task].reader.uses_unlabelled:
        raise SettingsError(f"{command} is for classify, multilabel and tag, and the task is {task}.")


def random_rows(places: Sequence[Origin]) -> list[int]:
    """Find the rows that no model picked."""
    return [i for i, x in enumerate(places) if str(x.added.get(PICKED)).strip().lower() != BY_THE_MODEL]


def typical_rows(places: Sequence[Origin]) -> list[int]:
    """Find the rows to quote a score from: those that no model picked, unless they are too few."""
    typical = random_rows(places)
    return typical if len(typical) >= _FEWEST_RANDOM_ROWS else list(range(len(places)))
