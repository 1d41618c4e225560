"""Multi30k, English to German: t5-small before and after ten minutes of fine-tuning on one thread."""

from pathlib import Path

from benchmarks.measuring import command

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "


def run(data: Path, scratch: Path) -> None:
    train, dev, test = (
        [data / f"multi30k/{part}.{language}.gz" for language in ("en", "de")]
        for part in ("train", "val", "test_2016_flickr")
    )
    files = train[0], "--target", train[1], "--dev", dev[0], "--dev-target", dev[1]
    how = "--model", MODEL, "--set", f"prefix={PREFIX}", "--minutes=10", "--threads=1"
    seconds, run = command("train", *files, *how, "--out", scratch)
    print(f"  {run['steps']:,} steps in {seconds / 60:.1f} minutes", flush=True)
    for name, model in (("Before", MODEL), ("After", scratch)):
        scored = command("evaluate", model, test[0], "--target", test[1], "--prefix", PREFIX, "--threads=1")[
            1
        ]
        print(f"  {name}: BLEU {scored['bleu']:.1f}, chrF {scored['chrf']:.1f}", flush=True)
