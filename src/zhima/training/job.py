"""What every run of `zhima train` or `compress` is given besides its settings."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch

from zhima.data.labelled import Labelled
from zhima.nn.devices import own_randomness
from zhima.training.group import Group
from zhima.training.run_folder import RunFolder, claiming
from zhima.training.schedule import Clock
from zhima.training.settings import RunSettings
from zhima.training.signals import Stop, stopping


@dataclass(frozen=True)
class Job:
    data: Labelled[Any]
    dev: Labelled[Any] | None
    group: Group
    device: torch.device
    clock: Clock
    out: Path
    resume: bool
    overwrite: bool

    @contextmanager
    def running(self, settings: RunSettings, base: int | None) -> Iterator[tuple[RunFolder, Stop]]:
        with (
            claiming(self.out, self.group, self.resume, self.overwrite),
            stopping() as stop,
            own_randomness(self.device),
        ):
            yield RunFolder(self.out, settings, self._digest(), base, self.group, self.resume), stop

    def _digest(self) -> str:
        rows = [
            [(x.text, x.pair, y, *(x.choices or ())) for x, y in zip(file.inputs, file.labels, strict=True)]
            for file in (self.data, self.dev)
            if file
        ]
        return hashlib.sha256(json.dumps(rows, default=astuple).encode()).hexdigest()
