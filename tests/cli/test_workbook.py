"""The workbook that `predict` writes for people, and predicting on it again."""

import json
from dataclasses import fields

import openpyxl
import pandas as pd
import pytest

from zhima.cli.streaming import InferenceJob
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns, Manifest
from zhima.storage.tables import write_table
from zhima.tasks.examples import read_labelled
from zhima.tasks.registry import TASKS

TEXTS = ["my parcel is late again", "where is my money now", "my knee hurts after running"]
BEST, NEXT = 0.7123456, 0.2876544
SCORES = {"refund": BEST, "bug": NEXT}


def entity(text, label):
    return {"text": text, "label": label, "start": 0, "end": 1, "score": BEST}


RESULTS = {
    "classify": [
        {"label": label, "score": BEST, "scores": SCORES, "off_topic": flag}
        for label, flag in (("refund", False), (None, False), (None, True))
    ],
    "multilabel": [
        {"labels": labels, "scores": SCORES, "off_topic": None}
        for labels in (["refund"], [*SCORES], ["refund"])
    ],
    "tag": [
        {"entities": found, "tags": None, "off_topic": not found}
        for found in ([entity("Oslo", "city"), entity("北京", "city")], [entity("May", "date")], [])
    ],
}


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Give a file these results, and return the columns of the one that is written."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"city": ["Oslo", "", ""], "text": TEXTS}).to_csv("in.csv", index=False)

    def predict(task, file="in.csv", out="first.xlsx", results=None, without=()):
        labels = ["O", "B-city", "I-city", "B-date", "B-name"] if task == "tag" else list(SCORES)
        trained = Manifest.model_construct(task=task, columns=Columns(text=("text",)), labels=labels)
        keys = [field.name for field in fields(TASKS[task].returns) if field.name not in without]
        results = [{key: x[key] for key in keys} for x in results or RESULTS[task]]
        InferenceJob(file, None, None, tmp_path / out, {}).run(lambda items: results, keys, trained)
        if out.endswith(".csv"):
            return pd.read_csv(out).to_dict("list")
        return {
            title: cells for title, *cells in openpyxl.load_workbook(out).active.iter_cols(values_only=True)
        }

    return predict


def edit(**cells):
    book = openpyxl.load_workbook("first.xlsx")
    for place, value in cells.items():
        book.active[place] = value
    book.save("first.xlsx")


def test_a_classifiers_columns(predict):
    assert list(predict("classify").items())[2:] == [
        ("predicted label", ["refund", None, None]),
        ("label score", [BEST] * 3),
        ("runner-up", ["bug"] * 3),
        ("runner-up score", [NEXT] * 3),
        ("why declined", [None, "low score", "off topic"]),
        ("declined guess", [None, "refund", "refund"]),
        ("off topic", ["no", "no", "yes"]),
        ("label", ["refund", None, None]),
        ("score", [BEST] * 3),
        ("scores", [json.dumps(SCORES)] * 3),
        ("off_topic", [False, False, True]),
    ]
    assert list(predict("classify", out="first.csv"))[2:] == ["label", "score", "scores", "off_topic"]


def test_several_labels_and_entities(predict):
    found = predict("multilabel")
    assert found["predicted labels"] == ["refund", "refund, bug", "refund"]
    assert (found["label scores"][1], found["runner-up"]) == ("71%, 29%", ["bug", None, "bug"])
    assert list(predict("tag", out="tags.xlsx").items())[2:6] == [
        ("entity: city", ["Oslo; 北京", None, None]),
        ("entity: date", [None, "May", None]),
        ("entity: name", [None] * 3),
        ("off topic", ["no", "no", "yes"]),
    ]


@pytest.mark.parametrize("task", RESULTS)
def test_new_results_replace_the_readable_columns_too(predict, task):
    predict(task)
    new = RESULTS[task][::-1]
    for suffix in ("xlsx", "csv"):
        again = predict(task, "first.xlsx", f"second.{suffix}", new)
        assert str(again) == str(predict(task, "in.csv", f"fresh.{suffix}", new))


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_results_with_no_off_topic_are_replaced(predict, task):
    predict(task, out="old.csv", without=["off_topic"])
    assert predict(task, "old.csv", "second.xlsx") == predict(task)


def test_a_users_own_columns_of_those_names_are_kept(predict):
    pd.DataFrame({"text": TEXTS, "off_topic": True, "runner-up": "Ada"}).to_csv("own.csv", index=False)
    predict("classify", "own.csv", "old.csv", without=["off_topic"])
    first = predict("classify", "old.csv")
    assert (first["input_off_topic"], first["input_runner-up"]) == (["True"] * 3, ["Ada"] * 3)
    assert predict("classify", "first.xlsx", "second.xlsx") == first


def test_what_a_person_typed_is_kept(predict):
    first = predict("classify")
    edit(C2="bug", J3="billing", N1="checked", N4="Ada")
    second = predict("classify", "first.xlsx", "second.xlsx")
    assert {title: cells for title, cells in second.items() if first.get(title) != cells} == {
        "input_predicted label": ["bug", None, None],
        "input_label": [None, "billing", None],
        "checked": [None, None, "Ada"],
    }


def test_training_says_when_the_readable_label_was_corrected(predict):
    predict("classify")
    assert not any("changed" in x for x in read_labelled("first.xlsx", Reading()).warnings)
    edit(C3="bug")
    assert "a changed 'predicted label' (row 3)" in read_labelled("first.xlsx", Reading()).warnings[0]
    assert read_labelled("first.xlsx", Reading(label_column="predicted label")).labels == ["refund", "bug"]


def test_columns_fit_under_a_frozen_header_with_a_filter(tmp_path):
    row = {"en": "a" * 20, "zh": "好" * 20, "long": "word " * 30, "json": {"a": "b" * 700}, "label": None}
    rows = [row, row | {"long": "word " * 3000}]
    write_table(path := tmp_path / "a.xlsx", ".xlsx", (), rows.__iter__, ("label", ["bug"]))
    sheet = openpyxl.load_workbook(path).active
    assert [int(sheet.column_dimensions[x].width) for x in "ABCDE"] == [22, 42, 62, 16, 20]
    assert [bool(cell.alignment.wrap_text) for cell in sheet[2][:4]] == [False, False, True, False]
    assert [sheet.row_dimensions[i].height for i in (2, 3)] == [None, 150]
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:E3")
    assert sheet.column_dimensions["E"].number_format == "@"


def test_a_workbook_of_entities_is_read_by_its_results_and_not_its_readable_columns(predict):
    found = [{"text": "my", "label": "name", "start": 0, "end": 2, "score": BEST}]
    predict("tag", results=[{"entities": x, "tags": None, "off_topic": False} for x in (found, [], found)])
    data = read_labelled("first.xlsx", Reading(task="tag"))
    assert [list(map(tuple, label.spans)) for label in data.labels] == [
        [(0, 2, "name")],
        [],
        [(0, 2, "name")],
    ]
