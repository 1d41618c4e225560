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


def slots(data: Path, out: Path, steps: int = 300) -> None:
    """Tag SNIPS's slots from 100 sentences. The dev file picks the control's rate."""

    def tagged(part: str) -> list[dict[str, list[str]]]:
        sides = ((data / "snips" / part / x).read_text("utf-8").splitlines() for x in ("seq.in", "seq.out"))
        return [{"tokens": a.split(), "tags": b.split()} for a, b in zip(*sides, strict=True)]

    train = tagged("train")
    texts = [{"text": " ".join(row["tokens"])} for row in random.Random(0).sample(train, len(train))]
    few = random.Random(0).sample(train, 100)
    for name, budget, rates in (("pretrained", steps, [None]), ("control", 0, [0.0017, 0.005, 0.015])):
        if not (out / name).exists():
            zhima.pretrain(texts, out / name, recipe="elmo", steps=budget, device="cpu")
        models = [
            zhima.train(few, out / f"{name}-{lr}", model=out / name, lr=lr, device="cpu") for lr in rates
        ]
        best = max(models, key=lambda model: model.evaluate(tagged("dev")).f1 or 0)
        print(f"SNIPS slots, {name}: F1 {best.evaluate(tagged('test')).f1:.1%}", flush=True)


def run(data: Path, scratch: Path) -> None:
    for rows, budgets in ((banking, BANKING), (chinese, CHINESE)):
        for recipe, steps in budgets.items():
            compare(*rows(data), scratch / rows.__name__ / recipe, recipe, steps=steps)
    slots(data, scratch / "slots")
