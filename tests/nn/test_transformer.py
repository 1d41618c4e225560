"""The encoder-decoder against torch.nn.Transformer."""

import math

import pytest
import tiny
import torch
from parity import assert_close, random_sequences
from torch.nn.utils.rnn import pad_sequence

from zhima.nn import Batch, Transformer, TransformerConfig
from zhima.nn.decoding import Decoder, greedy, unroll

SMALL = {"width": 16, "layers": 2, "decoder_layers": 3, "heads": 2, "feed_forward": 24}
SOURCES, TARGETS = (5, 60, 1, 9), (70, 2, 4, 1)


def torch_names(model, read):
    """Our weights, or their gradients, as torch names them."""
    found = {}
    for side in ("encoder", "decoder"):
        if norm := getattr(model, f"{side}_norm"):
            found |= {f"{side}.norm.{leaf}": read(p) for leaf, p in norm.named_parameters()}
        for i, block in enumerate(getattr(model, side)):
            parts = [part for part in (block.attention, block.cross, block.feed_forward) if part]
            simple = {f"norm{n + 1}": part.norm for n, part in enumerate(parts)}
            simple |= {"linear1": block.feed_forward.f.up, "linear2": block.feed_forward.f.down}
            for name, part in zip(("self_attn", "multihead_attn"), parts[:-1], strict=False):
                simple[f"{name}.out_proj"] = part.f.output
                for leaf in ("weight", "bias"):
                    thirds = [read(getattr(x, leaf)) for x in (part.f.query, part.f.key, part.f.value)]
                    found[f"{side}.layers.{i}.{name}.in_proj_{leaf}"] = torch.cat(thirds)
            for name, module in simple.items():
                found |= {
                    f"{side}.layers.{i}.{name}.{leaf}": read(p) for leaf, p in module.named_parameters()
                }
    return found


def embedded(words, ids):
    """Sections 3.4 and 3.5 of the paper, written out."""
    width, padded = words.shape[1], pad_sequence(ids, batch_first=True)
    waves = [
        [(math.cos if i % 2 else math.sin)(position / 10000 ** (i // 2 * 2 / width)) for i in range(width)]
        for position in range(padded.shape[1])
    ]
    return words[padded] * math.sqrt(width) + torch.tensor(waves), padded == 0


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("shape", [SMALL, SMALL | {"pre_norm": True}, {}])
def test_outputs_and_gradients(shape):
    c = TransformerConfig(vocab_size=50, **shape)
    # In fp32, rounding flips a few of the millions of ReLUs at the paper's size, and so their gradients.
    ours = tiny.scramble(Transformer(c)).double()
    sizes = c.width, c.heads, c.layers, c.decoder_layers, c.feed_forward
    theirs = torch.nn.Transformer(
        *sizes, 0, layer_norm_eps=c.norm_eps, batch_first=True, norm_first=c.pre_norm
    )
    if not c.pre_norm:
        theirs.encoder.norm = theirs.decoder.norm = None
    theirs.double().load_state_dict(torch_names(ours, lambda p: p))
    words = ours.words.weight.detach().clone().requires_grad_()

    source, target = random_sequences(SOURCES, 50)[0], random_sequences(TARGETS, 50, seed=1)[0]
    (x, x_padding), (y, y_padding) = embedded(words, source), embedded(words, target)
    later = torch.ones(y.shape[1], y.shape[1]).triu(1).bool()
    masks = {"src_key_padding_mask": x_padding, "memory_key_padding_mask": x_padding, "tgt_mask": later}
    expected = theirs(x, y, **masks)[~y_padding] @ words.T
    logits = ours.logits(ours.decode(Batch.of(target), Batch.of(source)))
    assert_close(logits, expected)

    for result in (logits, expected):
        result.logsumexp(1).sum().backward()
    assert_close(ours.words.weight.grad, words.grad)
    gradients = torch_names(ours, lambda p: p.grad)
    for name, parameter in theirs.named_parameters():
        assert_close(gradients[name], parameter.grad, 1e-3)


def test_the_defaults_are_the_papers():
    c = TransformerConfig(vocab_size=37000)
    assert (c.width, c.heads, c.layers, c.decoder_layers, c.feed_forward) == (512, 8, 6, 6, 2048)


@torch.no_grad()
def test_decoding_with_a_cache_equals_decoding_from_the_start():
    model = tiny.scramble(Transformer(TransformerConfig(vocab_size=50, **SMALL)))
    source, limits = random_sequences(SOURCES, 50)[0], [6, 2, 4, 6]
    cache = model.remember(Batch.of(source))
    decoder = Decoder(lambda *state: model.logits(model.step(*state)), Batch.of([[2]] * 4), cache)
    written = [[2] for _ in source]

    def choose(logits, owners):
        for row, i in zip(logits, owners, strict=True):
            assert_close(row, model.logits(model.decode(Batch.of([written[i]]), Batch.of([source[i]])))[-1])
        return (greedy(logits, owners) + len(written[owners[0]])) % 50

    for i, token in unroll(decoder, limits, None, choose):
        written[i].append(token)
    assert [len(ids) - 1 for ids in written] == limits
