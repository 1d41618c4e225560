"""Help for tests of the comparison: made-up vectors, and stand-ins for the encoders that read them."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F

from zhima.tasks.task import HeadInput, TrainingExample
from zhima.text.inputs import Input
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.comparison import Problem, compare
from zhima.workflows.selection.encoder import Knowledge
from zhima.workflows.selection.views import View


def record(folder):
    return json.loads((Path(folder) / "zhima.json").read_text(encoding="utf-8"))["training"]


def tried(folder):
    """The names of a run's candidates, one on each line."""
    return "\n".join(candidate["name"] for candidate in record(folder)["candidates"])


def default_views(monkeypatch, *models):
    views = [View(model=str(model)) for model in models]
    monkeypatch.setattr("zhima.workflows.train.choosing.default_views", lambda *_: views)


def clusters(seed, classes=6, rows=600, width=48, noise=1.6):
    torch.manual_seed(seed)
    y = torch.arange(rows) % classes
    return F.normalize(torch.randn(classes, width)[y] + noise * torch.randn(rows, width)), y


class Table:
    """An encoder whose texts are row numbers, and whose vectors are looked up."""

    def __init__(self, vectors, classes, cost=1, names=None):
        self.table, self.names, self.view, self.rows_read = vectors, names, View(model=f"cost {cost}"), 0
        self.backbone = SimpleNamespace(cost=cost, fastest_precision=lambda: "fp32")
        self.task = SimpleNamespace(
            labels=range(classes),
            loss="cross_entropy",
            by_token=False,
            learns_transitions=False,
            parts_of_outputs=lambda: None,
            read=lambda inputs: [int(item.text) for item in inputs],
            targets=lambda read, label: [TrainingExample([HeadInput([])], np.array([label]))],
        )

    def cost(self, read):
        return self.backbone.cost

    def vectors(self, reads, *_):
        self.rows_read += len(reads)
        return len(reads), self.table[reads]

    def knowledge(self, names, budget):
        weight = torch.zeros(len(self.task.labels), self.table.shape[1])
        return Knowledge(weight, weight[:, 0], weight[:0], self.names if names else None)


def compared(encoders, y, labelled, unlabelled=(), budget=1e18, **more):
    """Run the comparison on five folds of the `labelled` rows."""
    labelled = list(labelled)
    order = sorted(range(len(labelled)), key=lambda i: int(y[labelled[i]]))
    inputs, others = ([Input(str(int(row))) for row in rows] for rows in (labelled, unlabelled))
    folds = [order[i::5] for i in range(5)] if labelled else []
    problem = Problem(inputs, y[labelled].tolist(), len(inputs), folds, unlabelled=others, **more)
    return compare(encoders, problem, Budget(budget, Clock(0, None), Stop()))


def accuracy(outcome, y, rows):
    winner = outcome.winner
    weight, bias = winner.scaler.to_layer(winner.on_all_rows())
    return float(((winner.encoder.table[rows] @ weight.T + bias).argmax(1) == y[rows]).float().mean())
