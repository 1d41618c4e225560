"""`zhima train FILE --out DIR` with no other flags, scored once on the test file."""

from pathlib import Path

from benchmarks.measuring import command

FILES = {
    "banking77/train.csv": "banking77/test.csv",
    "mrpc/train.tsv": "mrpc/dev.tsv",  # its test file has no labels
    "chnsenticorp/train.txt": "chnsenticorp/test.txt",
}


def train_and_score(train: Path, test: Path, out: Path) -> None:
    seconds, run = command("train", train, "--out", out, "--overwrite")
    scored = command("evaluate", out, test)[1]
    low, high = scored["intervals"]["accuracy"]
    print(
        f"  {test.parent.name}/{test.name}, {run['base_model']}: "
        f"{scored['accuracy']:.2%} ({low:.1%} to {high:.1%}) after {seconds / 60:.1f} min; "
        f"step {run['best_step']} of {run['steps']}; held-out {run['accuracy']:.1%}",
        flush=True,
    )


def run(data: Path, scratch: Path) -> None:
    for train, test in FILES.items():
        train_and_score(data / train, data / test, scratch)
