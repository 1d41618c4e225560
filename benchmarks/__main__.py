"""`python -m benchmarks [NAME ...]`."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import transformers

from benchmarks.measuring import machine

NAMES = (
    "predict",
    "training",
    "footprint",
    "reading",
    "pages",
    "generate",
    "perplexity",
    "xlnet",
    "elmo",
    "masked_lm",
    "same_loss",
    "corpus_memory",
    "recipes",
    "from_scratch",
    "domain",
    "tagging",
    "answering",
    "long_documents",
    "calibration",
    "tasks",
    "translation",
    "t5",
    "t5_tuning",
    "task_defaults",
    "runtimes",
    "compression",
    "static_student",
    "static_peers",
    "start_up",
    "commands",
    "serving",
    "stock_recipe",
    "few_labels",
    "clustering",
    "estimator",
    "off_topic",
    "entities",
    "labelling",
    "accuracy",
    "papers",
    "defaults",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
if not os.environ.get("ZHIMA_DATA"):
    print("Skipping the benchmarks: ZHIMA_DATA does not name a folder of real data.")
    sys.exit()
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
print(machine())
for name in sys.argv[1:] or NAMES:
    module = import_module(f"benchmarks.{name}")
    print(f"\n{name}: {module.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        module.run(Path(os.environ["ZHIMA_DATA"]), Path(scratch))
