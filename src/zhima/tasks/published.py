"""Finding the task that a transformers config names. This needs no torch, so flags can be checked early."""

from collections.abc import Mapping
from typing import Any

from zhima.tasks.registry import TASKS, head_task_named
from zhima.tasks.task import HeadTask

ONE_OF_SEVERAL = "single_label_classification"  # what transformers assumes of several labels


def label_count(config: Mapping[str, Any]) -> int:
    return len(config.get("id2label") or {}) or config.get("num_labels", 2)


def names_head(config: Mapping[str, Any], task: type[HeadTask[Any, Any, Any]], architecture: str) -> bool:
    """True if the config has a head for the task, in the class whose name ends in `architecture`."""
    count = label_count(config)
    problem = config.get("problem_type") or (ONE_OF_SEVERAL if count > 1 else "regression")
    if task.problem_type not in (None, problem):
        return False
    if task.problem_type in (ONE_OF_SEVERAL, "regression") and bool(task.outputs) != (count == 1):
        return False
    return any(name.endswith(architecture) for name in config.get("architectures") or ())


def published_task(config: Mapping[str, Any]) -> str | None:
    """Return the task of a transformers config, or None if only the model's family can tell."""
    for name in TASKS:
        if (
            (task := head_task_named(name))
            and task.architecture
            and names_head(config, task, task.architecture)
        ):
            return name
    return None
