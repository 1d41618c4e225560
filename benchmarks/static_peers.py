"""A static student of 150 labels, with default options, beside its teacher, model2vec and fastText."""

import gc
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import zhima
from benchmarks.many_labels import write_many_labels
from benchmarks.measuring import command, labelled, race, timed
from zhima.workflows.selection.views import MINILM

Labeller = Callable[[list[str]], list[str]]
_ROWS_FOR_THE_TEACHER = 500


def run(data: Path, scratch: Path) -> None:
    train, _ = write_many_labels(data, scratch)
    command("train", train, "--model", MINILM.model, "--epochs=0", "--out", scratch / "teacher")
    command("compress", scratch / "teacher", train, "--student=static", "--out", scratch / "student")
    command("export", scratch / "student", "--out", scratch / "student-export")
    train_model2vec(scratch)
    train_fasttext(scratch)
    compare(scratch)


def train_model2vec(scratch: Path) -> None:
    """Its own recipe: distil token vectors from MiniLM, then train them under its default head."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    classifier = StaticModelForClassification.from_static_model(model=distill(MINILM.model, device="cpu"))
    classifier.fit(*labelled(scratch / "train.csv"), device="cpu")
    classifier.to_pipeline().save_pretrained(str(scratch / "model2vec"))


def train_fasttext(scratch: Path) -> None:
    """The better of two usual settings on a tenth of the training rows, then fitted on all of them."""
    import fasttext

    lines = [f"__label__{y} {_words(x)}\n" for x, y in zip(*labelled(scratch / "train.csv"), strict=True)]
    for name, part in {
        "all": lines,
        "held": lines[: len(lines) // 10],
        "rest": lines[len(lines) // 10 :],
    }.items():
        (scratch / f"{name}.txt").write_text("".join(part), encoding="utf-8")

    def fit(name: str, grams: int) -> Any:
        settings = {"epoch": 25, "lr": 1.0, "wordNgrams": grams, "bucket": 200_000, "thread": 1, "verbose": 0}
        return fasttext.train_supervised(str(scratch / f"{name}.txt"), **settings)

    grams = max((1, 2), key=lambda n: fit("rest", n).test(str(scratch / "held.txt"))[1])
    fit("all", grams).save_model(str(scratch / "fasttext.bin"))


def compare(scratch: Path) -> None:
    (seen, _), (texts, labels) = labelled(scratch / "train.csv"), labelled(scratch / "test.csv")
    labellers = _labellers(scratch)
    for label in labellers.values():
        label(seen)  # both zhima and model2vec cache the words that they have tokenised
    gc.freeze()  # a full collection over torch and transformers outlasts a turn
    print("  The first pass over the test texts:")
    for name, label in labellers.items():
        seconds, said = timed(partial(label, texts))
        accuracy = np.mean(np.array(said) == labels)
        print(f"  {name:46} {len(texts) / seconds:7.0f} rows/s, accuracy {accuracy:.1%}")
    print("  Later passes:")
    contenders = {name: partial(label, texts) for name, label in labellers.items()}
    ours = race(contenders, len(texts), "rows", lambda *_: None, repeats=15)
    gc.unfreeze()
    teacher = _zhima(scratch / "teacher")
    teacher(seen[:_ROWS_FOR_THE_TEACHER])
    seconds, said = timed(partial(teacher, texts))
    print(f"  the teacher: accuracy {np.mean(np.array(said) == labels):.1%}; zhima {seconds / ours:.0f}x")


def _labellers(scratch: Path) -> dict[str, Labeller]:
    """Each goes from raw texts to the names of their labels."""
    import fasttext
    from model2vec.inference import StaticModelPipeline

    pipeline = StaticModelPipeline.from_pretrained(scratch / "model2vec")
    bag = fasttext.load_model(str(scratch / "fasttext.bin"))
    return {
        "the student": _zhima(scratch / "student"),
        "its export": _zhima(scratch / "student-export"),
        "model2vec": lambda texts: pipeline.predict(texts).tolist(),
        "fastText": lambda texts: [
            x.removeprefix("__label__") for (x,) in bag.predict(list(map(_words, texts)))[0]
        ],
    }


def _zhima(folder: Path) -> Labeller:
    model = zhima.load(folder, device="cpu", threads=torch.get_num_threads())
    return lambda texts: [result.label for result in model.predict(texts)]


def _words(text: str) -> str:
    """fastText splits only at spaces, and its tutorial does this first."""
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))
