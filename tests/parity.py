"""Comparing our outputs and gradients with those of transformers."""

import torch
from torch.nn.utils.rnn import pad_sequence

from zhima.checkpoints.names import extract
from zhima.nn import Batch
from zhima.nn.heads import pooled_states


def assert_close(ours, theirs, tolerance=1e-4, scale=None):
    """Every element, relative to the largest magnitude."""
    ours, theirs = torch.as_tensor(ours).detach(), torch.as_tensor(theirs).detach()
    assert ours.shape == theirs.shape
    largest = float(theirs.abs().max()) if scale is None else scale
    assert largest > 0
    assert float((ours - theirs).abs().max()) <= tolerance * largest


def random_sequences(lengths, vocabulary, seed=0):
    generator = torch.Generator().manual_seed(seed)
    ids = [torch.randint(5, vocabulary, (n,), generator=generator) for n in lengths]
    return ids, [(torch.arange(n) > n // 2).long() for n in lengths]


def padded(model, ids, segments):
    kind = model.config.model_type
    side = "left" if kind == "xlnet" else "right"
    pad = model.config.pad_token_id or 0
    inputs = {
        "input_ids": pad_sequence(ids, True, pad, side),
        "attention_mask": pad_sequence([torch.ones_like(x) for x in ids], True, 0, side),
    }
    if kind == "xlnet" or getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = pad_sequence(segments, True, 0, side)
    return inputs, inputs["attention_mask"].bool()


def assert_same_gradients(checkpoint, model, floor=0.01):
    """Our gradients go through the name table, as the weights do when they are saved."""
    backbone = checkpoint.network.backbone
    weights = [(p, p.data) for p in backbone.parameters()]
    for p, _ in weights:
        p.data = torch.zeros_like(p) if p.grad is None else p.grad
    ours = extract(backbone, checkpoint.family.names, backbone.config.heads)
    for p, weight in weights:
        p.data = weight
    theirs = {name: p.grad for name, p in model.base_model.named_parameters() if p.grad is not None}
    largest = max(float(g.abs().max()) for g in theirs.values())
    assert {name for name in theirs if not name.startswith("pooler")} <= set(ours)
    for name, gradient in ours.items():
        expected = theirs.get(name, torch.zeros_like(gradient))
        # A key's bias has no true gradient, only rounding, so small tensors are judged against the others.
        assert_close(gradient, expected, scale=max(float(expected.abs().max()), floor * largest))


def assert_same_model(checkpoint, model, ids, segments, floor=0.01):
    """States in every layer, the logits of whichever head there is, and the gradients of both."""
    network, batch = checkpoint.network, Batch.of(ids, segments)
    inputs, real = padded(model, ids, segments)
    # transformers zeroes the pad id's gradient, and multilingual MiniLM's config gives that id to <s>.
    model.get_input_embeddings().padding_idx = None
    output = model(**inputs, output_hidden_states=True)
    layers = list(network.backbone.layers(batch))
    for ours, theirs in zip(layers, output.hidden_states, strict=True):
        assert_close(ours, theirs[real])
    if not hasattr(output, "logits"):
        ours, theirs = layers[-1], output.last_hidden_state[real]
    elif network.classifier:
        pooled = pooled_states(network.backbone, batch, network.classifier.info.pooling)
        ours, theirs = network.classifier(pooled), output.logits
    else:
        ours, theirs = network.predictor(layers[-1]), output.logits[real]
    assert_close(ours, theirs)
    direction = torch.randn(ours.shape, generator=torch.Generator().manual_seed(0))
    ours.backward(direction)
    theirs.backward(direction)
    assert_same_gradients(checkpoint, model, floor)
