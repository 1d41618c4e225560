"""Tiny models pretrained on ChnSentiCorp's training texts, and fine-tuned on 500 of their labels."""

import json
import random
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import labelled


def run(data: Path, scratch: Path) -> None:
    recipes = (f"--recipe={name}" for name in ("bert", "ernie", "spanbert", "gpt2"))
    compare(data / "chnsenticorp/train.txt", data / "chnsenticorp/test.txt", 500, scratch, *recipes)


def compare(train: Path, test: Path, labels: int, scratch: Path, *flags: str) -> None:
    rows = [json.dumps({"text": text, "label": label}) for text, label in zip(*labelled(train), strict=True)]
    (scratch / "few.jsonl").write_text("\n".join(random.Random(0).sample(rows, labels)), encoding="utf-8")
    task = "--task-data", scratch / "few.jsonl", "--task-test", test, "--out", scratch / "runs"
    line = [sys.executable, "-m", "zhima", "compare", train, *task, *flags, "--device=cpu"]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(done.stderr)
    print(done.stdout, end="", flush=True)
