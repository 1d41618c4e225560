"""Generating with weights of one byte, and using them to shorten a greedy step in fp32."""

import json

import pytest
import tiny
import torch
import transformers as hf
from fake_devices import fake_device

import zhima
from zhima.nn import Batch
from zhima.nn.cache import Cache
from zhima.nn.decoding import Decoder
from zhima.nn.int8_decoding import MOST_SEQUENCES, Int8Gpt, WeightOnlyProduct
from zhima.nn.products import onednn_works


@pytest.fixture(params=["gpt2", "openai-gpt"])
def folder(request, folder_of):
    return folder_of(request.param)


def int8_of(folder):
    network = zhima.load(folder)._torch_backend.network
    return Int8Gpt(network.backbone, network.predictor)


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("outputs", [(5,), (256,), (100, 60, 140)])
@torch.inference_mode()
def test_a_product_is_within_its_bound_even_beside_outliers(rows, outputs):
    torch.manual_seed(0)
    layers, x = [torch.nn.Linear(48, n, bias=n != 60) for n in outputs], torch.randn(rows, 48)
    layers[0].weight[0] *= 1000
    layers[0].weight[1] = 0
    product, exact = WeightOnlyProduct(*layers), torch.cat([layer(x) for layer in layers], 1)
    error = (product(x) - exact).abs()
    assert (error <= product.error_bound(x) + 1e-6).all()
    assert error[:, 1:].max() < 0.02


@torch.inference_mode()
def test_the_bound_holds_for_the_worst_input_and_is_not_loose():
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 128, bias=False)
    product = WeightOnlyProduct(layer)
    worst = (product(torch.eye(64)).T - layer.weight).sign().contiguous()  # row i is the worst for output i
    share = ((product(worst) - layer(worst)) / product.error_bound(worst)).diagonal()
    assert 0.5 < share.max() <= 1


@torch.inference_mode()
def test_the_logits_are_close_to_those_of_transformers(folder):
    theirs, texts = hf.AutoModelForCausalLM.from_pretrained(folder), [[5, 6, 7], [8]]
    decoder = Decoder(int8_of(folder).logits, Batch.of(texts), Cache(2))
    for parents in ([0, 1], [1, 0, 0], [2]):
        tokens = [10 + len(parents) + i for i in range(len(parents))]
        texts = [[*texts[i], token] for i, token in zip(parents, tokens, strict=True)]
        decoder.advance(parents, tokens)
        expected = torch.stack([theirs(torch.tensor([text])).logits[0, -1] for text in texts])
        assert 1e-5 < (decoder.logits - expected).norm() / expected.norm() < 0.03


@torch.inference_mode()
def test_the_contenders_are_few_and_hold_the_fp32_winner_of_a_near_tie(folder):
    torch.manual_seed(0)
    int8, vocabulary = int8_of(folder), 100
    weight = int8.head.output.weight
    weight[1:vocabulary:2] = weight[:vocabulary:2] + 1e-4 * torch.randn(vocabulary // 2, weight.shape[1])
    weight[vocabulary:] *= 100  # rows that no token uses
    states = torch.randn(50, weight.shape[1])
    exact, found = int8.head(states)[:, :vocabulary], [int8.contenders(x[None], vocabulary) for x in states]
    assert torch.equal(torch.cat(found).argmax(1), exact.argmax(1))
    assert not torch.equal(
        WeightOnlyProduct(int8.head.output)(states)[:, :vocabulary].argmax(1), exact.argmax(1)
    )
    assert torch.cat(found).isfinite().sum(1).max() < 12


def test_one_greedy_prompt_is_shortlisted_and_gets_the_same_text(folder, monkeypatch):
    model, calls, contenders = zhima.load(folder), [], Int8Gpt.contenders
    expected = model.generate("two ten", max_new_tokens=9)
    monkeypatch.setattr("zhima.inference.generate._LARGE_PROJECTION", 0)
    monkeypatch.setattr(Int8Gpt, "contenders", lambda *x: calls.append(1) or contenders(*x))
    for how in ({"beams": 2}, {"top_k": 5}):
        model.generate("two ten", max_new_tokens=2, **how)
    assert not calls
    assert model.generate("two ten", max_new_tokens=9) == expected
    assert len(calls) == 9 * onednn_works()


def test_many_prompts_go_a_few_at_a_time(folder_of, monkeypatch):
    sizes, logits = [], Int8Gpt.logits
    monkeypatch.setattr(Int8Gpt, "logits", lambda *x: sizes.append(len(x[1].layout.lengths)) or logits(*x))
    assert len(zhima.load(folder_of("gpt2")).generate(tiny.WORDS, max_new_tokens=2, int8=True)) == 24
    assert max(sizes) == MOST_SEQUENCES


def test_rounded_weights_do_not_go_stale(folder_of, tmp_path):
    model, how = zhima.load(folder_of("gpt2")), {"max_new_tokens": 8, "int8": True}
    before = model.generate("two", **how)
    tiny.scramble(model.backbone, seed=1)
    model.save(tmp_path)
    assert before != model.generate("two", **how) == zhima.load(tmp_path).generate("two", **how)


def test_the_flag_reaches_the_model_and_is_only_for_a_cpu(folder_of, run):
    command = "generate", folder_of("gpt2"), "--text", "two", "--int8"
    (expected,) = zhima.load(folder_of("gpt2")).generate("two", int8=True)
    assert json.loads(run(*command))["text"] == expected.text
    with fake_device("cuda"):
        assert run(*command, "--device", "cuda") == run(*(x for x in command if x != "--int8"))
