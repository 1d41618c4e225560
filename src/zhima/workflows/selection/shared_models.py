"""Models that stay open between fits. Encoders share a frozen backbone, and each has a head of its own."""

import json
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.nn.heads import Network
from zhima.nn.kernels import prepack
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder, Reads
from zhima.workflows.selection.opening import Opener
from zhima.workflows.selection.vector_cache import MemoryCache, VectorMemory
from zhima.workflows.selection.views import View

MOST_OPEN = 4  # the default views of a language are of three models

# Opening and reading change a backbone's packed weights and its vectors, so threads take turns.
_lock = threading.RLock()


@dataclass
class SharedModel:
    checkpoint: Checkpoint
    vectors: VectorMemory = field(default_factory=VectorMemory)
    packed: bool = False  # whether the backbone keeps its weights reordered for inference

    @cached_property
    def fingerprint(self) -> int:
        return self.checkpoint.fingerprint()

    def fork(self) -> Checkpoint:
        """Return a checkpoint with the same backbone, whose heads can be replaced."""
        network = Network(self.checkpoint.network.backbone)
        network.heads.update(dict(self.checkpoint.network.heads.items()))
        return replace(self.checkpoint, network=network)


class SharedEncoder(Encoder):
    """An encoder on a shared backbone, which must not be trained. `attach` must make a new head."""

    saves_vectors = True  # in the cache on disk, as well as in memory

    def __init__(
        self, view: View, model: SharedModel, attach: Callable[[Checkpoint], object], device: torch.device
    ) -> None:
        self.model = model
        super().__init__(view, model.fork(), attach, device)
        model.packed = False  # opening has undone it

    def vectors(
        self, reads: Reads, budget: Budget, share: float | None = None, precision: str = "fp32"
    ) -> tuple[int, Tensor]:
        with _lock:
            return super().vectors(reads, budget, share, precision)

    def _inference(self) -> AbstractContextManager[None]:
        """Pack the weights once, and keep them so.

        They never change, and packing takes longer than reading a text.
        """
        if not self.model.packed:
            prepack(self.backbone)
            self.model.packed = True
        return torch.inference_mode()

    def _fingerprint(self) -> int:
        return self.model.fingerprint

    def _cache(self, precision: str) -> MemoryCache:
        return MemoryCache(self._disk_cache(precision), self.model.vectors, self.saves_vectors)


class SharedOpener(Opener):
    def open(self, view: View) -> SharedEncoder:
        overrides = json.dumps(self.overrides, sort_keys=True)
        with _lock:
            model = _shared_model(view.model, overrides, (view.layers, self.device, _files_of(view.model)))
            return SharedEncoder(view, model, self.attach, self.device)


@lru_cache(MOST_OPEN)
def _shared_model(name: str, overrides: str, variant: object) -> SharedModel:
    """Open a model, or reuse it.

    `variant` is only part of the cache key, since an encoder cuts and moves its backbone in place.
    """
    return SharedModel(open_checkpoint(name, json.loads(overrides)))


def close_models() -> None:
    """Let go of the open models. Each is freed once no encoder uses it."""
    _shared_model.cache_clear()


def _files_of(model: str) -> frozenset[tuple[Path, int, int]]:
    """List a folder's files with their sizes and times, which change if its model does.

    A hub name has none.
    """
    files = ((path, path.stat()) for path in Path(model).expanduser().resolve().glob("*") if path.is_file())
    return frozenset((path, status.st_size, status.st_mtime_ns) for path, status in files)
