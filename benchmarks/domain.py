"""Published models continued on Banking77's training texts, and fine-tuned on 1,000 of their labels."""

import random
from pathlib import Path

from benchmarks.from_scratch import banking, compare
from zhima.workflows.selection.views import MINILM

STEPS = {"distilbert/distilbert-base-uncased": 400, MINILM.model: 200}


def run(data: Path, scratch: Path) -> None:
    train, _, test = banking(data)
    few = random.Random(0).sample(train, 1000)
    for model, steps in STEPS.items():
        print(f"  {model}")
        compare(train, few, test, scratch / model, "bert", model=model, steps=steps)
