"""A classifier from its labels' names and unlabelled texts, with too few labelled rows to score it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from zhima.checkpoints.opening import open_checkpoint
from zhima.console import warn
from zhima.errors import SettingsError
from zhima.inference.packing import piece_vectors
from zhima.inference.torch_backend import TorchBackend
from zhima.objectives.head import HeadObjective
from zhima.tasks.reader import Labelled
from zhima.text.learned import Keys
from zhima.trainer.loop import Trainer
from zhima.trainer.run import Batches
from zhima.trainer.schedule import Schedule
from zhima.trainer.settings import Launch, Scores
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.train.few_labels import Extras, learner_for, name_texts, one_hot
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings


class FromNames(LabelledJob):
    def __init__(
        self, launch: Launch, settings: Settings, data: Labelled[Any], descriptions: Descriptions
    ) -> None:
        if settings.epochs or settings.steps or settings.dev:
            raise SettingsError(
                "With so few labelled rows only the head is fitted, so leave out --epochs, --steps and "
                "--dev. `zhima evaluate` scores the model on a labelled file."
            )
        if any(item.pair is not None for item in data.inputs + data.unlabelled):
            raise SettingsError("A label's name cannot stand for a pair of texts, so label some rows.")
        super().__init__(launch, settings.minutes)
        self.settings, self.checkpoint = settings, open_checkpoint(str(settings.model), settings.backbone)
        self.read(data, None)
        self.start_from(self.checkpoint)
        head = attach_head(self.checkpoint, data, settings)
        self.extras = Extras(name_texts(head.labels, descriptions), data.unlabelled, settings.second_encoder)
        if not self.extras.names:
            raise SettingsError("The names in --labels are codes. Describe each, as in `0: a complaint`.")
        self.also_read(self.extras.names + data.unlabelled)
        backend = TorchBackend(self.checkpoint, self.device)
        backend.release_backbone()
        task = backend.head_task()
        targets = [
            task.targets(*row)[0] for row in zip(task.read(data.inputs), task.labels_of(data), strict=True)
        ]
        self.objective = HeadObjective(task, backend.network, head, targets, lm_weight=0)

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        yield self.objective, Schedule(self.settings, rows=1, timed_epochs=0)

    @torch.no_grad()
    def start(self, trainer: Trainer, stop: Stop) -> None:
        head, targets = self.objective.head, self.objective.targets
        x = piece_vectors(
            self.objective.backbone, [x.pieces[0] for x in targets], head.info.pooling, head.features
        )
        y = one_hot(targets, len(head.labels))
        learner = learner_for(self.objective, x.cpu(), y, self.data.inputs, self.extras, self.clock, stop)
        change = learner.unscaled(learner.fit(range(len(y)), names=True, unlabelled=True))
        for parameter, by in zip(head.output.parameters(), change, strict=False):  # there may be no bias
            parameter.add_(by.to(parameter))

    def score(self, trainer: Trainer) -> Scores:
        return {}

    def finish(self, trainer: Trainer) -> Keys:
        warn(
            "The model has no score, as it has no labelled rows to be tested on. `zhima suggest` picks some."
        )
        training = {
            "base_model": self.checkpoint.name,
            "rows": len(self.data.inputs),
            "unlabelled_rows": len(self.data.unlabelled),
            "steps": 0,
            "best_step": 0,
            "seconds": round(self.clock.used, 1),
            "scored_by": None,
            "scored_rows": 0,
            **dict.fromkeys(self.objective.task.metrics),
            **trainer.run.origin(),
        }
        self.checkpoint.manifest = self.checkpoint.manifest.model_copy(update={"training": training})
        return self.having_learned(range(len(self.data.inputs)))
