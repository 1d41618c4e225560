"""Every recipe at `tiny`, given five minutes on WikiText-2's valid file and scored on its test file."""

from pathlib import Path

from benchmarks.measuring import command
from benchmarks.pretraining import wikitext
from zhima.recipes import RECIPES


def run(data: Path, scratch: Path) -> None:
    corpus, dev = wikitext(data)
    runs = {name: (corpus, "--dev", dev, "--recipe", name) for name in RECIPES}
    runs["ernie-zh"] = data / "zh_novels/sanguoyanyi.txt", "--recipe", "ernie"
    for name, arguments in runs.items():
        # The last step is kept, so that the score chooses nothing.
        flags = "--size=tiny", "--minutes=5", "--set=keep=last", "--out", scratch / name
        seconds, result = command("pretrain", *arguments, *flags)
        print(
            f"  {name:9} dev_loss {result['dev_loss']:.2f}, unigram_loss {result['unigram_loss']:.2f}: "
            f"{result['unigram_loss'] - result['dev_loss']:.2f} under, after {result['tokens'] / 1e6:.1f}M "
            f"tokens and {seconds:.0f} s",
            flush=True,
        )
