"""BERT-base and ALBERT-base fine-tuned on MRPC with their authors' settings, and scored on its dev file."""

from pathlib import Path

from benchmarks.measuring import command

# Every row is learned and the last step is kept, so dev chooses nothing.
SHARED = "held_out=0", "batch_size=32", "lr=2e-5", "optimizer.kind=bert-adam"
RECIPES = {
    "google-bert/bert-base-uncased": ("epochs=3", "truncate=128"),  # google-research/bert's README
    "albert/albert-base-v2": ("steps=800", "optimizer.warmup=0.25"),  # google-research/albert's run_glue.sh
}


def run(data: Path, scratch: Path) -> None:
    for model, recipe in RECIPES.items():
        flags, out = (f"--set={setting}" for setting in (*SHARED, *recipe)), scratch / "model"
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
