"""The command line."""

import json
import shutil
import subprocess
import sys

import pytest
import tiny

import zhima


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    zhima.train(tiny.rows(120), out, model=bert)
    return out


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_data_train_evaluate(run, bert, tmp_path):
    lines = [f"{i},{row['text']},{row['label']}" for i, row in enumerate(tiny.rows(120))]
    (tmp_path / "rows.csv").write_text("\n".join(["id,body,[b]topic", *lines, "120,no label,"]))
    found = json.loads(run("data", "rows.csv", "--json"))
    assert (found["task"], found["rows"], found["encoding"], len(found["warnings"])) == (
        "classify",
        120,
        "utf-8",
        1,
    )
    assert (found["text_columns"], found["label_column"]) == (["body"], "[b]topic")
    assert found["labels"] == dict.fromkeys(tiny.TOPICS, 30)
    assert "zebra" in run("data", "rows.csv")

    trained = json.loads(run("train", "rows.csv", "--out", "m", "--model", bert, "--steps", 2, "--json"))
    assert (trained["steps"], trained["rows"]) == (2, 120)
    lines = [f"{i},{row['text']},{row['label']}" for i, row in enumerate(tiny.rows(120, seed=1))]
    (tmp_path / "rows.csv").write_text("\n".join(["id,body,[b]topic", *lines]))
    scored = json.loads(run("evaluate", "m", "rows.csv", "--json"))
    assert (scored["task"], scored["rows"]) == ("classify", 120)
    assert min(scored["accuracy"], scored["macro_f1"]) > 0.8
    table = run("evaluate", "m", "rows.csv")
    assert all(words in table for words in ("precision", "zebra", "95% interval"))


def test_predict_gives_a_line_for_each_row_in_order(run, model, tmp_path):
    texts = [row["text"] for row in tiny.rows(1100, seed=2)]
    texts[3] = ""
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    said = run("predict", model, "texts.txt", "--top-k", 2, "--out", "new/out.jsonl", status=2)
    found = records((tmp_path / "new/out.jsonl").read_text())
    assert "line 4" in said and "empty" in found.pop(3)["error"]
    del texts[3]
    assert [record["label"] for record in found] == [
        result.label for result in zhima.load(model).predict(texts)
    ]
    assert all(len(r["scores"]) == 2 and r["score"] == max(r["scores"].values()) for r in found)
    (whole,) = records(run("predict", model, "--text", "two"))
    assert sum(whole["scores"].values()) == pytest.approx(1)


def test_a_failed_job_leaves_an_earlier_output(run, model, tmp_path):
    (tmp_path / "out.jsonl").write_text("earlier")
    (tmp_path / "bad.jsonl").write_text('{"text": ["two"]}\n{"text": ')
    assert "line 1" in run("predict", model, "bad.jsonl", "--out", "out.jsonl", "--overwrite", status=2)
    assert (tmp_path / "out.jsonl").read_text() == "earlier"


def test_embed_fill_mask_generate(run, bert, folder_of):
    assert [len(r["embedding"]) for r in records(run("embed", bert, "--text", "a", "--text", "b"))] == [
        32,
        32,
    ]
    (filled,) = records(run("fill-mask", bert, "--text", "[MASK] and [MASK]", "--top-k", 3))
    assert [[set(c) for c in mask] for mask in filled["masks"]] == [[{"token", "score"}] * 3] * 2
    arguments = "generate", folder_of("gpt2"), "--text", "two", "--max-new-tokens", 6, "--top-p", 0.9
    (written,) = records(run(*arguments))
    assert run(*arguments, "--stream") == f"two{written['text']}\n"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train absent.csv --out m", "absent.csv"),
        ("train one.jsonl --out m", "two or more"),
        ("train rows.jsonl --out m --label-column topic", "topic"),
        ("train rows.jsonl --out m --model ./absent", "no model folder"),
        ("train rows.jsonl --out m --model rows.jsonl", "is a file"),
        ("train rows.jsonl --out rows.jsonl", "is a file"),
        ("train rows.jsonl --out model", "--overwrite"),
        ("train rows.jsonl --out m --epochs 1 --steps 1", "only one of"),
        ("train rows.jsonl --out m --lr -1", "lr"),
        ("train rows.jsonl --out m --set task=sing", "task"),
        ("train rows.jsonl --out m --set optimizer.colour=1", "no setting 'optimizer.colour'"),
        ("train rows.jsonl --out m --set colour", "KEY=VALUE"),
        ("train rows.jsonl --out m --config rows.jsonl", "not valid TOML"),
        ("train rows.jsonl --out m --model model --set backbone.colour=1", "no setting 'colour'"),
        ("train rows.jsonl --out m --model model --device abacus", "abacus"),
        ("predict model", "FILE or --text"),
        ("predict model absent.txt", "absent.txt"),
        ("predict model rows.jsonl --out rows.jsonl", "would be lost"),
        ("predict model rows.jsonl --out out.xls", "JSON Lines"),
        ("predict model --text a --text-pair b", "single texts"),
        ("predict model --text a --truncate 1", "at least 3"),
        ("fill-mask model --text [MASK]", "no masked-language-model head"),
        ("evaluate . rows.jsonl", "not a model folder"),
    ],
)
def test_a_mistake_gets_a_short_error_and_writes_nothing(run, model, tmp_path, command, words):
    tiny.write_rows(tmp_path / "rows.jsonl", tiny.rows())
    tiny.write_rows(tmp_path / "one.jsonl", tiny.rows(8, ("apple",)))
    shutil.copytree(model, tmp_path / "model")
    message = run(*command.split(), status=2).partition("error: ")[2]
    assert words in message
    assert len(message.splitlines()) <= 2
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import zhima.cli; zhima.cli.app(['train', '--help'], standalone_mode=False)",
            "torch numpy",
        ),
        ("import zhima; zhima.load, zhima.train, zhima.Model; import zhima.text.windows", "torch"),
        ("import zhima.workflows.train.fine_tuning, zhima.checkpoints.opening", "transformers"),
    ],
)
def test_heavy_libraries_stay_unloaded(code, absent):
    check = f"{code}; import sys; print([name for name in {absent.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).endswith("[]\n")


def test_a_wrong_flag_is_reported_before_torch_is_imported(model, tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\ngood,a\nbad,b\n")
    (published := tmp_path / "published").mkdir()
    (published / "config.json").write_text('{"architectures": ["BertForTokenClassification"]}')
    lines = {
        "task is classify": ["predict", str(model), "--text=hi", "--beams=2"],
        "task is tag": ["predict", "published", "--text=hi", "--max-error=0.1"],
        "no column 'body'": ["embed", str(model), "rows.csv", "--text-column=body"],
        "no column 'kind'": ["evaluate", str(model), "rows.csv", "--label-column=kind"],
        "for a language model": ["evaluate", str(model), "rows.csv", "--stride=2"],
        "does not sample": ["generate", str(model), "--text=hi", "--beams=2", "--top-k=2"],
        "has no layers": ["compress", str(model), "rows.csv", "--out=x", "--student=static", "--layers=1"],
    }
    code = f"""
import contextlib, sys, zhima.cli
for line in {list(lines.values())}:
    with contextlib.suppress(SystemExit):
        zhima.cli.main(line)
assert "torch" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert [words for words in lines if words not in done.stderr] == []
