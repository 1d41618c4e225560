"""DistilBERT on SST-2 dev against the dedicated runtimes, in int8 and in fp32."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import zhima
from benchmarks.measuring import command, labelled, race
from benchmarks.peers import our_scores, same_scores
from benchmarks.predict import MODEL
from benchmarks.rival_runtimes import convert, fastest_forms

Contenders = Mapping[str, Callable[[], np.ndarray]]


def run(data: Path, scratch: Path) -> None:
    train = labelled(data / "sst2_glue/train.tsv")[0]
    convert(MODEL, train[:: len(train) // 300], scratch)
    export(MODEL, data, scratch)
    compare(data, scratch)


def export(model: str | Path, data: Path, scratch: Path) -> None:
    command("export", model, "--out", scratch / "export")
    command("export", model, "--int8", "--data", data / "sst2_glue/dev.tsv", "--out", scratch / "int8")


def compare(data: Path, scratch: Path) -> None:
    texts, labels = labelled(data / "sst2_glue/dev.tsv")
    exact = ours(texts, {"zhima, exported": scratch / "export", "zhima, in torch": MODEL})
    exact = raced({**exact, **fastest_forms(MODEL, texts, scratch, int8=False)}, len(texts))
    int8 = ours(texts, {"zhima, int8": scratch / "int8"})
    int8 = raced({**int8, **fastest_forms(MODEL, texts, scratch, int8=True)}, len(texts))
    for found in exact.values():
        same_scores(exact["zhima, in torch"], found)
    report(exact | int8, exact["zhima, in torch"], labels)


def ours(texts: list[str], models: Mapping[str, str | Path]) -> Contenders:
    return {name: partial(our_scores, zhima.load(x, device="cpu"), texts) for name, x in models.items()}


def raced(contenders: Contenders, rows: int) -> dict[str, np.ndarray]:
    """Print their speeds, and return their scores."""
    scores = {}

    def noting(name: str) -> None:
        scores[name] = contenders[name]()

    race({name: partial(noting, name) for name in contenders}, rows, "rows", lambda *_: None)
    return scores


def report(scores: Mapping[str, np.ndarray], exact: np.ndarray, labels: list[str]) -> None:
    for name, found in scores.items():
        right, same = (np.mean(found.argmax(1) == x) for x in (np.array(labels, int), exact.argmax(1)))
        print(
            f"  {name}: accuracy {right:.2%}; {same:.2%} of the answers are the same, "
            f"and a score is off by {np.abs(found - exact).mean():.4f} on average"
        )
