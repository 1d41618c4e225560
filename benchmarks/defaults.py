"""Candidates for the default model, given the same minutes, on rows held out of the training file."""

from pathlib import Path

from benchmarks.measuring import command
from zhima.text.windows import MULTILINGUAL_MODEL
from zhima.workflows.selection.views import MINILM, NLI

TRIALS = [
    ("banking77/train.csv", 1, [MINILM.model, "distilbert/distilbert-base-uncased"]),
    ("mrpc/train.tsv", 1.5, [NLI.model, MINILM.model]),
    ("chnsenticorp/train.txt", 4, [MULTILINGUAL_MODEL, "google-bert/bert-base-chinese"]),
]


def run(data: Path, scratch: Path) -> None:
    for file, minutes, models in TRIALS:
        for model in models:
            flags = f"--model={model}", f"--minutes={minutes}", "--overwrite"
            seconds, run = command("train", data / file, "--out", scratch, *flags)
            low, high = run["intervals"]["accuracy"]
            print(
                f"  {file}, {model}: {run['accuracy']:.1%} ({low:.1%} to {high:.1%}) "
                f"on {run['scored_rows']} rows; {run['steps']} steps in {seconds / 60:.2f} of {minutes} min",
                flush=True,
            )
