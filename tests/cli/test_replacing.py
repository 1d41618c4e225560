"""No command replaces or removes a file of the user's unasked."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tiny
from task_data import rows

import zhima


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    zhima.train(tiny.rows(), out := tmp_path_factory.mktemp("replacing") / "model", model=bert, epochs=0)
    return out


def contents(folder):
    return {x.name: x.read_bytes() for x in Path(folder).iterdir() if x.is_file()}


@pytest.mark.parametrize("command", ["predict", "embed", "fill-mask", "generate"])
def test_an_output_needs_overwrite_before_the_model_is_opened(model, bert, folder_of, run, command):
    Path("next.csv").write_text("filled in")
    line = "--text=good [MASK]", "--out=next.csv"
    assert "--overwrite" in run(command, "./absent", *line, status=2)
    assert contents(".") == {"next.csv": b"filled in"}
    run(command, {"predict": model, "generate": folder_of("gpt2")}.get(command, bert), *line, "--overwrite")
    assert len(pd.read_csv("next.csv")) == 1


def test_a_file_that_appears_meanwhile_stays_and_the_job_can_be_finished(model, run, monkeypatch):
    def predict(self, inputs, **options):
        Path("out.csv").write_text("filled in")
        return whole(self, inputs, **options)

    whole, line = zhima.Model.predict, ("predict", model, "--text=good", "--out=out.csv")
    monkeypatch.setattr(zhima.Model, "predict", predict)
    assert "out.csv.partial" in run(*line, status=2)
    assert "--overwrite" in run(*line, "--resume", status=2)
    assert Path("out.csv").read_text() == "filled in"
    run(*line, "--resume", "--overwrite")
    assert list(pd.read_csv("out.csv").text) == ["good"]


def test_another_comparison_does_not_replace_the_result(corpus, run):
    Path("out").mkdir()
    Path("out/compare.json").write_text('{"format_version": 2}')
    tiny.write_rows(Path("rows.jsonl"), tiny.rows())
    line = "compare", corpus, "--recipe=bert", "--task-data=rows.jsonl", "--steps=1", "--out=out"
    assert "compare.json already exists" in run(*line, status=2)


def test_a_page_replaces_only_one_of_ours(model, corpus, run):
    tiny.write_rows(Path("rows.jsonl"), tiny.rows(seed=1))
    Path("mine.html").write_text("<p>mine")
    for line in (
        ("inspect", model, "--text=good", "--out"),
        ("evaluate", model, "rows.jsonl", "--report"),
        ("preview", corpus, "--recipe=bert", "--model", model, "--out"),
    ):
        assert "not a page of zhima's" in run(*line, "mine.html", status=2)
        run(*line, "ours.html")
    with pytest.raises(zhima.ZhimaError, match="not a page of zhima's"):
        zhima.load(model).inspect("good").save("mine.html")
    assert Path("mine.html").read_text() == "<p>mine"


@pytest.mark.parametrize("config", ['{"theme": "dark"}', '{"model_type": "bert"}', "not JSON"])
def test_a_folder_with_a_config_is_not_taken_for_a_model(model, run, config):
    Path("mine").mkdir()
    for name, text in {"config.json": config, "vocab.txt": "a", "merges.txt": "b"}.items():
        Path("mine", name).write_text(text)
    before = contents("mine")
    tiny.write_rows(Path("rows.jsonl"), tiny.rows())
    for line in (("train", "rows.jsonl", "--model", model), ("export", model)):
        assert "holds no model" in run(*line, "--out=mine", "--overwrite", status=2)
    with pytest.raises(zhima.ZhimaError, match="holds no model"):
        zhima.load(model).save("mine", overwrite=True)
    assert contents("mine") == before


def test_overwrite_leaves_the_users_files_beside_a_model(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "out")
    mine = dict.fromkeys(["vocab.txt", "merges.txt", "options.json", "pytorch_model_best.bin"], b"mine")
    for name, content in mine.items():
        (out / name).write_bytes(content)
    zhima.export(model, out, overwrite=True)
    assert not (out / "model.safetensors").exists()
    zhima.load(model).save(out, overwrite=True)
    assert (
        contents(out).keys() == contents(model).keys() | mine.keys() and mine.items() <= contents(out).items()
    )
    assert zhima.load(out).predict("good") == zhima.load(model).predict("good")


def read(name):
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    readers[".xlsx"] = lambda x: pd.read_excel(x, engine="openpyxl")
    return readers.get(Path(name).suffix, lambda x: pd.read_json(x, lines=True))(name)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_an_earlier_result_is_replaced(model, run, suffix):
    given = [{"id": 0}, *({"id": 1, **row, "score": 5} for row in tiny.rows(4))]
    tiny.write_rows(Path("in.jsonl"), given[1:] + given[:1] * (suffix == "jsonl"))
    status = 2 if suffix == "jsonl" else 0
    run("predict", model, "in.jsonl", f"--out=first.{suffix}", status=status)
    run("predict", model, f"first.{suffix}", f"--out=second.{suffix}", "--top-k=1", status=status)
    first, second = read(f"first.{suffix}"), read(f"second.{suffix}")
    assert list(first) == list(second)
    assert list(second.input_label[:4]) == [row["label"] for row in given[1:]]
    assert list(second.input_score[:4]) == [5] * 4


@pytest.mark.parametrize("task", ["multilabel", "regress", "tag", "qa", "choice"])
def test_the_results_of_other_tasks_are_replaced_too(bert, run, task):
    zhima.train(made := rows(task, 30), "model", model=bert, task=task, epochs=0)
    tiny.write_rows(Path("in.jsonl"), made)
    run("predict", "model", "in.jsonl", "--out=first.jsonl")
    run("predict", "model", "first.jsonl", "--out=second.jsonl")
    pd.testing.assert_frame_equal(read("first.jsonl"), read("second.jsonl"))


def test_whole_number_labels_are_scored_and_written_as_text(bert, run):
    numbered = [{"text": row["text"], "label": i % 2} for i, row in enumerate(tiny.rows())]
    zhima.train(numbered, "model", model=bert, epochs=0)
    tiny.write_rows(Path("new.jsonl"), [{"text": "my very new text", "label": 1}])
    assert json.loads(run("evaluate", "model", "new.jsonl", "--json"))["rows"] == 1
    assert json.loads(run("predict", "model", "new.jsonl"))["label"] in ("0", "1")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_earlier_error_is_replaced(model, run, suffix):
    Path("in.csv").write_text("id,text\n1,\n2,good\n")
    run("predict", model, "in.csv", f"--out=first.{suffix}", status=2)
    run("predict", model, f"first.{suffix}", f"--out=second.{suffix}", status=2)
    assert list(read(f"second.{suffix}")) == list(read(f"first.{suffix}"))


def test_another_models_value_is_replaced(bert, run):
    zhima.train(rows("regress", 30), "model", model=bert, task="regress", epochs=0)
    earlier = [{"text": "good", "input_value": 3, "value": x} for x in (1.23456789, 2.5)]
    tiny.write_rows(Path("in.jsonl"), earlier)
    run("predict", "model", "in.jsonl", "--out=out.jsonl")
    computed, corrected = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert computed.keys() == {"text", "input_value", "value"} and 2.5 in corrected.values()


@pytest.mark.parametrize("own", [{}, {"translation": "mine"}])
def test_a_translation_is_not_stacked(run, own):
    translator = Path(__file__).parents[1] / "stored/model-2/translate"
    tiny.write_rows(Path("in.jsonl"), [{"text": "herd", **own}] * 2)
    run("predict", translator, "in.jsonl", "--out=first.jsonl")
    run("predict", translator, "first.jsonl", "--out=second.jsonl")
    assert read("second.jsonl").equals(read("first.jsonl"))
    assert ("mine" in Path("second.jsonl").read_text()) == bool(own)


@pytest.mark.parametrize("edited", [False, True])
def test_translating_an_output_again_resumes(run, monkeypatch, edited):
    def predict(self, inputs, **options):
        Path("second.jsonl").write_text("in the way")
        return whole(self, inputs, **options)

    translator, whole = Path(__file__).parents[1] / "stored/model-2/translate", zhima.Model.predict
    tiny.write_rows(Path("in.jsonl"), [{"text": "herd"}] * 2)
    run("predict", translator, "in.jsonl", "--out=first.jsonl")
    if edited:
        tiny.write_rows(
            Path("first.jsonl"), [dict(read("first.jsonl").loc[0]), {"text": "herd", "translation": "mine"}]
        )
    monkeypatch.setattr(zhima.Model, "predict", predict)
    line = "predict", translator, "first.jsonl", "--out=second.jsonl"
    run(*line, status=2)
    run(*line, "--resume", "--overwrite")
    assert ("input_translation" in read("second.jsonl")) == edited


def test_a_corrected_label_and_columns_that_only_share_the_names_are_kept(model, run):
    Path("in.csv").write_text("text\ngood\nbad\n")
    run("predict", model, "in.csv", "--out=first.csv")
    sheet = read("first.csv")
    sheet.loc[1, "label"] = "corrected"
    sheet.to_csv("first.csv", index=False)
    run("predict", model, "first.csv", "--out=second.csv")
    assert list(read("second.csv").input_label.fillna("")) == ["", "corrected"]
    own = {"label": "a", "score": 0.9, "scores": {"a": 0.9, "b": 0.1}, "error": "x.py, line 3: no"}
    tiny.write_rows(Path("own.jsonl"), [{"text": "good", **own}])
    run("predict", model, "own.jsonl", "--out=out.jsonl")
    assert [read("out.jsonl")[f"input_{name}"][0] for name in ("label", "score", "error")] == [
        "a",
        0.9,
        own["error"],
    ]
