"""Masked-LM training at `mini`: BERT's vocabulary, length 128, batch 32, dropout 0.1, steps 2 to 10."""

import logging
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import transformers as hf

from benchmarks import pretraining
from benchmarks.measuring import race, timed
from zhima.nn.devices import fast_at_bf16

LAST = 10
BACKBONE = {"dropout": 0.1, "attention_dropout": 0.1}


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    pretraining.ours(data, scratch / "start", steps=0, backbone=BACKBONE)
    feed, held = pretraining.examples(data)

    def ours(precision: str) -> tuple[float, float]:
        log = pretraining.ours(data, scratch / "ours", steps=LAST, backbone=BACKBONE, precision=precision)
        times = {record["step"]: record["seconds"] for record in log if "loss" in record}
        return times[LAST] - times[1], log[0]["dev_loss"]

    def theirs(bf16: bool) -> tuple[float, float]:
        model = hf.BertForMaskedLM.from_pretrained(scratch / "start")
        loss, steps = pretraining.peer_loss(model, held), pretraining.peer_steps(model, feed, 1e-4, 1, bf16)
        times = [time.perf_counter() for _ in islice(steps, LAST)]
        return times[-1] - times[0], loss

    rows = range(pretraining.BATCH, LAST * pretraining.BATCH)
    building, examples = timed(lambda: [feed.draw(row, 0) for row in rows])
    tokens = sum(len(example.text) for example in examples)
    # The random draws differ, so what can agree is the held-out loss at the start.
    agree = partial(np.testing.assert_allclose, rtol=1e-5)
    for precision in ("fp32", "bf16") if fast_at_bf16(torch.device("cpu")) else ("fp32",):
        contenders = {
            f"zhima, {precision}": partial(ours, precision),
            f"BertForMaskedLM and its collator, {precision}": partial(theirs, precision == "bf16"),
        }
        seconds = race(contenders, tokens, "tokens", agree, clock=lambda work: work(), repeats=1)
        print(f"  Building the examples takes {building / seconds:.1%} of zhima's step")
