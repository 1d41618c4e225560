"""What zhima does for an accelerator's sake. The devices are fakes, so nothing here is known of real ones."""

import math
from itertools import pairwise

import corpora
import numpy as np
import pytest
import tiny
import torch
from fake_devices import fake_device
from parity import assert_close
from torch.distributed.fsdp import FSDPModule
from torch.nn.attention import varlen

import zhima
from zhima import nn
from zhima.inference.memory import retry_on_oom, token_budget, within_memory
from zhima.nn.beams import Search, beam_search
from zhima.nn.decoding import Decoder
from zhima.nn.devices import choose_device
from zhima.serve.app import _Service
from zhima.trainer.step import accumulate

IDS = [[5, 6], [7, 8, 9, 10, 11], list(range(5, 25))]
STACKS = [kind for kind in tiny.BACKBONES if kind != "elmo"]
TEXTS = [f"the [MASK] is {word} here " * 4 for word in tiny.WORDS]
NO_DROPOUT = {"dropout": 0.0, "attention_dropout": 0.0}


@pytest.fixture
def flash(monkeypatch):
    """Stands in for the kernel, by its documented rule, and lists the windows that it is given."""
    real, windows = varlen.varlen_attn, []

    def attend(q, k, v, q_bounds, k_bounds, *longest, window_size):
        arguments = (
            torch.empty(x.shape, dtype=x.dtype, device="meta") for x in (q, k, v, q_bounds, k_bounds)
        )
        assert real(*arguments, *longest, window_size=window_size).shape == q.shape
        assert q_bounds.dtype == k_bounds.dtype == torch.int32 and q_bounds.is_cuda and k_bounds.is_cuda
        assert longest == (q_bounds.diff().max(), k_bounds.diff().max())
        windows.append(window_size)
        (before, after), mixed = (math.inf if n < 0 else n for n in window_size), []
        for (a, b), (c, d) in zip(pairwise(q_bounds.tolist()), pairwise(k_bounds.tolist()), strict=True):
            places = torch.arange(d - c, device=q.device)
            # The last query is level with the last key.
            ahead = places - (torch.arange(b - a, device=q.device)[:, None] + (d - c) - (b - a))
            scores = torch.einsum("qhd,khd->hqk", q[a:b], k[c:d]) / math.sqrt(q.shape[-1])
            weights = scores.masked_fill((ahead < -before) | (ahead > after), -math.inf).softmax(-1)
            mixed.append(torch.einsum("hqk,khd->qhd", weights, v[c:d]))
        return torch.cat(mixed)

    monkeypatch.setattr(varlen, "varlen_attn", attend)
    monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", lambda _: True)
    return windows


def backbone_of(folder, device="cpu"):
    return zhima.load(folder, device=device).backbone


@pytest.mark.parametrize("rows", [None, [0, 3, 4, 12], [3, 12]])
@pytest.mark.parametrize("kind", STACKS)
def test_unpadded_attention_is_used_only_where_it_is_the_same_function(kind, rows, folder_of, flash):
    def states(device):
        backbone = backbone_of(folder_of(kind), device)
        return backbone(nn.Batch.of(IDS, device=device), rows and torch.tensor(rows)).cpu()

    with fake_device("cuda"):
        there = states("cuda")
    assert_close(there, states("cpu"))
    whole, causal = [(-1, -1)] * 2, [(-1, 0)] * 2
    special = {
        "gpt2": causal,
        "openai-gpt": causal,
        "modernbert": [(-1, -1), (3, 3)],
        "xlnet": [],
        "mpnet": [],
    }
    windows = special.get(kind, whole)
    assert flash == (windows if not rows or (windows == whole and 0 in rows) else windows[:1])


def test_a_translator_attends_unpadded_to_its_source(folder_of, flash):
    def states(device):
        target, source = (nn.Batch.of(ids, device=device) for ids in (IDS, IDS[::-1]))
        return backbone_of(folder_of("transformer"), device).decode(target, source).cpu()

    with fake_device("cuda"):
        there = states("cuda")
    assert_close(there, states("cpu"))
    assert flash == [(-1, -1), (-1, -1), (-1, 0), (-1, -1)]


def test_dropout_odd_heads_and_torchs_refusal_keep_attention_padded(flash, monkeypatch):
    def run(**config):
        shape = {"vocab_size": 30, "width": 32, "heads": 4, "layers": 1, "feed_forward": 8} | NO_DROPOUT
        with fake_device("cuda"):
            nn.Bert(nn.BertConfig(**shape | config)).to("cuda")(nn.Batch.of(IDS, device="cuda"))
        return len(flash)

    assert [run(attention_dropout=0.1), run(heads=8), run()] == [0, 0, 1]
    monkeypatch.setattr(torch.backends.cuda, "can_use_flash_attention", lambda _: False)
    assert run() == 1


def test_cudnns_attention_is_turned_off_for_cuda_alone():
    torch.backends.cuda.enable_cudnn_sdp(True)
    with fake_device("cuda"):
        for name in ("cpu", "cuda"):
            choose_device(name)
            assert torch.backends.cuda.cudnn_sdp_enabled() == (name == "cpu")


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x[[0]],
        lambda x: x.new_tensor([1]),
        lambda x: torch.ones(2).to("cuda"),
    ],
)
def test_the_fake_counts_waits(wait):
    with fake_device("cuda") as fake:
        wait(torch.ones(2, device="cuda"))
    assert len(fake.waits) == 1


@pytest.mark.parametrize("kind", STACKS)
def test_a_pass_never_waits_for_the_device(kind, folder_of):
    with fake_device("cuda") as fake:
        backbone = backbone_of(folder_of(kind), "cuda")
        fake.waits.clear()
        batch = nn.Batch.of(IDS, device="cuda")
        for rows in (None, batch.layout.first, batch.layout.last, torch.tensor([1, 3, 4])):
            backbone(batch, rows)
    assert fake.waits == [] and "linear" in fake.calls


@torch.inference_mode()
def test_a_step_of_beam_search_fetches_two_tensors(folder_of):
    with fake_device("cuda") as fake:
        backbone = backbone_of(folder_of("transformer"), "cuda")
        fake.waits.clear()
        cache = backbone.remember(nn.Batch.of(IDS, device="cuda"))
        start = nn.Batch.of([[1]] * len(IDS), device="cuda")
        decoder = Decoder(lambda *x: backbone.logits(backbone.step(*x)), start, cache)
        assert list(map(len, beam_search(decoder, [3, 5, 5], None, Search(4)))) == [3, 5, 5]
    assert fake.waits == ["tolist"] * 2 * 5


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_pass_is_sized_from_free_memory(device):
    with torch.device("meta"):
        base = nn.Bert(nn.BertConfig(vocab_size=30_000))
    assert token_budget(base.to_empty(device="cpu")) == 2048
    with fake_device(device) as fake, pytest.MonkeyPatch.context() as patch:
        patch.setattr(nn.Bert, "device", fake.device)
        budgets = []
        for gigabytes in (1, 4, 8, 24, 80):
            fake.free = gigabytes << 30
            budgets.append((token_budget(base, training=True), token_budget(base)))
    assert budgets == [(128, 2048), (2048, 8192), (4096, 16384), (16384, 32768), (32768, 65536)]


def test_the_processes_of_a_sharded_model_all_make_the_same_passes(bert):
    with fake_device("cuda") as fake:
        backbone, fake.free = backbone_of(bert, "cuda"), 1 << 20
        block = backbone.stacked()[0].attention
        block.__class__ = type("Sharded", (FSDPModule, type(block)), {})  # as fully_shard does
        assert within_memory(backbone, lambda budget: budget) == 16384


def test_the_estimate_covers_what_training_keeps_of_each_token():
    bert = nn.Bert(nn.BertConfig(vocab_size=30, width=128, heads=2, layers=4, feed_forward=512, **NO_DROPOUT))
    weights, kept = {p.data_ptr() for p in bert.parameters()}, {}

    def keep(x):
        kept[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
        return x

    with fake_device("cuda") as fake, pytest.MonkeyPatch.context() as patch:
        patch.setattr(nn.Bert, "device", fake.device)
        fake.free = 50 << 20
        tokens = token_budget(bert, training=True)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        bert(nn.Batch.of([[1] * 64] * (tokens // 64)))
    assert fake.free / 8 < sum(size for at, size in kept.items() if at not in weights) < fake.free / 2


@pytest.mark.parametrize(
    ("kind", "device", "ask"),
    [
        ("bert", "cuda", lambda model: model.embed(TEXTS)),
        ("bert", "mps", lambda model: [x.layers.sum() for x in model.encode(TEXTS)]),
        ("bert", "cuda", lambda model: [x.masks[0][0].score for x in model.fill_mask(TEXTS)]),
        ("gpt2", "cuda", lambda model: [x.ids for x in model.generate(TEXTS, max_new_tokens=2, top_k=9)]),
        ("gpt2", "cuda", lambda model: model.evaluate([{"text": x} for x in TEXTS]).loss),
    ],
)
def test_inference_halves_its_passes_until_they_fit(kind, device, ask, folder_of, capsys):
    with fake_device(device) as fake:
        model, fake.room = zhima.load(folder_of(kind), device=device), 300
        there = ask(model)
        assert max(fake.rows) > fake.room and "ran out of memory" in capsys.readouterr().err
        fake.rows.clear()
        ask(model)
        assert max(fake.rows) <= fake.room
    np.testing.assert_allclose(there, ask(zhima.load(folder_of(kind), device="cpu")), rtol=1e-3, atol=1e-4)


def test_a_step_that_runs_out_of_memory_is_taken_again_from_nothing(corpus, tmp_path, monkeypatch):
    settings, budgets = corpora.without_dropout("xlnet", steps=3, micro_batch_tokens=512), []
    zhima.pretrain(corpus, tmp_path / "roomy", **settings)

    def cramped(objective, rows, budget, *how):
        budgets.append(budget)
        if len(budgets) in (2, 3):
            accumulate(objective, rows[:1], budget, *how)
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return accumulate(objective, rows, budget, *how)

    monkeypatch.setattr("zhima.trainer.loop.accumulate", cramped)
    zhima.pretrain(corpus, tmp_path / "cramped", **settings)
    assert budgets == [512, 512, 256, 128, 128]
    np.testing.assert_allclose(
        *(zhima.load(tmp_path / x).embed(TEXTS) for x in ("roomy", "cramped")), atol=1e-4
    )


@pytest.mark.parametrize(("message", "tries"), [("CUDA out of memory", [512, 256, 128]), ("other", [512])])
def test_halving_gives_up(message, tries):
    budgets = []

    def work(budget):
        budgets.append(budget)
        raise RuntimeError(message)

    with pytest.raises(RuntimeError, match=message):
        retry_on_oom(work, 512, work)
    assert budgets == tries


@pytest.mark.parametrize(
    ("device", "free", "batch"), [("cpu", 8 << 30, 2048), ("cuda", 8 << 30, 8192), ("cuda", 2 << 20, 512)]
)
def test_the_servers_batch_follows_the_device(device, free, batch, bert):
    with fake_device("cuda") as fake:
        fake.free = free
        service = _Service(zhima.load(bert, device=device), None, queue_tokens=16384)
    assert {queue.budget for queue in service.queues.values()} == {batch}
