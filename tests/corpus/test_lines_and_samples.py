"""Files of one text a line, and even samples of files that cannot seek."""

import csv
import gzip
import json
import random
import re
from collections import Counter

import corpora
import pytest

import zhima
from zhima.corpus.documents import CorpusReading, Documents


def openings(path, text):
    path.write_text(text, encoding="utf-8")
    return [opens for _, opens in Documents(path, CorpusReading()).paragraphs()]


def story(count):
    """Each sentence takes up a word of the one before."""
    rng = random.Random(0)
    names = ["".join(rng.choices("bcdeiou", k=7)) for _ in range(count + 1)]
    return [
        f"{a} {text[:-1]} {b}."
        for a, text, b in zip(names, corpora.sentences(count), names[1:], strict=False)
    ]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize("order", [list, sorted])
def test_unrelated_lines_are_documents(tmp_path, between, order):
    assert openings(tmp_path / "a.txt", between.join(order(corpora.sentences(300)))) == [True] * 300


def test_a_stray_blank_line_or_heading_changes_nothing(tmp_path):
    lines = corpora.sentences(500)
    lines[100:100], lines[300:300], lines[400:400] = [""], ["# 1 fan"], ["# 2 fan"]
    assert all(openings(tmp_path / "a.txt", "\n".join(lines)))


@pytest.mark.parametrize("form", ["{text}", "{n:04} {text}"])
def test_lines_that_follow_on_are_one_document(tmp_path, form):
    lines = [form.format(n=n, text=text) for n, text in enumerate(story(300))]
    assert sum(openings(tmp_path / "a.txt", "\n".join(lines))) == 1


@pytest.mark.parametrize("name", ["bert", "albert"])
def test_unrelated_lines_make_no_pairs(tmp_path, name):
    (tmp_path / "a.txt").write_text("\n".join(corpora.sentences(300)))
    shown = zhima.preview(tmp_path / "a.txt", recipe=name, count=50)
    assert {example["pair_label"] for example in shown["examples"]} == {None}


def test_real_lists_are_told_from_real_prose(data, tmp_path):
    def lines(name):
        return [line for line in (data / name).read_text("utf-8").splitlines()[:1500] if line.strip()]

    with (data / "banking77/test.csv").open(encoding="utf-8", newline="") as file:
        by_class = [" ".join(row["text"].split()) for row in csv.DictReader(file)]
    reviews = [max(line.split("\t"), key=len) for line in lines("chnsenticorp/dev.txt")]
    for texts in by_class, reviews:
        assert all(openings(tmp_path / "a.txt", "\n".join(texts)))
    for name in "wikitext2_raw/wiki.test.raw", "zh_novels/sanguoyanyi.txt":
        untitled = [line for line in lines(name) if not re.match(r"\s*[=第]", line)]
        assert sum(openings(tmp_path / "a.txt", "\n".join(untitled))) == 1


FORMS = {
    "a.txt.gz": "\n".join,
    "one-line.txt.gz": " ".join,
    "a.jsonl.gz": lambda texts: "\n".join(json.dumps({"text": text}) for text in texts),
    "a.json": lambda texts: json.dumps([{"text": text} for text in texts]),
    "a.csv": lambda texts: "text,label\n" + "".join(f'"{text}\nAnd more.",x\n' for text in texts),
}
FORMS["a.csv.gz"] = FORMS["a.csv"]


@pytest.mark.parametrize("name", FORMS)
def test_a_sorted_file_is_sampled_evenly(tmp_path, name):
    texts = [f"Class{n // 5000} row{n} {text}" for n, text in enumerate(corpora.sentences(20_000))]
    content = FORMS[name](texts).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    documents = Documents(tmp_path / name, CorpusReading())
    documents.read_through_at_most(documents.size // 10)
    sample = list(documents.paragraphs())
    text = " ".join(paragraph.text for paragraph in sample)
    classes = Counter(re.findall(r"Class\d", text))
    assert len(classes) == 4 and all(300 < count < 750 for count in classes.values())
    assert all(texts[int(n)] in text for n in re.findall(r"row(\d+)", text)[::20])

    (tmp_path / name).unlink()  # one pass was enough
    assert list(zip(documents.paragraphs(), documents.paragraphs(), strict=True)) == [(x, x) for x in sample]
    assert set(documents.paragraphs(0.5)) and len(list(documents.paragraphs(0.5))) < len(sample)
