"""The work of masked_lm with no dropout, until the held-out loss is 0.3 nats under the unigram loss."""

import logging
import time
from pathlib import Path

import torch
import transformers as hf

from benchmarks import pretraining
from benchmarks.measuring import timed
from zhima.nn.devices import fast_at_bf16

MARGIN, MOST_MINUTES = 0.3, 12
LR, WARMUP, STEPS, SCORE_EVERY = 1e-3, 20, 150, 10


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
    peers = {
        "from zhima's initial weights": hf.BertForMaskedLM.from_pretrained(scratch / "start"),
        "from its own": hf.BertForMaskedLM(hf.AutoConfig.from_pretrained(scratch / "start")),
    }
    for name, model in peers.items():
        began = time.perf_counter()
        steps = pretraining.peer_steps(model, feed, LR, WARMUP, fast_at_bf16(torch.device("cpu")))
        for step, _ in enumerate(steps, 1):
            if step % SCORE_EVERY == 0:
                scoring, loss = timed(lambda model=model: pretraining.peer_loss(model, held))
                began += scoring  # the peer is not charged for its scores, and zhima is
                seconds = time.perf_counter() - began
                if loss <= unigram - MARGIN or seconds > 60 * MOST_MINUTES:
                    break
        level = next(record for record in scores[1:] if record["dev_loss"] <= max(loss, unigram - MARGIN))
        ours = level["seconds"] - scores[0]["seconds"]
        print(
            f"  BertForMaskedLM {name}: {unigram - loss:.2f} under after {step} steps, {seconds:.0f} s\n"
            f"  zhima: {unigram - level['dev_loss']:.2f} under after {level['step']} steps, {ours:.0f} s; "
            f"{seconds / ours:.1f}x",
            flush=True,
        )
