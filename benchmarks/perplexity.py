"""GPT-2 on all of WikiText-2's raw test file, against transformers on the same windows."""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers as hf

import zhima
from benchmarks.measuring import timed

MODEL, WINDOW, STRIDE = "openai-community/gpt2", 1024, 1000


@torch.inference_mode()
def theirs(path: Path) -> float:
    peer = hf.AutoModelForCausalLM.from_pretrained(MODEL)
    ids = torch.tensor(hf.AutoTokenizer.from_pretrained(MODEL)(path.read_text("utf-8")).input_ids)
    nats, done = 0.0, 1
    for start in range(0, len(ids), STRIDE):
        window = ids[start : start + WINDOW]
        if new := start + len(window) - done:
            logits = peer(window[None]).logits[0, -new - 1 : -1]
            nats, done = nats + float(F.cross_entropy(logits, window[-new:], reduction="sum")), done + new
    return math.exp(nats / (len(ids) - 1))


def run(data: Path, scratch: Path) -> None:
    path = data / "wikitext2_raw/wiki.test.raw"
    seconds, ours = timed(lambda: zhima.load(MODEL, device="cpu").evaluate(path, stride=STRIDE))
    print(f"zhima: {ours.perplexity:.3f} a token and {ours.word_perplexity:.2f} a word, in {seconds:.0f} s")
    seconds, perplexity = timed(lambda: theirs(path))
    print(f"transformers: {perplexity:.3f} a token, in {seconds:.0f} s")
    assert abs(ours.perplexity - perplexity) < 0.01
