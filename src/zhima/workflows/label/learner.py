"""The work behind a labelling session: reading the texts, refitting the head, and picking the next texts."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.nn.devices import choose_device
from zhima.tasks.reader import Labelled
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.in_memory import Fitted, fit
from zhima.workflows.label.advice import Doubt, Estimate, LearnerState
from zhima.workflows.label.session import Session
from zhima.workflows.labelling.label_file import LabelledText
from zhima.workflows.labelling.sampling import random_rows
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import TAGGER_STRENGTH
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.pool import pick_rows, sample_pool, vector_counts
from zhima.workflows.selection.shared_models import SharedOpener
from zhima.workflows.selection.views import View, quick_view
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.suspects import find_suspects

_STRENGTH = 10.0  # the head's C is fixed, since searching for it would take most of each refit
_QUEUE_LENGTH = 48  # texts: enough for a quick user to get through before the next refit
_OPERATIONS_AT_ONCE = 4e10  # how much the encoder reads before it checks for new labels
_TEXTS_GROUPED = 2000
_EARLIER_POINTS, _FEWEST_SCORED = 6, 10


class Learner:
    """Encodes the session's texts, refits a head as labels arrive, and picks what to label next.

    It runs in a thread of its own, and gives each new `LearnerState` to `publish`.
    """

    def __init__(
        self,
        session: Session,
        publish: Callable[[LearnerState], None],
        model: str | None,
        device: str | None,
        threads: int | None,
        seed: int,
    ) -> None:
        self.session, self.publish, self.seed = session, publish, seed
        self.advice, self.device = LearnerState(), choose_device(device, threads)
        if not threads:  # torch's threads wait for each other, so they stall if the browser takes a core
            torch.set_num_threads(max(min(torch.get_num_threads(), joblib.cpu_count() - 1), 1))
        self.budget = Budget.of(self.device, Clock(time.monotonic(), None), Stop())
        view = View(model=model) if model else quick_view(session.data)
        self.settings = Settings(views=[view], seed=seed, use_unlabelled=False)
        self.encoder = SharedOpener(self._attach, self.device, {}).open(view)
        # The encoder with the latest head. A model that was trained for the task has one from the start.
        self.guesser: Encoder | None = self.encoder if self.is_trained else None
        self.known: Tensor = torch.empty(0, self.encoder.backbone.width)  # the labelled texts' vectors

        rows = session.rows()
        numbers = {x: i for i, x in enumerate(session.items) if i not in rows or rows[i].label is None}
        pool = sample_pool(self.encoder, list(numbers), _QUEUE_LENGTH, self.budget)
        self.reads = {numbers[read.item]: read for read in pool}
        self.vectors: dict[int, Tensor] = {}  # of the texts that have been read, by number
        labelled = len(session.items) - len(numbers)
        # Label counts at which to score a session that began with labels.
        self.earlier = [labelled * i // _EARLIER_POINTS for i in range(1, _EARLIER_POINTS)]
        self._update_advice(to_read=len(pool))

    def _attach(self, checkpoint: Checkpoint) -> None:
        self.is_trained = checkpoint.manifest.task == self.session.data.task
        if not self.is_trained:  # this placeholder head only decides which vectors are read
            attach_head(checkpoint, replace(self.session.data, summary={"labels": ["any"]}), Settings())

    @torch.no_grad()
    def run(self, wants_groups: threading.Event, stopped: threading.Event) -> None:
        """Work until `stopped` is set.

        Refits take turns with the other work, so that neither waits for long.
        """
        while True:
            self.session.changed.clear()
            if stopped.is_set():  # tested after the clearing, so that no wake-up is lost
                return
            if self.advice.version != self.session.version:
                self._refit()
            enough = len(self.vectors) >= min(_TEXTS_GROUPED, len(self.reads))
            if wants_groups.is_set() and self.advice.groups is None and enough:
                self._group()
            elif len(self.vectors) < len(self.reads):
                self._read_more()
            elif self.earlier:
                self._score_earlier_labels(self.earlier.pop())
            else:
                self.session.changed.wait()

    def _update_advice(self, **changes: Any) -> None:
        self.advice = replace(self.advice, **changes)
        self.publish(self.advice)

    def _read_more(self) -> None:
        unread = list(self.reads)[len(self.vectors) :]
        costs = np.cumsum([self.encoder.cost(self.reads[number]) for number in unread[:1000]])
        numbers = unread[: int(costs.searchsorted(_OPERATIONS_AT_ONCE)) + 1]
        reads = [self.reads[number] for number in numbers]
        _, vectors = self.encoder.vectors(reads, self.budget)
        self.vectors |= zip(numbers, vectors.split(vector_counts(reads).tolist()), strict=True)
        self._update_advice(read=len(self.vectors))
        if len(self.vectors) in (len(numbers), len(self.reads)):  # the first part, or the last
            self._update_advice(queue=self._pick())

    def _refit(self) -> None:
        with self.session.lock:
            version, rows = self.session.version, self.session.rows()
            data, descriptions = self.session.as_data(list(rows.values())), dict(self.session.offered)
        fitted = self._fit(data, descriptions)
        curve = {count: x for count, x in self.advice.curve.items() if count < len(data.inputs)}
        doubts: dict[int, Doubt] = {}
        self.guesser = self.encoder if self.is_trained else None
        if fitted:
            self.guesser, self.known = fitted.predictor.encoder, fitted.outcome.table.vectors
            curve |= _estimate(fitted)
            doubts = _doubts(fitted, [number for number, row in rows.items() if row.label is not None])
        self._update_advice(
            version=version, result=self._results(), queue=self._pick(), curve=curve, doubts=doubts
        )

    def _fit(self, data: Labelled[Any], descriptions: dict[str, str]) -> Fitted | None:
        """Fit the head, if there is anything to learn from yet."""
        task, labels = self.encoder.task, list(data.summary["labels"])
        has_names = (
            task.reader.labels_are_names and not data.columns.pair and name_texts(labels, descriptions)
        )
        if len(labels) < 1 + task.has_classes or not (data.inputs or data.group_names or has_names):
            return None
        if self.is_trained and not (data.inputs or data.group_names):
            return None
        return fit(
            data, self.settings, self.device, descriptions, TAGGER_STRENGTH if task.by_token else _STRENGTH
        )

    def _score_earlier_labels(self, count: int) -> None:
        """Add the score of the first `count` labels to the curve, for a session that began with labels."""
        rows: list[LabelledText] = [row for row in self.session.rows().values() if row.label is not None]
        if _FEWEST_SCORED <= count < len(rows):
            data = self.session.as_data(rows[:count])
            if fitted := self._fit(data, dict(self.session.offered)):
                self._update_advice(curve=_estimate(fitted) | self.advice.curve)

    def _results(self) -> Callable[[int], Any]:
        """Return a function that gives the current head's result for a text's number."""
        guesser = self.guesser

        def result(number: int) -> Any:
            if not guesser or number not in self.vectors:
                return None
            return guesser.task.result(self.reads[number], _logits(guesser, self.vectors[number]).numpy())

        return result

    def _pick(self) -> dict[int, str]:
        """Choose the next texts to show. Returns their numbers, each with how it was picked."""
        with self.session.lock:
            free = [
                x for x in self.vectors if x not in self.session.skipped and self.session.row(x).label is None
            ]
            seed = self.seed + self.session.version
        if not free:
            return {}
        x, reads = torch.cat([self.vectors[number] for number in free]), [self.reads[x] for x in free]
        taught = self.guesser and (self.is_trained or len(self.known))
        logits = _logits(self.guesser, x) if self.guesser and taught else None
        picked = pick_rows(self.encoder.task, reads, x, logits, self.known, _QUEUE_LENGTH, seed)
        # Only the first few are shown before the next refit, and those must have their share of random ones.
        order = np.random.default_rng(seed).permutation(list(picked)).tolist()
        return {free[i]: picked[i] for i in order}

    def _group(self) -> None:
        from zhima.workflows.clustering.describing import describe_groups
        from zhima.workflows.clustering.grouping import find_groups

        numbers = list(self.vectors)[:_TEXTS_GROUPED] if not self.encoder.task.by_token else []
        if not numbers:
            return self._update_advice(groups=[])
        items = [self.reads[number].item for number in numbers]
        texts = [" ".join(filter(None, (item.text, item.pair))) for item in items]
        vectors = torch.cat([self.vectors[number] for number in numbers]).numpy()
        found = find_groups(vectors, None, self.seed, texts)
        described = describe_groups(texts, vectors, found)
        return self._update_advice(
            groups=[(x, np.array(numbers)[found == x.group].tolist()) for x in described]
        )


@torch.no_grad()
def _logits(encoder: Encoder, vectors: Tensor) -> Tensor:
    logits: Tensor = encoder.head.output(vectors.to(encoder.backbone.device)).cpu()
    return logits


def _estimate(fitted: Fitted) -> dict[int, Estimate]:
    """Return the curve's point for this fit, if there are enough rows.

    Only texts that no model picked are scored, since a model picks the hard ones.
    """
    outcome, dataset = fitted.outcome, fitted.dataset
    rows = outcome.winner.rows.tolist()
    if len(random_rows([dataset.places[row] for row in rows])) < _FEWEST_SCORED:
        return {}
    scores = dataset.score(rows, outcome.nested * outcome.winner.temperature)
    count, metric = len(dataset.reads), dataset.task.metrics[0]
    return {count: Estimate(count, scores["rows"], metric, scores[metric], *scores["intervals"][metric])}


def _doubts(fitted: Fitted, numbers: Sequence[int]) -> dict[int, Doubt]:
    winner = fitted.outcome.winner
    guesses = {row: guess for row, guess, _ in find_suspects(fitted.outcome)}
    errors = zip(winner.rows.tolist(), winner.errors.tolist(), strict=True)
    return {numbers[row]: Doubt(error, guesses.get(row)) for row, error in errors}
