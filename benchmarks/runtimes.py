"""SST-2 dev at each precision, in batches and one text at a time, beside transformers and the runtimes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import zhima
from benchmarks.measuring import CLASSIFIER, labelled, race
from benchmarks.peers import our_scores
from benchmarks.rival_runtimes import Rivals, Work

EMBEDDERS = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
PEERS = {
    "fp32": ("transformers", "ONNX Runtime", "OpenVINO"),
    "bf16": ("transformers", "OpenVINO"),
    "int8": ("ONNX Runtime", "OpenVINO"),
}
ROWS, SINGLES = int(os.environ.get("ROWS", "872")), 100


def run(data: Path, scratch: Path) -> None:
    train = labelled(data / "sst2_glue/train.tsv")[0]
    texts, labels = (x[:ROWS] for x in labelled(data / "sst2_glue/dev.tsv"))
    short = [" ".join(text.split()[:10]) for text in texts[:SINGLES]]
    for name, precisions in ((CLASSIFIER, PEERS), (EMBEDDERS[0], PEERS), (EMBEDDERS[1], ["bf16"])):
        rivals = Rivals(name, name == CLASSIFIER, train[:: len(train) // 300], scratch)
        some = texts[: ROWS // 3] if name == EMBEDDERS[1] else texts
        exact = ours(name, "fp32")(some)
        for precision in precisions:
            print(f" {name}, {precision}", flush=True)
            works = {"zhima": ours(name, precision)}
            works |= {peer: rivals.fastest(peer, precision, some) for peer in PEERS[precision]}
            if name == CLASSIFIER and precision != "bf16":
                works["zhima's export"] = ours(exported(name, precision, data, scratch), precision)
            for peer, found in raced(works, some).items():
                report(peer, found, exact, labels if name == CLASSIFIER else None, precision)
            if name != EMBEDDERS[1] and precision != "bf16":
                print(" One short text at a time", flush=True)
                works |= {x: rivals.fastest(x, precision, texts, one_at_a_time=True) for x in PEERS["int8"]}
                works.pop("transformers", None)
                raced({peer: partial(one_by_one, work) for peer, work in works.items()}, short)


def ours(name: str | Path, precision: str) -> Work:
    model = zhima.load(name, device="cpu", precision=precision)
    return partial(our_scores, model) if model.task else model.embed


def exported(name: str, precision: str, data: Path, scratch: Path) -> Path:
    typical = [{"text": text} for text in labelled(data / "sst2_glue/train.tsv")[0][:200]]
    zhima.export(
        name, scratch / precision, **({"int8": True, "data": typical} if precision == "int8" else {})
    )
    return scratch / precision


def one_by_one(work: Work, texts: Sequence[str]) -> np.ndarray:
    return np.concatenate([work([text]) for text in texts])


def raced(works: Mapping[str, Work], texts: Sequence[str]) -> dict[str, np.ndarray]:
    """Print their speeds, and return their outputs."""
    outputs = {name: work(texts[:32]) for name, work in works.items()}  # each prepares its weights

    def noting(name: str) -> None:
        outputs[name] = works[name](texts)

    race({name: partial(noting, name) for name in works}, len(texts), "rows", lambda *_: None)
    return outputs


def report(name: str, found: np.ndarray, exact: np.ndarray, labels: list[str] | None, precision: str) -> None:
    if labels is None:  # only the directions count
        found, exact = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (found, exact))
    if precision == "fp32":
        np.testing.assert_allclose(found, exact, atol=1e-4, rtol=0)
    elif labels is None:
        print(f"  {name}: a mean cosine of {(found * exact).sum(1).mean():.5f} with fp32")
    else:
        right, same = (np.mean(found.argmax(1) == x) for x in (np.array(labels, int), exact.argmax(1)))
        print(
            f"  {name}: accuracy {right:.2%}; {same:.2%} of the answers are fp32's, "
            f"and a score is off by {np.abs(found - exact).mean():.4f} on average"
        )
