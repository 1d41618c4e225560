"""The model that `zhima train` makes of Banking77, compressed on the same file and scored on test."""

from functools import partial
from pathlib import Path

import zhima
from benchmarks.measuring import command, labelled, race
from benchmarks.tasks import scores


def run(data: Path, scratch: Path) -> None:
    command("train", data / "banking77/train.csv", "--out", scratch / "teacher")
    compress(data, scratch)
    compare(data, scratch)


def compress(data: Path, scratch: Path) -> None:
    flags = "--layers=2", "--out", scratch / "student"
    seconds, run = command("compress", scratch / "teacher", data / "banking77/train.csv", *flags)
    print(f"  Compressing: {seconds / 60:.1f} min, {run['steps']:,} steps", flush=True)


def compare(data: Path, scratch: Path) -> None:
    test = data / "banking77/test.csv"
    texts, models = (
        labelled(test)[0],
        {x: zhima.load(scratch / x, device="cpu") for x in ("student", "teacher")},
    )
    for name, model in models.items():
        print(f"  {name}: {scores(vars(model.evaluate(test)))}")
    contenders = {name: partial(model.predict, texts) for name, model in models.items()}
    race(contenders, len(texts), "rows", lambda *_: None, repeats=5)
