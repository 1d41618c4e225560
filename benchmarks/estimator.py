"""Five folds of `zhima.Classifier`, beside sentence-transformers with scikit-learn's logistic regression."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import zhima
from benchmarks.few_label_sets import snips
from benchmarks.measuring import labelled, timed
from zhima.workflows.selection.shared_models import close_models
from zhima.workflows.selection.views import MINILM

Scores = dict[str, list[float]]

TICKETS = Path(zhima.__file__).parent / "demo/tickets.csv"
MOST_FOR_SLOW_WAYS = 500  # rows
five_folds = partial(
    cross_validate,
    cv=StratifiedKFold(5, shuffle=True, random_state=0),
    scoring=["accuracy", "neg_log_loss"],
    error_score="raise",
)


def run(data: Path, scratch: Path) -> None:
    banking = [
        row
        for part in ("train", "test")
        for row in zip(*labelled(data / f"banking77/{part}.csv"), strict=True)
    ]
    intents = [(" ".join(row["tokens"]), row["intent"]) for row in snips(data / "snips/train")]
    sets = {
        "The demo's tickets": list(zip(*labelled(TICKETS), strict=True)),
        "Banking77": train_test_split(
            banking, train_size=1500, stratify=[y for _, y in banking], random_state=0
        )[0],
        "Banking77 and SNIPS": banking + intents[: 15_000 - len(banking)],
    }
    zhima.Classifier(MINILM.model).fit(["good", "bad"], [1, 0])  # so that no contender pays for the imports
    for name, rows in sets.items():
        texts, labels = map(list, zip(*rows, strict=True))
        print(f"  {name}: {len(texts):,} rows, {len(set(labels))} labels")
        measure(texts, labels, scratch / name)


def measure(texts: list[str], labels: list[str], scratch: Path) -> None:
    """A first run opens its models and has no vectors. The runs that follow it are in the same process."""

    def ours(model: str | None, **params: float) -> Callable[[], Scores]:
        return lambda: five_folds(zhima.Classifier(model, device="cpu", **params), texts, labels)

    def embedded_once() -> Scores:
        return five_folds(head, SentenceTransformer(MINILM.model, device="cpu").encode(texts), labels)

    def in_a_pipeline() -> Scores:
        encoder = SentenceTransformer(MINILM.model, device="cpu")
        return five_folds(
            make_pipeline(FunctionTransformer(lambda x: encoder.encode(list(x))), head), texts, labels
        )

    few, head = len(texts) <= MOST_FOR_SLOW_WAYS, LogisticRegression(C=10, max_iter=1000)
    for name, model in {"MiniLM": MINILM.model, **({"default views": None} if few else {})}.items():
        close_models()
        with patch.dict(os.environ, ZHIMA_CACHE=str(scratch / name)):
            report(f"zhima, {name}, first run", ours(model))
            if few:
                report(f"zhima, {name}, again", ours(model))
            if model:
                report(f"zhima, {name}, again with C=10", ours(model, C=10))
    report("sentence-transformers, embedded beforehand", embedded_once)
    if few:
        report("sentence-transformers, in a Pipeline", in_a_pipeline)


def report(name: str, work: Callable[[], Scores]) -> None:
    began = time.process_time()
    seconds, scores = timed(work)
    accuracy, loss = (sum(scores[f"test_{key}"]) / 5 for key in ("accuracy", "neg_log_loss"))
    print(
        f"    {name:44} {seconds:6.1f} s ({time.process_time() - began:.1f} s of CPU); "
        f"accuracy {accuracy:.1%}, log loss {-loss:.3f}",
        flush=True,
    )
