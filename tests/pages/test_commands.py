"""The command in each report runs, and repeats the work."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import corpora
import pytest
import tiny
from browsing import data_of
from task_data import rows

import zhima
from zhima.recipes import RECIPES

PRETRAINING = "--steps=2", "--length=16", "--set=dev_tokens=200"


def command_in(folder):
    return data_of(Path(folder, "report.html"))["command"]


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def repeat(run, folder):
    program, *words = shlex.split(command_in(folder))
    assert program == "zhima"
    run(*words)


@pytest.fixture
def files(run, tmp_path):
    tiny.write_rows(tmp_path / "a and b.jsonl", tiny.rows(40))
    tiny.write_rows(tmp_path / "it's more.jsonl", tiny.rows(20, seed=1))
    tiny.write_rows(tmp_path / "texts.jsonl", [{"text": x["text"]} for x in tiny.rows(30, seed=2)])
    (tmp_path / "labels.txt").write_text("\n".join(tiny.TOPICS))
    for seed in range(3):
        corpora.write(tmp_path / f"notes {seed}.txt", documents=8, seed=seed)
    pairs = [list(x.values()) for x in rows("translate", 40)]
    for name, lines in zip(("source.txt", "target.txt"), zip(*pairs, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")


@pytest.mark.parametrize(
    "words",
    [
        ("a and b.jsonl", "it's more.jsonl", "texts.jsonl"),
        ("a and b.jsonl", "--unlabelled=texts.jsonl", "--dev=it's more.jsonl", "--steps=2"),
        ("a and b.jsonl", "--labels=labels.txt"),
        ("texts.jsonl", "--labels=labels.txt"),
    ],
    ids=["several files", "unlabelled and dev", "labels", "labels alone"],
)
def test_training(bert, files, run, words):
    run("train", *words, "--model", bert, "--out=first")
    repeat(run, "first.run")
    assert weights("NEW") == weights("first")


def test_a_translator_from_two_files(files, run):
    run("train", "source.txt", "--target=target.txt", "--size=tiny", "--steps=2", "--out=first")
    repeat(run, "first.run")
    assert weights("NEW") == weights("first")


def test_a_list_of_paths_in_python(bert, files, run):
    Path("-odd.jsonl").write_text(Path("it's more.jsonl").read_text())
    zhima.train([Path("a and b.jsonl"), "-odd.jsonl"], "first", model=bert, epochs=0)
    repeat(run, "first.run")
    assert weights("NEW") == weights("first")


def test_data_in_memory_has_a_place_for_a_file(bert, files, run):
    texts = [x["text"] for x in tiny.rows(30, seed=2)]
    zhima.train(tiny.rows(40), "first", model=bert, epochs=0, unlabelled=texts, labels=list(tiny.TOPICS))
    filled = {"DATA": "a and b.jsonl", "UNLABELLED": "texts.jsonl", "LABELS": "labels.txt"}
    run(*(filled.get(word, word) for word in shlex.split(command_in("first.run"))[1:]))
    assert weights("NEW") == weights("first")


def test_pretraining_on_several_files(files, run):
    run("pretrain", "notes 0.txt", "notes 1.txt", "notes 2.txt", "--recipe=bert", *PRETRAINING, "--out=first")
    repeat(run, "first.run")
    assert weights("NEW") == weights("first")


def test_a_recipe_of_ones_own_is_repeated_in_python(files):
    recipe = replace(RECIPES["bert"], name="mine")
    zhima.pretrain("notes 0.txt", "first", recipe=recipe, steps=2, length=16, dev_tokens=200)
    exec(command_in("first.run"), {"zhima": zhima, "RECIPE": recipe})
    assert weights("NEW") == weights("first")


def test_a_comparison_and_each_of_its_runs(files, run):
    task = "--task-data=a and b.jsonl", "--task-set=epochs=0", "--seeds=1"
    more = "--recipe=bert", "--size=tiny", "--set=optimizer.betas=[0.8, 0.9]"
    run("compare", "notes 0.txt", "notes 1.txt", *task, *more, *PRETRAINING, "--out=first")
    repeat(run, "first")
    first, again = (json.loads(Path(x, "compare.json").read_text()) for x in ("first", "NEW"))
    assert first == again
    # These have no command of their own: a control is not trained, and the rows were split in memory.
    for name in ("control", "control-seed-0", "pretrained-seed-0"):
        assert command_in(f"first/bert/{name}.run") == command_in("first")
    Path("NEW").rename("second")
    repeat(run, "first/bert/pretrained.run")
    assert weights("NEW") == weights("first/bert/pretrained")
