"""Peak memory of `zhima pretrain` from an empty cache, as the corpus grows tenfold (Linux)."""

import os
import random
from pathlib import Path

from benchmarks.measuring import peak_megabytes, timed
from benchmarks.pretraining import wikitext


def run(data: Path, scratch: Path) -> None:
    lines = [line for path in wikitext(data) for line in path.read_bytes().splitlines(keepends=True)]
    rng = random.Random(0)
    for megabytes in (20, 200):
        with (scratch / "corpus.txt").open("wb") as file:
            while file.tell() < megabytes * 1e6:
                file.writelines(rng.choices(lines, k=1000))
        flags = "--recipe=spanbert", "--steps=200", "--device=cpu", "--out", scratch / str(megabytes)
        arguments = "pretrain", scratch / "corpus.txt", *flags
        environment = os.environ | {"ZHIMA_CACHE": str(scratch / "cache")}
        seconds, peak = timed(lambda: peak_megabytes(*arguments, environment=environment))  # noqa: B023
        print(f"  {megabytes} MB of text: {peak:.0f} MB of memory, {seconds:.0f} s", flush=True)
