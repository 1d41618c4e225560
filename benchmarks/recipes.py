"""Every recipe at `tiny`, for five minutes on one thread, on WikiText-2's valid file; scored on its test."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from benchmarks.measuring import command
from benchmarks.pretraining import wikitext
from zhima.recipes import RECIPES


def run(data: Path, scratch: Path) -> None:
    corpus, dev = wikitext(data)
    runs = {name: (corpus, "--dev", dev, "--recipe", name) for name in RECIPES}
    runs["ernie-zh"] = data / "zh_novels/sanguoyanyi.txt", "--recipe", "ernie"

    def pretrain(name: str) -> None:
        # The last step is kept, so that the score chooses nothing.
        flags = "--size=tiny", "--minutes=5", "--threads=1", "--set=keep=last", "--out", scratch / name
        seconds, result = command("pretrain", *runs[name], *flags)
        print(
            f"  {name:9} dev_loss {result['dev_loss']:.2f}, unigram_loss {result['unigram_loss']:.2f}: "
            f"{result['unigram_loss'] - result['dev_loss']:.2f} under, after {result['tokens'] / 1e6:.1f}M "
            f"tokens and {seconds:.0f} s",
            flush=True,
        )

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(pretrain, runs))
