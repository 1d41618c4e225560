"""The one way to run: the folder, the budget, resuming, processes, keeping the best and the report."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.source import Folder, Source
from zhima.nn.devices import fork_rng
from zhima.storage.permissions import Audience
from zhima.storage.runs import run_folder
from zhima.text.learned import Keys
from zhima.trainer.group import join
from zhima.trainer.loop import State, Trainer
from zhima.trainer.run_folder import RunFolder, locking_output
from zhima.trainer.schedule import Clock, Schedule
from zhima.trainer.settings import OF_DATA, Launch, RunSettings, Scores
from zhima.trainer.signals import Stop, stopping
from zhima.trainer.step import TrainingObjective

Batches = tuple[TrainingObjective, Schedule]


class Job(ABC):
    """What a workflow hands to `run`: a model, its batches and a score."""

    checkpoint: Checkpoint
    settings: RunSettings
    data_name: str
    digest: str  # of the data; a run resumes only if this and the next two are unchanged
    base: int | None = None  # the fingerprint of the model that it starts from
    source: Source | None = None  # of that model
    scores_to_finish = 0  # `finish` takes about as long as this many scores

    def __init__(self, launch: Launch, minutes: float | None) -> None:
        self.launch, self.clock = launch, Clock(launch.started, minutes)
        self.group, self.device = join(launch.device, launch.threads)

    def prepare(self) -> None:
        """Settle any of the above that must wait until no other run can write to the folder."""

    @abstractmethod
    def batches(self, stop: Stop) -> AbstractContextManager[Batches]:
        """Yield the objective and the schedule.

        Within this, the parameters that require a gradient are those to train.
        """

    @abstractmethod
    def start(self, trainer: Trainer, stop: Stop) -> None:
        """Do what must precede the first step of a new run. It is called on rank zero alone."""

    def ready(self, state: State) -> None:
        """Set up from the state, once the run has started or been resumed. It is called in every process."""

    @abstractmethod
    def score(self, trainer: Trainer) -> Scores: ...

    def attach(self, state: Path) -> None:
        """Add files to a resumable state."""

    def leave(self, folder: Path) -> None:
        """Add files to the run's folder, once the model is saved."""

    @abstractmethod
    def finish(self, trainer: Trainer) -> Keys:
        """Make the checkpoint ready to save, and return the keys of the labelled rows that it has learned."""


def run(job: Job) -> None:
    """Train a job's model, resuming if asked to, and save it with its report."""
    launch, group = job.launch, job.group
    audience = group.on_rank_zero(lambda: _audience(job))
    with (
        locking_output(launch.out, group, launch.resume, launch.overwrite, audience),
        fork_rng(job.device),
    ):
        job.prepare()
        commit = job.source.commit if job.source else None
        folder = RunFolder(
            launch.out,
            job.settings,
            job.digest,
            job.base,
            group,
            launch.resume,
            commit,
            job.attach,
            launch.callback,
            audience,
        )
        if folder.is_finished(launch.overwrite):
            return
        with stopping() as stop:
            with job.batches(stop) as (objective, schedule):
                trainer = Trainer(job.checkpoint.network, objective, schedule, folder, job.clock)
                trainer.scores_to_finish = job.scores_to_finish
                trainer.train(lambda: job.start(trainer, stop), job.ready, lambda: job.score(trainer), stop)
            learned = job.finish(trainer)
            job.checkpoint.source = job.checkpoint.source or job.source  # the card names it
            folder.finish(job.checkpoint, job.data_name, trainer.state.best, learned, launch.invocation)
            group.on_rank_zero(lambda: job.leave(folder.folder))


def _audience(job: Job) -> Audience:
    """Who may read the run's folder: whoever may read all its data, or its owner if that has no file."""
    if not (files := job.launch.invocation.files):
        return Audience(everyone=False)
    others = [path for name in OF_DATA if (path := getattr(job.settings, name, None))]
    # The run's record includes that of its base model, so the base's readers count too.
    records = run_folder(job.source.path).glob("*.npz") if isinstance(job.source, Folder) else ()
    return Audience.of([*files, *others, *records])
