"""FlashAttention over sequences laid end to end, with no padding. It has no dropout and takes no biases."""

from typing import cast

from torch import Tensor
from torch.backends import cuda

from zhima.nn.layout import Layout

Band = tuple[int, int]  # how many keys a query sees before and after its own; -1 is all
EVERYTHING, CAUSAL = (-1, -1), (-1, 0)


def can_attend_unpadded(q: Tensor, k: Tensor, v: Tensor, queries: Layout, band: Band) -> bool:
    """True if FlashAttention's variable-length kernel supports these inputs."""
    # The kernel assumes that a sequence's queries are its last tokens, and selected rows may not be.
    if (queries.rows is not None and band != EVERYTHING) or not min(queries.lengths):
        return False
    # torch checks the card, dtype and head width, but assumes that heads get padded to a multiple of 8.
    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    as_one_sequence = cuda.SDPAParams(q, k, v, None, 0.0, False, False)
    return q.shape[-1] % 8 == 0 and cuda.can_use_flash_attention(as_one_sequence)


def attend_unpadded(q: Tensor, k: Tensor, v: Tensor, queries: Layout, keys: Layout, band: Band) -> Tensor:
    """[T, H, D] each -> [T, H, D]."""
    from torch.nn.attention.varlen import varlen_attn  # this imports torch's compiler, which takes a second

    longest = max(queries.lengths), max(keys.lengths)
    return cast(Tensor, varlen_attn(q, k, v, queries.bounds, keys.bounds, *longest, window_size=band))
