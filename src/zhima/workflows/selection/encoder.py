"""A view, opened: its model with a head for the task, and the vectors that the head reads."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np
import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.errors import SettingsError
from zhima.inference.batching import size
from zhima.inference.packing import piece_vectors
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.backbone import Stack
from zhima.nn.cutting import keep_layers
from zhima.nn.elmo import Elmo
from zhima.nn.heads import Classifier, TokenPredictor
from zhima.nn.kernels import inference
from zhima.objectives.frozen_layers import freezable_layers
from zhima.storage.manifest import ClassifierInfo, HeadActivation, MaskPooling
from zhima.tasks.registry import TASKS
from zhima.tasks.task import EncodedInput, HeadInput
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.trainer.sampling import map_within_time
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.vector_cache import MemoryCache, VectorCache, key_of
from zhima.workflows.selection.views import View

Reads = Sequence[EncodedInput[Any]]


@dataclass(frozen=True)
class Knowledge:
    """What a head knows before it sees a row. W is the width of a vector, and L the number of outputs."""

    weight: Tensor  # [L, W]: of a head that came trained; a new label has zeros
    bias: Tensor | None  # [L]
    poles: Tensor  # [0 or 1, W]: the direction from one of the view's poles to the other
    names_as_texts: Tensor | None = None  # [L, W]
    names_as_tokens: Tensor | None = None  # [L, W]


class Encoder:
    """An opened view, which turns texts into the vectors that a head reads.

    `attach` gives the checkpoint a head for the user's task.
    """

    def __init__(
        self, view: View, checkpoint: Checkpoint, attach: Callable[[Checkpoint], object], device: torch.device
    ) -> None:
        self.view, self.checkpoint = view, checkpoint
        self.backbone, self.predictor = checkpoint.network.backbone, checkpoint.network.predictor
        if view.layers:
            if not (isinstance(self.backbone, Stack) and view.layers <= freezable_layers(self.backbone)):
                raise SettingsError(f"{checkpoint.name} cannot be cut to {view.layers} layers.")
            keep_layers(self.backbone, range(view.layers))
        has_mask = getattr(checkpoint.tokenizer, "mask", None) is not None
        self.fills_masks = bool(self.predictor and self.backbone.fills_masks and has_mask)
        earlier = checkpoint.manifest.classifier and checkpoint.manifest.classifier.pooling
        new_template = view.template != getattr(earlier, "template", None) and view.template
        if new_template and not self.fills_masks:
            raise SettingsError(f"A template needs a masked language model, and {checkpoint.name} is none.")
        if view.frozen_layers and view.frozen_layers >= freezable_layers(self.backbone):
            raise SettingsError(f"frozen_layers must leave a layer of {view} to train.")
        self.fingerprint = self._fingerprint()
        config = self.backbone.config
        attach(checkpoint)
        # A task network is made for one file and seed, so its vectors are not those of the model alone.
        grown = isinstance(self.backbone, Elmo) and self.backbone.config != config
        self._cached_as = self._fingerprint() if grown else self.fingerprint
        if new_template:
            if "template" not in TASKS[checkpoint.manifest.task or ""].settings:
                raise SettingsError(
                    f"A template is for whole texts, and the task is {checkpoint.manifest.task}."
                )
            _read_masks(checkpoint, new_template, cast(TokenPredictor, self.predictor))
        self.head = cast(Classifier, checkpoint.network.classifier)
        self.backend = TorchBackend(checkpoint, device)
        self.backend.release_backbone()
        self.task = self.backend.head_task()

    def cost(self, read: EncodedInput[Any]) -> float:
        return self.backbone.cost * sum(size(piece.windows) for piece in read.pieces)

    def vectors(
        self, reads: Reads, budget: Budget, share: float | None = None, precision: str = "fp32"
    ) -> tuple[int, Tensor]:
        """Read the first inputs, for at most a `share` of the time left. Returns how many, and the vectors.

        These are what the head's last layer sees. Those of whole texts go through the cache.
        """
        pooling, device = self.head.info.pooling, self.backbone.device

        def compute(pieces: Sequence[HeadInput]) -> Tensor:
            with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
                return piece_vectors(self.backbone, pieces, pooling).float().cpu()

        cache = self._cache(precision)
        keys = [[key_of(piece.windows) for piece in read.pieces] if pooling else [] for read in reads]
        known = cache.find([key for own in keys for key in own])
        computed: dict[bytes, Any] = {}

        def read_part(part: slice) -> Tensor:
            pieces = [piece for read in reads[part] for piece in read.pieces]
            if not pooling:
                return compute(pieces)
            own = [key for row in keys[part] for key in row]
            if new := {key: piece for key, piece in zip(own, pieces, strict=True) if key not in known}:
                computed.update(zip(new, compute(list(new.values())).numpy(), strict=True))
                known.update((key, computed[key]) for key in new)
            return torch.from_numpy(np.stack([known[key] for key in own]))

        tokens = [sum(size(piece.windows) for piece in read.pieces) for read in reads]
        try:
            with self._inference():
                done, parts = map_within_time(
                    f"Reading with {self.view}", tokens, read_part, budget.clock, share, budget.stop
                )
        finally:
            cache.add(computed)
        with torch.no_grad():
            parts = [self.head.features(x.to(device)).cpu() for x in parts]
        return done, torch.cat([torch.empty(0, self.backbone.width), *parts])

    @torch.no_grad()
    def knowledge(self, names: Sequence[Input], budget: Budget) -> Knowledge:
        output = self.head.output
        poles = self._token_weights(self.view.poles or ())
        return Knowledge(
            output.weight.cpu().clone(),
            output.bias.cpu().clone() if self.head.info.bias else None,
            torch.zeros(0, self.backbone.width) if poles is None else poles[:1] - poles[1:],
            self.vectors(self.task.read(names), budget)[1] if names else None,
            None if self.view.poles else self._token_weights([name.text for name in names]),
        )

    @torch.no_grad()
    def set_head(self, weight: Tensor, bias: Tensor) -> None:
        self.head.output.weight.copy_(weight)
        if self.head.info.bias:
            self.head.output.bias.copy_(bias)

    def update_manifest(self, **changes: Any) -> None:
        """Change the manifest, for the task's later results too."""
        self.checkpoint.manifest = self.backend.manifest = self.checkpoint.manifest.model_copy(update=changes)
        self.task.manifest = self.checkpoint.manifest

    def _inference(self) -> AbstractContextManager[None]:
        return inference(self.backbone)

    def _fingerprint(self) -> int:
        return self.checkpoint.fingerprint()

    def _cache(self, precision: str) -> VectorCache | MemoryCache:
        return self._disk_cache(precision)

    def _disk_cache(self, precision: str) -> VectorCache:
        pooling = self.head.info.pooling
        return VectorCache(self._cached_as, repr(self.backbone.config), repr(pooling), precision)

    def _token_weights(self, words: Sequence[str]) -> Tensor | None:
        """Average the language model's output weights over each phrase's tokens."""
        if not (words and self.predictor and self.view.template and self.head.info.dense):
            return None
        tokenizer, table = self.checkpoint.tokenizer, self.predictor.output.weight
        each = [sides[0] for sides in tokenizer.split([Input(f" {word}") for word in words])]
        return torch.stack([table[ids.tolist()].sum(0) / max(len(ids), 1) for ids in each]).cpu()


@torch.no_grad()
def _read_masks(checkpoint: Checkpoint, template: str, predictor: TokenPredictor) -> None:
    """Replace the new head with one that reads a template's masks, through the language model's own layer."""
    backbone, labels = cast(Stack, checkpoint.network.backbone), checkpoint.manifest.labels
    mask = cast(SubwordTokenizer, checkpoint.tokenizer).mask or 0
    info = ClassifierInfo(pooling=MaskPooling(template=template, token=mask))
    activation = checkpoint.family.predictor and checkpoint.family.predictor.activation(backbone.config)
    # ALBERT's layer narrows the states, which a task's head cannot do.
    if activation in get_args(HeadActivation) and predictor.dense.out_features == backbone.width:
        info = info.model_copy(update={"dense": activation, "norm_eps": backbone.config.norm_eps})
    head = Classifier(backbone.width, labels, info)
    for parameter in head.parameters():
        parameter.zero_()
    if head.dense and head.norm:  # the norm's bias is left to that of the output
        head.dense.load_state_dict(predictor.dense.state_dict(), strict=False)
        head.norm.weight.copy_(predictor.norm.weight)
    checkpoint.network.heads["classifier"] = head
    checkpoint.manifest = checkpoint.manifest.model_copy(update={"classifier": info})
