"""Candidates for each task's default model, given the same minutes on one thread, on held-out rows."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from benchmarks.measuring import command
from benchmarks.tasks import runs, scores
from zhima.workflows.selection.views import DISTILROBERTA, MINILM, NLI, READER

TRIALS = {
    "wnut17": (2.5, [DISTILROBERTA.model, MINILM.model]),
    "stsb": (2, [NLI.model, MINILM.model]),
    "copa": (1.5, [NLI.model, MINILM.model]),
    "squad2": (3, [READER.model, MINILM.model]),
}


def try_model(name: str, model: str, data: Path, out: Path) -> None:
    out.mkdir(parents=True)
    train, _, *flags = runs(data, out)[name]
    flags += f"--model={model}", f"--minutes={TRIALS[name][0]}", "--threads=1"
    run = command("train", train, "--out", out / "run", *flags)[1]
    print(f"  {name}, {model}: {scores(run)} on {run['scored_rows']} rows; {run['steps']} steps", flush=True)


def run(data: Path, scratch: Path) -> None:
    trials = [(name, model) for name, (_, models) in TRIALS.items() for model in models]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(lambda i: try_model(*trials[i], data, scratch / str(i)), range(len(trials))))
