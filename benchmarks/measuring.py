"""Timing contenders in turn, and the machine's peak."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers

from zhima.nn.devices import choose_device, fast_at_bf16
from zhima.nn.kernels import Linear, inference
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_labelled

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REPEATS = int(os.environ.get("REPEATS", "3"))
# The kernel's own count, which unlike getrusage leaves out what the parent process held.
REPORTING = """
import atexit, pathlib, re
from zhima.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def machine() -> str:
    device = choose_device("cpu")
    return (
        f"{torch.cpu.get_capabilities().get('cpu_name')}, {torch.backends.cpu.get_cpu_capability()}, "
        f"{'fast' if fast_at_bf16(device) else 'no fast'} bf16, {torch.get_num_threads()} threads; "
        f"torch {torch.__version__}, transformers {transformers.__version__}; "
        f"peak {peak() / 1e9:.0f} GFLOPS in fp32"
    )


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


@cache
def peak() -> float:
    """Operations a second in the fastest of many large fp32 products, by either kernel."""
    layer, x = Linear(1024, 2048), torch.randn(2048, 1024)
    with inference(layer):
        seconds = min(
            timed(f)[0] for f in (lambda: layer(x), lambda: F.linear(x, layer.weight)) for _ in range(20)
        )
    return 2 * len(x) * layer.weight.numel() / seconds


def race(
    contenders: Mapping[str, Callable[[], Any]],
    amount: int,
    unit: str,
    agree: Callable[[Any, Any], None],
    clock: Callable[[Callable[[], Any]], tuple[float, Any]] = timed,
    repeats: int = REPEATS,
) -> float:
    """Print each one's median rate and our ratio to it. Ours comes first, and its seconds are returned."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        results = []
        for name, work in contenders.items():
            spent, result = clock(work)
            seconds[name].append(spent)
            results.append(result)
        for result in results[1:]:
            agree(results[0], result)
    ours = statistics.median(next(iter(seconds.values())))
    for name, runs in seconds.items():
        median, spread = statistics.median(runs), f"{amount / max(runs):.1f} to {amount / min(runs):.1f}"
        print(
            f"  {name:46} {amount / median:7.1f} {unit}/s ({spread}); zhima {median / ours:.2f}x", flush=True
        )
    return ours


def report_share(operations: float, seconds: float) -> None:
    print(
        f"  zhima's matrix products run at {operations / seconds / peak():.0%} of the peak, all else included"
    )


def labelled(path: Path) -> tuple[list[str], list[str]]:
    rows = read_labelled(path, Reading())
    return [item.text for item in rows.inputs], rows.labels


def command(*arguments: object) -> tuple[float, Any]:
    """The seconds that a whole `zhima` command takes, and the JSON that it prints."""
    line = [sys.executable, "-m", "zhima", *map(str, arguments), "--json"]
    line += [] if arguments[0] == "export" else ["--device", "cpu"]
    seconds, done = timed(lambda: subprocess.run(line, capture_output=True, encoding="utf-8", check=False))
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, json.loads(done.stdout)


def peak_megabytes(*arguments: object, environment: Mapping[str, str] | None = None) -> float:
    """The most memory that a whole `zhima` command holds."""
    line = [sys.executable, "-c", REPORTING, *map(str, arguments)]
    return int(subprocess.check_output(line, stderr=subprocess.DEVNULL, env=environment).split()[-1]) / 1024
