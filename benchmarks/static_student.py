"""A head on the frozen MiniLM for Banking77, compressed into a static student and scored on test."""

import gc
from functools import partial
from pathlib import Path

import zhima
from benchmarks.measuring import command, labelled, race
from zhima.workflows.selection.views import MINILM


def run(data: Path, scratch: Path) -> None:
    train, teacher, student = data / "banking77/train.csv", scratch / "teacher", scratch / "student"
    command("train", train, "--model", MINILM.model, "--epochs=0", "--out", teacher)
    seconds, run = command("compress", teacher, train, "--student=static", "--out", student)
    print(f"  Compressing: {seconds / 60:.1f} min, {run['steps']:,} steps", flush=True)
    for model in (teacher, student):
        command("export", model, "--out", f"{model}-export")
    command("export", student, "--int8", "--data", train, "--out", scratch / "student-int8")
    compare(data, scratch)


def compare(data: Path, scratch: Path) -> None:
    texts, labels = labelled(data / "banking77/test.csv")
    names, contenders = ("student-export", "student-int8", "student", "teacher-export"), {}
    for name in names:
        model = zhima.load(scratch / name, device="cpu")
        contenders[name] = partial(model.predict, texts)
        if name == names[0]:
            contenders[f"{name}, top_k=1"] = partial(model.predict, texts, top_k=1)
        right = sum(x.label == label for x, label in zip(contenders[name](), labels, strict=True))
        size = sum(file.stat().st_size for file in (scratch / name).glob("model.*")) / 1e6
        print(f"  {name}: accuracy {right / len(labels):.2%}, {size:.1f} MB")
    # A full collection over torch and transformers, which an export does not load, outlasts a student's turn.
    gc.freeze()
    race(contenders, len(texts), "rows", lambda *_: None)
    gc.unfreeze()
