"""Python gets labels back in the type that it gave, and a missing text gets no label."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import tiny
from fastapi.testclient import TestClient

import zhima
from zhima.errors import DataError
from zhima.serve.app import make_app

ROWS = tiny.rows(24, topics=tuple(tiny.TOPICS)[:2])
TEXTS = [row["text"] for row in ROWS]


@pytest.fixture(scope="module")
def folder(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("numbered")
    zhima.train(pd.DataFrame({"text": TEXTS, "label": [0, 10] * 12}), out, model=bert, epochs=0)
    return out


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.array([2, 10] * 12), [2, 10]),
        ([1.0, 2.0] * 11 + [None, None], [1, 2]),  # pandas makes floats of a column with a gap
        ([False, True] * 12, [False, True]),
        ([0.5, 1.0] * 12, [0.5, 1.0]),
        (["1", "2"] * 12, ["1", "2"]),
        ([1, "other"] * 12, ["1", "other"]),
    ],
)
def test_labels_come_back_in_their_type(bert, tmp_path, given, expected):
    frame = pd.DataFrame({"text": TEXTS, "label": given})
    model = zhima.train(frame, tmp_path / "model", model=bert, epochs=0, task="classify")
    results = model.predict(frame)
    for labels in (
        model.labels,
        results[0].scores,
        {x.label for x in results},
        model.evaluate(frame.assign(text="is my good")).labels,
    ):
        assert sorted(map(repr, labels)) == sorted(map(repr, expected))


def test_the_type_survives_saving_exporting_and_pickling(folder, tmp_path):
    model = zhima.load(folder)
    model.save(tmp_path / "saved")
    zhima.export(folder, tmp_path / "export")
    for again in (
        zhima.load(tmp_path / "saved"),
        zhima.load(tmp_path / "export"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert np.mean([x.label for x in again.predict(TEXTS)] == np.array([0, 10] * 12)) > 0.8


def test_several_labels_come_back_in_their_type(bert, tmp_path):
    rows = [{"text": text, "labels": [i % 2, 7]} for i, text in enumerate(TEXTS)]
    (result,) = zhima.train(rows, tmp_path, model=bert, epochs=0).predict(TEXTS[0])
    assert 7 in result.labels and set(result.scores) == {0, 1, 7}


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA, "", " \u200b"])
@pytest.mark.parametrize(
    "held", [list, pd.Series, lambda x: pd.DataFrame({"text": x}), lambda x: [{"text": text} for text in x]]
)
def test_a_missing_text_is_refused_by_its_row(folder, missing, held):
    with pytest.raises(DataError, match=r"The text of row 2 \(counting from 1\) is missing"):
        zhima.load(folder).predict(held(["good", missing, "herd"]))


def test_an_input_of_the_wrong_kind_is_named_by_its_row(folder):
    with pytest.raises(DataError, match="row 2: An input is"):
        zhima.load(folder).predict(["good", 3])


def test_the_command_line_gives_strings_and_labels_no_empty_row(folder, run, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,good\n2,\n3,herd\n")
    run("predict", folder, "in.csv", "--out=out.jsonl", status=2)
    first, second, third = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert {first["label"], third["label"]} <= {"0", "10"}
    assert not second.get("label") and "line 3: The text of this input is missing" in second["error"]
    assert "missing or empty" in run("predict", folder, "--text", " ", status=2)
    (tmp_path / "new.csv").write_text("text,label\nis my good,0\nthe here,10\n")
    assert "accuracy" in run("evaluate", folder, "new.csv")


def test_the_server_gives_strings_and_labels_no_empty_input(folder):
    with TestClient(make_app(zhima.load(folder), None, 100_000, 1 << 20)) as client:
        found = client.post("/predict", json={"inputs": ["good", " ", "", {"text": None}]}).json()
    good, *others = found["predictions"]
    assert good["label"] in ("0", "10") and all("missing or empty" in x["error"] for x in others)
