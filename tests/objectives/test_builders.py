"""Cutting a corpus into examples, and the prepared corpus behind them."""

import re

import corpora
import numpy as np
import pytest

import zhima
from zhima.corpus.corpus import Corpus
from zhima.text.marks import SPECIAL, Level

LAYOUTS = {
    "documents": lambda lines: "\n\n".join("\n".join(lines[i : i + 20]) for i in range(0, len(lines), 20)),
    "one document": "\n".join,
    "a blank line after every sentence": "\n\n".join,
    "empty documents": lambda lines: "\n\n \n\n\n".join(
        "\n".join(lines[i : i + 20]) for i in range(0, len(lines), 20)
    ),
    "hard-wrapped": lambda lines: re.sub(r"(.{60,}?) ", "\\1\n", " ".join(lines)),
}


def numbered(tmp_path, layout="documents"):
    """Each sentence says which it is at both ends, so that one is left after trimming."""
    lines = [f"Item {i} is here and that is item {i} too." for i in range(1000, 1400)]
    (tmp_path / "notes.txt").write_text(LAYOUTS[layout](lines), encoding="utf-8")
    return tmp_path / "notes.txt"


def sides(example):
    text = " ".join(example["tokens"]).replace(" ##", "")
    text = text.replace(" ", "").replace("▁", " ") if "▁" in text else text
    return [[int(n) for n in re.findall(r"\d{4}", side)] for side in text.split("[SEP]")[:-1]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "true"), [("bert", 0), ("ernie", 1)])
def test_a_true_successor_is_never_a_negative(tmp_path, layout, name, true):
    # Only their numbers show that these lines follow from one another.
    documents = "auto" if layout.endswith("documents") else "files"
    shown = zhima.preview(
        numbered(tmp_path, layout),
        recipe=name,
        count=400,
        length=128,
        examples={"short": 0},
        documents=documents,
    )
    labels = []
    for example in shown["examples"]:
        a, b = sides(example)
        labels.append(example["pair_label"])
        assert (0 < b[0] - a[-1] <= 2) == (example["pair_label"] == true)  # trimming may cost one
        if layout == "documents":
            assert (a[0] // 20 == b[0] // 20) == (example["pair_label"] == true)
    assert labels.count(true) / len(labels) == pytest.approx(0.5, abs=0.08)


def test_every_negative_of_sentence_order_is_a_swap(tmp_path):
    shown = zhima.preview(numbered(tmp_path), recipe="albert", count=1000, length=128)
    paired = [x for x in shown["examples"] if x["pair_label"] is not None]
    for example in paired:
        first, second = sides(example)[:: -1 if example["pair_label"] else 1]
        assert 0 < second[0] - first[-1] <= 2
    assert np.mean([x["pair_label"] for x in paired]) == pytest.approx(0.5, abs=0.05)


def test_a_tenth_of_pairs_aim_at_a_uniform_length(tmp_path):
    shown = zhima.preview(
        numbered(tmp_path, "one document"), recipe="bert", count=3000, length=256, documents="files"
    )
    under_half = np.mean([len(x["tokens"]) < 128 + 8 for x in shown["examples"]])
    assert under_half == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("name", ["bert", "albert"])
def test_documents_of_one_sentence_make_no_pairs_and_say_so(name, capsys):
    shown = zhima.preview([{"text": text} for text in corpora.sentences(200)], recipe=name, count=50)
    assert {x["pair_label"] for x in shown["examples"]} == {None}
    assert "no pair loss" in capsys.readouterr().err


def test_a_stage_with_no_units_warns(corpus, tmp_path, capsys):
    (tmp_path / "terms.txt").write_text("heart attack")
    zhima.preview(corpus, recipe="ernie", terms=tmp_path / "terms.txt")
    assert "no unit for the entity stage" in capsys.readouterr().err


@pytest.mark.parametrize("length", [7, 16, 64])
@pytest.mark.parametrize("name", ["spanbert", "elmo", "gpt2"])
def test_an_epoch_reads_every_token_once(corpus, name, length):
    feed = corpora.feed(corpus, recipe=name, length=length)
    examples = [feed.builder.build(feed.source, i, None) for i in range(feed.epoch)]
    assert max(len(x.text) for x in examples) <= length
    if name == "gpt2":
        read = [examples[0].text.ids[:1], *(x.text.ids[1:] for x in examples)]
    else:
        read = [x.text.ids[x.text.marks & SPECIAL == 0] for x in examples]
        assert all(x.text.starts(Level.DOCUMENT).max(initial=0) <= 1 for x in examples)
    assert np.array_equal(np.concatenate(read), feed.source.corpus.ids)


def test_a_lane_goes_on_where_its_reused_tokens_end(corpus):
    feed = corpora.feed(corpus, recipe="xlnet", length=32, batch_size=3)
    stream = feed.source.corpus.ids.astype(np.int64)
    follows = []
    for lane in range(3):
        examples = [feed.draw(row, 0) for row in range(lane, feed.epoch, 3)]
        read = np.concatenate([x.text.ids[: x.reuse] for x in examples])
        assert read.tobytes() in (stream[::-1] if lane == 2 else stream).tobytes()
        assert [x.continues for x in examples[:2]] == [False, True]
        text = [x.text.ids[x.text.marks & SPECIAL == 0] for x in examples]
        follows += [ids.tobytes() in (stream[::-1] if lane == 2 else stream).tobytes() for ids in text]
    assert np.mean(follows) == pytest.approx(0.5, abs=0.08)
    assert not feed.draw(feed.epoch, 0).continues


def test_the_two_parts_hold_the_whole_text_and_gpt_ends_each_document(corpus):
    feed = corpora.feed(corpus, recipe="gpt2")
    train, tokenizer = feed.source.corpus, feed.source.encoder.tokenizer
    held = Corpus(train.folder, "held")
    lines = [line for part in (train, held) for line in tokenizer.decode(part.ids.tolist()).splitlines()]
    assert sorted(lines) == sorted(filter(None, corpus.read_text().splitlines()))
    assert 0.03 < len(held) / len(train) < 0.1
    assert sum((part.ids == tokenizer.end).sum() for part in (train, held)) == 19


def test_elmo_spells_the_words_that_its_softmax_lacks(corpus, monkeypatch):
    monkeypatch.setattr("zhima.corpus.preparing._CHARACTERS_AT_ONCE", 500)
    feed = corpora.feed(corpus, recipe="elmo", vocab_size=10, dev=corpus)
    encoder, stored = feed.source.encoder, feed.source.corpus
    words = encoder.tokenizer.split([zhima.text.inputs.Input(corpus.read_text())])[0][0]
    assert np.array_equal(encoder.inputs(stored.ids, stored.rare), words)
    assert 0.3 < (encoder.classes(stored.ids) == 0).mean() < 1


def test_a_corpus_is_tokenised_once_until_it_changes_or_its_cache_is_damaged(tmp_path):
    path = corpora.write(tmp_path / "notes.txt")
    first = corpora.feed(path, recipe="bert").source.corpus
    made = (first.folder / "train.ids").stat().st_mtime_ns
    again = corpora.feed(path, recipe="bert", length=20, seed=3).source.corpus
    assert (again.folder / "train.ids").stat().st_mtime_ns == made

    ids = first.ids.copy()
    for name in ("train.ids", "held.marks", "counts", "corpus.json"):
        (first.folder / name).unlink()
        (first.folder / name).write_bytes(b"\0" * 8)
        mended = corpora.feed(path, recipe="bert").source.corpus
        assert np.array_equal(mended.ids, ids) and mended.counts.sum() == len(ids)
    changed = corpora.feed(corpora.write(path, seed=1), recipe="bert").source.corpus
    assert changed.info.digest != first.info.digest
