"""The numbers in reports and in the page of recipes."""

import re
import shlex

import corpora
import numpy as np
import pytest
import tiny
from browsing import data_of
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix
from task_data import HEAD_TASKS, rows

import zhima
from zhima.pages.outcome import outcome
from zhima.pages.reports import history
from zhima.storage.manifest import Manifest
from zhima.storage.runs import run_folder
from zhima.workflows.train.settings import Settings


def noisy(count, seed):
    made = tiny.rows(count, seed=seed, telling=2)
    return [row | {"label": made[i - 1]["label"]} if i % 7 == 0 else row for i, row in enumerate(made)]


def test_an_evaluation_matches_scikit_learn(bert, tmp_path):
    zhima.train(noisy(100, 0), tmp_path / "trained", model=bert, epochs=0)
    # Parted from its run's record, the model is scored on every row, even one that is like a training row.
    model, test = zhima.load((tmp_path / "trained").rename(tmp_path / "moved")), noisy(200, 1)
    scored = model.evaluate(test, report=tmp_path / "test.html")
    page, results = data_of(tmp_path / "test.html"), model.predict(test)
    truth, said, scores = [x["label"] for x in test], [x.label for x in results], [x.score for x in results]
    assert page["scores"][0] == {
        "name": "accuracy",
        "value": scored.accuracy,
        "interval": [*scored.intervals["accuracy"]],
    }

    matrix = confusion_matrix(truth, said, labels=model.labels)
    expected = {(model.labels[i], model.labels[j], n) for (i, j), n in np.ndenumerate(matrix) if n and i != j}
    assert set(map(tuple, page["confused"])) == expected
    right = np.equal(truth, said)
    curve = [[x[key] for x in page["calibration"]] for key in ("right", "score")]
    np.testing.assert_allclose(curve, calibration_curve(right, scores, n_bins=10))
    assert [x["weight"] for x in page["mistakes"]] == sorted(np.array(scores)[~right], reverse=True)[:50]
    assert page["reviewed"] == {"rows": 200, "mistakes": (~right).sum()}


@pytest.mark.parametrize("task", ["classify", *HEAD_TASKS])
def test_a_runs_report_is_of_the_saved_model(bert, tmp_path, task):
    train, dev = (noisy(60, i) if task == "classify" else rows(task, 60, i) for i in (0, 1))
    if task == "tag":  # a tiny model makes no mistakes on these two
        dev[::7] = [row | {"tags": ["O"] * len(row["tags"])} for row in dev[::7]]
    if task == "choice":
        dev[::7] = [row | {"label": int(not row["label"])} for row in dev[::7]]
    model = zhima.train(train, tmp_path, model=bert, dev=dev, epochs=2, precision="fp32")
    model.evaluate(dev, report=tmp_path / "dev.html")
    page, expected = data_of(run_folder(tmp_path) / "report.html"), data_of(tmp_path / "dev.html")
    weights = [[x["weight"] or 0 for x in side["mistakes"]] for side in (page, expected)]
    assert weights[0] and weights[0] == pytest.approx(weights[1], rel=1e-2, abs=1e-3)
    assert page["labels"] == expected["labels"]
    assert page["settings"] == (run_folder(tmp_path) / "run.toml").read_text() and {
        "loss",
        "dev_loss",
    } <= set(page["curves"])


def test_the_command_in_a_report_repeats_the_run(bert, run, tmp_path):
    tiny.write_rows(tmp_path / "my rows.jsonl", tiny.rows())
    run("train", "my rows.jsonl", "--model", bert, "--steps=3", "--set=keep=last", "--out=first")
    run("compress", "first", "my rows.jsonl", "--steps=3", "--set=copies=0", "--out=second")
    for name in ("first", "second"):
        run(*shlex.split(data_of(run_folder(tmp_path / name) / "report.html")["command"])[1:], "--overwrite")
        assert len({(tmp_path / x / "model.safetensors").read_bytes() for x in (name, "NEW")}) == 1


def test_the_command_in_an_evaluation_repeats_it(bert, run, tmp_path):
    model = zhima.train(noisy(60, 0), "my model", model=bert, epochs=0)
    lines = [f"{x['label']},{x['text']} .,good" for x in noisy(60, 1)]
    (tmp_path / "my rows.csv").write_text("\n".join(lines))
    flags = "--no-header", "--label-column=1", "--text-column=2", "--text-column=3", "--truncate=5"
    run("evaluate", "my model", "my rows.csv", *flags, "--report=test.html")
    first = data_of(tmp_path / "test.html")
    (tmp_path / "test.html").unlink()
    run(*shlex.split(first["command"])[1:])
    assert data_of(tmp_path / "test.html") == first

    reading = {"header": False, "label_column": 1, "text_column": 2}
    model.evaluate("my rows.csv", minus_one="class", report="test.html", **reading)  # that one has no flag
    first = data_of(tmp_path / "test.html")
    (tmp_path / "test.html").unlink()
    exec(first["command"], {"zhima": zhima})
    assert data_of(tmp_path / "test.html") == first


def test_mistakes_have_the_numbers_of_their_rows(bert, run, tmp_path):
    """Though some rows are left out, some are learned already, and some have no label."""
    files = {}
    for seed, name in enumerate(("a.csv", "b.csv", "c.csv")):
        lines = [f"{x['text']} {seed},{x['label']}" for x in noisy(80, seed)]
        files[name] = ["text,label", ",zebra", "herd,", *files.get("a.csv", [])[3:9] * (seed == 2), *lines]
        (tmp_path / name).write_text("\n".join(files[name]))
    (tmp_path / "d.csv").write_text(
        "\n".join(files.setdefault("d.csv", [x.split(",")[0] for x in files["c.csv"]]))
    )
    run("train", "a.csv", "b.csv", "--model", bert, "--out=two")
    run("train", "a.csv", "--dev=c.csv", "--model", bert, "--epochs=0", "--out=dev")
    run("evaluate", "two", "c.csv", "--report=report.html")
    for name in "cd":
        run(
            "compress",
            "two",
            f"{name}.csv",
            "--steps=1",
            "--set=copies=0",
            "--set=held_out=0.5",
            f"--out={name}",
        )
    for folder in ("two.run", "dev.run", ".", "c.run", "d.run"):
        page = data_of(tmp_path / folder / "report.html")
        assert page["mistakes"] and page.get("agreement", False) == (folder == "d.run")
        for x in page["mistakes"] + page.get("suspects", {}).get("rows", []):
            assert files[x["file"]][x["row"] - 1].split(",")[0] == x["texts"][0]


@pytest.mark.parametrize(
    ("settings", "said", "marks"),
    [
        ({"epochs": 0}, "Only the head was fitted.* cross-validation.* refitted on all 64 rows", None),
        (
            {"steps": 2, "lr": 1e-9},
            "head alone was kept, as 2 steps.* cross-validation.* refitted on all 64 rows",
            [["kept", 0]],
        ),
        (
            {"steps": 2, "lr": 1e-9, "metric": "macro_f1", "dev": noisy(20, 1)},
            r"head alone was kept, as 2 steps of fine-tuning did not clearly beat it\.$",
            [["kept", 0]],
        ),
        (
            {"steps": 5, "refit": 0.4, "keep": "last"},
            "last step, 5, was kept.* held-out rows included.* scores here are of step 3,",
            [["scored", 3], ["kept", 5]],
        ),
        ({"steps": 2, "held_out": 0}, "last step, 2, was kept.* There is no score", [["kept", 2]]),
        ({"steps": 2, "frozen_layers": 1}, "the lowest layer stayed frozen, as frozen_layers asked", None),
    ],
)
def test_a_report_says_what_was_saved(bert, tmp_path, settings, said, marks):
    zhima.train(noisy(64, 0), tmp_path, model=bert, **settings)
    page = data_of(run_folder(tmp_path) / "report.html")
    assert re.search(said, " ".join(page["outcome"])) and marks in (None, page["marks"])
    assert bool(page["curves"]) == ("steps" in settings)
    assert ("dev_loss" in page["curves"]) == ("steps" in settings and "held_out" not in settings)


@pytest.mark.parametrize(
    ("record", "said"),
    [
        (
            {"best_step": 20},
            "Step 20 of 30 was kept, as no step of training had a better F1 on the held-out rows.",
        ),
        ({}, "The last step, 30, was kept, as no earlier step of training clearly beat it by F1"),
        ({"averaged": 5}, "The mean of the last 5 checkpoints was kept"),
        ({"frozen_layers": 4}, "the lowest 4 layers stayed frozen, to save time."),
    ],
)
def test_the_words_for_other_outcomes(record, said):
    manifest = Manifest().model_copy(update={"training": {"rows": 9, "steps": 30, "best_step": 30} | record})
    assert said in " ".join(outcome(manifest, Settings(metric="f1").model_dump(), 30))


def test_a_regressions_errors_are_shown_only_in_its_own_units(bert, tmp_path):
    model = zhima.train(rows("regress", 40), tmp_path, model=bert, epochs=0)
    scored = model.evaluate(rows("regress", 20, 1), report=tmp_path / "test.html")
    run, test = data_of(run_folder(tmp_path) / "report.html"), data_of(tmp_path / "test.html")
    assert {x["name"]: x["value"] for x in test["scores"]}["rmse"] == scored.rmse
    assert [x["name"] for x in run["scores"]] == ["pearson", "spearman"]
    assert run["command"].startswith("zhima train DATA --config")


def test_curves_leave_out_single_points_unused_terms_and_the_mean_of_checkpoints(tmp_path):
    logged = [{"loss": 5.0, "tokens_loss": 5.0, "pair_loss": 0.0}, {"chrf": 20.0}, {"chrf": 30.0}]
    tiny.write_rows(
        tmp_path / "metrics.jsonl",
        [{"step": step, **x} for step in (1, 10) for x in logged] + [{"step": 10, "bleu": 9.0}],
    )
    (tmp_path / "run.toml").touch()
    assert history(tmp_path)["curves"] == {
        name: [(1, x), (10, x)] for name, x in (("loss", 5), ("tokens_loss", 5), ("chrf", 20))
    }


def test_a_users_own_report_is_left_alone(bert, tmp_path, capsys):
    run_folder(tmp_path).mkdir()
    (run_folder(tmp_path) / "report.html").write_text("mine")
    zhima.train(tiny.rows(), tmp_path, model=bert)
    assert (
        run_folder(tmp_path) / "report.html"
    ).read_text() == "mine" and "left as it is" in capsys.readouterr().err


def test_recipes_side_by_side(corpus, tmp_path):
    term = " ".join(re.findall(r"\w+", corpora.sentences(1)[0])[1:3])
    (tmp_path / "terms.txt").write_text(term)
    page = data_of(zhima.preview_page(corpus, terms=tmp_path / "terms.txt", count=2))
    cards = {x["stage"] or x["recipe"]: x["draws"][0] for x in page["cards"]}
    assert list(cards) == ["bert", "basic", "phrase", "entity", "spanbert", "albert", "xlnet", "gpt"]
    text = page["texts"][0]
    assert not page["guessed"]
    for draw in cards["spanbert"]:
        hidden = {at for at, *_ in draw["targets"]}
        assert all(at not in hidden and hidden & {at - 1, at + 1} for at in draw["boundaries"])
    assert any(draw["boundaries"] for draw in cards["spanbert"])
    for draw in cards["entity"]:
        hidden = {at for at, *_ in draw["targets"]}
        assert all((i in hidden) == (i - 1 in hidden) for i, x in enumerate(text) if x["starts"] != "unit")
    turns = [turn for *_, turn in cards["xlnet"][0]["targets"]]
    assert sorted(turns) == list(range(1, len(turns) + 1))


def test_the_preview_command(corpus, bert, run, tmp_path):
    run("preview", corpus, "--recipe=elmo", "--recipe=ernie", "--stage=phrase", "--out=page.html")
    assert [(x["recipe"], x["stage"]) for x in data_of(tmp_path / "page.html")["cards"]] == [
        ("elmo", ""),
        ("ernie", "phrase"),
    ]
    run("preview", corpus, "--model", bert, "--out=page.html")
    assert {x["recipe"] for x in data_of(tmp_path / "page.html")["cards"]} == {
        "bert",
        "ernie",
        "spanbert",
        "albert",
    }
    assert "no recipe 'bart'" in run("preview", corpus, "--recipe=bart", "--out=page.html", status=2)


def test_a_report_of_more_labels_than_top_k_lists(bert, tmp_path):
    model = zhima.train(made := rows("multilabel", 30), tmp_path / "model", model=bert, epochs=0)
    model.evaluate(made, top_k=1, threshold=0, report=tmp_path / "report.html")
    assert (tmp_path / "report.html").exists()
