"""GPT-2, 64 greedy tokens for each prompt."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf

import zhima
from benchmarks import llama_cpp
from benchmarks.measuring import labelled, race, timed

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

    if llama_cpp.installed():
        against_llama_cpp(model, peer, tokenizer, prompts[0], scratch)
    else:
        print(llama_cpp.HOW_TO_GET)
    for batch in (prompts[:1], prompts):
        contenders = {
            f"zhima, batch {len(batch)}": partial(ours, batch),
            "generate at its defaults": partial(theirs, batch),
            "generate with a static cache": partial(theirs, batch, cache_implementation="static"),
        }
        race(contenders, sum(map(len, ours(batch))), "tokens", np.testing.assert_equal)


def against_llama_cpp(model: zhima.Model, peer: Any, tokenizer: Any, prompt: str, scratch: Path) -> None:
    def ours(int8: bool) -> tuple[float, str]:
        seconds, (result,) = timed(lambda: model.generate(prompt, max_new_tokens=TOKENS, int8=int8))
        assert len(result.ids) == TOKENS
        return seconds, result.text

    @cache
    @torch.inference_mode()
    def shortfall(text: str) -> float:
        """By transformers in fp32, the mean nats between each token and the likeliest in its place."""
        start, written = tokenizer.encode(prompt), tokenizer.encode(text)[:-2]  # a last word may split anew
        logits = peer(torch.tensor([start + written])).logits[0, len(start) - 1 : -1]
        return float((logits.amax(1) - logits[range(len(written)), written]).mean())

    def both_nearly_greedy(*texts: str) -> None:
        """Rounding may turn a near tie, and the texts then part."""
        assert max(map(shortfall, texts)) < 0.05, texts

    files = llama_cpp.write(peer, tokenizer, scratch)
    print(f"  llama.cpp is built with: {llama_cpp.instructions(files[0])}")
    for file, int8 in zip(files, (False, True), strict=True):
        contenders = {f"zhima, batch 1, {'int8' if int8 else 'fp32'}": partial(ours, int8)}
        for flash in ("on", "off"):
            name = f"llama.cpp, {file.stem}, flash attention {flash}"
            contenders[name] = partial(llama_cpp.complete, file, prompt, TOKENS, "-fa", flash)
        texts = [work()[1] for work in contenders.values()]  # and zhima packs or rounds its weights
        agree = both_nearly_greedy if int8 else np.testing.assert_equal
        race(contenders, TOKENS, "tokens", agree, clock=lambda work: work())
        print(f"  Nats a token short of greedy: {', '.join(f'{shortfall(text):.4f}' for text in texts)}")
