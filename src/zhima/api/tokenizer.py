"""The tokenizer that `Model.tokenizer` returns."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from zhima.api.arguments import Inputs, as_inputs, check_positive
from zhima.errors import DataError
from zhima.text.characters import SENTENCE_END, unspell
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.windows import Windower

if TYPE_CHECKING:
    import torch

    from zhima.nn import Batch


class ModelTokenizer:
    """Converts text to the ids that the backbone reads, special tokens included.

    An ELMo id is a list: the word's spelling.
    """

    def __init__(self, windower: Windower) -> None:
        self._tokenizer, self._window = windower.tokenizer, windower.size
        self._whole = Windower(windower.tokenizer, sys.maxsize)  # one sequence for each input

    def encode(self, item: str | Mapping[str, Any], *, truncate: int | None = None) -> list[Any]:
        """Return the ids of a text or a pair."""
        check_positive(truncate=truncate)
        return list(self._whole.examples([Input.of(item)], truncate)[0][0].ids.tolist())

    def tokens(self, item: str | Mapping[str, Any], *, truncate: int | None = None) -> list[str]:
        """Return the token for each id of `encode`."""
        check_positive(truncate=truncate)
        return [token.text for token in self._whole.tokens(Input.of(item), truncate)]

    def decode(self, ids: Any) -> str:
        """Return the text of a list, array or tensor of ids, without its special tokens."""
        ids, own = np.asarray(ids.tolist() if hasattr(ids, "tolist") else ids), self._tokenizer
        axes = 1 if isinstance(own, SubwordTokenizer) else 2
        if ids.size and (ids.ndim != axes or ids.dtype.kind not in "iu" or ids.min() < 0):
            raise DataError(f"decode takes the ids of one sequence, not {ids.tolist()!r:.80}.")
        if not isinstance(own, SubwordTokenizer):
            return " ".join(word for word in map(unspell, ids) if word != SENTENCE_END)
        if ids.size and ids.max() >= len(own):
            raise DataError(f"The vocabulary has {len(own):,} tokens, so there is no id {ids.max()}.")
        return own.decode(ids.tolist())

    def batch(
        self, inputs: Inputs, *, truncate: int | None = None, device: torch.device | str = "cpu"
    ) -> Batch:
        """Make a batch for the backbone: one sequence for each input, in order, with no padding."""
        from zhima.nn import Batch

        check_positive(truncate=truncate)
        windows = [example[0] for example in self._whole.examples(as_inputs(inputs), truncate)]
        if not windows:
            raise DataError("A batch needs at least one input.")
        if (longest := max(len(window.ids) for window in windows)) > self._window:
            raise DataError(
                f"An input has {longest:,} tokens, and the backbone reads {self._window:,} at once. "
                f"Divide it, or pass truncate={self._window}."
            )
        return Batch.of([x.ids for x in windows], [x.segments for x in windows], device)
