"""The held-out rows on which a student is compared with its teacher."""

from dataclasses import asdict
from typing import Any

import numpy as np

from zhima.console import warn
from zhima.exporting import trial
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.kernels import inference
from zhima.tasks.results import shown
from zhima.trainer.sampling import map_within_time
from zhima.trainer.settings import Scores
from zhima.trainer.signals import Stop
from zhima.workflows.train.job import LabelledJob

_TIME_FOR_HELD = 0.05  # the share of the time that is left
_CAVEATS = {"agreement": " With no labels any disagreement is a loss; a labelled --dev is fairer."}


class StudentEvaluation:
    """Scores a student and its teacher on the same rows.

    If there are no labels, or no rows that are new to the teacher (`fair` is False), the teacher's answers
    serve as labels. `count` repeats an earlier evaluation of that size.
    """

    def __init__(
        self,
        teacher: TorchBackend,
        job: LabelledJob,
        held: list[int],
        fair: bool,
        count: int | None,
        stop: Stop,
    ) -> None:
        file, task = job.dev or job.data, teacher.head_task()
        rows = np.random.default_rng(0).permutation(held)[:count].tolist()
        inputs, labelled = [file.inputs[row] for row in rows], fair and file.labels[0] is not None
        if not fair:
            warn("No row is new to the teacher, so the score is agreement with it. --dev gives new rows.")
        elif job.dev and not labelled:
            warn(f"{file.name} has none of the teacher's labels, so the score is agreement with the teacher.")
        sizes, share = list(map(teacher.count_tokens, inputs)), None if count else _TIME_FOR_HELD
        done, parts = job.group.on_rank_zero(
            lambda: map_within_time(
                "Scoring", sizes, lambda part: task.predict(inputs[part]), job.clock, share, stop
            )
        )
        found, self.inputs, self.metric = [x for part in parts for x in part], inputs[:done], task.metrics[0]
        self.labels = (
            [file.labels[row] for row in rows[:done]] if labelled else list(map(task.as_label, found))
        )
        self.places = [file.places[row] for row in rows[:done]]
        self.teacher_score = trial.score(task, self.inputs, self.labels, found)
        self.scored_by = ("dev" if job.dev else "held-out") if labelled else "agreement"

    def score(self, student: TorchBackend) -> Scores:
        task = student.head_task()
        with inference(student.network.backbone):
            found = task.predict(self.inputs)
        scores = asdict(task.evaluate(self.inputs, self.labels, found))
        mistakes = task.review(self.inputs, self.labels, found, self.places)
        return {**scores, "metric": self.metric, "score": scores[self.metric], "review": mistakes}

    def verdict(self, score: float, max_drop: float) -> dict[str, Any]:
        """Compare the student's score with the teacher's, and warn of a large drop.

        Returns fields for the manifest.
        """
        drop, informative = round(100 * (self.teacher_score - score), 6), self.teacher_score > 0
        if not informative:
            warn(
                f"The teacher itself has {shown(self.metric, self.teacher_score)} on these rows, so they "
                "cannot show what the student has lost. Give typical, labelled rows with --dev."
            )
        elif drop > max_drop:
            warn(
                f"The student has {shown(self.metric, score)}, which loses {drop:.1f} points, more than "
                f"--max-drop {max_drop:g}. Try a larger student, or more epochs or text."
                f"{_CAVEATS.get(self.scored_by, '')}"
            )
        scoring = {"scored_by": self.scored_by, "scored_rows": len(self.inputs), "metric": self.metric}
        return {**scoring, "drop": drop, "within_max_drop": drop <= max_drop if informative else None}
