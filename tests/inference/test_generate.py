"""Decoding: greedy, sampled and by beams."""

import itertools
import math

import numpy as np
import pytest
import tiny
import torch
import transformers as hf

import zhima
from zhima.nn import Batch
from zhima.nn.beams import Search, beam_search
from zhima.nn.cache import Cache
from zhima.nn.decoding import Decoder, Sampler

PROMPTS = ["two", "the good fruit tree is not here and my herd is very good " * 3, "ten dime", ""]


@pytest.fixture(scope="module", params=["gpt2", "openai-gpt"])
def folder(request, folder_of):
    return folder_of(request.param)


@pytest.mark.parametrize("beams", [1, 3])
def test_the_tokens_are_those_of_transformers_with_no_cache(folder, beams):
    model, theirs = zhima.load(folder), hf.AutoModelForCausalLM.from_pretrained(folder)
    results = model.generate(PROMPTS, max_new_tokens=12, beams=beams)
    for encoding, result in zip(model.encode(PROMPTS), results, strict=True):
        ids = torch.tensor([encoding.ids])
        expected = theirs.generate(ids, max_new_tokens=12, num_beams=beams, use_cache=False)
        assert result.ids == expected[0, ids.shape[1] :].tolist()


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"beams": 3},
        {"temperature": 1.5, "top_k": 20, "top_p": 0.9, "seed": 3},
        {"int8": True},
        {"int8": True, "beams": 3},
    ],
)
def test_a_prompt_gets_the_same_text_alone_together_and_streamed(folder, how):
    model = zhima.load(folder)
    together = model.generate(PROMPTS[::-1], max_new_tokens=10, **how)[::-1]
    assert together == [model.generate(prompt, max_new_tokens=10, **how)[0] for prompt in PROMPTS]
    assert [r.text for r in together] == ["".join(model.stream(p, max_new_tokens=10, **how)) for p in PROMPTS]


def test_samples_differ_by_seed_and_for_a_repeated_prompt(folder):
    model = zhima.load(folder)
    texts = [r.text for seed in (0, 1) for r in model.generate(["two"] * 2, temperature=1, seed=seed)]
    assert len(set(texts)) == 4


def test_the_context_limit(folder, capsys):
    model = zhima.load(folder)
    assert len(model.generate("two " * 60, max_new_tokens=10)[0].ids) == 4
    assert "context limit of 64" in capsys.readouterr().err
    with pytest.raises(zhima.ZhimaError, match="truncate=N"):
        model.generate("two " * 64)
    assert model.generate("two " * 64 + "ten dime", truncate=2) == model.generate("ten dime")


@pytest.mark.parametrize("how", [{"top_p": 0}, {"temperature": -1}, {"beams": 2, "top_k": 3}, {"colour": 1}])
def test_bad_settings_are_refused(folder, how):
    with pytest.raises(zhima.ZhimaError, match=next(reversed(how))):
        zhima.load(folder).generate("two", **how)


def test_the_sampler_draws_from_the_distribution_that_transformers_would():
    logits = 2 * torch.randn(1, 30, generator=torch.Generator().manual_seed(0))
    warp = hf.LogitsProcessorList(
        [hf.TemperatureLogitsWarper(1.7), hf.TopKLogitsWarper(12), hf.TopPLogitsWarper(0.8)]
    )
    expected = warp(None, logits).softmax(-1)[0]
    sampler = Sampler([np.random.default_rng(0)], temperature=1.7, top_k=12, top_p=0.8)
    drawn = sampler(logits.expand(20_000, -1), [0] * 20_000).bincount(minlength=30) / 20_000
    assert torch.equal(drawn > 0, expected > 0)
    torch.testing.assert_close(drawn, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_a_wide_beam_finds_the_best_sequence_under_the_length_penalty(seed):
    end, limit = 0, 4
    table = torch.randn(limit + 1, 4, 4, generator=torch.Generator().manual_seed(seed)).log_softmax(-1)

    def worth(tokens):
        total = sum(float(table[i, a, b]) for i, (a, b) in enumerate(itertools.pairwise((1, *tokens))))
        return total / math.pow((5 + len(tokens)) / 6, 0.6)

    every = (tokens for n in range(1, limit + 1) for tokens in itertools.product(range(4), repeat=n))
    finished = [t for t in every if end not in t[:-1] and (t[-1] == end or len(t) == limit)]
    decoder = Decoder(lambda batch, _: table[batch.layout.positions, batch.ids], Batch.of([[1]]), Cache(5))
    assert beam_search(decoder, [limit], end, Search(64)) == [list(max(finished, key=worth))]


def test_fine_tuning_adds_gpt1s_three_tokens(folder, tmp_path):
    model = zhima.train(tiny.rows(), tmp_path, model=folder, steps=2, keep="last")
    (encoding,) = model.encode({"text": "two", "text_pair": "ten"})
    assert encoding.tokens == ["<|start|>", "two", "<|delimiter|>", "ten", "<|classify|>"]
    assert len(model.generate("two", max_new_tokens=3)[0].ids) == 3
