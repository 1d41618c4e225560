"""How often a score is right, on Banking77 test, after fine-tuning MiniLM on 2,000 rows."""

import logging
import random
from pathlib import Path

import numpy as np

import zhima
from benchmarks.measuring import labelled


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    rows = [{"text": a, "label": b} for a, b in zip(*labelled(data / "banking77/train.csv"), strict=True)]
    model = zhima.train(random.Random(0).sample(rows, 2000), scratch, epochs=2, keep="last", device="cpu")
    texts, labels = labelled(data / "banking77/test.csv")
    results, temperature = model.predict(texts), model._manifest.training["temperature"]
    right = np.array([result.label == label for result, label in zip(results, labels, strict=True)])
    for name, power in ((f"at temperature {temperature:.2f}", 1), ("before calibration", temperature)):
        odds = np.array([list(result.scores.values()) for result in results]) ** power
        scores = odds[:, 0] / odds.sum(1)
        error = np.abs(np.bincount((10 * scores).astype(int).clip(max=9), scores - right)).sum() / len(right)
        near = (scores > 0.85) & (scores < 0.95)
        print(
            f"  {name}: expected calibration error {error:.1%}; "
            f"{right[near].mean():.1%} of the {near.sum()} scores from 0.85 to 0.95 are right"
        )
