"""An int8 export declines by thresholds measured on itself, and a loaded export stays the same model."""

import json
import pickle
import shutil

import pytest
import tiny

import zhima
from zhima.errors import ModelError, SettingsError
from zhima.tasks.abstention import coverage_curve
from zhima.text.copies import groups
from zhima.text.inputs import Input

LEARNED = tiny.rows(40)
NEW = tiny.rows(60, seed=1, telling=9)
TEXTS = [row["text"] for row in NEW]


@pytest.fixture(scope="module")
def made(bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("promises")
    zhima.train(LEARNED, root / "model", model=bert, epochs=0)
    zhima.export(root / "model", root / "int8", int8=True, data=LEARNED + NEW)
    zhima.export(root / "model", root / "fp32")
    return root


def test_int8_measures_its_thresholds_on_the_new_rows(made):
    model = zhima.load(made / "int8")
    assert model.evaluate(NEW).seen_rows == 0 and groups(list(map(Input, TEXTS))).max() == len(NEW) - 1
    results = model.predict(TEXTS)
    right = [x.label == row["label"] for x, row in zip(results, NEW, strict=True)]
    expected = coverage_curve([x.score for x in results], right)
    assert model._manifest.training["coverage"] == [pytest.approx(point, abs=1e-6) for point in expected]
    assert any(x.label for x in model.predict(TEXTS, max_error=min(x["bound"] for x in expected) + 1e-6))


@pytest.mark.parametrize("data", [LEARNED, TEXTS], ids=["learned", "unlabelled"])
def test_without_new_labelled_rows_int8_refuses_max_error(made, tmp_path, data):
    zhima.export(made / "model", tmp_path / "int8", int8=True, data=data)
    model = zhima.load(tmp_path / "int8")
    assert model.predict("good")[0].label
    with pytest.raises(SettingsError, match="Export it again"):
        model.predict("good", max_error=0.9)


def test_an_older_int8_export_refuses_max_error(made, tmp_path):
    old = shutil.copytree(made / "int8", tmp_path / "old")
    export = json.loads((old / "zhima.json").read_text())["export"]
    del export["own_thresholds"]
    tiny.edit_json(old / "zhima.json", format_version=3, export=export)
    with pytest.raises(SettingsError, match="Export it again"):
        zhima.load(old).predict("good", max_error=0.9)
    assert zhima.load(made / "fp32").predict("good", max_error=0.9)


@pytest.mark.parametrize("name", ["model", "fp32"])
def test_a_pickle_holds_the_loaded_model_and_no_path(made, tmp_path, name):
    here = shutil.copytree(made / name, tmp_path / "here")
    model = zhima.load(here)
    expected = model.predict(TEXTS)
    zhima.load(made / "int8").save(here, overwrite=True)
    packed = pickle.dumps(model)
    again = pickle.loads(packed)
    assert again.predict(TEXTS) == expected != zhima.load(here).predict(TEXTS)
    assert str(tmp_path.parent).encode() not in packed + pickle.dumps(again)


def test_an_export_that_was_written_over_in_place_is_not_pickled(made, tmp_path):
    here = shutil.copytree(made / "fp32", tmp_path / "here")
    model = zhima.load(here)
    shutil.copyfile(made / "int8/model.onnx", here / "model.onnx")
    with pytest.raises(ModelError, match="Load it again"):
        pickle.dumps(model)
