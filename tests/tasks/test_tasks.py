"""Every task that is a head, through `train`, `predict`, `evaluate` and `data`."""

import json
import random

import numpy as np
import pytest
import tiny
from marks import slow_except
from parity import assert_close
from task_data import HEAD_TASKS, numbers, rows

import zhima
from zhima.tasks.calibration import temperature
from zhima.tasks.task import softmax
from zhima.trainer.step import accumulate

QUICK = {"steps": 3, "batch_size": 8, "precision": "fp32"}
KEYS = {
    "multilabel": ({"labels", "scores", "off_topic"}, {"f1", "macro_f1", "accuracy"}),
    "regress": ({"value"}, {"pearson", "spearman"}),
    "tag": ({"entities", "tags", "off_topic"}, {"f1", "accuracy"}),
    "qa": ({"answer", "start", "end", "score", "answers"}, {"f1", "exact_match"}),
    "choice": ({"choice", "text", "score", "scores"}, {"accuracy"}),
}


@pytest.fixture(scope="module", params=HEAD_TASKS)
def trained(request, bert, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    zhima.train(rows(request.param, 200), out, model=bert, epochs=10, lr=3e-3, precision="fp32")
    return request.param, out


def test_each_task_is_inferred_and_learned(trained):
    task, folder = trained
    model = zhima.load(folder)
    scored = model.evaluate(rows(task, 100, seed=1))
    assert (model.task, scored.task, scored.rows) == (task, task, 100)
    assert min(getattr(scored, name) for name in KEYS[task][1]) > 0.85
    assert all(low <= getattr(scored, name) <= high for name, (low, high) in scored.intervals.items())
    if task == "regress":  # in the file's own unit
        assert scored.mae < 600


def test_the_command_line_has_each_tasks_keys(trained, run, tmp_path):
    task, folder = trained
    tiny.write_rows(tmp_path / "rows.jsonl", rows(task, 30, seed=1))
    assert json.loads(run("data", "rows.jsonl", "--json")).items() >= {"task": task, "rows": 30}.items()
    assert run("data", "rows.jsonl")
    found = [json.loads(line) for line in run("predict", folder, "rows.jsonl").splitlines()]
    assert [set(record) for record in found] == [KEYS[task][0]] * 30
    np.testing.assert_allclose(numbers(found), numbers(zhima.load(folder).predict(rows(task, 30, 1))), 1e-6)
    assert json.loads(run("evaluate", folder, "rows.jsonl", "--json")).keys() >= KEYS[task][1]
    assert "95% interval" in run("evaluate", folder, "rows.jsonl")
    assert "beams does not apply" in run("predict", folder, "rows.jsonl", "--beams", 2, status=2)

    flags, expected = {
        "qa": (["--question", "is here?", "--context", "the cider is good"], '"answer": "cider", "start": 4'),
        "choice": (["--text", "the", "--choice", "herd herd", "--choice", "tree peel"], '"choice": 1'),
        "tag": (["--text", "my cider is good"], '"text": "cider", "label": "PUB", "start": 3, "end": 8'),
        "multilabel": (["--text", "the good", "--threshold", 1], '"labels": []'),
        "regress": (["--text", "good"], '"value"'),
    }[task]
    assert expected in run("predict", folder, *flags)
    if task in ("qa", "choice"):
        assert "needs" in run("predict", folder, "--text", "good", status=2)


def test_a_run_is_repeated_by_its_config_and_can_be_trained_on(trained, tmp_path):
    task, folder = trained
    first = zhima.load(folder)
    on = zhima.train(rows(task, 40), tmp_path / "on", model=folder, steps=1, lr=1e-9)
    assert on.labels == first.labels
    assert getattr(on.evaluate(rows(task, 50, 1)), min(KEYS[task][1])) > 0.8
    zhima.train(rows(task, 40), tmp_path / "again", config=tmp_path / "on.run/run.toml")
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("on", "again")}) == 1
    other = zhima.train(tiny.rows(), tmp_path / "other", model=folder)
    assert (other.task, other.labels) == ("classify", sorted(tiny.TOPICS))


@pytest.mark.parametrize("task", HEAD_TASKS)
@pytest.mark.parametrize("kind", slow_except(tiny.BACKBONES, "bert", "gpt2", "xlnet", "elmo"))
def test_every_backbone_takes_every_task_at_any_length(folder_of, tmp_path, monkeypatch, kind, task):
    """Its gradient does not depend on how a batch is split, nor a result on the batch."""
    data = rows(task, 30)
    for row in data[:3]:
        key = next(key for key in ("context", "text", "tokens") if key in row)
        row[key] += ["good"] * 150 if key == "tokens" else " good" * 150
        row.get("tags", []).extend(["O"] * 150)
    compared = []

    def checking(objective, batch, *how):
        if not compared:
            parameters = [*objective.backbone.eval().task_parameters(), *objective.head.parameters()]
            for budget in (10_000, 30):
                loss = accumulate(objective, [0, 1, 2, 3, 9, 10], budget)["loss"]
                compared.append(
                    np.concatenate([[loss], *(p.grad.ravel() for p in parameters if p.grad is not None)])
                )
                objective.backbone.zero_grad(), objective.head.zero_grad()
        return accumulate(objective, batch, *how)

    monkeypatch.setattr("zhima.trainer.loop.accumulate", checking)
    model = zhima.train(data, tmp_path, model=folder_of(kind), task=task, keep="last", **QUICK)
    assert_close(*compared, tolerance=1e-3)  # a fitted head's large weights magnify the states' rounding
    together, alone = model.predict(data[:6]), [model.predict(row)[0] for row in data[:6]]
    np.testing.assert_allclose(numbers(together), numbers(alone), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("task", [*HEAD_TASKS, "translate"])
def test_a_resumed_run_is_bit_exact(bert, tmp_path, monkeypatch, task):
    settings = {"steps": 40, "save_every": 1, "size": "tiny", "batch_tokens": 60, "keep": "last"}
    if task != "translate":
        settings = {"steps": 6, "save_every": 1, "model": bert, "batch_size": 8, "keep": "last"}
    zhima.train(rows(task, 40), tmp_path / "whole", **settings)
    steps = iter(range(settings["steps"] - 2, -1, -1))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("zhima.trainer.loop.accumulate", lambda *how: 1 / next(steps) and accumulate(*how))
        zhima.train(rows(task, 40), tmp_path / "broken", **settings)
    zhima.train(rows(task, 40), tmp_path / "broken", resume=True, **settings)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1


@pytest.mark.parametrize(
    ("task", "settings", "words"),
    [
        ("tag", {"size": "tiny"}, "size is a setting for translate"),
        ("qa", {"class_weights": True}, "class_weights is a setting for classify"),
        ("regress", {"metric": "f1"}, "one of spearman, pearson"),
        ("translate", {"model": "x", "size": "tiny"}, "cannot go with model="),
    ],
)
def test_a_setting_of_another_task_is_refused(tmp_path, task, settings, words):
    with pytest.raises(zhima.ZhimaError, match=words):
        zhima.train(rows(task), tmp_path, **settings)


def test_the_questions_on_one_context_are_held_out_together(bert, tmp_path, monkeypatch):
    data = [row | {"question": question} for row in rows("qa", 40) for question in ("good?", "not?")]
    seen = []
    monkeypatch.setattr(
        "zhima.workflows.train.fine_tuning.FineTuning.start", lambda job, *_: seen.append(job.split) or 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        zhima.train(data, tmp_path, model=bert)
    train, held = ({data[row]["context"] for row in part} for part in (seen[0].train, seen[0].held))
    assert held and not held & train
    folds = [{data[row]["context"] for row in fold} for fold in seen[0].folds]
    assert len(folds) == 5 and sum(map(len, folds)) == len(held | train)


@pytest.mark.parametrize("true_temperature", [0.3, 1, 4])
def test_the_temperature_is_recovered(true_temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((20_000, 5))
    targets = (softmax(logits).cumsum(1) < rng.random((20_000, 1))).sum(1)
    assert temperature(true_temperature * logits, targets) == pytest.approx(true_temperature, rel=0.05)


def test_a_clean_sweep_of_few_rows_does_not_claim_certainty():
    logits = np.eye(2)[[0, 1] * 9] * 30
    assert softmax(logits / temperature(logits, logits.argmax(1))).max() == pytest.approx(0.95, abs=0.001)


def test_an_overfitted_classifiers_scores_match_its_accuracy(bert, tmp_path):
    def noisy(count, seed):  # each text is its own, so that its wrong label can be memorised
        rng, data = random.Random(seed), tiny.rows(count, ("zebra", "apple"), seed)
        for row in data:
            row["text"] += " " + " ".join(rng.choices(tiny.LETTERS, k=6))
            row["label"] = rng.choice(["zebra", "apple"]) if rng.random() < 0.4 else row["label"]
        return data

    gaps, test = {}, noisy(1000, 2)
    for calibrate in (True, False):
        settings = {"epochs": 25, "lr": 3e-3, "keep": "last", "eval_every": 1000, "calibrate": calibrate}
        model = zhima.train(
            noisy(100, 0), tmp_path / str(calibrate), dev=noisy(500, 1), model=bert, **settings
        )
        gaps[calibrate] = np.mean([x.score for x in model.predict(test)]) - model.evaluate(test).accuracy
    assert abs(gaps[True]) < 0.05 < 0.15 < gaps[False]


@pytest.mark.parametrize("task", ["multilabel", "choice"])
def test_a_small_file_needs_no_settings(tmp_path, task):
    model = zhima.train(rows(task, 60), tmp_path, model=tiny.MINILM, epochs=0)
    assert model.evaluate(rows(task, 60, seed=1)).accuracy > 0.9


def test_spans_inside_a_word_are_widened_with_a_warning(bert, tmp_path, capsys):
    data = [
        {"text": f"my {word} cider is good", "label": [[0, min(1 + n % 3, 2), "OWNER"]]}
        for n, word in enumerate(tiny.WORDS)
    ]
    model = zhima.train(data, tmp_path, model=bert, epochs=0)
    assert "8 spans start or end inside a word: 'm'" in capsys.readouterr().err
    assert [x.text for x in model.predict("my fruit cider is good")[0].entities] == ["my"]
