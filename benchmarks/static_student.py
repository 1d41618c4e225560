"""A head on the frozen MiniLM for Banking77, compressed into a static student and scored on test."""

from functools import partial
from pathlib import Path

import zhima
from benchmarks.measuring import command, labelled, race
from zhima.tasks.task import ENGLISH_MODEL


def run(data: Path, scratch: Path) -> None:
    train, teacher, student = data / "banking77/train.csv", scratch / "teacher", scratch / "student"
    command("train", train, "--model", ENGLISH_MODEL, "--epochs=0", "--out", teacher)
    seconds, run = command("compress", teacher, train, "--student=static", "--out", student)
    print(f"  Compressing: {seconds / 60:.1f} min, {run['steps']:,} steps", flush=True)
    for model in (teacher, student):
        command("export", model, "--out", f"{model}-export")
    command("export", student, "--int8", "--data", train, "--out", scratch / "student-int8")
    compare(data, scratch)


def compare(data: Path, scratch: Path) -> None:
    texts, labels = labelled(data / "banking77/test.csv")
    names, found = ("student-export", "student-int8", "student", "teacher-export"), {}
    models = {name: zhima.load(scratch / name, device="cpu") for name in names}

    def predict(name: str) -> None:
        found[name] = [result.label for result in models[name].predict(texts)]

    race({name: partial(predict, name) for name in names}, len(texts), "rows", lambda *_: None)
    for name in names:
        right = sum(a == b for a, b in zip(found[name], labels, strict=True)) / len(labels)
        size = sum(file.stat().st_size for file in (scratch / name).glob("model.*")) / 1e6
        print(f"  {name}: accuracy {right:.2%}, {size:.1f} MB")
