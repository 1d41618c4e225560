"""Making a network ready to run in fp32, bf16 or int8."""

from collections.abc import Callable

import torch
from torch import Tensor

from zhima.console import warn
from zhima.inference.packing import Packing
from zhima.nn.backbone import Backbone
from zhima.nn.devices import fast_at_bf16
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.heads import Network
from zhima.nn.kernels import Linear, prepack
from zhima.nn.products import int8_levels
from zhima.tasks.task import Precision
from zhima.text.inputs import Input
from zhima.text.windows import Windower

# Texts to calibrate int8 on. The outlier channels are the same for any text, and are largest at its
# punctuation and special tokens.
_PROBES = (
    "Hello, I paid $42.50 for two of them on 3 May. Why has nothing come? It's not good enough!",
    "The river rises in the north of France, and flows for some 200 km before it meets the sea.",
    "你好，我上周买的手机还没有送到。请问什么时候发货？",
)


def available(precision: Precision, device: torch.device) -> Precision:
    """The precision that was asked for, or fp32 if the device would be no faster in it."""
    if precision == "fp32" or (precision == "bf16" and fast_at_bf16(device)):
        return precision
    if precision == "int8" and device.type == "cpu" and int8_levels():
        return precision
    warn(f"zhima has no fast {precision} on this {device.type.upper()}, so the model runs in fp32.")
    return "fp32"


def prepare(network: Network, windower: Windower, precision: Precision) -> None:
    """Prepack the network's weights in a precision.

    A task's head is a small part of the work, so it stays in fp32.
    """
    if precision == "int8":
        prepack(network, on=False)
        _record_peaks(network, lambda: _probe(network, windower))
    prepack(network, precision=precision)
    if network.classifier:
        prepack(network.classifier)


def _probe(network: Network, windower: Windower) -> None:
    backbone: Backbone = network.backbone
    template, size = windower.tokenizer.templates[0], windower.room()
    sides = windower.tokenizer.split(list(map(Input, _PROBES)))
    for batch in Packing(
        [[template.fill([ids[:size]])] for (ids,) in sides if len(ids)], backbone.device
    ).batches():
        if isinstance(backbone, EncoderDecoder):
            backbone.logits(backbone.decode(batch, batch))
        elif network.predictor:
            network.predictor(backbone(batch))
        else:
            backbone(batch)


@torch.inference_mode()
def _record_peaks(network: Network, work: Callable[[], None]) -> None:
    """Run `work`, and set each linear layer's `peaks` to the largest magnitude of each input channel."""

    def record(layer: Linear, inputs: tuple[Tensor]) -> None:
        peaks = inputs[0].abs().flatten(0, -2).amax(0)
        layer.peaks = peaks if layer.peaks is None else peaks.maximum(layer.peaks)

    hooks = [x.register_forward_pre_hook(record) for x in network.modules() if isinstance(x, Linear)]
    try:
        work()
    finally:
        for hook in hooks:
            hook.remove()
