"""Measuring a finished model's topic: the region of vector space where its training texts lie."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from zhima.inference.batching import size
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.kernels import inference
from zhima.tasks.task import EncodedInput, HeadTask
from zhima.tasks.topic import FEWEST_TEXTS, Topic, Vectors, out_of_fold_distances
from zhima.text.atoms import Indices
from zhima.text.copies import groups, numbered
from zhima.text.inputs import Input
from zhima.text.learned import in_sampling_order
from zhima.trainer.sampling import map_within_time
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.selection.budget import TOPIC, Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.train.other_topics import boundary_to_other_topics

_MOST_TEXTS, _ALWAYS_READ = 2000, 100
_ENOUGH_WITH_NONE = 0.25  # with this share of texts that have no entity, a tagger has learned to find none
SCORES_TO_MEASURE = 2  # measuring takes about as long as this many evaluations
_TIME_FOR_READING = 0.4  # the share of the time that is left


class TopicMeter:
    """Measures a model's topic within a time budget.

    `cached` is the model as the comparison read it, if its backbone has not been trained since.
    """

    def __init__(self, backend: TorchBackend, clock: Clock, cached: Encoder | None = None) -> None:
        self.backend, self.cached = backend, cached
        # Under `--minutes` the time that is left sets the limit, and the usual budget only caps it.
        self.budget = replace(Budget.of(backend.network.backbone.device, Clock(0, None), Stop()), clock=clock)
        self.task: HeadTask[Any, Any, Any] = backend.head_task()

    def measure(
        self, learned: Sequence[Input], held: Sequence[Input] = (), unlabelled: Sequence[Input] = ()
    ) -> Topic | None:
        """Fit the topic on the `learned` texts.

        The `held` texts set the distance limit, because training draws the learned ones closer together. The
        `unlabelled` texts may be off topic. They stand in for the labels that have no other text, and show a
        tagger which other topics it will meet.
        """
        inputs, vectors, labels = self.read(learned)
        missing = {*self.task.labels} - {name for name, count in Counter(labels).items() if count > 1}
        if self.task.has_classes and unlabelled and (missing or len(inputs) < FEWEST_TEXTS):
            others, their_vectors, guesses = self.read(unlabelled)
            rows = [i for i, x in enumerate(guesses) if x in missing or len(inputs) < FEWEST_TEXTS]
            inputs, labels = inputs + [others[i] for i in rows], labels + [guesses[i] for i in rows]
            vectors = np.concatenate([vectors, their_vectors[rows]])
        if len(inputs) < FEWEST_TEXTS:
            return None
        topic = Topic.of(vectors, by_label := numbered(labels))
        if len(held) >= FEWEST_TEXTS and len(unseen := self.read(held)[1]) >= FEWEST_TEXTS:
            usual = topic.distances(unseen)
        else:
            usual = out_of_fold_distances(vectors, by_label, copies_of(inputs))
        topic = topic.calibrated(usual, inputs)
        finds_entities = getattr(self.task, "scheme", None) == "marked"
        if finds_entities and unlabelled and labels.count("") < _ENOUGH_WITH_NONE * len(labels):
            boundary = boundary_to_other_topics(vectors, self.read(unlabelled)[1])
            return replace(topic, boundary=boundary)
        return topic

    def read(self, inputs: Sequence[Input]) -> tuple[list[Input], Vectors, list[str]]:
        """Read the sample that the budget affords. Returns it, its vectors, and the label that each gets."""
        backbone, task = self.backend.network.backbone, self.task
        sample = in_sampling_order(inputs)[:_MOST_TEXTS]
        reads = self._affordable([read for read in task.read(sample) if read.pieces])
        if self.cached and not task.by_token:
            done, features = self.cached.vectors(reads, self.budget, _TIME_FOR_READING)
            with torch.no_grad():
                logits = self.cached.head.output(features.to(backbone.device)).cpu().numpy()
            parts = [(logits, features.numpy())]
        else:
            with inference(backbone):
                done, parts = map_within_time(
                    "Measuring the topic",
                    list(map(_tokens, reads)),
                    lambda part: task.logits_and_vectors(reads[part]),
                    self.budget.clock,
                    _TIME_FOR_READING,
                    Stop(),
                )
        if not done:
            return [], np.zeros((0, backbone.width), np.float32), []
        logits, vectors = (np.concatenate(side) for side in zip(*parts, strict=True))
        names = [task.label_names_in(task.as_label(x)) for x in task.results(reads[:done], logits)]
        return [read.item for read in reads[:done]], vectors, rarest(names)

    def _affordable(self, reads: list[EncodedInput[Any]]) -> list[EncodedInput[Any]]:
        cost = self.backend.network.backbone.cost
        return reads[: max(self.budget.count([cost * _tokens(x) for x in reads], TOPIC), _ALWAYS_READ)]


def _tokens(read: EncodedInput[Any]) -> int:
    return sum(size(piece.windows) for piece in read.pieces)


def rarest(names: Sequence[Sequence[str]]) -> list[str]:
    """Pick each text's rarest label, which says most about it."""
    counts = Counter(name for own in names for name in own)
    return [min(own, key=counts.__getitem__, default="") for own in names]


def copies_of(inputs: Sequence[Input]) -> Indices:
    """Give near-copies the same group number, unless that leaves too few groups to divide into folds."""
    copies = groups(inputs)
    return copies if np.bincount(copies).max() <= len(inputs) / 2 else np.arange(len(inputs))
