"""`zhima cluster` against plain k-means, its time and peak memory (Linux), and the time of a workbook."""

import os
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import transformers
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

from benchmarks.few_label_sets import fewclue, snips
from benchmarks.measuring import REPEATS, labelled, peak_megabytes, timed
from zhima.cli.streaming import InferenceJob
from zhima.storage.tables import write_table
from zhima.workflows.clustering.grouping import find_groups
from zhima.workflows.clustering.main import embed
from zhima.workflows.selection.views import MINILM

SIZES = 1500, 15_000


def accuracy(labels: Sequence[str], groups: Sequence[int]) -> float:
    """The share of rows that are right under the best one-to-one pairing of groups with classes."""
    counts = contingency_matrix(labels, groups)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(labels)


def report_accuracy(data: Path) -> None:
    intents, news = snips(data / "snips/test"), fewclue(data / "fewclue/tnews/test_public.json")
    sets = {
        "Banking77": labelled(data / "banking77/test.csv"),
        "SNIPS": ([" ".join(x["tokens"]) for x in intents], [x["intent"] for x in intents]),
        "TNEWS": ([x["text"] for x in news], [x["label"] for x in news]),
    }
    for name, (texts, labels) in sets.items():
        x, classes, seeds = embed(texts, None, torch.device("cpu")), len(set(labels)), range(REPEATS)
        plain = (KMeans(classes, n_init=8, random_state=seed).fit_predict(normalize(x)) for seed in seeds)
        ours = [accuracy(labels, find_groups(x, classes, seed, texts)) for seed in seeds]
        chosen = find_groups(x, None, 0, texts)
        print(
            f"  {name}, {classes} groups: zhima {fmean(ours):.1%} ({min(ours):.1%} to {max(ours):.1%}), "
            f"k-means {fmean(accuracy(labels, groups) for groups in plain):.1%}; "
            f"with no count, {chosen.max()} groups and {accuracy(labels, chosen):.1%}",
            flush=True,
        )


def messages(data: Path, scratch: Path, count: int) -> Path:
    """Write a file of short messages. Those that come a second time get a number, and so are no copies."""
    pool = labelled(data / "banking77/train.csv")[0]
    pool += [" ".join(x["tokens"]) for x in snips(data / "snips/train")]
    random.Random(0).shuffle(pool)
    texts = (f"{pool[i % len(pool)]} {i // len(pool) or ''}".strip() for i in range(count))
    rows = [{"id": i, "text": text} for i, text in enumerate(texts)]
    write_table(path := scratch / f"{count}.csv", ".csv", (), rows.__iter__)
    return path


def time_command(file: Path, *flags: object) -> str:
    """Run `cluster` with the file's own cache, which is empty the first time."""
    line = "cluster", file, "--out", file.with_suffix(".xlsx"), "--overwrite", "--device=cpu", *flags
    environment = os.environ | {"ZHIMA_CACHE": str(file.with_suffix(".cache"))}
    seconds, peak = timed(partial(peak_megabytes, *line, environment=environment))
    return f"{seconds:.1f} s, {peak:.0f} MB"


def report_times(data: Path, scratch: Path) -> None:
    for count in SIZES:
        file = messages(data, scratch, count)
        print(
            f"  {count:,} rows: {time_command(file)}; again, from the cache: {time_command(file)}", flush=True
        )


def report_memory(data: Path, scratch: Path) -> None:
    """One random layer stands in for MiniLM's six. Its vectors are as wide."""
    config = transformers.AutoConfig.from_pretrained(MINILM.model, num_hidden_layers=1, intermediate_size=64)
    transformers.AutoModel.from_config(config).save_pretrained(model := scratch / "model")
    transformers.AutoTokenizer.from_pretrained(MINILM.model).save_pretrained(model)
    print(f"  100,000 rows, one layer: {time_command(messages(data, scratch, 100_000), '--model', model)}")


def report_workbook(data: Path, scratch: Path) -> None:
    """Time all of `predict` but the model, for results with 77 scores."""
    chances = sorted(np.random.default_rng(0).dirichlet(np.ones(77)).tolist(), reverse=True)
    scores = {f"label_number_{i}": chance for i, chance in enumerate(chances)}
    result = {"label": next(iter(scores)), "score": chances[0], "scores": scores, "off_topic": False}
    for count in SIZES:
        file, times = str(messages(data, scratch, count)), []
        for suffix in (".xlsx", ".csv"):
            job = InferenceJob(file, None, None, scratch / f"results-{count}{suffix}", {})
            seconds, _ = timed(partial(job.run, lambda items: [result] * len(items), list(result)))
            times.append(f"{suffix} {seconds:.1f} s")
        print(f"  results of {count:,} rows: {', '.join(times)}", flush=True)


def run(data: Path, scratch: Path) -> None:
    report_accuracy(data)
    report_times(data, scratch)
    report_memory(data, scratch)
    report_workbook(data, scratch)
