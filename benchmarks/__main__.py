"""`python -m benchmarks [NAME ...]`. With no names it runs the speed set."""

import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import transformers

from benchmarks.measuring import machine

SPEED = (
    *("runtimes", "t5", "generate", "static_peers", "start_up"),
    *("training", "masked_lm", "stock_recipe"),
)
OTHERS = (
    *("few_labels", "clustering", "off_topic", "entities", "labelling", "estimator", "t5_tuning"),
    *("from_scratch", "commands", "serving", "footprint", "corpus_memory"),
)
NAMES = (*SPEED, *OTHERS)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
if not os.environ.get("ZHIMA_DATA"):
    print("Skipping the benchmarks: ZHIMA_DATA does not name a folder of real data.")
    sys.exit()
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
print(machine())
for name in sys.argv[1:] or SPEED:
    module = import_module(f"benchmarks.{name}")
    print(f"\n{name}: {module.__doc__}", flush=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        module.run(Path(os.environ["ZHIMA_DATA"]), Path(scratch))
    print(f"  ({time.monotonic() - began:.0f} s)", flush=True)
