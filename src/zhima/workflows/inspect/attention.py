"""Recording attention as the model computes it, from the arguments of the kernel that prediction uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from zhima.nn.attention import attention_weights


@dataclass(frozen=True)
class Call:
    """One layer's attention for one sequence."""

    q: Tensor  # [H, Q, D]
    k: Tensor  # [H, K, D]
    v: Tensor
    bias: Tensor | None  # [H or 1, Q or 1, K]

    @property
    def weights(self) -> Tensor:
        return attention_weights(self.q, self.k, self.bias)


class Recording(TorchFunctionMode):
    """While active, records the first sequence of each call to `scaled_dot_product_attention`."""

    def __init__(self) -> None:
        self.calls: list[Call] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.scaled_dot_product_attention:
            q, k, v, bias = args[:4]
            self.calls.append(
                Call(q[0].cpu(), k[0].cpu(), v[0].cpu(), None if bias is None else bias[0].cpu())
            )
        return func(*args, **(kwargs or {}))


def recorded(work: Callable[[], object]) -> list[Call]:
    """Run `work`, and return the attention calls that it made."""
    with (recording := Recording()):
        work()
    return recording.calls


@dataclass(frozen=True)
class Maps:
    """One kind of attention, such as a decoder's to its encoder, in every layer."""

    name: str
    queries: list[str]
    keys: list[str]
    calls: Sequence[Call]
    blind: Tensor | None = None  # [Q]: queries that see nothing, whose output the model sets to zero

    def numbers_to_work_all(self) -> int:
        """Count the numbers that the page needs in order to work through every head."""
        parts = (x for call in self.calls for x in (call.q, call.k, call.v, call.bias) if x is not None)
        return sum(x.numel() for x in parts)

    def data(self, worked: tuple[int, int] | None) -> dict[str, Any]:
        """Return the page's data.

        `worked` is the one layer and head whose vectors are kept, or None to keep all.
        """
        weights = torch.stack([call.weights for call in self.calls])
        if self.blind is not None:
            weights[:, :, self.blind] = 0
        heads = [
            (layer, head) for layer, head in np.ndindex(weights.shape[:2]) if worked in (None, (layer, head))
        ]
        return {
            "name": self.name,
            "queries": self.queries,
            "keys": self.keys,
            "roots": _quantised_roots(weights).numpy(),
            "worked": {f"{layer},{head}": self._vectors(self.calls[layer], head) for layer, head in heads},
        }

    def _vectors(self, call: Call, head: int) -> dict[str, Any]:
        bias = None if call.bias is None else call.bias.expand(*call.q.shape[:2], -1)[head]
        if bias is not None and self.blind is not None:
            bias = bias.masked_fill(self.blind[:, None], -torch.inf)
        vectors = {"q": call.q[head], "k": call.k[head], "v": call.v[head], "bias": bias}
        return {name: x.numpy() for name, x in vectors.items() if x is not None}


def _quantised_roots(weights: Tensor) -> Tensor:
    """Quantise the square root of each weight to a byte.

    The root spends the 8 bits near zero, where most weights are. Every step is finer than 0.01, so if the
    nearest one rounds to other hundredths than the weight does, its neighbour is used, and the two decimals
    that a page shows are right.
    """
    roots = (weights.sqrt() * 255).round()
    return (roots + (100 * weights).round() - (100 * (roots / 255) ** 2).round()).byte()
