"""Where each sequence lies in a padding-free `[tokens, ...]` tensor.

Axis letters used across `zhima.nn`: T tokens, B sequences, L the longest sequence, Q queries, K keys,
W model width, H heads, D width of a head, V vocabulary.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from zhima.errors import DataError
from zhima.nn.devices import upload

# Adjacent sequences share an attention call while their padding wastes at most this many scores, which is
# about the cost of another call.
_SPARE_SCORES_CPU = 2048
_SPARE_SCORES_ACCELERATOR = 1 << 21


@dataclass(frozen=True, eq=False)
class Layout:
    """Sequences laid end to end. Build it with `Layout.of`, once for a batch.

    Whatever decides a shape is worked out from `lengths`, on the host, so nothing waits for the device.
    """

    lengths: tuple[int, ...]
    positions: Tensor  # [T]: each token's place in its sequence
    groups: tuple[int, ...]  # how many sequences go into each attention call
    rows: Tensor | None = None  # [T]: where these tokens are in the layout they were selected from

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device | str = "cpu") -> Layout:
        counts = np.asarray(lengths, np.int64)
        positions = upload(np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts), device)
        spare = _SPARE_SCORES_CPU if positions.is_cpu else _SPARE_SCORES_ACCELERATOR
        return cls(tuple(lengths), positions, _group(lengths, spare))

    @cached_property
    def counts(self) -> Tensor:
        """[B]: the lengths, on the device."""
        return upload(self.lengths, self.positions.device)

    @cached_property
    def bounds(self) -> Tensor:
        """[B + 1] of int32: where each sequence starts, and where the last ends."""
        return upload(np.cumsum([0, *self.lengths]), self.positions.device, np.int32)

    @cached_property
    def first(self) -> Tensor:
        """[B]: the row of each sequence's first token."""
        return self.counts.cumsum(0) - self.counts

    @cached_property
    def last(self) -> Tensor:
        """[B]: the row of each sequence's last token."""
        return self.counts.cumsum(0) - 1

    @cached_property
    def sequence(self) -> Tensor:
        """[T]: the sequence that each token belongs to."""
        return torch.repeat_interleave(self.counts, output_size=len(self.positions))

    @cached_property
    def even(self) -> bool:
        """True if all sequences have the same length."""
        return min(self.lengths) == max(self.lengths)

    @cached_property
    def filled(self) -> Tensor:
        """[B, L]: which places of the padded form hold a token."""
        return torch.arange(max(self.lengths), device=self.counts.device) < self.counts[:, None]

    @cached_property
    def _to_padded(self) -> Tensor:
        places = torch.arange(max(self.lengths), device=self.counts.device)
        return torch.minimum(self.first[:, None] + places, self.last[:, None]).clamp(min=0).flatten()

    @cached_property
    def _to_packed(self) -> Tensor:
        filled = np.arange(max(self.lengths)) < np.array(self.lengths)[:, None]
        return upload(np.flatnonzero(filled), self.positions.device)

    def pad(self, x: Tensor) -> Tensor:
        """[T, ...] -> [B, L, ...]. Padding repeats a real row, so mask it with `filled`."""
        rows = x if self.even else x.index_select(0, self._to_padded)
        return torch.unflatten(rows, 0, (len(self.lengths), max(self.lengths)))

    def unpad(self, x: Tensor) -> Tensor:
        """[B, L, ...] -> [T, ...]."""
        rows = x.flatten(0, 1)
        return rows if self.even else rows.index_select(0, self._to_packed)

    def select(self, rows: Tensor | None) -> Layout:
        """The layout of some of the tokens, given as ascending rows. None selects them all.

        Give them on the CPU, or as `first` or `last`: any others have to be fetched from the device.
        """
        if rows is None:
            return self
        if any(rows is vars(self).get(name) for name in ("first", "last")) and min(self.lengths):
            if max(self.lengths) == 1 and self.rows is None:
                return self
            return Layout((1,) * len(self.lengths), self.positions[rows], self.groups, rows)
        chosen = rows.cpu().numpy()
        if (np.diff(chosen) < 0).any():
            raise ValueError("rows must be in ascending order")
        lengths = np.diff(chosen.searchsorted(np.cumsum([0, *self.lengths])))
        rows = upload(chosen, self.positions.device)
        return Layout(tuple(lengths.tolist()), self.positions.index_select(0, rows), self.groups, rows)

    def take(self, x: Tensor) -> Tensor:
        """Take this selection's rows from a tensor that has all the tokens."""
        return x if self.rows is None else x.index_select(0, self.rows)

    def grouped_like(self, other: Layout) -> Layout:
        """This layout, with its sequences divided among attention calls as `other`'s are."""
        return self if self.groups == other.groups else replace(self, groups=other.groups)

    @cached_property
    def parts(self) -> tuple[Layout, ...]:
        """One layout for each group."""
        bounds = pairwise(accumulate(self.groups, initial=0))
        lengths = [self.lengths[start:end] for start, end in bounds]
        positions = self.positions.split([sum(part) for part in lengths])
        return tuple(Layout(n, p, (len(n),)) for n, p in zip(lengths, positions, strict=True))

    def pad_parts(self, x: Tensor) -> list[Tensor]:
        """[T, ...] -> one [B, L, ...] for each group."""
        pieces = x.split([len(part.positions) for part in self.parts]) if len(self.parts) > 1 else [x]
        return [part.pad(piece) for part, piece in zip(self.parts, pieces, strict=True)]

    def unpad_parts(self, padded: Sequence[Tensor]) -> Tensor:
        pieces = [part.unpad(x) for part, x in zip(self.parts, padded, strict=True)]
        return torch.cat(pieces) if len(pieces) > 1 else pieces[0]


def hide_unless(seen: Tensor) -> Tensor:
    """Turn a boolean mask [B, Q, K] into an additive one [B, 1, Q, K], with −∞ where a key is not seen."""
    return torch.where(seen, 0.0, -math.inf)[:, None]


def _group(lengths: Sequence[int], spare: int) -> tuple[int, ...]:
    """Divide sequences into attention calls that waste at most `spare` scores each. Returns their sizes."""
    groups: list[int] = []
    longest = needed = 0
    for n, equals in groupby(lengths):
        left = len(list(equals))
        while left:
            if not groups or (groups[-1] + 1) * max(longest, n) ** 2 - (needed + n * n) > spare:
                groups.append(0)
                longest = needed = 0
            joining = left if n >= longest else 1  # more of the longest add no padding
            groups[-1] += joining
            longest, needed, left = max(longest, n), needed + joining * n * n, left - joining
    return tuple(groups)


@dataclass(frozen=True, eq=False)
class Batch:
    """Token ids without padding, and their layout. Every backbone takes one."""

    ids: Tensor  # [T], or [T, characters] for ELMo
    segments: Tensor  # [T]
    layout: Layout

    @classmethod
    def of(
        cls,
        ids: Sequence[ArrayLike],
        segments: Sequence[ArrayLike] | None = None,
        device: torch.device | str = "cpu",
    ) -> Batch:
        """Pack sequences of ids. Any order is right; sorted by length is fastest."""
        layout = Layout.of([np.shape(sequence)[0] for sequence in ids], device)
        segment_ids = (
            torch.zeros_like(layout.positions)
            if segments is None
            else upload(np.concatenate(segments), device)
        )
        return cls(upload(np.concatenate(ids), device), segment_ids, layout)


def pack(ids: Tensor, mask: Tensor | None, segments: Tensor | None, spelled: bool) -> tuple[Batch, Tensor]:
    """Turn padded ids, [L] or [B, L], into a `Batch`. Also returns the boolean mask of the real tokens."""
    if not isinstance(ids, Tensor) or ids.is_floating_point() or ids.ndim - spelled not in (1, 2):
        shapes = "[L, characters] or [B, L, characters]" if spelled else "[L] or [B, L]"
        given = f"{ids.dtype} {list(ids.shape)}" if isinstance(ids, Tensor) else f"a {type(ids).__name__}"
        raise DataError(f"A backbone takes a Batch, or a tensor of integer ids {shapes}, not {given}.")
    shape = ids.shape[: ids.ndim - spelled]
    if any(x is not None and x.shape != shape for x in (mask, segments)):
        raise DataError(f"attention_mask and token_type_ids must have the ids' shape, {list(shape)}.")
    real = ids.new_ones(shape, dtype=torch.bool) if mask is None else mask.bool()
    if mask is not None and bool((mask != real).any()):  # an additive mask would be read the wrong way round
        raise DataError("attention_mask must be 1 for a token and 0 for padding.")
    lengths = torch.atleast_2d(real).sum(1).tolist()
    if not min(lengths, default=0):
        raise DataError("Every sequence needs at least one token.")
    layout = Layout.of(lengths, ids.device)
    segment_ids = torch.zeros_like(layout.positions) if segments is None else segments[real].long()
    return Batch(ids[real].long(), segment_ids, layout), real
