"""Fine-tuning on 1,280 shuffled rows of Banking77, in batches of 32, in fp32."""

import logging
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf

import zhima
from benchmarks.from_scratch import Rows, rows_of
from benchmarks.measuring import race, report_share
from benchmarks.peers import StepTimes, stock_trainer
from zhima.workflows.selection.views import MINILM

# Trainer sorts ten of these batches at a time, so only whole tens are a fair sample of them.
STEPS = {MINILM.model: 30, "google-bert/bert-base-uncased": 10}
BATCH, EPOCH, EPOCHS = 32, 40, 4
TUNED = {"train_sampling_strategy": "group_by_length", "optim": "adamw_torch_fused"}


class Enough(Exception):
    pass


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    rows = random.Random(0).sample(rows_of(data / "banking77/train.csv"), EPOCH * BATCH)
    for name, steps in STEPS.items():
        print(f"  {name}")
        compare(name, steps, rows, scratch)


def compare(name: str, steps: int, rows: Rows, scratch: Path) -> None:
    texts, labels = [row["text"] for row in rows], [row["label"] for row in rows]

    def ours() -> tuple[float, None]:
        times = {}

        def tell(record: dict[str, Any]) -> None:
            times[record["step"]] = time.perf_counter()
            if record["step"] == steps:
                raise Enough

        how = {"epochs": EPOCHS, "frozen_layers": 0, "precision": "fp32", "device": "cpu"}
        with suppress(Enough):
            zhima.train(
                rows, scratch / "ours", model=name, dev=rows[:2], overwrite=True, callback=tell, **how
            )
        return steps * (times[steps] - times[1]) / (steps - 1), None

    def theirs(**arguments: Any) -> tuple[float, None]:
        trainer, log = (
            stock_trainer(texts, labels, scratch, name, max_steps=steps + 1, **arguments),
            StepTimes(),
        )
        trainer.add_callback(log)
        trainer.train()
        return log.times[steps + 1] - log.times[1], None

    # The heads and the random draws differ, so what can agree is the function at the start.
    model, tokenizer = zhima.load(name, device="cpu"), hf.AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        states = hf.AutoModel.from_pretrained(name)(**tokenizer(texts[0], return_tensors="pt"))[0][0]
    np.testing.assert_allclose(model.encode(texts[0])[0].layers[-1], states, atol=1e-4)

    how = steps * BATCH, "rows", np.testing.assert_equal
    whole = {
        "zhima, every layer": ours,
        "Trainer, grouped by length, fused AdamW": lambda: theirs(**TUNED),
        "Trainer at its defaults": theirs,
    }
    seconds = race(whole, *how, clock=lambda work: work(), repeats=1)
    tokens = sum(map(len, tokenizer(texts).input_ids)) * steps / EPOCH
    report_share(6 * tokens * model.backbone.cost, seconds)
