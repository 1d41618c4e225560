"""XLNet's two streams under one factorisation order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from zhima.errors import SettingsError
from zhima.nn.layout import Batch
from zhima.nn.relative import Context
from zhima.nn.xlnet import Xlnet
from zhima.workflows.inspect.attention import Maps, recorded


def two_streams(
    xlnet: Xlnet, batch: Batch, tokens: list[str], special: Sequence[bool], order: Sequence[int] | None
) -> tuple[list[Maps], dict[str, Any]]:
    """Record both streams' attention, and return it with the order used.

    `order` numbers the tokens from 1. Text that it leaves out is context, and special tokens come last.
    """
    if order is None:
        order = (np.random.default_rng(0).permutation(np.flatnonzero(np.logical_not(special))) + 1).tolist()
    elif fault := _fault(list(order), len(tokens)):
        numbered = " ".join(f"{i}:{token}" for i, token in enumerate(tokens, 1))
        raise SettingsError(f"{fault} The order names tokens by number, each at most once: {numbered:.400}")
    rows = [int(i) - 1 for i in order]
    turns = rows + [i for i, late in enumerate(special) if late and i not in rows]
    ranks, every = torch.zeros_like(batch.ids), batch.layout.positions
    ranks[turns] = every[: len(turns)] + 1

    calls = recorded(lambda: xlnet.streams(batch, ranks, every))
    blind = Context(batch, xlnet.width, None, ranks).view(every, query_stream=True).blind
    assert blind is not None
    content = Maps("Content stream", tokens, tokens, calls[1::2])
    query = Maps("Query stream", tokens, tokens, calls[::2], blind.flatten().cpu())
    return [content, query], {"rows": rows, "special": special}


def _fault(order: list[int], count: int) -> str | None:
    for turn, number in enumerate(order):
        if number not in range(1, count + 1):
            return f"There is no token {number}."
        if number in order[:turn]:
            return f"Token {number} is named twice."
    return None if order else "No token is named."
