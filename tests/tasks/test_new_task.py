"""A task is a reader and a head: this file adds one, and nothing else knows its name."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import tiny
from fastapi.testclient import TestClient

import zhima
from zhima.serve.app import make_app
from zhima.tasks.reader import Reader
from zhima.tasks.registry import TASKS, register
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import Verdict
from zhima.tasks.task import TextTask, TrainingExample


class AlarmReader(Reader[bool]):
    task, purpose = "alarm", "rows that may sound an alarm"

    def fits(self):
        return {*self.cells(self.columns.label)} == {"ring!", "hush"}

    def label(self, row, item):
        return row.cells[self.columns.label] == "ring!"


@dataclass(frozen=True)
class Ringing:
    rings: bool
    loudness: float


@dataclass(frozen=True)
class AlarmEvaluation(Scored):
    share_right: float
    intervals: Intervals


class Alarm(TextTask[bool, Ringing]):
    reader, returns, loss, outputs = AlarmReader, Ringing, "binary_cross_entropy", ("ring",)
    metrics = ("share_right",)

    def targets(self, read, label):
        return [TrainingExample(read.pieces, np.array([[label]], np.float32))]

    def result(self, read, logits):
        return Ringing(bool(logits[0, 0] > 0), float(logits[0, 0]))

    def as_label(self, result):
        return result.rings

    def evaluate(self, inputs, labels, results):
        right = [label == result.rings for label, result in zip(labels, results, strict=True)]
        return AlarmEvaluation("alarm", len(right), sum(right) / len(right), {})

    def verdicts(self, label, result):
        yield Verdict(str(label), str(result.rings), label == result.rings, None)


@pytest.fixture
def registered():
    register(Alarm)
    yield
    del TASKS["alarm"]


def rows(count, seed):
    loud = next(iter(tiny.TOPICS))
    return [
        row | {"label": "ring!" if row["label"] == loud else "hush"} for row in tiny.rows(count, seed=seed)
    ]


def test_a_new_task_trains_predicts_evaluates_exports_and_serves(registered, bert, run, tmp_path):
    tiny.write_rows(tmp_path / "train.jsonl", rows(240, 0))
    run("train", "train.jsonl", "--model", bert, "--out=model", "--epochs=12", "--lr=3e-3")
    model, test = zhima.load("model"), rows(60, 1)
    texts = [row["text"] for row in test]
    results = model.predict(texts)
    assert model.task == "alarm" and model.evaluate(test, report="test.html").share_right > 0.85
    assert json.loads(run("predict", "model", "--text", texts[0]))["rings"] == results[0].rings
    assert "share_right" in run("evaluate", "model", "train.jsonl")

    zhima.export("model", "onnx")
    with TestClient(make_app(zhima.load("onnx"), None, 100_000, 1 << 20)) as client:
        served = client.post("/predict", json={"inputs": texts}).json()["predictions"]
    assert [x["loudness"] for x in served] == pytest.approx([x.loudness for x in results], abs=1e-3)

    assert zhima.compress("model", test, "small", steps=2).task == "alarm"


def test_a_task_that_is_not_there_is_named(bert, run, tmp_path):
    tiny.write_rows(tmp_path / "train.jsonl", rows(40, 0))
    assert "no task 'alarm'" in run("train", "train.jsonl", "--task=alarm", "--out=model", status=2)
    register(Alarm)
    try:
        zhima.train("train.jsonl", "model", model=bert, epochs=0)
    finally:
        del TASKS["alarm"]
    assert "names the task 'alarm'" in run("predict", "model", "--text=a", status=2)
