"""Multi30k, German to English, from scratch in 45 minutes on one thread; scored on test 2016."""

from pathlib import Path

from benchmarks.measuring import command


def run(data: Path, scratch: Path) -> None:
    train, dev, test = (
        [data / f"multi30k/{part}.{language}.gz" for language in ("de", "en")]
        for part in ("train", "val", "test_2016_flickr")
    )
    files = train[0], "--target", train[1], "--dev", dev[0], "--dev-target", dev[1]
    seconds, run = command("train", *files, "--minutes=45", "--threads=1", "--out", scratch)
    scored = command("evaluate", scratch, test[0], "--target", test[1], "--threads=1")[1]
    print(
        f"  {seconds / 60:.1f} min, {run['steps']:,} steps, the mean of {run.get('averaged', 1)}: "
        f"dev BLEU {run['bleu']:.1f} greedy; test BLEU {scored['bleu']:.1f}, chrF {scored['chrf']:.1f}; "
        f"{scored['signature']}"
    )
