"""A run of `zhima compress`: the teacher scores the texts once, and the one trainer does the rest."""

import math
import zlib
from typing import Any

import numpy as np

from zhima import __version__
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import note, warn
from zhima.deploy import trial
from zhima.deploy.imitation import Imitation, teach
from zhima.deploy.settings import CompressSettings
from zhima.deploy.transfer import UNLABELLED, noisy_copies
from zhima.errors import DataError
from zhima.nn.kernels import inference
from zhima.tasks.results import shown
from zhima.tasks.runner import Runner
from zhima.tasks.task import HeadTask, Lesson, Options
from zhima.text.inputs import Input
from zhima.training import defaults
from zhima.training.job import Job
from zhima.training.loop import Trainer
from zhima.training.narrowing import narrowed
from zhima.training.rows import divide_rows
from zhima.training.sampling import while_time_lasts
from zhima.training.schedule import Schedule
from zhima.training.settings import Scores
from zhima.training.signals import Stop

_ROWS_WANTED, _MOST_COPIES, _EPOCHS = 60_000, 10, 4
_RATE_AFTER_CUT = 3  # times fine-tuning's: the layers that are left have further to move
_TIME_FOR_HELD, _TIME_FOR_TEACHING = 0.05, 0.35  # of what is left
_MOST_STATE_NUMBERS = 1 << 28


def distil(teacher: Runner, checkpoint: Checkpoint, base: int, job: Job, settings: CompressSettings) -> None:
    base = zlib.crc32(str(checkpoint.fingerprint()).encode(), base)
    student, network = Runner(checkpoint, job.device), checkpoint.network
    settings = settings.filled(held_out=defaults.held_share(job.data))
    split = divide_rows(job.data, job.dev, settings.held_out, settings.seed)
    rows = [job.data.inputs[row] for row in split.train]
    settings = _filled(settings, teacher, student, rows)
    rows = _shuffled(rows, settings.seed) + noisy_copies(rows, settings.copies or 0, settings.seed)

    with job.running(settings, base) as (run, stop):
        if run.is_finished(job.overwrite):
            return
        exam = _Exam(teacher, job, split.held, stop)
        speeds = trial.rows_per_second([teacher, student], exam.inputs)
        lessons = job.group.led(lambda: _lessons(teacher, student, rows, job, settings, stop))
        student.release_backbone()
        objective = Imitation(job.data.task, network, lessons, settings)
        read = [piece for x in _task(student).read(exam.inputs) for piece in x.pieces]
        examples = (piece.windows for piece in (*read, *(p for lesson in lessons for p in lesson.pieces)))
        with narrowed(network.backbone, examples):
            network.requires_grad_(False)
            for parameter in (*network.backbone.task_parameters(), *objective.head.parameters()):
                parameter.requires_grad_()
            trainer = Trainer(network, objective, Schedule(settings, len(lessons)), run, job.clock)
            trainer.state.scoring_seconds = job.group.most(len(exam.inputs) / speeds[1])
            start = objective.fit_head if settings.student else lambda: None
            trainer.train(start, lambda: exam.score(student), stop)
        scores = trainer.state.best or exam.score(student)
        record = {
            "base_model": settings.student or teacher.name,
            "published_head": teacher.manifest.published,
            "rows": len(split.train),
            "steps": trainer.state.step,
            "seconds": round(job.clock.used, 1),
            **exam.verdict(scores["score"], settings.max_drop),
            "teacher": {"model": teacher.name, **_facts(teacher, speeds[0], exam.teachers)},
            "student": _facts(student, speeds[1], scores["score"]),
            "data_digest": run.digest,
            "base_digest": base,
            "zhima_version": __version__,
        }
        if speeds[1] < speeds[0]:
            warn("The student is no faster than its teacher here.")
        checkpoint.manifest = checkpoint.manifest.model_copy(update={"training": record})
        run.finish(checkpoint)


class _Exam:
    """The held-out rows. With no labels, the teacher's answers are the truth."""

    def __init__(self, teacher: Runner, job: Job, held: list[int], stop: Stop) -> None:
        file, task = job.dev or job.data, _task(teacher)
        rows = _shuffled([row - len(job.data.inputs) * bool(job.dev) for row in held], 0)
        inputs = [file.inputs[row] for row in rows]
        sizes = list(map(teacher.count_tokens, inputs))
        done, parts = job.group.led(
            lambda: while_time_lasts(
                "Scoring", sizes, lambda part: task.predict(inputs[part]), job.clock, _TIME_FOR_HELD, stop
            )
        )
        found, self.inputs, self.metric = [x for part in parts for x in part], inputs[:done], task.metrics[0]
        labelled = file.columns != UNLABELLED
        self.truths = (
            [file.labels[row] for row in rows[:done]] if labelled else list(map(task.as_truth, found))
        )
        self.teachers = trial.score(task, self.inputs, self.truths, found)
        self.scored_by = ("dev" if job.dev else "held-out") if labelled else "agreement"

    def score(self, student: Runner) -> Scores:
        task = _task(student)
        with inference(student.network.backbone):
            found = task.predict(self.inputs)
        return {"metric": self.metric, "score": trial.score(task, self.inputs, self.truths, found)}

    def verdict(self, score: float, max_drop: float) -> dict[str, Any]:
        drop = round(100 * (self.teachers - score), 6)
        if drop > max_drop:
            caveat = {
                "held-out": " Rows that the teacher was trained on flatter it; --dev gives new ones.",
                "agreement": " With no labels any disagreement is a loss; --dev gives labelled rows.",
            }
            warn(
                f"The student has {shown(self.metric, score)}, which loses {drop:.1f} points, more than "
                f"--max-drop {max_drop:g}. Try more layers, epochs or text.{caveat.get(self.scored_by, '')}"
            )
        scoring = {"scored_by": self.scored_by, "scored_rows": len(self.inputs), "metric": self.metric}
        return {**scoring, "drop": drop, "within_max_drop": drop <= max_drop}


def _filled(
    settings: CompressSettings, teacher: Runner, student: Runner, rows: list[Input]
) -> CompressSettings:
    sample, backbone = rows[:: len(rows) // 500 + 1], student.network.backbone
    tokens, device = sum(map(teacher.count_tokens, sample)) * len(rows) // len(sample), backbone.device
    wanted = min(max(_ROWS_WANTED // len(rows), 1), _MOST_COPIES + 1)
    passes = defaults.affordable_epochs(device, teacher.network.backbone.cost * tokens, wanted)
    settings = settings.filled(copies=passes - 1)
    passes = (settings.copies or 0) + 1
    if not settings.has_budget:
        settings = settings.filled(
            epochs=defaults.affordable_epochs(device, backbone.cost * tokens * passes, _EPOCHS)
        )
    epoch = math.ceil(len(rows) * passes / settings.batch_size)
    rate = backbone.fine_tuning_rate * (1 if settings.student and not settings.layers else _RATE_AFTER_CUT)
    settings = defaults.for_device(settings, device).filled(
        lr=float(f"{rate:.2g}"), eval_every=max(epoch, 20), patience=0
    )
    # The score that is reported must not be one that chose the checkpoint.
    return settings if "keep" in settings.model_fields_set else settings.model_copy(update={"keep": "last"})


def _lessons(
    teacher: Runner, student: Runner, rows: list[Input], job: Job, settings: CompressSettings, stop: Stop
) -> list[Lesson]:
    theirs, ours, info = _task(teacher), _task(student), teacher.manifest.classifier
    # A student cut from its teacher keeps the head, so it can learn the very vectors that the head reads.
    states = bool(info and info.pooling and settings.state_weight and not settings.student)
    states &= len(rows) * teacher.network.backbone.width < _MOST_STATE_NUMBERS
    done, parts = while_time_lasts(
        "The teacher reads",
        list(map(teacher.count_tokens, rows)),
        lambda part: teach(teacher, theirs.read(rows[part]), ours.read(rows[part]), states),
        job.clock,
        _TIME_FOR_TEACHING,
        stop,
    )
    share = f" of {len(rows):,}, to fit the time" if done < len(rows) else ""
    note(f"The teacher has scored {done:,} texts{share}: each row and {settings.copies} noisy copies of it.")
    if not (lessons := [lesson for part in parts for lesson in part]):
        raise DataError(f"No row of {job.data.name} has anything to learn from.")
    return lessons


def _facts(model: Runner, speed: float, score: float) -> dict[str, float]:
    size = sum(parameter.nbytes for parameter in model.network.parameters())
    return {"megabytes": size / 1e6, "rows_per_second": speed, "score": score}


def _task(model: Runner) -> HeadTask[Any, Any, Any]:
    task = model.task(Options())
    assert isinstance(task, HeadTask)
    return task


def _shuffled(items: list[Any], seed: int) -> list[Any]:
    return [items[i] for i in np.random.default_rng(seed).permutation(len(items))]
