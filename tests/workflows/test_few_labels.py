"""Unlabelled rows, the labels' names, suggestions, declining to answer, and likely wrong labels."""

import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tiny
from fastapi.testclient import TestClient
from scipy.stats import binomtest
from selecting import clusters, tried
from task_data import rows as task_rows

import zhima
from zhima.errors import SettingsError
from zhima.serve.app import make_app
from zhima.tasks.abstention import coverage_curve, threshold_for
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.picking import spread_out

TOPICS = "zebra", "apple"


def part_labelled(labelled=12, count=80, **how):
    made = list({row["text"]: row for row in tiny.rows(count, **how)}.values())
    return [row | {"label": row["label"] if i < labelled else ""} for i, row in enumerate(made)]


def training(folder):
    return json.loads((folder / "zhima.json").read_text())["training"]


@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (["card_arrival", "LostCard"], ["card arrival", "Lost Card"]),
        (["退款", "物流"], ["退款", "物流"]),
        (["0", "1"], []),
        (["LABEL_0", "LABEL_1", "LABEL_2"], []),
        (["A", "B"], []),
    ],
)
def test_only_names_that_are_words_are_used(labels, texts):
    assert [x.text for x in name_texts(labels, {})] == texts


def test_blank_labels_and_another_file_are_tried_and_the_summary_says_how_each_scored(
    bert, run, tmp_path, capsys
):
    pd.DataFrame(rows := part_labelled(topics=TOPICS)).to_csv("some.csv", index=False)
    (tmp_path / "more.txt").write_text("herd stripe my my my my\nfruit peel my my my my\n" + rows[0]["text"])
    summary = json.loads(
        run("train", "some.csv", "--unlabelled=more.txt", "--model", bert, "--out=a", "--json")
    )
    assert summary["rows"] == 12 and 40 < summary["unlabelled_rows"] <= len(rows) - 12 + 2
    assert "without the labels' names" in tried("a") and "unlabelled rows" in tried("a")
    zhima.train("some.csv", "b", model=bert, use_unlabelled=False, use_names=False)
    assert (
        "names" not in tried("b")
        and "unlabelled" not in tried("b")
        and "left out" not in capsys.readouterr().err
    )
    run("train", "some.csv", "--config=a.run/run.toml", "--out=again")
    assert (tmp_path / "a/model.safetensors").read_bytes() == (
        tmp_path / "again/model.safetensors"
    ).read_bytes()


def test_unlabelled_rows_are_tried_before_fine_tuning_and_for_multilabel(bert, tmp_path):
    texts = [row["text"] for row in tiny.rows(60, seed=5)]
    zhima.train(tiny.rows(), tmp_path / "tuned", model=bert, epochs=1, unlabelled=texts)
    zhima.train(task_rows("multilabel", 60), tmp_path / "several", model=bert, epochs=0, unlabelled=texts)
    assert all("unlabelled" in tried(tmp_path / name) for name in ("tuned", "several"))


@pytest.mark.parametrize(
    ("task", "flag"), [("regress", "unlabelled"), ("qa", "unlabelled"), ("multilabel", "labels")]
)
def test_other_tasks_refuse_the_flags_by_name(bert, tmp_path, task, flag):
    with pytest.raises(SettingsError, match=f"{flag} is a setting for classify"):
        zhima.train(task_rows(task, 40), tmp_path / "run", model=bert, **{flag: ["apple", "zebra"]})


def test_names_alone_give_a_model_with_no_score(run, tmp_path):
    demo = pd.read_csv(tiny.DEMO / "tickets.csv")
    demo[["text"]].assign(channel=["mail", "chat"] * (len(demo) // 2)).to_csv("texts.csv", index=False)
    names = [f"{name}: money back" if name == "refund" else name for name in demo.label.unique()]
    (tmp_path / "labels.txt").write_text("\n".join(names))
    summary = json.loads(
        run("train", "texts.csv", "--labels=labels.txt", "--model", tiny.MINILM, "--out=m", "--json")
    )
    assert summary["accuracy"] is None and summary["scored_rows"] == 0
    model = zhima.load("m")
    assert (
        model.labels == sorted(demo.label.unique())
        and model.evaluate(tiny.DEMO / "tickets_test.csv").accuracy > 0.6
    )
    assert "has none" in run("predict", "m", "--text=hello", "--max-error=0.1", status=2)


def test_a_label_with_no_row_is_not_fine_tuned_away(bert, tmp_path, caplog):
    model = zhima.train(tiny.rows(320, TOPICS), tmp_path / "m", model=bert, labels=[*TOPICS, "decade"])
    assert "decade" in model.labels and training(tmp_path / "m")["steps"] == 0
    assert "Some labels have no row" in caplog.text


def fill_in(path, answers):
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    names = [cell.value for cell in header]
    column = next(i for i, name in enumerate(names) if name in ("team", "label"))
    for row in rows:
        row[column].value = answers[row[names.index("text")].value]
    book.save(path)
    return [dict(zip(names, (cell.value for cell in row), strict=True)) for row in rows]


@pytest.mark.parametrize("labelled", [0, 16])
def test_a_filled_sheet_goes_straight_back_in(bert, run, tmp_path, labelled):
    whole = part_labelled(1000)
    answers = {row["text"]: row["label"] for row in whole}
    table = pd.DataFrame({"id": range(len(whole)), "text": list(answers)})
    table = table.assign(team=[row["label"] for row in part_labelled(labelled)]) if labelled else table
    table.to_csv("all.csv", index=False)
    run("suggest", "all.csv", "--count=20", "--out=1.xlsx", "--model", bert)
    first = fill_in("1.xlsx", answers)
    assert list(first[0]) == ["id", "text", "team" if labelled else "label", "row", "guess", "picked_by"]
    assert len({x["id"] for x in first}) == 20 and all(
        x["row"] == int(x["id"]) + 2 >= labelled + 2 for x in first
    )
    run("train", "all.csv", "1.xlsx", "--model", bert, "--out=m")
    assert training(tmp_path / "m")["rows"] == labelled + 20

    run("suggest", "all.csv", "--count=10", "--out=2.xlsx", "--model=m")
    book = openpyxl.load_workbook("2.xlsx")
    (rule,) = book.worksheets[0].data_validations.dataValidation
    assert rule.formula1 == "labels!$A$1:$A$4" and {x.value for x in book["labels"]["A"]} == {*tiny.TOPICS}
    second = fill_in("2.xlsx", answers)
    assert {x["guess"] for x in second} <= {*tiny.TOPICS} and not {x["id"] for x in second} & {
        x["id"] for x in first
    }
    assert (
        zhima.train(["all.csv", "1.xlsx", "2.xlsx"], "n", model=bert)._manifest.training["rows"]
        == labelled + 30
    )
    assert "may hold labels" in run("suggest", "all.csv", "--out=2.xlsx", status=2)
    assert "would be lost" in run("suggest", "all.csv", "--out=all.csv", "--overwrite", status=2)


def test_suggestions_cover_every_cluster():
    x, labels = clusters(0, noise=0.3)
    assert set(labels[spread_out(x, 9, np.random.default_rng(0))].tolist()) == set(range(6))
    assert len(spread_out(x[:1].expand(20, -1), 5, np.random.default_rng(0))) == 5


def test_the_bound_is_clopper_and_pearsons():
    curve = coverage_curve(np.linspace(1, 0.5, 1000).tolist(), [True] * 970 + [False] * 30)
    assert curve[-1]["bound"] == pytest.approx(
        binomtest(30, 1000, alternative="less").proportion_ci(0.9).high
    )


def test_the_promised_error_holds_on_new_rows():
    rng, broken, answered = np.random.default_rng(0), 0, []
    for _ in range(200):
        scores = rng.uniform(0.8, 1, 1000)  # each is the chance of being right
        threshold = threshold_for(coverage_curve(scores.tolist(), (rng.random(1000) < scores).tolist()), 0.09)
        broken += (1 - threshold) / 2 > 0.09
        answered.append((1 - threshold) / 0.2)
    assert broken <= 20 and np.mean(answered) > 0.6


def test_declining_in_python_the_command_line_and_the_server(bert, run, tmp_path):
    sure, rng = tiny.rows(200, TOPICS, telling=6), random.Random(0)
    vague = [row | {"text": " ".join(rng.choices(tiny.FILLER, k=7))} for row in sure[:80]]
    model = zhima.train(sure + vague, "m", model=bert)
    texts = [sure[0]["text"], *(row["text"] for row in vague[:20])]
    found = [x.label for x in model.predict(texts, max_error=0.08)]
    assert found[0] == "zebra" and found.count(None) > 10
    assert (
        json.loads(run("predict", "m", "--text", texts[found.index(None)], "--max-error=0.08"))["label"]
        is None
    )
    new = tiny.rows(200, TOPICS, seed=1, telling=6)
    new += [row | {"text": " ".join(rng.choices(tiny.FILLER, k=7))} for row in vague]
    scored = model.evaluate(new, max_error=0.08, report="report.html")
    assert 0.5 < scored.answered < 0.9 and scored.error <= 0.08 < 1 - scored.accuracy

    least = (
        run("predict", "m", "--text=a", "--max-error=0.001", status=2).split("they can is ")[1].split(". ")[0]
    )
    assert model.predict("a", max_error=float(least))
    zhima.export("m", "onnx")
    with TestClient(make_app(zhima.load("onnx"), None, 100_000, 1 << 20)) as client:
        served = client.post("/predict", json={"inputs": texts, "max_error": 0.08}).json()["predictions"]
        assert [x["label"] for x in served] == found
        refused = client.post("/predict", json={"inputs": texts, "max_error": 0.001})
        assert refused.status_code in (400, 422) and "cannot promise" in refused.text


@pytest.mark.parametrize("how", [{}, {"epochs": 1}])
def test_flipped_labels_head_the_sheet_and_corrections_go_back_in(bert, tmp_path, how):
    rows, flipped = part_labelled(1000, 160, topics=TOPICS, telling=7), [5, 40, 101]
    answers = {row["text"]: row["label"] for row in rows}
    for i in flipped:
        rows[i] |= {"label": TOPICS[rows[i]["label"] == TOPICS[0]]}
    pd.DataFrame(rows).assign(note="=1+1").to_csv(file := tmp_path / "rows.csv", index=False)
    zhima.train(file, tmp_path / "m", model=bert, **how)
    found = fill_in(sheet := tmp_path / "m.run/likely-wrong.xlsx", answers)
    assert {x["row"] for x in found[:3]} == {i + 2 for i in flipped}
    assert list(found[0]) == ["text", "label", "note", "row", "guess", "doubt", "label_was"]
    assert found[0]["note"] == "=1+1"
    edited = sheet.read_bytes()
    zhima.train([file, sheet], tmp_path / "m", model=bert, overwrite=True, **how)
    assert training(tmp_path / "m")["accuracy"] > 0.97
    assert sheet.read_bytes() == edited


def test_fine_tuning_on_every_row(bert, tmp_path):
    zhima.train(rows := part_labelled(1000), tmp_path / "m", model=bert, held_out=0, epochs=2)
    record = training(tmp_path / "m")
    assert (record["rows"], record["accuracy"], record["coverage"]) == (len(rows), None, None)
    assert record["best_step"] == record["steps"] == 2 * -(-len(rows) // 32)


def test_the_chinese_demo_reads(run):
    found = json.loads(run("data", tiny.DEMO / "tickets_zh.csv", "--json"))
    assert (found["task"], len(found["labels"])) == ("classify", 6) and found["rows"] == 240
