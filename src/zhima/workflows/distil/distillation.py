"""A run of `zhima compress`: the teacher scores the texts once, and the one trainer does the rest."""

import math
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note, warn
from zhima.errors import DataError
from zhima.exporting import trial
from zhima.inference.torch_backend import TorchBackend
from zhima.tasks.task import TrainingExample
from zhima.text.inputs import Input
from zhima.text.learned import Keys
from zhima.trainer.embeddings import trainable_parameters
from zhima.trainer.loop import Trainer
from zhima.trainer.run import Batches
from zhima.trainer.sampling import map_within_time
from zhima.trainer.schedule import Schedule
from zhima.trainer.settings import Launch, Scores
from zhima.trainer.signals import Stop
from zhima.workflows.distil.evaluation import StudentEvaluation
from zhima.workflows.distil.objective import DistillationObjective, teach
from zhima.workflows.distil.settings import CompressSettings
from zhima.workflows.distil.static import check_single, with_static_defaults
from zhima.workflows.distil.student import make_student
from zhima.workflows.distil.transfer import noisy_copies, read_transfer
from zhima.workflows.selection.budget import affordable_epochs
from zhima.workflows.train import defaults
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.rows import Split
from zhima.workflows.train.topic import SCORES_TO_MEASURE, TopicMeter

_ROWS_WANTED, _MOST_COPIES, _EPOCHS = 60_000, 10, 4
_RATE_AFTER_CUT = 3  # times the fine-tuning rate, since the layers that are left have further to move
_TIME_FOR_TEACHING = 0.35  # the share of the time that is left
_MOST_STATE_NUMBERS = 1 << 28


class Distillation(LabelledJob):
    settings: CompressSettings
    scores_to_finish = SCORES_TO_MEASURE

    def __init__(self, launch: Launch, settings: CompressSettings, data: Any, dev: Any) -> None:
        super().__init__(launch, settings.minutes)
        teacher = open_checkpoint(str(settings.model))
        self.checkpoint, self.teacher = (
            make_student(teacher, settings),
            TorchBackend(teacher, torch.device("cpu")),
        )
        rows = read_transfer(data, settings, self.teacher, scored=dev is None)
        if settings.static:
            check_single(rows.inputs)
            settings = with_static_defaults(settings)
        self.read(rows, None if dev is None else read_transfer(dev, settings, self.teacher, scored=True))
        self.start_from(teacher)
        # A static student is computed from the teacher, and its rounding varies with the threads.
        if not settings.static:
            self.base = zlib.crc32(str(self.checkpoint.fingerprint()).encode(), self.base or 0)
        self.teacher, self.student = (TorchBackend(x, self.device) for x in (teacher, self.checkpoint))
        settings = settings.filled(held_out=defaults.held_share(rows))
        self.split, self.held, self.trained = _split_rows(self, settings)
        self.inputs = [rows.inputs[row] for row in self.trained]
        self.settings = _with_defaults(settings, self.teacher, self.student, self.inputs)

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        settings, student, network = self.settings, self.student, self.checkpoint.network
        rows = _shuffled(self.inputs, settings.seed)
        rows += noisy_copies(self.inputs, settings.copies or 0, settings.seed)
        before = self.remembered  # time may have cut scoring and teaching short, and a resumed run must match
        self.evaluation = StudentEvaluation(
            self.teacher, self, self.held, self.split.has_unseen_rows, before.get("scored"), stop
        )
        self.speeds = trial.rows_per_second([self.teacher, student], self.evaluation.inputs)
        self.taught, targets = self.group.on_rank_zero(
            lambda: self._teach(rows[: before.get("taught")], None if before else _TIME_FOR_TEACHING, stop)
        )
        if before:
            self.clock.started = time.monotonic()  # the saved state already counts the time for this set-up
        student.release_backbone()
        self.objective = DistillationObjective(student.head_task(), network, targets, settings)
        reads = student.head_task().read(self.evaluation.inputs)
        examples = (piece.windows for x in (reads, targets) for own in x for piece in own.pieces)
        with trainable_parameters(network, self.objective.head, examples, subset=True):
            yield self.objective, Schedule(settings, len(targets))

    def start(self, trainer: Trainer, stop: Stop) -> None:
        trainer.state.scoring_seconds = len(self.evaluation.inputs) / self.speeds[1]
        trainer.state.task |= {"scored": len(self.evaluation.inputs), "taught": self.taught}
        if self.settings.student:
            self.objective.fit_head()

    def score(self, trainer: Trainer) -> Scores:
        return self.evaluation.score(self.student)

    def finish(self, trainer: Trainer) -> Keys:
        settings, teacher, evaluation, speeds = self.settings, self.teacher, self.evaluation, self.speeds
        scores = trainer.state.best = trainer.state.best or self.score(trainer)
        record = {
            "base_model": teacher.name if settings.static else settings.student or teacher.name,
            "published_head": teacher.manifest.published,
            "rows": len(self.inputs),
            "steps": trainer.state.step,
            "best_step": trainer.state.best_step,
            "seconds": round(self.clock.used, 1),
            **evaluation.verdict(scores["score"], settings.max_drop),
            "teacher": {
                "model": teacher.name,
                **_size_speed_score(teacher, speeds[0], evaluation.teacher_score),
            },
            "student": _size_speed_score(self.student, speeds[1], scores["score"]),
            "seen_rows": self.split.seen,
            "summary": f"{evaluation.scored_by.capitalize()} {settings.describe(scores)}",
            **trainer.run.origin(),
        }
        if not trainer.state.step:
            warn("The student was not trained at all. Give it more --minutes, --epochs or --steps.")
        if speeds[1] < speeds[0]:
            warn("The student is no faster than its teacher here.")
        self.checkpoint.manifest = self.checkpoint.manifest.model_copy(update={"training": record})
        if self.student.head_task().has_topic:
            self.checkpoint.topic = TopicMeter(self.student, self.clock).measure(
                self.inputs, evaluation.inputs
            )
        return self.learned_keys(self.trained)

    def _teach(self, rows: list[Input], share: float | None, stop: Stop) -> tuple[int, list[TrainingExample]]:
        """Have the teacher score the rows while time lasts. Returns how many it scored, and their targets."""
        teacher, settings = self.teacher, self.settings
        teacher_task, student_task = teacher.head_task(), self.student.head_task()
        # A student cut from its teacher keeps the head, so it can learn the very vectors that the head reads.
        states = bool(not teacher_task.by_token and settings.state_weight and not settings.student)
        states &= len(rows) * teacher.network.backbone.width < _MOST_STATE_NUMBERS
        done, parts = map_within_time(
            "The teacher reads",
            list(map(teacher.count_tokens, rows)),
            lambda part: teach(teacher, teacher_task.read(rows[part]), student_task.read(rows[part]), states),
            self.clock,
            share,
            stop,
        )
        cut = f" of {len(rows):,}, to fit the time" if done < len(rows) else ""
        note(
            f"The teacher has scored {done:,} texts{cut}: each row and {settings.copies} noisy copies of it."
        )
        if not (targets := [target for part in parts for target in part]):
            raise DataError(f"No row of {self.data.name} has anything to learn from.")
        return done, targets


def _split_rows(job: LabelledJob, settings: CompressSettings) -> tuple[Split, list[int], list[int]]:
    """Split the rows.

    Returns the split, the rows to score (the dev file's if there is one), and the rows to learn from.
    """
    data = job.data
    count = sum(label is not None for label in data.labels) or len(data.inputs)
    labels = ["" if label is None else label for label in data.labels[:count]]
    split = job.divide(
        replace(data, inputs=data.inputs[:count], labels=labels), settings.held_out, settings.seed
    )
    held = [row - count * bool(job.dev) for row in split.held]
    return split, held, [*split.train, *range(count, len(data.inputs))]


def _with_defaults(
    settings: CompressSettings, teacher: TorchBackend, student: TorchBackend, rows: list[Input]
) -> CompressSettings:
    sample, backbone = rows[:: len(rows) // 500 + 1], student.network.backbone
    tokens, device = sum(map(teacher.count_tokens, sample)) * len(rows) // len(sample), backbone.device
    wanted = min(max(_ROWS_WANTED // len(rows), 1), _MOST_COPIES + 1)
    passes = affordable_epochs(device, teacher.network.backbone.cost * tokens, wanted)
    settings = settings.filled(copies=passes - 1)
    passes = (settings.copies or 0) + 1
    if not settings.has_budget:
        settings = settings.filled(epochs=affordable_epochs(device, backbone.cost * tokens * passes, _EPOCHS))
    epoch = math.ceil(len(rows) * passes / settings.batch_size)
    rate = backbone.fine_tuning_rate * (1 if settings.student and not settings.layers else _RATE_AFTER_CUT)
    settings = defaults.for_device(settings, backbone).filled(
        lr=float(f"{rate:.2g}"), eval_every=max(epoch, 20), patience=0
    )
    # The score that is reported must not be one that chose the checkpoint.
    return settings if "keep" in settings.model_fields_set else settings.model_copy(update={"keep": "last"})


def _size_speed_score(model: TorchBackend, speed: float, score: float) -> dict[str, float]:
    size = sum(parameter.nbytes for parameter in model.network.parameters())
    return {"megabytes": size / 1e6, "rows_per_second": speed, "score": score}


def _shuffled(items: list[Any], seed: int) -> list[Any]:
    return [items[i] for i in np.random.default_rng(seed).permutation(len(items))]
