"""A set of 150 labels, joined from four public ones. Every text keeps the label that its makers gave it."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import labelled

LABELS, _MOST_ROWS, _TEST_SHARE = 150, 100, 0.25


def write_many_labels(data: Path, scratch: Path) -> tuple[Path, Path]:
    """Write a training file and a test file, with up to 100 rows of each label between them."""
    texts = defaultdict(set)
    for text, label in _rows(data):
        texts[label].add(" ".join(text.split()))
    train, test, shuffle = [], [], random.Random(0).shuffle
    for label in list(texts)[:LABELS]:
        shuffle(rows := [(text, label) for text in sorted(texts[label])])
        held = round(min(len(rows), _MOST_ROWS) * _TEST_SHARE)
        test += rows[:held]
        train += rows[held:_MOST_ROWS]
    paths = scratch / "train.csv", scratch / "test.csv"
    for path, rows in zip(paths, (train, test), strict=True):
        shuffle(rows)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    return paths


def _rows(data: Path) -> Iterator[tuple[str, str]]:
    """Banking77's 77 intents, Snips' 7, GoEmotions' 28 emotions, then the article of each SQuAD question."""

    def lines(name: str) -> list[str]:
        return (data / name).read_text(encoding="utf-8").splitlines()

    yield from zip(*labelled(data / "banking77/train.csv"), strict=True)
    yield from zip(lines("snips/train/seq.in"), lines("snips/train/label"), strict=True)
    emotions = lines("goemotions/labels.txt")
    for text, numbers, _ in (line.split("\t") for line in lines("goemotions/dev.tsv")):
        if numbers.isdigit():
            yield text, emotions[int(numbers)]
    for name in ("squad2_half_dev/dev-v2.0.json", "xquad/xquad.en.json"):
        for article in json.loads((data / name).read_bytes())["data"]:
            for paragraph in article["paragraphs"]:
                yield from ((x["question"], article["title"]) for x in paragraph["qas"])
