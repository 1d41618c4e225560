"""What `zhima train` compares, caches, stores and says."""

import json
import random
import signal
import stat
from pathlib import Path

import pandas as pd
import pytest
import tiny
from resuming import interrupt_at, outcome
from selecting import default_views, record, tried
from sklearn.metrics import f1_score
from task_data import rows as task_rows

import zhima
from zhima.errors import Interrupted, SettingsError, TrainingError
from zhima.objectives.head import HeadObjective
from zhima.workflows.selection import encoder
from zhima.workflows.selection.linear_head import LinearHead
from zhima.workflows.train import defaults, training

TEXTS = [row["text"] for row in tiny.rows(60, seed=5)]


@pytest.fixture
def texts_read(monkeypatch, tmp_path):
    """How many texts each call of the backbone computed, from an empty cache."""
    monkeypatch.setenv("ZHIMA_CACHE", str(tmp_path / "cache"))
    counts, compute = [], encoder.piece_vectors
    monkeypatch.setattr(encoder, "piece_vectors", lambda *x: counts.append(len(x[1])) or compute(*x))
    return counts


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"epochs": 1},
        {"minutes": 9, "patience": 1},
        {"class_weights": True},
        {"dev": tiny.rows(40, ("apple", "zebra"), 9)},
    ],
    ids=lambda how: next(iter(how), "no flags"),
)
def test_no_flag_changes_the_steps(bert, folder_of, tmp_path, monkeypatch, how):
    default_views(monkeypatch, bert, folder_of("albert"))
    zhima.train(tiny.rows(40, ("apple", "zebra")), tmp_path / "m", unlabelled=TEXTS, **how)
    assert all(x in tried(tmp_path / "m") for x in ("albert", "names", "unlabelled", "fine-tuned"))


def test_the_terminal_and_the_report_have_one_table(bert, tmp_path, capsys):
    zhima.train(tiny.rows(), tmp_path / "m", model=bert)
    said, report = capsys.readouterr().err, (tmp_path / "m.run/report.html").read_text(encoding="utf-8")
    (chosen,) = (x for x in record(tmp_path / "m")["candidates"] if x["chosen"])
    (line,) = (x for x in said.splitlines() if x.startswith("*"))
    assert "Brier" in said and f"{chosen['error']:.3f}" in line and line.endswith(chosen["name"])
    assert "The same, fine-tuned" in report


def test_a_second_round_reads_only_the_new_texts(bert, tmp_path, texts_read):
    rows = [row | {"label": ""} for row in tiny.rows(90)]
    how = {"model": bert, "epochs": 0, "precision": "fp32"}
    zhima.train(tiny.rows(30) + rows[30:], tmp_path / "first", **how)
    assert sum(texts_read) == len({row["text"] for row in rows})
    texts_read.clear()
    zhima.train(tiny.rows(30) + rows[30:], tmp_path / "same", **how)
    assert outcome(tmp_path / "same")[0] == outcome(tmp_path / "first")[0]
    zhima.train([*tiny.rows(60), *rows[60:], {"text": "not here", "label": "2"}], tmp_path / "second", **how)
    assert sum(texts_read) == 1
    shards = [path for path in (tmp_path / "cache").iterdir() if path.is_dir()]
    assert shards and not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in shards)


def test_suggest_and_train_share_their_vectors(bert, tmp_path, texts_read):
    zhima.suggest(TEXTS, 5, model=bert)
    zhima.train(tiny.rows(20), tmp_path / "m", model=bert, unlabelled=TEXTS, epochs=0, use_names=False)
    zhima.suggest(TEXTS, 5, model=tmp_path / "m")
    assert sum(texts_read) == len({*TEXTS}) + 20


def test_other_weights_or_a_damaged_cache_never_give_old_vectors(bert, tmp_path, texts_read, monkeypatch):
    how = {"epochs": 0, "use_names": False, "overwrite": True}
    first = zhima.train(tiny.rows(20), tmp_path / "m", model=bert, **how).predict(TEXTS)
    (path,) = (tmp_path / "cache").glob("*/vectors.npy")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert zhima.train(tiny.rows(20), tmp_path / "m", model=bert, **how).predict(TEXTS) == first
    zhima.train(tiny.rows(20, seed=1), tmp_path / "tuned", model=bert, steps=1, keep="last")
    texts_read.clear()
    zhima.train(tiny.rows(20), tmp_path / "m", model=tmp_path / "tuned", **how)
    assert sum(texts_read) == 20
    monkeypatch.setenv("ZHIMA_CACHE", str(path / "not a folder"))
    assert zhima.train(tiny.rows(20), tmp_path / "m", model=bert, **how).predict(TEXTS) == first


def test_reading_in_bf16_changes_no_score_beyond_noise(bert, tmp_path):
    scores = [
        zhima.train(tiny.rows(16), tmp_path / x, model=bert, unlabelled=TEXTS, epochs=0, precision=x).predict(
            TEXTS
        )
        for x in ("fp32", "bf16")
    ]
    differences = [abs(a.score - b.score) for a, b in zip(*scores, strict=True)]
    assert 0 < max(differences) < 0.05


def test_a_resumed_run_loads_its_plan_whatever_the_defaults_have_become(
    bert, folder_of, tmp_path, monkeypatch
):
    default_views(monkeypatch, folder_of("albert"), bert)
    how = {"batch_size": 8, "keep": "last", "patience": 0}
    zhima.train(tiny.rows(), tmp_path / "whole", **how)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 9, HeadObjective)
        zhima.train(tiny.rows(), tmp_path / "part", **how)
    default_views(monkeypatch, "./absent")
    monkeypatch.setattr(training, "compare", None)
    monkeypatch.setattr(defaults, "_EPOCHS", 1)
    monkeypatch.setattr("zhima.workflows.train.rows.hold_out", lambda *_: [0, 1])
    with pytest.raises(TrainingError, match="seed was 0"):
        zhima.train(tiny.rows(), tmp_path / "part", resume=True, seed=1, **how)
    zhima.train(tiny.rows(), tmp_path / "part", resume=True, **how)
    assert outcome(tmp_path / "part") == outcome(tmp_path / "whole")


def test_a_config_repeats_the_choice_among_views(bert, folder_of, tmp_path, monkeypatch):
    default_views(monkeypatch, folder_of("albert"), bert)
    zhima.train(
        tiny.rows(24), tmp_path / "first", unlabelled=(file := tiny.write_rows(tmp_path / "a.jsonl", TEXTS))
    )
    default_views(monkeypatch, "./absent")
    zhima.train(tiny.rows(24), tmp_path / "again", config=tmp_path / "first.run/run.toml", unlabelled=file)
    assert outcome(tmp_path / "again")[0] == outcome(tmp_path / "first")[0]
    zhima.train(tiny.rows(24), tmp_path / "other", config=tmp_path / "first.run/run.toml", model=bert)
    assert "albert" not in tried(tmp_path / "other")


def test_the_score_of_coin_flips_is_not_flattered_by_fine_tuning(bert, tmp_path):
    found = []
    for seed in range(8):
        flips = random.Random(seed).sample("ab" * 30, 60)
        rows = [row | {"label": y} for row, y in zip(tiny.rows(60, seed=seed), flips, strict=True)]
        zhima.train(rows, tmp_path / str(seed), model=bert, lr=0.01, patience=0, eval_every=1)
        found.append(record(tmp_path / str(seed)))
    assert sum(x["accuracy"] for x in found) / 8 < 0.55 and all(
        x["intervals"]["accuracy"][0] < 0.55 for x in found
    )


def test_a_dev_label_that_the_model_lacks_is_never_right(bert, tmp_path):
    dev = [
        {"text": f"{word} {word} {word}", "label": y}
        for y, words in tiny.TOPICS.items()
        for word in words.split()
    ]
    zhima.train(tiny.rows(40, topics=("apple", "zebra")), tmp_path / "m", model=bert, dev=dev, epochs=0)
    assert record(tmp_path / "m")["accuracy"] <= 0.5


def test_only_the_random_rows_of_a_sheet_give_the_score(bert, run):
    rows = list({row["text"]: row for row in tiny.rows(300, telling=2)}.values())
    pd.DataFrame(rows)[["text"]].to_csv("inbox.csv", index=False)
    run("suggest", "inbox.csv", "--count=60", "--out=sheet.csv", "--model", bert)
    sheet = pd.read_csv("sheet.csv")
    assert sheet.picked_by.value_counts().to_dict() == {"model": 45, "chance": 15}
    sheet.assign(label=[rows[row - 2]["label"] for row in sheet.row]).to_csv("sheet.csv", index=False)
    summary = json.loads(
        run("train", "inbox.csv", "sheet.csv", "--model", bert, "--epochs=0", "--out=m", "--json")
    )
    assert (summary["rows"], summary["scored_rows"]) == (60, 15) and "no model picked" in summary["summary"]


@pytest.mark.slow
def test_the_interval_covers_the_truth_over_rounds_of_suggest(bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    covered, test = [], tiny.rows(1000, seed=99, telling=1)
    for seed in range(10):
        rows = [
            row | {"text": f"{row['text']} {i}"} for i, row in enumerate(tiny.rows(600, seed=seed, telling=1))
        ]
        pd.DataFrame(rows)[["text"]].to_csv("inbox.csv", index=False)
        files, model = [Path("inbox.csv")], bert
        for number in range(3):
            sheet = pd.DataFrame(zhima.suggest(files, 48, model=model, seed=seed))
            files.append(Path(f"{number}.csv"))
            sheet.assign(label=[rows[row - 2]["label"] for row in sheet.row]).to_csv(files[-1], index=False)
            trained, model = zhima.train(files, "m", model=bert, overwrite=True), "m"
            found = trained.predict([f"{row['text']} {i}" for i, row in enumerate(test)])
            truth = sum(x.label == row["label"] for x, row in zip(found, test, strict=True)) / len(test)
            low, high = record("m")["intervals"]["accuracy"]
            covered.append(low <= truth <= high)
    assert sum(covered) >= 0.85 * len(covered)


def test_a_multilabel_model_has_the_threshold_that_suits_its_f1(bert, tmp_path):
    def rows(count, seed):
        rng = random.Random(seed)  # a text's topic is among its labels only now and then
        return [row | {"label": [row["label"]] * (rng.random() < 0.4)} for row in tiny.rows(count, seed=seed)]

    model, test = zhima.train(rows(300, 0), tmp_path / "m", model=bert, epochs=0), rows(300, 1)

    def f1(**how):
        said = [x.labels for x in model.predict([row["text"] for row in test], **how)]
        sides = (
            [[name in x for name in model.labels] for x in side]
            for side in ([x["label"] for x in test], said)
        )
        return f1_score(*sides, average="micro")

    assert f1() > f1(threshold=0.5) + 0.1


def test_a_model_that_fine_tuning_spoiled_does_not_borrow_the_heads_promise(bert, tmp_path):
    zhima.train(tiny.rows(400, telling=6), tmp_path / "m", model=bert, keep="last", lr=0.3, steps=6)
    found = record(tmp_path / "m")
    assert found["accuracy"] < 0.5 and min(point["bound"] for point in found["coverage"]) > 0.3


def test_a_large_dev_file_does_not_crowd_out_the_training_rows(bert, tmp_path, monkeypatch):
    monkeypatch.setattr("zhima.workflows.selection.comparison._MOST_TOKENS", 1500)
    dev = [
        {**row, "tokens": [*row["tokens"], "!"], "tags": [*row["tags"], "O"]} for row in task_rows("tag", 400)
    ]
    zhima.train(task_rows("tag", 20), tmp_path / "m", model=bert, dev=dev, epochs=0)
    assert record(tmp_path / "m")["rows"] == 20 and record(tmp_path / "m")["scored_rows"] > 300


def test_a_run_that_could_not_fine_tune_repeats_and_leaves_its_config_free_to(bert, tmp_path):
    how = {"model": bert, "labels": ["apple", "zebra"], "minutes": 1}
    zhima.train(TEXTS, tmp_path / "m", **how)
    zhima.train(TEXTS, tmp_path / "m", resume=True, **how)
    rows = tiny.rows(40, ("apple", "zebra"))
    zhima.train(rows, tmp_path / "n", config=tmp_path / "m.run/run.toml", labels=how["labels"])
    assert record(tmp_path / "m")["steps"] == 0 < record(tmp_path / "n")["steps"]


def test_a_config_whose_winner_loses_on_new_data_still_resumes(bert, folder_of, tmp_path, monkeypatch):
    models = [str(bert), str(folder_of("albert"))]
    zhima.train(tiny.rows(), tmp_path / "first", views=[{"model": x} for x in models], steps=4)
    config = tmp_path / "first.run/run.toml"
    winner, loser = sorted(
        models, key=lambda x: f"\nmodel = {json.dumps(x)}\nsteps" not in config.read_text()
    )
    config.write_text(config.read_text().replace(json.dumps(winner), json.dumps(loser), 1))
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 2, HeadObjective)
        zhima.train(tiny.rows(), tmp_path / "m", config=config)
    zhima.train(tiny.rows(), tmp_path / "m", config=config, resume=True)
    assert record(tmp_path / "m")["base_model"] == Path(winner).name


@pytest.mark.parametrize(
    ("task", "view", "more", "words"),
    [
        ("tag", {"template": "{text} [MASK]"}, {}, "for whole texts"),
        ("classify", {"frozen_layers": 2}, {}, "frozen_layers"),
        ("classify", {"layers": 3}, {}, "cannot be cut"),
        ("classify", {"template": "{text} [MASK]"}, {"portable": True}, "portable"),
        ("classify", {}, {"model": "other"}, "cannot go with model="),
    ],
)
def test_a_view_that_cannot_work_is_refused_before_any_reading(
    bert, tmp_path, texts_read, task, view, more, words
):
    rows = tiny.rows() if task == "classify" else task_rows(task, 20)
    with pytest.raises(SettingsError, match=words):
        zhima.train(rows, tmp_path / "m", views=[{"model": str(bert), **view}], **more)
    assert not texts_read


def test_names_and_a_dev_file_alone_give_a_score_but_nothing_to_fine_tune(bert, tmp_path):
    how = {"model": bert, "labels": ["apple", "zebra"], "dev": tiny.rows(20, ("apple", "zebra"))}
    with pytest.raises(SettingsError, match="leave out epochs="):
        zhima.train(TEXTS, tmp_path / "m", epochs=1, **how)
    zhima.train(TEXTS, tmp_path / "m", **how)
    assert (record(tmp_path / "m")["scored_rows"], record(tmp_path / "m")["steps"]) == (20, 0)


def test_a_signal_during_the_comparison_stops_the_run(bert, tmp_path, monkeypatch):
    fit = LinearHead.fit
    monkeypatch.setattr(LinearHead, "fit", lambda *x: signal.raise_signal(signal.SIGTERM) or fit(*x))
    with pytest.raises(Interrupted, match="before the first step"):
        zhima.train(tiny.rows(), tmp_path / "m", model=bert)
    assert not (tmp_path / "m/zhima.json").exists()
