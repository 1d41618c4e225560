"""A student learns its teacher's answers, for every task, with labels or without."""

import json
import re
from functools import cache

import numpy as np
import pytest
import tiny
import torch
import torch.nn.functional as F
import transformers as hf
from marks import slow_except
from task_data import HEAD_TASKS, rows

import zhima
from zhima.api.arguments import as_inputs
from zhima.errors import Interrupted
from zhima.tasks.task import Options
from zhima.text.inputs import Input
from zhima.trainer.loop import Trainer
from zhima.trainer.schedule import Clock
from zhima.trainer.step import accumulate
from zhima.workflows.distil.objective import DistillationObjective, teach
from zhima.workflows.distil.settings import CompressSettings
from zhima.workflows.distil.transfer import noisy_copies

QUICK = {"steps": 2, "copies": 0, "precision": "fp32"}


def data_for(task, count=200, seed=0):
    return tiny.rows(count, seed=seed) if task == "classify" else rows(task, count, seed)


@pytest.fixture(scope="module")
def teacher_of(bert, tmp_path_factory):
    @cache
    def train(task):
        out = tmp_path_factory.mktemp(task)
        zhima.train(data_for(task), out, model=bert, epochs=10, lr=3e-3, precision="fp32")
        return out

    return train


def record(folder):
    return json.loads((folder / "zhima.json").read_text())["training"]


@pytest.mark.parametrize("task", ["classify", *HEAD_TASKS])
@pytest.mark.parametrize("other", slow_except([None, "albert"], None))
def test_a_student_learns_each_task(teacher_of, folder_of, tmp_path, task, other):
    settings = {
        "student": other and folder_of(other),
        "copies": 2,
        "epochs": 8,
        "lr": 3e-3,
        "precision": "fp32",
    }
    student = zhima.compress(teacher_of(task), data_for(task), tmp_path, **settings)
    found = record(tmp_path)
    assert (student.task, student.labels) == (task, zhima.load(teacher_of(task)).labels)
    assert student.backbone.config.layers == (2 if other else 1)
    assert getattr(student.evaluate(data_for(task, 100, seed=1)), found["metric"]) > 0.85
    assert found["drop"] == pytest.approx(
        100 * (found["teacher"]["score"] - found["student"]["score"]), abs=1e-5
    )
    assert found["student"]["megabytes"] < found["teacher"]["megabytes"]


@pytest.mark.parametrize("kind", [kind for kind in tiny.BACKBONES if kind != "elmo"])
def test_every_backbone_can_be_cut_and_then_exported(folder_of, tmp_path, kind):
    zhima.train(tiny.rows(), tmp_path / "teacher", model=folder_of(kind))
    student = zhima.compress(tmp_path / "teacher", tiny.rows(), tmp_path / "student", **QUICK)
    assert len(student.encode("good")[0].layers) == 2
    assert zhima.export(tmp_path / "student", tmp_path / "export")["difference"] < 1e-4


def test_unlabelled_text_is_scored_by_agreement(teacher_of, run, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(row["text"] for row in tiny.rows(200)))
    line = "compress", teacher_of("classify"), "texts.txt", "--steps=40", "--lr=3e-3", "--out=out"
    found = json.loads(run(*line, "--json"))
    assert (found["scored_by"], found["teacher"]["score"], found["within_max_drop"]) == ("agreement", 1, True)
    assert "teacher" in run(*line, "--resume")
    run("compress", teacher_of("classify"), "texts.txt", "--config=out.run/run.toml", "--out=again")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("out", "again")}) == 1


def test_a_loss_over_the_limit_is_reported(teacher_of, tmp_path, capsys):
    zhima.compress(teacher_of("qa"), data_for("qa"), tmp_path, **QUICK | {"lr": 1.0})
    assert "more than max_drop=1" in capsys.readouterr().err
    assert not record(tmp_path)["within_max_drop"]


def test_a_published_head_keeps_its_format_and_its_class_numbers(tmp_path):
    config = tiny.config("distilbert", id2label={0: "NO", 1: "YES"})
    tiny.write_foreign(tmp_path, config, hf.AutoModelForSequenceClassification)
    data = [{"text": row["text"], "label": i % 2} for i, row in enumerate(tiny.rows())]
    student = zhima.compress(tmp_path, data, tmp_path / "out", **QUICK)
    assert student.evaluate(data).rows == 64
    theirs = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")
    expected = theirs(torch.tensor([student.encode("good herd")[0].ids])).logits.softmax(-1)[0, 1].item()
    assert student.predict("good herd")[0].scores["YES"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("task", ["classify", *HEAD_TASKS])
def test_the_loss_is_zero_at_the_teacher_and_ignores_micro_batches(teacher_of, task):
    model = zhima.load(teacher_of(task))
    runner = model._torch_backend
    inputs = as_inputs(data_for(task, 8), runner.manifest)
    reads = runner.task(Options()).read(inputs)
    targets = teach(runner, reads, reads, states=task == "classify")
    objective = DistillationObjective(
        runner.head_task(), runner.network, targets, CompressSettings(state_weight=0)
    )
    assert accumulate(objective, range(8), 999)["loss"] == pytest.approx(0, abs=1e-4)
    torch.manual_seed(1)
    for parameter in model.backbone.parameters():
        parameter.data += torch.randn_like(parameter)
    whole, split = (accumulate(objective, range(8), budget)["loss"] for budget in (999, 1))
    assert whole > 0.01 and whole == pytest.approx(split, rel=1e-4)
    if task == "classify":
        ours = torch.tensor(runner.logits([read.pieces[0] for read in reads])) / 2
        p = (torch.tensor(np.concatenate([target.values[:, :4] for target in targets])) / 2).softmax(1)
        divergence = F.cross_entropy(ours, p) - F.cross_entropy(p.log(), p)
        assert whole == pytest.approx(4 * divergence.item(), rel=1e-4)


def test_a_stopped_run_resumes_to_the_same_weights(teacher_of, tmp_path, monkeypatch):
    def compress(out, **more):
        zhima.compress(teacher_of("classify"), tiny.rows(), tmp_path / out, steps=6, save_every=3, **more)

    compress("whole")
    save = Trainer._save

    def save_and_stop(self):
        save(self)
        raise Interrupted("", 15)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "_save", save_and_stop)
        compress("broken")
    compress("broken", resume=True)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1


def test_noisy_copies_keep_the_shape_and_the_script():
    inputs = [Input("我的卡还没到", "a b c"), Input("怎么改密码", "d e f")]
    copies = noisy_copies(inputs, 50, 0)
    assert copies == noisy_copies(inputs, 50, 0) and len(set(copies)) > 40
    assert all(x.text and x.pair and set(x.text) <= set("我的卡还没到怎么改密码 ") for x in copies)


def test_refusals(teacher_of, bert, run, tmp_path):
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    teacher = teacher_of("classify")
    assert "has none" in run("compress", bert, "rows.jsonl", "--out=a", status=2)
    assert "has 2 layers" in run("compress", teacher, "rows.jsonl", "--out=a", "--layers=2", status=2)
    assert "own folder" in run("compress", teacher, "rows.jsonl", "--out", teacher, status=2)
    assert "no column" in run("compress", teacher, "rows.jsonl", "--out=a", "--label-column=x", status=2)


def test_what_only_looks_like_a_label_is_not_scored_on(teacher_of, tmp_path):
    texts = [row["text"] for row in tiny.rows(100)]
    first = zhima.load(teacher_of("classify")).labels[0]
    lines = [f"{('how', 'can', 'my')[i % 3]} {text}" for i, text in enumerate(texts)] + [f"{first} is good"]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    years = [{"year": 1990 + i % 30, "text": row["text"]} for i, row in enumerate(data_for("regress"))]
    for task, data in (("classify", tmp_path / "lines.txt"), ("regress", years)):
        zhima.compress(teacher_of(task), data, tmp_path / task, **QUICK)
        assert record(tmp_path / task)["scored_by"] == "agreement"
    tagger, plain = (
        zhima.load(teacher_of("tag")),
        [{"text": f"{a} {b}"} for a in tiny.FILLER for b in tiny.FILLER],
    )
    plain = [row for row, found in zip(plain, tagger.predict(plain), strict=True) if not found.entities]
    zhima.compress(teacher_of("tag"), plain, tmp_path / "tag", **QUICK)
    assert record(tmp_path / "tag")["within_max_drop"] is None


def test_rows_with_no_label_are_learned_from(teacher_of, tmp_path):
    data = [row if i < 40 else row | {"label": ""} for i, row in enumerate(tiny.rows(200, seed=2))]
    zhima.compress(teacher_of("classify"), data, tmp_path / "part", **QUICK)
    found = record(tmp_path / "part")
    assert found["scored_by"] == "held-out" and found["scored_rows"] < 40 and found["rows"] > 160
    dev = [{"text": row["text"], "gold": row["label"]} for row in tiny.rows(30, seed=1, telling=9)]
    texts = [{"text": row["text"]} for row in data]
    zhima.compress(teacher_of("classify"), texts, tmp_path / "dev", dev=dev, label_column="gold", **QUICK)
    assert [record(tmp_path / "dev")[key] for key in ("scored_by", "rows", "scored_rows")] == ["dev", 200, 30]


def test_a_timed_run_resumes_with_the_texts_that_it_had_time_for(teacher_of, tmp_path, monkeypatch, capsys):
    def stop_or_end(self, score, stop):
        self._step()
        self._save()
        if self.state.step == 1:
            raise Interrupted("", 15)

    def compress(**more):
        zhima.compress(teacher_of("classify"), tiny.rows(), tmp_path, minutes=5, copies=10, **more)

    monkeypatch.setattr(Trainer, "_loop", stop_or_end)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Clock, "alarm", lambda *_: lambda: True)
        compress()
    compress(resume=True)
    first, second = re.findall(r"has scored (\d+) texts", capsys.readouterr().err)
    assert first == second and int(first) < 500 and record(tmp_path)["steps"] == 2
