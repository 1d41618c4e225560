"""From the settings of `zhima train` to the views that it compares, and from their scores to a table."""

from collections.abc import Sequence
from typing import Any

from zhima.console import note
from zhima.tasks.reader import Labelled
from zhima.tasks.results import shown
from zhima.workflows.selection.candidates import Candidate
from zhima.workflows.selection.comparison import Outcome
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.opening import other_views
from zhima.workflows.selection.views import MASKED_LMS, View, default_views, language_of, shape_of
from zhima.workflows.train.plan import Trial
from zhima.workflows.train.settings import Settings


def first_views(settings: Settings, data: Labelled[Any], scored: bool) -> list[View]:
    """List the views that are known before any model is opened."""
    if settings.views and not settings.template:
        return _allowed(settings.views, settings)
    if settings.model or settings.template:
        return [View(model=settings.model or MASKED_LMS[language_of(data)], template=settings.template)]
    return _allowed(default_views(data, language_of(data), scored), settings)


def further_views(settings: Settings, data: Labelled[Any], first: Encoder) -> list[View]:
    """List the other ways to read the model that the user named."""
    if settings.views or settings.template or not settings.model:
        return []
    others = other_views(first, shape_of(data), lambda: language_of(data))
    return _allowed([first.view, *others], settings)[1:]


def _allowed(views: list[View], settings: Settings) -> list[View]:
    """Leave out the views that the settings rule out. If that is all of them, opening one will say why."""
    portable = (view for view in views if not (settings.portable and view.template))
    allowed = [view for view in portable if not view.layers or view.layers > (settings.frozen_layers or 0)]
    return allowed or views[:1]


def trials_of(outcome: Outcome) -> list[Trial]:
    """Make a line of the table for each candidate that was cross-validated."""

    def trial(x: Candidate) -> Trial:
        accuracy = x.targets.accuracy(x.logits)
        return Trial(
            name=x.name, rows=len(x.errors), error=x.error, accuracy=accuracy, chosen=x is outcome.winner
        )

    return [trial(candidate) for candidate in outcome.tried if candidate.by_fold]


def print_trials(trials: Sequence[Trial], measure: str) -> None:
    """Print the table of candidates.

    The names come last, since a terminal cannot be trusted to align Chinese.
    """
    if len(trials) < 2:
        return
    lines = [f"  {measure:>6}  Accuracy     Rows  Candidate (* was chosen; a lower {measure} is better)"]
    for x in trials:
        accuracy = "" if x.accuracy is None else shown("accuracy", x.accuracy).split()[1]
        lines.append(f"{'*' if x.chosen else ' '} {x.error:6.3f}  {accuracy:>8}  {x.rows:>7,}  {x.name}")
    note("\n".join(lines))
