"""GPT-2, 64 greedy tokens for each prompt, fp32."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers as hf

import zhima
from benchmarks.measuring import labelled, race

MODEL, TOKENS = "openai-community/gpt2", 64


def run(data: Path, scratch: Path) -> None:
    model, peer = zhima.load(MODEL, device="cpu"), hf.AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")
    texts = labelled(data / "sst2_glue/dev.tsv")[0]
    prompts = [" ".join(text.split()[: 4 + i]) for i, text in enumerate(texts[1:9])]

    def ours(batch: list[str]) -> list[list[int]]:
        return [result.ids for result in model.generate(batch, max_new_tokens=TOKENS)]

    def theirs(batch: list[str], **tuning: Any) -> list[list[int]]:
        inputs = tokenizer(batch, padding=True, return_tensors="pt")
        rows = peer.generate(**inputs, max_new_tokens=TOKENS, do_sample=False, **tuning)[
            :, inputs.input_ids.shape[1] :
        ]
        end = tokenizer.eos_token_id
        return [row[: row.index(end) + 1] if end in row else row for row in rows.tolist()]

    for batch in (prompts[:1], prompts):
        contenders = {
            f"zhima, batch {len(batch)}": partial(ours, batch),
            "generate at its defaults": partial(theirs, batch),
            "generate with a static cache": partial(theirs, batch, cache_implementation="static"),
        }
        race(contenders, sum(map(len, ours(batch))), "tokens", np.testing.assert_equal)
