"""`suggest --task tag`, a corrected sheet, and `train`."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

import zhima
from zhima.readers.inline import with_marks, without_marks
from zhima.workflows.selection.picking import pick_sentences

TEXTS = [f"{row['text']} {i}" for i, row in enumerate(tiny.rows(80))]
KINDS = {"herd": "animal", "gallop": "animal", "cider": "drink", "北京": "城市"}


def marked(text):
    for word, kind in KINDS.items():
        text = text.replace(word, f"[{word}]({kind})")
    return text


def read(name):
    return pd.read_excel(name, engine="openpyxl") if name.endswith("xlsx") else pd.read_csv(name)


def correct(name):
    sheet = read(name)
    sheet["message"] = [marked(without_marks(text)[0]) for text in sheet["message"]]
    (sheet.to_excel if name.endswith("xlsx") else sheet.to_csv)(name, index=False)
    return sheet


@pytest.mark.parametrize(("suffix", "flags"), [("xlsx", []), ("csv", ["--task=tag"])])
def test_two_rounds(bert, run, suffix, flags):
    texts = [f"我在北京 {text}" if i % 4 == 0 else text for i, text in enumerate(TEXTS)]
    pd.DataFrame({"id": range(100, 180), "message": texts}).to_csv("inbox.csv", index=False)
    first, second = f"first.{suffix}", f"second.{suffix}"
    run("suggest", "inbox.csv", "--task=tag", "--count=40", f"--model={bert}", f"--out={first}")
    assert [texts[i - 100] for i in read(first).id] == list(read(first).message)
    correct(first)
    train = "train", f"--model={bert}", "--epochs=0", "--out=tagger", "--overwrite", "--json", *flags
    done = json.loads(run(*train, "inbox.csv", first))
    assert (done["task"], done["rows"], done["unlabelled_rows"]) == ("tag", 40, 40)
    assert {label[2:] for label in zhima.load("tagger").labels} == {"", *KINDS.values()}

    run("suggest", "inbox.csv", first, "--count=20", "--model=tagger", f"--out={second}")
    sheet = read(second)
    assert not {*sheet.id} & {*read(first).id}
    plain, spans = zip(*map(without_marks, sheet.message), strict=True)
    assert list(plain) == [texts[i - 100] for i in sheet.id] and any(spans)
    guesses = zhima.load("tagger").predict(list(plain))
    assert [[x["start"] for x in own] for own in spans] == [[x.start for x in y.entities] for y in guesses]
    correct(second)
    assert json.loads(run(*train, "inbox.csv", first, second))["rows"] == 60


def test_a_task_with_no_sheets_is_refused_before_a_model_loads(run):
    pd.DataFrame({"text": TEXTS, "score": np.linspace(0, 1, 80)}).to_csv("scores.csv", index=False)
    said = run("suggest", "scores.csv", "--task=regress", "--model=no/such-model", "--out=x.csv", status=2)
    assert "classify, multilabel and tag" in said


@given(st.text("ab []()😀京", min_size=1, max_size=12), st.integers(0, 11), st.integers(1, 4))
def test_marking_a_text_never_changes_it(text, start, length):
    text = without_marks(text)[0]
    span = (start := start % len(text), min(start + length, len(text)), "x")
    assert without_marks(with_marks(text, [span]))[0] == without_marks(text)[0]


def test_sentences_are_picked_for_the_unsure_words_that_they_cover():
    """Sentences 0 to 3 have known words. Each later pair shares a new word."""
    kinds = torch.tensor([0] * 8 + [1, 0, 1, 0, 2, 0, 2, 0])
    words, lengths = torch.eye(8)[kinds], torch.full((8,), 2)
    logits = torch.stack([9.0 * (kinds == 0), torch.zeros(16)], 1)
    picked = pick_sentences(words, lengths, logits, words[:2], 2, np.random.default_rng(0))
    assert sorted((picked // 2).tolist()) == [2, 3]
