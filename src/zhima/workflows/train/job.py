"""What the runs of `zhima train` and `compress` share: labelled rows, and what their model has learned."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any

import numpy as np

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import warn
from zhima.tasks.reader import Labelled
from zhima.text.inputs import Input
from zhima.text.learned import NOTHING, Keys, fingerprints, input_hashes
from zhima.trainer.run import Job
from zhima.trainer.run_folder import remembered
from zhima.workflows.train.rows import Split, divide_rows


class LabelledJob(Job):
    """A job that learns from labelled rows, and tracks which rows its model has seen."""

    learned = NOTHING  # keys of the rows that the starting model has learned

    def read(self, data: Labelled[Any], dev: Labelled[Any] | None) -> None:
        """Keep the data, and a digest of it that a resumed run must match."""
        self.data, self.dev, self.data_name = data, dev, data.name
        self.places = data.places + (dev.places if dev else [])
        rows = [
            [(x.text, x.pair, y, *(x.choices or ())) for x, y in zip(file.inputs, file.labels, strict=True)]
            for file in (data, dev)
            if file
        ]
        self.digest = hashlib.sha256(json.dumps(rows, default=astuple).encode()).hexdigest()

    def also_read(self, inputs: Sequence[Input]) -> None:
        """Add unlabelled texts to the digest, so that a resumed run must have them too."""
        self.digest = hashlib.sha256(self.digest.encode() + input_hashes(inputs).tobytes()).hexdigest()

    def start_from(self, checkpoint: Checkpoint) -> None:
        """Note the checkpoint that the run starts from, and the rows that it has learned."""
        self.source, self.base = checkpoint.source, checkpoint.fingerprint()
        if record := self.source and self.source.record():
            self.learned = record.learned
        elif checkpoint.manifest.training and not self.dev:
            warn(
                f"There is no record beside {checkpoint.name} of the rows that it learned. If this data has "
                "any, they flatter the score, so give new rows with --dev."
            )

    @cached_property
    def remembered(self) -> dict[str, Any]:
        """What the job stored in the state that is to be resumed, if there is one."""
        return self.group.on_rank_zero(lambda: remembered(self.launch.out) if self.launch.resume else {})

    def divide(self, data: Labelled[Any], share: float | None, seed: int, folds: bool = False) -> Split:
        exact = bool(self.remembered.get("exact_copies"))
        return divide_rows(data, self.dev, share, seed, folds, self.learned, exact)

    def learned_keys(self, rows: Iterable[int]) -> Keys:
        """Return the keys of all that the model knows once it has learned these rows too."""
        return np.union1d(self.learned, fingerprints([self.data.inputs[row] for row in rows]))
