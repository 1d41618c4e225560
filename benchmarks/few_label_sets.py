"""The public sets that few-label runs are measured on, and draws of labelled rows from them."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.measuring import labelled

Rows = list[dict[str, Any]]

SENTIMENTS = {
    "en": {"0": "negative", "1": "positive"},
    "zh": {"0": "差评", "1": "好评"},
}
TOPICS = {
    "news_agriculture": "农业",
    "news_car": "汽车",
    "news_culture": "文化",
    "news_edu": "教育",
    "news_entertainment": "娱乐",
    "news_finance": "财经",
    "news_game": "电竞",
    "news_house": "房产",
    "news_military": "军事",
    "news_sports": "体育",
    "news_stock": "股票",
    "news_story": "故事",
    "news_tech": "科技",
    "news_travel": "旅游",
    "news_world": "国际",
}


def read(path: Path, language: str = "") -> Rows:
    names = SENTIMENTS.get(language, {})
    return [{"text": x, "label": names.get(y, y)} for x, y in zip(*labelled(path), strict=True)]


def fewclue(path: Path) -> Rows:
    """TNEWS's labels are named in Chinese. EPRSTMT's stay as they are, `Negative` and `Positive`."""
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        {"text": x["sentence"], "label": TOPICS.get(x.get("label_desc"), x.get("label", ""))} for x in rows
    ]


def snips(folder: Path) -> Rows:
    columns = (
        (folder / name).read_text(encoding="utf-8").splitlines() for name in ("seq.in", "seq.out", "label")
    )
    return [{"tokens": a.split(), "tags": b.split(), "intent": c} for a, b, c in zip(*columns, strict=True)]


def emotions(path: Path) -> Rows:
    names = path.with_name("labels.txt").read_text(encoding="utf-8").split()
    rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines())
    return [{"text": text, "label": [names[int(i)] for i in numbers.split(",")]} for text, numbers, _ in rows]


def draw(rows: Rows, each: int, seed: int) -> Rows:
    """All the rows, with a label on only `each` of a class."""
    by_label = defaultdict(list)
    for i, row in enumerate(rows):
        by_label[row["label"]].append(i)
    rng = random.Random(seed)
    return _keeping(rows, {i for own in by_label.values() for i in rng.sample(own, each)})


def draw_any(rows: Rows, count: int, seed: int) -> Rows:
    """All the rows, with a label on `count` of them. A larger draw with one seed includes a smaller one."""
    return _keeping(rows, set(random.Random(seed).sample(range(len(rows)), len(rows))[:count]))


def _keeping(rows: Rows, kept: set[int]) -> Rows:
    return [row if i in kept else row | {"label": None} for i, row in enumerate(rows)]
