"""Whether pretraining on a task's own unlabelled text helps fine-tuning on a few of its labels."""

import json
import random
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import labelled
from zhima.training.defaults import ENGLISH_MODEL

LABELLED_ROWS = 1000


def run(data: Path, scratch: Path) -> None:
    train, test = data / "banking77/train.csv", data / "banking77/test.csv"
    rows = [json.dumps({"text": text, "label": label}) for text, label in zip(*labelled(train), strict=True)]
    (scratch / "few.jsonl").write_text(
        "\n".join(random.Random(0).sample(rows, LABELLED_ROWS)), encoding="utf-8"
    )
    comparisons = {
        "scratch": [
            *(f"--recipe={name}" for name in ("bert", "spanbert", "xlnet", "gpt2")),
            *("--steps=1000", "--task-set=epochs=10"),
        ],
        "domain": ["--recipe=bert", f"--model={ENGLISH_MODEL}", "--steps=600", "--task-set=epochs=4"],
    }
    for name, flags in comparisons.items():
        task = "--task-data", scratch / "few.jsonl", "--task-test", test, "--out", scratch / name
        line = [sys.executable, "-m", "zhima", "compare", train, *task, *flags, "--device=cpu"]
        done = subprocess.run(line, capture_output=True, encoding="utf-8", check=False)
        print(done.stderr if done.returncode else done.stdout, flush=True)
