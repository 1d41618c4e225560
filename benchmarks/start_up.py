"""From a process's start to its first prediction, with DistilBERT on disk (Linux)."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import command, timed
from benchmarks.predict import MODEL

PROGRAMS = {
    "zhima, an export": "import zhima; x = zhima.load('export').predict('A fine film.')[0].score",
    "the pipeline": "from transformers import pipeline\n"
    f"x = pipeline('text-classification', '{MODEL}', device='cpu')('A fine film.')[0]['score']",
}
REPORT = """
import os, re
print([x, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024], flush=True)
os._exit(0)
"""


def run(data: Path, scratch: Path) -> None:
    command("export", MODEL, "--out", scratch / "export")
    offline, runs = os.environ | {"HF_HUB_OFFLINE": "1"}, {name: [] for name in PROGRAMS}
    for _ in range(6):
        for name, program in PROGRAMS.items():
            line = [sys.executable, "-c", program + REPORT]
            seconds, said = timed(
                partial(subprocess.check_output, line, cwd=scratch, env=offline, stderr=subprocess.DEVNULL)
            )
            runs[name].append((seconds, *json.loads(said)))
    # The first round only fills the disk cache.
    ours, theirs = (np.median(found[1:], 0) for found in runs.values())
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
    for name, (seconds, _, megabytes) in zip(PROGRAMS, (ours, theirs), strict=True):
        print(f"  {name}: {seconds:.2f} s, {megabytes:.0f} MB")
    print(f"  {theirs[0] / ours[0]:.1f}x as fast, in {ours[2] / theirs[2]:.0%} of the memory")
