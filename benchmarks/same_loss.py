"""The work of masked_lm with no dropout, until the held-out loss is 0.3 nats under the unigram loss."""

import logging
import time
from collections import deque
from itertools import islice
from pathlib import Path

import torch
import transformers as hf

from benchmarks import pretraining
from benchmarks.measuring import timed
from zhima.nn.devices import fast_at_bf16

MARGIN = 0.3
LR, WARMUP, STEPS, SCORE_EVERY = 1e-3, 20, 80, 10


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    torch.manual_seed(0)
    feed, held = pretraining.examples(data)
    optimizer = {"warmup": WARMUP / STEPS, "decay": "constant"}
    log = pretraining.ours(
        data, scratch / "ours", steps=STEPS, lr=LR, optimizer=optimizer, eval_every=SCORE_EVERY
    )
    scores = [record for record in log if "dev_loss" in record]
    unigram = scores[0]["unigram_loss"]

    pretraining.ours(data, scratch / "start", steps=0)
    bf16 = fast_at_bf16(torch.device("cpu"))
    model, began = hf.BertForMaskedLM.from_pretrained(scratch / "start"), time.perf_counter()
    for step, _ in enumerate(pretraining.peer_steps(model, feed, LR, WARMUP, bf16), 1):
        if step % SCORE_EVERY == 0:
            scoring, loss = timed(lambda: pretraining.peer_loss(model, held))
            began += scoring  # the peer is not charged for its scores, and zhima is
            seconds = time.perf_counter() - began
            if loss <= unigram - MARGIN or step == STEPS:
                break
    level = next(record for record in scores[1:] if record["dev_loss"] <= max(loss, unigram - MARGIN))
    ours = level["seconds"] - scores[0]["seconds"]
    print(
        f"  BertForMaskedLM from zhima's initial weights: {unigram - loss:.2f} under after {step} steps, "
        f"{seconds:.0f} s\n  zhima: {unigram - level['dev_loss']:.2f} under after {level['step']} steps, "
        f"{ours:.0f} s; {seconds / ours:.1f}x",
        flush=True,
    )

    model = hf.BertForMaskedLM(hf.AutoConfig.from_pretrained(scratch / "start"))
    deque(islice(pretraining.peer_steps(model, feed, LR, WARMUP, bf16), step), 0)
    print(
        f"  From its own weights: {unigram - pretraining.peer_loss(model, held):.2f} under after {step} steps"
    )
