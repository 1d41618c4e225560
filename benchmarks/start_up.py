"""`zhima predict MODEL --text hi` from a cold process to its exit, with DistilBERT on disk (Linux)."""

import compileall
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import zhima
from benchmarks.measuring import CLASSIFIER as MODEL
from benchmarks.measuring import REPEATS, command

PIPELINE = """
import json, sys
from transformers import pipeline
print(json.dumps(pipeline("text-classification", sys.argv[1], device="cpu")("hi")[0]))
"""


def run(data: Path, scratch: Path) -> None:
    compileall.compile_dir(Path(zhima.__file__).parent, quiet=2)  # as pip has done for transformers
    trained, export, rows = scratch / "trained", scratch / "export", scratch / "rows.txt"
    lines = (data / "sst2_sentences/stsa.binary.dev").read_text(encoding="utf-8").splitlines(keepends=True)
    rows.write_text("".join(f"__label__{line}" for line in lines[:40]), encoding="utf-8")
    command("train", rows, "--model", MODEL, "--epochs=0", "--set", "portable=true", "--out", trained)
    command("export", MODEL, "--out", export)
    _compare({"a hub checkpoint": MODEL, "its export": export}, MODEL)
    _compare({"a trained folder": trained}, trained)


def _compare(models: dict[str, str | Path], theirs: str | Path) -> None:
    lines = {name: ["-m", "zhima", "predict", x, "--text=hi", "--device=cpu"] for name, x in models.items()}
    lines["the pipeline"] = ["-c", PIPELINE, theirs]
    # The first round only fills the disk cache.
    rounds = [list(map(_measured, lines.values())) for _ in range(1 + REPEATS)][1:]
    medians = np.median(rounds, 0)
    for name, (seconds, busy, megabytes, score) in zip(lines, medians, strict=True):
        np.testing.assert_allclose(score, medians[-1, 3], atol=1e-4)
        print(
            f"  {name:17} {seconds:5.2f} s ({busy:.2f} s of CPU), {megabytes:4.0f} MB; "
            f"{medians[-1, 0] / seconds:.1f}x the pipeline ({medians[-1, 1] / busy:.1f}x by CPU time)",
            flush=True,
        )


def _measured(arguments: list[str | Path]) -> tuple[float, float, float, float]:
    """A process's seconds, its seconds of CPU, its most megabytes, and the score that it prints."""
    line, offline = [sys.executable, *map(str, arguments)], os.environ | {"HF_HUB_OFFLINE": "1"}
    before, began, kilobytes = os.times(), time.perf_counter(), 0
    with subprocess.Popen(line, env=offline, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        while process.poll() is None:  # getrusage would count what this process holds too
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            kilobytes = int(status.split()[0]) if status else kilobytes
            time.sleep(0.01)
        seconds, score = time.perf_counter() - began, json.load(process.stdout)["score"]
    busy = sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, busy, kilobytes / 1024, score
