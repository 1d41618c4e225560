"""Each task by its name."""

from typing import Any, TypeVar

from zhima.console import listed
from zhima.errors import SettingsError
from zhima.storage.manifest import Manifest
from zhima.tasks.choice import Choose
from zhima.tasks.classify import Classify
from zhima.tasks.multilabel import Multilabel
from zhima.tasks.qa import Answerer
from zhima.tasks.regress import Regress
from zhima.tasks.tag import Tag
from zhima.tasks.task import HeadTask, Task
from zhima.tasks.translate import Translate

Kind = TypeVar("Kind", bound=type[Task[Any, Any]])

# A file is taken for the first of these that it fits.
TASKS: dict[str, type[Task[Any, Any]]] = {
    x.reader.task: x for x in (Tag, Choose, Answerer, Multilabel, Translate, Regress, Classify)
}


def register(task: Kind) -> Kind:
    """Add a task from another package. A file is tried as that task first."""
    others = dict(TASKS)
    TASKS.clear()
    TASKS.update({task.reader.task: task} | others | {task.reader.task: task})
    return task


def task_named(name: str) -> type[Task[Any, Any]]:
    if name not in TASKS:
        raise SettingsError(f"There is no task '{name}'. Choose from {listed(sorted(TASKS), 20)}.")
    return TASKS[name]


def head_task_named(name: str | None) -> type[HeadTask[Any, Any, Any]] | None:
    """Return the task of this name if it is a head on a backbone, or else None."""
    task = TASKS.get(name or "")
    return task if task and issubclass(task, HeadTask) else None


def example_input(manifest: Manifest) -> Any:
    paired = {"text": "It rained.", "text_pair": "The street is wet."}
    own = manifest.task and TASKS[manifest.task].example
    return own or (paired if manifest.columns and manifest.columns.pair else "It rained.")
