"""A model folder is safe to publish, whole, and knows what it was trained on."""

import json
import pickle
import re
import shutil
from pathlib import Path

import corpora
import pandas as pd
import pytest
import storing
import tiny

import zhima
from zhima.storage.runs import read_record, run_folder

ROWS = [{**row, "text": f"{row['text']} secret{i}"} for i, row in enumerate(tiny.rows(60))]
NEW = [{**row, "text": f"my {row['text']} {i}"} for i, row in enumerate(tiny.rows(30, seed=1))]
QUICK = {"steps": 2, "keep": "last"}


@pytest.fixture(scope="module")
def made(bert, tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    file, base = tiny.write_rows(root / "rows.jsonl", ROWS), shutil.copytree(bert, root / "base")
    tiny.edit_json(base / "config.json", _name_or_path=str(base))
    (base / "tokenizer_config.json").write_text(
        json.dumps(dict.fromkeys(["name_or_path", "vocab_file"], str(base)))
    )
    zhima.train(file, root / "trained", model=base, save_every=1, **QUICK).save(root / "saved")
    zhima.export(root / "trained", root / "export")
    zhima.compress(root / "trained", file, root / "student", steps=1, copies=0)
    zhima.pretrain(
        corpora.write(root / "notes.txt", 8), root / "pretrained", recipe="bert", model=base, steps=0
    )
    return root


@pytest.mark.parametrize("name", ["trained", "saved", "export", "student", "pretrained"])
def test_a_folder_has_no_row_hash_or_path(made, name):
    everything = b"".join(path.read_bytes() for path in (made / name).rglob("*") if path.is_file())
    record = read_record(made / name, zhima.load(made / name)._manifest.run)
    private = [b"secret", str(made).encode(), record.digest.encode(), *(x.tobytes() for x in record.learned)]
    assert [x for x in private if x in everything] == []


@pytest.mark.parametrize("name", ["trained", "export", "pretrained"])
def test_the_card_tells_of_the_model_and_its_example_runs(made, name, monkeypatch):
    card, model = (made / name / "README.md").read_text(), zhima.load(made / name)
    assert all(f"`{label}`" in card for label in model.labels) and "Base model: `base`" in card
    assert re.search(r"Score: .*\d", card)
    monkeypatch.chdir(made)
    for example in re.findall(r"```python\n(.*?)```", card, re.S):
        exec(example, {})


def test_a_readme_of_the_users_stays(bert, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    zhima.load(bert).save(tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_older_folder_loses_its_private_parts_when_it_is_replaced(bert, tmp_path):
    out = shutil.copytree(storing.STORED / "model-2/classify", tmp_path / "out")
    shutil.copytree(storing.STORED / "run-1/classify", out, dirs_exist_ok=True)
    zhima.load(out).save(out, overwrite=True)
    assert not {"run.toml", "metrics.jsonl", "checkpoints"} & {path.name for path in out.iterdir()}
    assert "data_digest" not in (out / "zhima.json").read_text()
    assert (run_folder(out) / "checkpoints/step-00000004/state.json").exists()


def test_a_foreign_model_leaves_no_file_behind(bert, folder_of, tmp_path):
    out = shutil.copytree(folder_of("gpt2"), tmp_path / "out")
    theirs = "vocab.txt", "special_tokens_map.json", "added_tokens.json", "pytorch_model.bin", "spiece.model"
    for name in (*theirs, "notes.txt"):
        (out / name).write_text("{}")
    zhima.load(bert).save(out, overwrite=True)
    zhima.load(bert).save(tmp_path / "fresh")
    assert {x.name for x in out.iterdir()} == {x.name for x in (tmp_path / "fresh").iterdir()} | {"notes.txt"}


@pytest.mark.parametrize("file", ["trained/model.safetensors", "export/model.onnx", "export/head.npz"])
def test_a_changed_byte_is_refused(made, tmp_path, file):
    folder, name = file.split("/")
    path = shutil.copytree(made / folder, tmp_path / "copy") / name
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(zhima.ZhimaError, match=f"{name} is truncated or damaged"):
        zhima.load(path.parent)


@pytest.mark.parametrize("name", ["trained", "saved", "export"])
def test_evaluate_sets_learned_rows_apart(made, name):
    model = zhima.load(made / name)
    held = model._manifest.training["scored_rows"]
    assert model.evaluate(ROWS).seen_rows == len(ROWS) - held
    assert model.evaluate(ROWS).accuracy == pytest.approx(model._manifest.training["accuracy"])
    learned = [row for row in ROWS if model.evaluate([row]).seen_rows][:20]
    shouted = [{**row, "text": f" {row['text'].upper()}"} for row in learned]
    mixed, alone = model.evaluate(shouted + NEW), model.evaluate(NEW)
    assert (mixed.rows, mixed.seen_rows, alone.seen_rows) == (len(NEW) + 20, 20, 0)
    assert (mixed.accuracy, mixed.intervals) == (alone.accuracy, alone.intervals)


def test_with_only_learned_rows_there_is_no_score(bert, run, capsys):
    tiny.write_rows(file := Path("rows.jsonl"), ROWS)
    run("train", file, "--model", bert, "--out=first", "--epochs=0")
    said = run("evaluate", "first", file, "--report=page.html")
    assert "trained on 60 of the 60 rows" in said and "%" not in said
    assert json.loads(run("evaluate", "first", file, "--json"))["accuracy"] is None
    again = json.loads(run("train", file, "--model=first", "--out=second", "--steps=2", "--json"))
    assert (again["accuracy"], again["scored_rows"], again["seen_rows"]) == (None, 0, 60)
    shutil.rmtree("first.run")
    assert json.loads(run("evaluate", "first", file, "--json"))["seen_rows"] is None


@pytest.mark.parametrize("budget", [QUICK, {"cross_validate": True}, {**QUICK, "dev": ROWS[:7] + NEW[20:]}])
def test_training_on_scores_only_new_rows(bert, tmp_path, monkeypatch, budget):
    # Likely wrong labels are of all the training rows, and the rest of a report is of the scored ones.
    monkeypatch.setattr("zhima.workflows.train.fine_tuning.for_report", lambda *_: None)
    zhima.train(ROWS, tmp_path / "first", model=bert, epochs=0)
    model = zhima.train(ROWS + NEW[:20], tmp_path / "second", model=tmp_path / "first", **budget)
    assert model._manifest.training["seen_rows"] == (7 if "dev" in budget else 60)
    assert model._manifest.training["scored_rows"] <= 20
    assert "secret" not in (tmp_path / "second.run/report.html").read_text()
    assert model.evaluate(ROWS).seen_rows == 60


@pytest.mark.parametrize("name", ["trained", "export"])
def test_a_model_survives_pickle_without_its_folder(made, tmp_path, name):
    for each in (name, f"{name}.run"):
        shutil.copytree(made / each, tmp_path / "here" / each)
    model = zhima.load(tmp_path / "here" / name)
    expected, packed = model.predict(ROWS), pickle.dumps(model)
    shutil.rmtree(tmp_path / "here")
    again = pickle.loads(pickle.dumps(pickle.loads(packed)))
    assert again.predict(ROWS) == expected and again.evaluate(ROWS).seen_rows


def test_predict_takes_what_a_file_does(made):
    model, frame = zhima.load(made / "trained"), pd.DataFrame(ROWS).assign(id=range(len(ROWS)))
    expected = model.predict([row["text"] for row in ROWS])
    assert model.predict(frame) == model.predict(made / "rows.jsonl") == expected
    frame.loc[3, "text"] = None
    with pytest.raises(zhima.ZhimaError, match="row 4"):
        model.predict(frame)
    assert model.embed(frame).shape == model.embed(made / "rows.jsonl").shape
