"""The layout and the kernels."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from zhima.nn import Layout, kernels
from zhima.nn.attention import Attention, View, attend, attention_weights
from zhima.nn.config import StackConfig
from zhima.nn.kernels import Linear, dropout, inference

LENGTHS = st.lists(st.integers(1, 70), min_size=1, max_size=8)


@given(LENGTHS)
def test_padding_and_unpadding_are_inverses(lengths):
    layout, x = Layout.of(lengths), torch.arange(sum(lengths))
    assert torch.equal(layout.unpad(layout.pad(x)), x)
    assert torch.equal(layout.unpad_parts(layout.pad_parts(x)), x)
    assert torch.equal(layout.first[layout.sequence] + layout.positions, x)


@given(LENGTHS, st.booleans())
def test_packed_attention_is_torchs_on_each_sequence_alone(lengths, causal):
    torch.manual_seed(0)
    attention = Attention(StackConfig(vocab_size=1, width=8, heads=2)).eval()
    x, layout = torch.randn(sum(lengths), 8), Layout.of(lengths)
    for ours, alone in zip(
        attention(x, View(layout, layout, causal)).split(lengths), x.split(lengths), strict=True
    ):
        q, k, v = (
            f(alone).view(-1, 2, 4).transpose(0, 1) for f in (attention.query, attention.key, attention.value)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        torch.testing.assert_close(ours, attention.output(mixed.transpose(0, 1).flatten(1)))


def test_the_plain_kernel_equals_the_fused_one():
    torch.manual_seed(0)
    (q, k, v), bias = torch.randn(3, 2, 5, 3, 4), torch.randn(2, 1, 5, 5)
    plain = attention_weights(q.transpose(1, 2), k.transpose(1, 2), bias) @ v.transpose(1, 2)
    torch.testing.assert_close(attend(q, k, v, bias), plain.transpose(1, 2))


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(p):
    torch.manual_seed(0)
    y = dropout(torch.ones(50_001, 4), p)
    torch.testing.assert_close((y == 0).float().mean(0), torch.full((4,), p), atol=0.01, rtol=0)
    assert float(y.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
def test_prepacked_weights_give_the_same_product_and_do_not_go_stale(rows):
    torch.manual_seed(0)
    layer, x = Linear(24, 40), torch.randn(rows, 24)
    for _ in range(2):
        expected = F.linear(x, layer.weight, layer.bias)
        with inference(layer):
            torch.testing.assert_close(layer(x), expected)
        layer.weight.data.mul_(2)


@pytest.mark.skipif(not kernels.HAS_ONEDNN, reason="this CPU has no oneDNN kernels")
@pytest.mark.parametrize("biased", [True, False])
@pytest.mark.parametrize("strided", [True, False])
def test_learning_by_onednn_gives_torchs_outputs_and_gradients(monkeypatch, biased, strided):
    monkeypatch.setattr(kernels, "_TRAINS_WITH_ONEDNN", True)
    torch.manual_seed(0)
    layer, whole = Linear(128, 72, biased), torch.randn(301, 256, requires_grad=True)
    x, change = whole[:, :128] if strided else whole[:, :128].contiguous(), torch.randn(72, 301).T
    with kernels.onednn_training(layer):
        ours, theirs = layer(x), F.linear(x, layer.weight, layer.bias)
    assert type(ours.grad_fn) is not type(theirs.grad_fn)
    assert type(layer(x).grad_fn) is type(theirs.grad_fn)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y, [x, *layer.parameters()], change) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
