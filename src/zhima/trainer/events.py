"""A copy of a run's metrics for TensorBoard."""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from zhima.storage.runs import EVENTS, METRICS

_AXES = "step", "epoch", "seconds"


class Events:
    """Writes TensorBoard's event file.

    It starts from what metrics.jsonl holds, so steps that a resumed run repeats are there only once.
    """

    def __init__(self, folder: Path) -> None:
        for path in folder.glob(EVENTS):
            path.unlink()
        # A TensorBoard that is already running keeps its place in a file, so this has a new name.
        self.path = folder / EVENTS.replace("*", str(time.time_ns()))
        self.last_steps: dict[str, int] = {}
        records = list[dict[str, Any]]()
        with suppress(ValueError), (folder / METRICS).open(encoding="utf-8") as lines:
            records.extend(map(json.loads, lines))
        self.began = time.time() - (records[-1]["seconds"] if records else 0)
        self._write([Event(wall_time=self.began, file_version="brain.Event:2"), *map(self._event, records)])

    def add(self, record: Mapping[str, Any]) -> None:
        self._write([self._event(record)])

    def _event(self, record: Mapping[str, Any]) -> Event:
        event = Event(wall_time=self.began + record["seconds"], step=record["step"])
        for name, value in record.items():
            # A second score at the last step is of the checkpoints' mean, which is not on the curve.
            if name not in _AXES and self.last_steps.get(name) != event.step:
                event.summary.value.add(tag=name, simple_value=value)
                self.last_steps[name] = event.step
        return event

    def _write(self, events: Iterable[Event]) -> None:
        with self.path.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
