"""Comparing the views on the labelled rows, and then trying what may improve the best of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.console import note
from zhima.text.inputs import Input
from zhima.workflows.selection.budget import COMPARING, Budget
from zhima.workflows.selection.candidates import Candidate, Folds, nested_logits, select, surely_lower
from zhima.workflows.selection.cross_validation import CrossValidation
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import LinearHead
from zhima.workflows.selection.targets import Targets
from zhima.workflows.selection.unlabelled import possible_teachers, self_trained
from zhima.workflows.selection.weak_labels import WeakLabel

FEWEST_COMPARED = 100  # rows: a view is left out unless all the views can read so many
_MOST_TOKENS = 20_000  # whose states a head for tokens is fitted on
LOGITS_IN_ALL_FOLDS = 10_000_000  # with more, fewer folds are scored
_HOPELESS = 1.25  # times the best error: no other penalty would close such a gap
_ROWS_MEASURED, _ROWS_IN_FIRST_ROUND = 500, 600
_LONG_READ = 5e11  # multiply-adds; a shorter one takes seconds even in fp32
_TIME_FOR_READING, _TIME_FOR_FITTING = 0.6, 0.3  # of what is left


@dataclass(frozen=True)
class Problem:
    """All that there is to learn from. The rows are the training file's, followed by the dev file's."""

    inputs: list[Input]
    labels: list[Any]
    trainable: int  # how many are the training file's
    folds: list[list[int]]
    names: list[Input] = field(default_factory=list)  # one for each output, or none
    unlabelled: list[Input] = field(default_factory=list)
    class_weights: bool = False
    portable: bool = False  # other libraries must be able to compute the result
    precision: str | None = None  # of reading; None is the fastest, where that saves time
    weak: list[WeakLabel] = field(default_factory=list)  # their rows are numbered after the others

    @property
    def supervised_inputs(self) -> list[Input]:
        """The inputs that have a label of their own, or a weak one."""
        return self.inputs + [row.item for row in self.weak]

    def row(self, number: int) -> WeakLabel:
        if number < len(self.inputs):
            return WeakLabel(self.inputs[number], self.labels[number], 1)
        return self.weak[number - len(self.inputs)]


@dataclass(frozen=True)
class Outcome:
    """The result of a comparison: the winner, and every candidate that was tried."""

    winner: Candidate
    tried: list[Candidate]
    table: CrossValidation  # the labelled rows, as the winner's view reads them
    nested: Tensor  # logits for the winner's scored rows, free of selection bias


@torch.no_grad()
def compare(
    encoders: Sequence[Encoder], problem: Problem, budget: Budget, teachers: Sequence[Encoder] = ()
) -> Outcome:
    """Choose among the `encoders`, and how to fit the head. `teachers` only help with the unlabelled rows."""
    rows = _fair_order(problem, encoders[0])
    sample, dropped = _affordable([*encoders, *teachers], problem, rows, budget), list[Candidate]()
    if len(encoders) > 1 and problem.folds and len(sample) > 2 * _ROWS_IN_FIRST_ROUND:
        dropped = _losers(encoders, problem, sample[:_ROWS_IN_FIRST_ROUND], budget)
        encoders = [x for x in encoders if x not in [loser.encoder for loser in dropped]]
    tables = _read([*encoders, *teachers], problem, sample, budget)
    views: list[Candidate] = []
    for encoder in encoders:
        leader = select(views) if views else None
        view = tables[encoder].plain(leader.strength if leader else LinearHead.strength)
        views.append(view if leader and _hopeless(view, leader) else tables[encoder].with_best_strength(view))
    tried, views = [*views, *dropped], _contenders(views)
    winner = select(views)
    if len(sample) < len(rows):
        tables = _read([winner.encoder, *teachers], problem, rows, budget)
        table = tables[winner.encoder]
        winner = table.with_best_strength(table.plain(winner.strength))
        tried, views = [*tried, winner], [winner]

    table, candidates = tables[winner.encoder], list(views)
    use_names = bool(problem.names)
    quick = len(table.vectors) * len(table.knowledge.weight) <= LOGITS_IN_ALL_FOLDS
    if use_names and quick and winner.by_fold and _every_label_has_a_row(table):
        candidates.append(table.without_names(winner))
        use_names = select([winner, candidates[-1]]) is winner
    if table.encoder.task.learns_transitions and not problem.portable:
        candidates.append(table.with_transitions(winner))
    if problem.unlabelled:
        level, weaker = possible_teachers(winner, [x for x in views if x is not winner])
        teaching = [tables[x] for x in (*(x.encoder for x in (*level, *weaker)), *teachers)]
        students = len(level) if winner.by_fold else 1
        taught = self_trained(
            teaching, students, problem.unlabelled, winner, use_names, budget, problem.precision
        )
        candidates += [taught] if taught else []
    winner = select(candidates)
    nested = nested_logits(candidates, winner, table.folds)
    return Outcome(winner, tried + candidates[len(views) :], tables[winner.encoder], nested)


def _losers(
    encoders: Sequence[Encoder], problem: Problem, rows: list[int], budget: Budget
) -> list[Candidate]:
    """Find the views that a first round, on a few `rows`, shows to have no chance. They read no more."""
    tables = _read(encoders, problem, rows, budget)
    views = [tables[encoder].plain(LinearHead.strength) for encoder in encoders]
    best = min(views, key=lambda x: x.error)
    return [
        x
        for x in views[1:]
        if _hopeless(x, best) or (x.encoder.view.outsider and surely_lower(best.errors, x.errors))
    ]


def _hopeless(view: Candidate, leader: Candidate) -> bool:
    return surely_lower(leader.errors, view.errors) and view.error > _HOPELESS * leader.error


def _contenders(views: list[Candidate]) -> list[Candidate]:
    """Leave out each outsider that does not surely beat the best of the other views."""
    usual = [x for x in views if not x.encoder.view.outsider] or views
    best = min(usual, key=lambda x: float(x.errors.sum()))
    return [x for x in views if x in usual or surely_lower(x.errors, best.errors)]


def _fair_order(problem: Problem, encoder: Encoder) -> list[int]:
    """Order the rows to fit and to score on, so that any first part of them is a fair sample of each fold."""
    scored = {row for fold in problem.folds for row in fold}
    parts = [*problem.folds, [row for row in range(problem.trainable) if row not in scored]]
    rng = np.random.default_rng(0)
    most = max(problem.trainable, 1)  # a large dev file must not crowd the training rows out
    position = {
        row: i / min(len(part), most)
        for part in parts
        for i, row in enumerate(rng.permutation(part).tolist())
    }
    weak = range(len(problem.inputs), len(problem.supervised_inputs))
    rows = [*sorted(position, key=position.__getitem__), *weak]
    if encoder.task.by_token:  # the states of all their tokens would not fit in memory
        return rows[: max(int(_MOST_TOKENS * encoder.backbone.cost / _cost([encoder], problem, rows)), 2)]
    return rows


def _affordable(encoders: Sequence[Encoder], problem: Problem, rows: list[int], budget: Budget) -> list[int]:
    """Return the first of the `rows`, as many as the budget allows all the views to read."""
    if len(encoders) == 1 or not rows:
        return rows
    count = budget.count([_cost(encoders, problem, rows)] * len(rows), COMPARING)
    return rows[: max(count, FEWEST_COMPARED)]


def _cost(encoders: Sequence[Encoder], problem: Problem, rows: list[int]) -> float:
    """Estimate the mean cost for all the encoders to read a row."""
    some = [problem.row(row).item for row in rows[:_ROWS_MEASURED]]
    return max(sum(x.cost(read) for x in encoders for read in x.task.read(some)) / len(some), 1)


def _read(
    encoders: Sequence[Encoder], problem: Problem, wanted: list[int], budget: Budget
) -> dict[Encoder, CrossValidation]:
    """Read with each encoder as many of the first rows as all have time for."""
    rows, found = wanted, []
    weights = torch.tensor([1.0] * len(problem.inputs) + [row.weight for row in problem.weak])
    for i, encoder in enumerate(encoders):
        task = encoder.task
        reads = task.read([problem.row(row).item for row in rows])
        long = sum(map(encoder.cost, reads)) * len(problem.supervised_inputs) > _LONG_READ * len(rows)
        precision = (problem.precision or encoder.backbone.fastest_precision()) if long else "fp32"
        done, vectors = encoder.vectors(reads, budget, _TIME_FOR_READING / (len(encoders) - i), precision)
        rows = rows[:done]
        by_row = [task.targets(read, problem.row(row).label) for read, row in zip(reads, rows, strict=False)]
        targets = Targets.of(task.loss, by_row, rows)
        found.append((vectors, replace(targets, weights=targets.weights * weights[targets.rows])))
    if len(rows) < len(wanted):
        note(
            f"To fit the time, the head and its score use a sample of {len(rows):,} of {len(wanted):,} rows."
        )

    logits = len(found[-1][0]) * len(encoders[0].task.labels)
    scored = problem.folds[: max(LOGITS_IN_ALL_FOLDS // max(logits, 1), 1)]
    folds, tables = Folds.of(scored, len(problem.inputs), problem.trainable), {}
    knowledge = [encoder.knowledge(problem.names, budget) for encoder in encoders]
    late = budget.alarm(_TIME_FOR_FITTING)
    for encoder, known, (vectors, targets) in zip(encoders, knowledge, found, strict=True):
        order = targets.rows.argsort(stable=True)
        order = order[torch.isin(targets.rows[order], torch.tensor(rows, dtype=torch.long))]
        tables[encoder] = CrossValidation(
            encoder, known, vectors[order], targets[order], folds, problem.class_weights, late
        )
    return tables


def _every_label_has_a_row(table: CrossValidation) -> bool:
    train = table.targets[table.folds.train(table.targets.rows)]
    return bool(train.totals(len(table.knowledge.weight)).all())
