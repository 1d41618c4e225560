"""BERT-base and ALBERT-base fine-tuned on MRPC with BERT's authors' settings, and scored on its dev file."""

from pathlib import Path

from benchmarks.measuring import command

MODELS = "google-bert/bert-base-uncased", "albert/albert-base-v2"
# From google-research/bert's README. Every row is learned and the last step is kept, so dev chooses nothing.
RECIPE = "epochs=3", "batch_size=32", "lr=2e-5", "truncate=128", "optimizer.kind=bert-adam", "held_out=0"


def run(data: Path, scratch: Path) -> None:
    for model in MODELS:
        flags, out = (f"--set={setting}" for setting in RECIPE), scratch / "model"
        seconds, trained = command(
            "train", data / "mrpc/train.tsv", "--model", model, *flags, "--out", out, "--overwrite"
        )
        scored = command("evaluate", out, data / "mrpc/dev.tsv")[1]
        low, high = scored["intervals"]["accuracy"]
        print(
            f"  {model}: {scored['accuracy']:.2%} ({low:.1%} to {high:.1%}) "
            f"after {trained['steps']} steps and {seconds / 60:.1f} min",
            flush=True,
        )
