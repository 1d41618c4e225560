"""What the learner tells the page. Each update replaces all of it at once, so no lock is needed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zhima.workflows.clustering.results import Group


class Estimate(NamedTuple):
    """A cross-validated score, with its 95% interval."""

    labels: int  # how many texts were labelled
    rows: int  # how many of them were scored
    metric: str
    value: float
    low: float
    high: float


class Doubt(NamedTuple):
    """The evidence against one text's label."""

    error: float  # the squared error of a head that did not see the text
    guess: str | None  # that head's prediction, if it is confident that the label is wrong


@dataclass(frozen=True)
class LearnerState:
    """A snapshot of the learner's progress and predictions.

    Texts are named by their numbers in the session.
    """

    read: int = 0  # how many texts the encoder has read
    to_read: int | None = None  # unknown until the model is open
    version: int = -1  # the version of the labels that the head has learned
    result: Callable[[int], Any] = lambda number: None  # the task's result for a text, if there is one
    queue: dict[int, str] = field(default_factory=dict)  # what to show next, and how each was picked
    curve: dict[int, Estimate] = field(default_factory=dict)  # by the number of labelled texts
    doubts: dict[int, Doubt] = field(default_factory=dict)
    groups: list[tuple[Group, list[int]]] | None = None
    problem: str | None = None  # why the learner has stopped
