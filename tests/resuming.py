"""Stopping a run, and comparing what two runs left."""

import json
import signal

from zhima.storage.runs import run_folder
from zhima.workflows.pretrain.objective import RecipeObjective


def interrupt_at(patch, step, objective=RecipeObjective):
    begin = objective.begin

    def interrupting(self, number, share):
        if number + 1 == step:
            signal.raise_signal(signal.SIGINT)
        begin(self, number, share)

    patch.setattr(objective, "begin", interrupting)


def outcome(folder):
    records = [json.loads(line) for line in (run_folder(folder) / "metrics.jsonl").read_text().splitlines()]
    return (folder / "model.safetensors").read_bytes(), [record | {"seconds": 0} for record in records]
