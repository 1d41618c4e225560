"""What a run learns, keeps and says."""

import copy
import json
import os
import random
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import tiny
import torch
import torch.nn.functional as F
import transformers as hf
from parity import assert_close

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.inference.torch_backend import TorchBackend
from zhima.objectives.head import HeadObjective
from zhima.readers.reading import Reading
from zhima.storage.runs import run_folder
from zhima.tasks.classify import Classify
from zhima.tasks.examples import read_labelled
from zhima.trainer.step import accumulate
from zhima.workflows.train import fine_tuning
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings

DEMO = Path(zhima.__file__).parent / "demo"


def summary(folder):
    return json.loads((folder / "zhima.json").read_text())["training"]


def metrics(folder):
    return [json.loads(line) for line in (run_folder(folder) / "metrics.jsonl").read_text().splitlines()]


def objective_for(folder, lengths, adversarial=0):
    checkpoint = open_checkpoint(folder)
    rows = [
        {"text": " ".join(tiny.WORDS[i % 24] for i in range(n)), "label": "ab"[row % 2]}
        for row, n in enumerate([*lengths, 3])
    ]
    data = read_labelled(rows, Reading())
    head = tiny.scramble(attach_head(checkpoint, data, Settings()))
    task = Classify(checkpoint.manifest, TorchBackend(checkpoint, torch.device("cpu")))
    targets = [
        task.targets(read, label)[0]._replace(weight=1 if label == "a" else 3)
        for read, label in zip(task.read(data.inputs), data.labels, strict=True)
    ]
    return checkpoint, HeadObjective(task, checkpoint.network, head, targets, 0.5, adversarial)


def gradient(network):
    return torch.cat([p.grad.flatten() for p in network.parameters() if p.grad is not None])


@pytest.mark.parametrize(
    ("kind", "adversarial"), [*((kind, 0) for kind in tiny.BACKBONES), ("bert", 0.2), ("gpt2", 0.2)]
)
def test_any_split_of_a_batch_gives_one_loss_and_one_gradient(folder_of, kind, adversarial):
    results = []
    for budget in (10_000, 20, 1):
        checkpoint, objective = objective_for(folder_of(kind), [1, 2, 6, 12, 150], adversarial)
        results.append((accumulate(objective, range(5), budget)["loss"], gradient(checkpoint.network)))
    for result in results[1:]:
        assert_close(result[0], results[0][0], 1e-5)
        assert_close(result[1], results[0][1], 1e-5)


def test_gpts_loss_adds_half_the_language_model_loss_of_transformers(folder_of, tmp_path):
    checkpoint, objective = objective_for(folder_of("openai-gpt"), [9])
    checkpoint.save(tmp_path)
    ids = torch.from_numpy(objective.targets[0].pieces[0].windows[0].ids).long()[None]
    output = hf.AutoModelForCausalLM.from_pretrained(tmp_path)(ids, labels=ids, output_hidden_states=True)
    label = F.cross_entropy(objective.head(output.hidden_states[-1][:, -1]), torch.tensor([0]))
    assert_close(accumulate(objective, [0], 100)["loss"], label + 0.5 * output.loss)


def test_the_adversarial_loss_is_that_of_transformers_on_moved_vectors(bert, tmp_path):
    checkpoint, objective = objective_for(bert, [9], 0.2)
    checkpoint.save(tmp_path)
    theirs = hf.AutoModel.from_pretrained(tmp_path)
    ids = torch.from_numpy(objective.targets[0].pieces[0].windows[0].ids).long()[None]

    def loss(x):
        return F.cross_entropy(objective.head(theirs(inputs_embeds=x)[0].mean(1)), torch.tensor([0]))

    x = theirs.get_input_embeddings()(ids)
    (g,) = torch.autograd.grad(loss(x), x)
    worst = loss(x + 0.2 * x.detach().norm() * g / g.norm())
    assert worst > 1.01 * loss(x)
    assert_close(accumulate(objective, [0], 100)["loss"], worst)
    (expected,) = torch.autograd.grad(worst, theirs.get_input_embeddings().weight)
    assert_close(checkpoint.network.backbone.words.weight.grad, expected)


def test_training_only_the_used_token_vectors_changes_nothing(bert, tmp_path, monkeypatch):
    settings = {"model": bert, "steps": 5, "keep": "last", "precision": "fp32"}
    narrow = zhima.train(tiny.rows(), tmp_path / "narrow", **settings).backbone
    monkeypatch.setattr(
        "zhima.trainer.embeddings._used_embeddings_only", lambda *_, **__: torch.enable_grad()
    )
    whole = zhima.train(tiny.rows(), tmp_path / "whole", **settings).backbone
    assert not torch.equal(narrow.words.weight, zhima.load(bert).backbone.words.weight)
    torch.testing.assert_close(narrow.words.weight, whole.words.weight)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["bert", "albert"])
def test_a_separable_set_is_learned_with_default_settings(folder_of, tmp_path, kind, seed):
    model = zhima.train(tiny.rows(64, ("zebra", "apple")), tmp_path, model=folder_of(kind), seed=seed)
    assert model.evaluate(tiny.rows(100, ("zebra", "apple"), seed=1)).accuracy >= 0.95
    assert (summary(tmp_path)["scored_by"], summary(tmp_path)["scored_rows"]) == ("cross-validated", 64)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_fine_tuning_learns_what_the_frozen_head_cannot(bert, tmp_path, precision):
    def same_topic(count, seed):
        first, second = (tiny.rows(count, topics, seed) for topics in (("2", "10"), ("2", "2", "10", "10")))
        pairs = zip(first, second[4:], strict=False)
        return [
            {"text": a["text"], "text_pair": b["text"], "label": a["label"] == b["label"]} for a, b in pairs
        ]

    model = zhima.train(same_topic(400, 0), tmp_path, model=bert, epochs=12, lr=3e-3, precision=precision)
    scored = [record["accuracy"] for record in metrics(tmp_path) if "accuracy" in record]
    assert scored[0] < 0.8
    assert summary(tmp_path)["accuracy"] == max(scored)
    assert model.evaluate(same_topic(100, 1)).accuracy > 0.9
    with pytest.raises(zhima.ZhimaError, match="trained on pairs"):
        model.predict("two")


def test_the_rate_warms_up_and_decays(bert, tmp_path):
    zhima.train(
        tiny.rows(), tmp_path, model=bert, steps=100, batch_size=2, lr=1e-3, optimizer={"warmup": 0.2}
    )
    rates = {record["step"]: record["lr"] for record in metrics(tmp_path) if "lr" in record}
    assert [rates[step] for step in (1, 10, 20, 60, 100)] == pytest.approx([0, 5e-4, 1e-3, 5e-4, 0], abs=3e-5)


def test_when_fine_tuning_does_harm_the_frozen_head_is_kept_and_refitted(bert, tmp_path, capsys):
    zhima.train(tiny.rows(400), tmp_path / "harmed", model=bert, lr=0.5, eval_every=3)
    assert "no longer improving" in capsys.readouterr().err
    zhima.train(tiny.rows(400), tmp_path / "frozen", model=bert, epochs=0)
    harmed, frozen = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("harmed", "frozen"))
    assert harmed == frozen
    kept = summary(tmp_path / "harmed")
    assert (kept["best_step"], kept["refitted"], kept["accuracy"]) == (
        0,
        True,
        metrics(tmp_path / "harmed")[0]["accuracy"],
    )


def test_the_score_on_a_dev_file_is_the_saved_models_and_overlap_is_reported(bert, tmp_path, capsys):
    rows = tiny.rows(80, telling=2)
    dev = [{**row, "text": row["text"] + " ."} for row in tiny.rows(60, seed=1, telling=1)] + rows[:3]
    model = zhima.train(pd.DataFrame(rows), tmp_path, model=bert, dev=dev, epochs=2)
    assert "3 of the 63 rows" in capsys.readouterr().err
    assert summary(tmp_path)["accuracy"] == model.evaluate(dev).accuracy


def test_skewed_labels(bert, tmp_path, capsys):
    rng = random.Random(0)  # the texts say nothing of their labels
    rows = [
        {"text": f"good {rng.randrange(9999)}", "label": "usual" if i % 12 else "rare"} for i in range(400)
    ]
    plain = zhima.train(rows, tmp_path / "plain", model=bert, epochs=0)
    said = capsys.readouterr().err
    assert all(
        words in said for words in ("class_weights=True", "Head alone: macro_f1", "predicts one label")
    )
    weighted = zhima.train(rows, tmp_path / "weighted", model=bert, epochs=0, class_weights=True)
    rare = [row for row in rows if row["label"] == "rare"]
    before, after = (sum(x.label == "rare" for x in model.predict(rare)) for model in (plain, weighted))
    assert after > before + 0.3 * len(rare)


def test_blank_labels_and_a_label_with_one_row(bert, tmp_path, capsys):
    rows = [*tiny.rows(), {"text": "here", "label": " "}, {"text": "not here", "label": "lonely"}]
    model = zhima.train(rows, tmp_path, model=bert, epochs=1)
    assert model.labels == ["10", "2", "apple", "lonely", "zebra"]
    assert "one row each" in capsys.readouterr().err


def test_labels_keep_their_names_under_another_hash_seed(bert, tmp_path):
    zhima.train(tiny.rows(120), tmp_path, model=bert)
    command = [
        sys.executable,
        "-m",
        "zhima",
        "predict",
        tmp_path,
        *(f"--text={t}" for t in tiny.TOPICS.values()),
    ]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert [json.loads(line)["label"] for line in output.splitlines()] == list(tiny.TOPICS)


def test_evaluation_matches_labels_by_name(bert, tmp_path, capsys):
    model = zhima.train(tiny.rows(120), tmp_path, model=bert)
    labels = ["ZEBRA", "pear", "10.0", "2"]
    result = model.evaluate(
        [{"text": t, "label": y} for t, y in zip(tiny.TOPICS.values(), labels, strict=True)]
    )
    assert result.accuracy == 0.75
    assert "pear" in capsys.readouterr().err
    with pytest.raises(zhima.ZhimaError, match="knows none"):
        model.evaluate([{"text": "good", "label": 0}, {"text": "the", "label": 1}])


def test_training_on_keeps_rows_by_label_name_and_adds_new_labels(bert, tmp_path, capsys):
    zhima.train(tiny.rows(90, ("zebra", "apple", "2")), tmp_path / "first", model=bert)
    model = zhima.train(tiny.rows(40, ("10", "apple")), tmp_path / "second", model=tmp_path / "first")
    assert model.labels == ["2", "apple", "zebra", "10"]
    assert "so those are not scored" in capsys.readouterr().err
    first, second = (
        open_checkpoint(tmp_path / name).network.classifier.output for name in ("first", "second")
    )
    assert_close(
        first.weight[[0, 2]], second.weight[[0, 2]] * summary(tmp_path / "second")["temperature"], 1e-6
    )
    assert model.predict(tiny.TOPICS["10"])[0].label == "10"


def test_training_on_from_a_published_classifier_opens_as_one_in_transformers(tmp_path):
    config = tiny.config("bert", id2label={0: "other", 1: "apple"})
    tiny.write_foreign(tmp_path / "theirs", config, hf.AutoModelForSequenceClassification)
    model = zhima.train(tiny.rows(), tmp_path / "ours", model=tmp_path / "theirs", steps=2, keep="last")
    assert model.labels == ["apple", "10", "2", "zebra"]
    expected = hf.pipeline("text-classification", str(tmp_path / "ours"), top_k=None)(["two good"])[0]
    assert model.predict("two good")[0].scores == pytest.approx(
        {e["label"]: e["score"] for e in expected}, abs=1e-5
    )


def test_the_saved_config_repeats_the_run(bert, tmp_path):
    settings = {"steps": 4, "seed": 5, "keep": "last", "backbone.dropout": 0.3, "optimizer.clip": 0.5}
    zhima.train(tiny.rows(), tmp_path / "first", model=bert, **settings)
    zhima.train(tiny.rows(), tmp_path / "second", config=tmp_path / "first.run/run.toml")
    for name in (".run/run.toml", "/model.safetensors"):
        assert (tmp_path / f"first{name}").read_bytes() == (tmp_path / f"second{name}").read_bytes()
    zhima.train(tiny.rows(), tmp_path / "third", config=tmp_path / "first.run/run.toml", epochs=0)
    third = tomllib.loads((tmp_path / "third.run/run.toml").read_text())
    assert (third["epochs"], "steps" in third, third["backbone"]) == (0, False, {"dropout": 0.3})


def test_minutes_bounds_the_run_and_fits_the_schedule_to_it(bert, tmp_path, monkeypatch, capsys):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 10)
    zhima.train(tiny.rows(4000), tmp_path / "long", model=bert, minutes=1, patience=0)
    assert 50 < summary(tmp_path / "long")["seconds"] <= 60
    rates = [record["lr"] for record in metrics(tmp_path / "long") if "lr" in record]
    assert max(rates[0], rates[-1]) < max(rates) / 5

    zhima.train(tiny.rows(4000), tmp_path / "short", model=bert, minutes=0.02)
    assert "use a sample" in capsys.readouterr().err
    assert summary(tmp_path / "short")["steps"] == 0
    assert summary(tmp_path / "short")["rows"] < 4000


def test_columns_and_the_home_folder_from_python(bert, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    rows = [{"a": row["text"], "b": "two " * 9, "c": row["label"]} for row in tiny.rows()]
    model = zhima.train(rows, "~/model", model=bert, text_column="a", label_column=3)
    assert (tmp_path / "model/zhima.json").exists()
    assert model.evaluate(rows, text_column="a").rows == len(rows)
    assert model.predict(rows) == copy.deepcopy(model).predict([row["a"] for row in rows])


@pytest.mark.slow
def test_the_demo(tmp_path):
    output = subprocess.check_output([sys.executable, "-m", "zhima.demo"], cwd=tmp_path, text=True)
    labels = [json.loads(line)["label"] for line in output.splitlines() if line.startswith("{")]
    assert labels == ["billing", "shipping", "feature_request"]
    assert zhima.load(tmp_path / "runs/demo").evaluate(DEMO / "tickets_test.csv").accuracy > 0.85


@pytest.mark.parametrize(("last", "kept"), [(0.941, 3), (0.92, 1)])
def test_an_earlier_step_is_kept_only_if_it_wins_by_more_than_chance(bert, tmp_path, monkeypatch, last, kept):
    scores = iter([0.943, 0.936, last])

    def score(self, trainer):
        x = next(scores)
        return trainer.state.best | {"accuracy": x, "intervals": {"accuracy": (x - 0.014, x + 0.014)}}

    monkeypatch.setattr(fine_tuning.FineTuning, "score", score)
    noise = [row | {"label": "ab"[i // 4 % 2]} for i, row in enumerate(tiny.rows())]
    model = zhima.train(noise, tmp_path / "run", model=bert, steps=3, eval_every=1, metric="accuracy")
    assert model._manifest.training["best_step"] == kept
