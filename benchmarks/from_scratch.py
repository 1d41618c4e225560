"""Tiny models pretrained on a file's texts and fine-tuned on a few of its labels, beside their controls."""

import random
from collections import Counter
from pathlib import Path

import zhima
from benchmarks.measuring import labelled, timed
from zhima.cli.printing import print_comparison

# A recipe that predicts every token has dearer steps, so it gets fewer.
BANKING = {"bert": 5000, "ernie": 2500, "spanbert": 2500, "albert": 2500}
BANKING |= {"gpt": 700, "gpt2": 700, "xlnet": 700, "elmo": 600}
CHINESE = {"bert": 2500, "ernie": 2500, "spanbert": 2500, "albert": 2500}
CHINESE |= {"gpt": 1000, "gpt2": 1000, "xlnet": 1000, "elmo": 1000}

Rows = list[dict[str, str]]


def rows_of(path: Path) -> Rows:
    return [{"text": text, "label": label} for text, label in zip(*labelled(path), strict=True)]


def banking(data: Path) -> tuple[Rows, Rows, Rows]:
    """All the training rows, the first ten of each class, and the test rows."""
    train, seen, few = rows_of(data / "banking77/train.csv"), Counter[str](), []
    for row in train:
        seen[row["label"]] += 1
        if seen[row["label"]] <= 10:
            few.append(row)
    return train, few, rows_of(data / "banking77/test.csv")


def chinese(data: Path) -> tuple[Rows, Rows, Rows]:
    train = rows_of(data / "chnsenticorp/train.txt")
    return train, random.Random(0).sample(train, 500), rows_of(data / "chnsenticorp/test.txt")


def compare(train: Rows, few: Rows, test: Rows, out: Path, recipe: str, **settings: object) -> None:
    # Banking77 is in order of class, which a recipe that reads on across texts would learn from.
    texts = [{"text": row["text"]} for row in random.Random(0).sample(train, len(train))]
    task = {"task_data": few, "task_test": test, "seeds": 1, "device": "cpu"}
    seconds, result = timed(lambda: zhima.compare(texts, out, recipes=[recipe], **task, **settings))
    print_comparison(result)
    print(f"  in {seconds / 60:.1f} min", flush=True)


def run(data: Path, scratch: Path) -> None:
    for rows, budgets in ((banking, BANKING), (chinese, CHINESE)):
        for recipe, steps in budgets.items():
            compare(*rows(data), scratch / rows.__name__ / recipe, recipe, steps=steps)
