"""The time to answer `--help`, and peak memory as the rows to predict grow tenfold (Linux)."""

import statistics
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import zhima
from benchmarks.measuring import command, labelled, peak_megabytes, timed


def run(data: Path, scratch: Path) -> None:
    line = [sys.executable, "-m", "zhima", "--help"]
    runs = [timed(lambda: subprocess.check_output(line))[0] for _ in range(11)]
    print(f"  zhima --help: {statistics.median(runs):.2f} s")

    command("train", Path(zhima.__file__).parent / "demo/tickets.csv", "--out", scratch / "model")
    texts = [" ".join(text.split()) for text in labelled(data / "banking77/test.csv")[0]]
    for rows in (len(texts), 10 * len(texts)):
        (scratch / "texts.txt").write_text("\n".join(islice(cycle(texts), rows)), encoding="utf-8")
        arguments = "predict", scratch / "model", scratch / "texts.txt", "--out", scratch / "out.jsonl"
        print(f"  zhima predict, {rows:,} rows: {peak_megabytes(*arguments, '--overwrite'):.0f} MB")
