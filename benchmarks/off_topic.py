"""How well `off_topic` tells Banking77's texts from others, with 10 labels a class."""

import random
import string
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import roc_auc_score

import zhima
from benchmarks.few_label_sets import Rows, draw, fewclue, read, snips
from benchmarks.measuring import REPEATS, timed

EACH = 500  # texts of each foreign kind


def foreign_texts(data: Path) -> dict[str, list[str]]:
    rng = random.Random(0)

    def gibberish() -> str:
        words = ("".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(8))
        return " ".join(words)

    return {
        "SNIPS": [" ".join(x["tokens"]) for x in snips(data / "snips/test")][:EACH],
        "film reviews": [x["text"] for x in read(data / "sst2_glue/dev.tsv")][:EACH],
        "gibberish": [gibberish() for _ in range(EACH)],
        "Chinese news": [x["text"] for x in fewclue(data / "fewclue/tnews/test_public.json")][::4],
    }


def labelled_only(rows: Rows) -> Rows:
    return [row for row in rows if row["label"]]


def report_flagged(model: zhima.Model, kinds: dict[str, list[str]]) -> None:
    shares = {name: fmean(x.off_topic for x in model.predict(texts)) for name, texts in kinds.items()}
    print("    flagged: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()), flush=True)


def report_withheld(train: Rows, test: Rows, scratch: Path) -> None:
    """Three quarters of the classes are left out of training, and their test rows are off topic."""
    classes, ours, softmax = sorted({row["label"] for row in train}), [], []
    texts = [row["text"] for row in test]
    for seed in range(REPEATS):
        known = set(random.Random(seed).sample(classes, len(classes) // 4))
        rows = labelled_only(draw([row for row in train if row["label"] in known], 10, seed))
        model = zhima.train(rows, out=scratch / f"withheld-{seed}", device="cpu")
        unknown = [row["label"] not in known for row in test]
        ours.append(roc_auc_score(unknown, model.off_topic_scores(texts)))
        softmax.append(roc_auc_score(unknown, [-x.score for x in model.predict(texts, top_k=1)]))
    print(
        f"  With 58 of 77 classes withheld, AUROC {np.mean(ours):.1%} ({min(ours):.1%} to {max(ours):.1%}); "
        f"by the softmax {np.mean(softmax):.1%}",
        flush=True,
    )


def run(data: Path, scratch: Path) -> None:
    train, test = (read(data / f"banking77/{part}.csv") for part in ("train", "test"))
    kinds = {"its own test rows": [row["text"] for row in test]} | foreign_texts(data)
    rows = labelled_only(draw(train, 10, 0))
    print("  With the default settings")
    model = zhima.train(rows, out=scratch / "model", device="cpu")
    report_flagged(model, kinds)
    print("  As an int8 export")
    zhima.export(scratch / "model", out=scratch / "int8", int8=True, data=rows)
    report_flagged(zhima.load(scratch / "int8"), kinds)
    print("  Fine-tuned")
    tuning = {"model": "sentence-transformers/all-MiniLM-L6-v2", "epochs": 3, "keep": "last"}
    report_flagged(zhima.train(rows, out=scratch / "tuned", device="cpu", **tuning), kinds)
    report_withheld(train, test, scratch)
    for count in (1500, 15_000):
        texts = [row["text"] for row in (train * 2)[:count]]
        print(f"  Predicting {count:,} rows: {timed(lambda x=texts: model.predict(x, top_k=1))[0]:.1f} s")
