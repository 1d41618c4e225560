"""A checkpoint on a device, ready for inference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.errors import DataError, ModelError
from zhima.nn.backbone import Backbone
from zhima.nn.elmo import Elmo
from zhima.nn.gpt import Gpt
from zhima.nn.kernels import prepack
from zhima.tasks.backend import Backend
from zhima.tasks.encode import encode
from zhima.tasks.engine import TorchEngine
from zhima.tasks.fill_mask import fill_masks
from zhima.tasks.generate import Writer
from zhima.tasks.packing import Packing, text_vectors
from zhima.tasks.results import Encoding, FilledMasks
from zhima.tasks.task import Decoding, Logits, Piece
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids
from zhima.text.windows import Example


class Runner(TorchEngine, Backend):
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint.network.to(device).eval(), checkpoint.tokenizer)
        self.checkpoint, self.name, self.manifest = checkpoint, checkpoint.name, checkpoint.manifest
        prepack(self.network)

    @property
    def abilities(self) -> set[str]:
        backbone, tokenizer = self.network.backbone, self.checkpoint.tokenizer
        speaks = self.network.predictor and isinstance(tokenizer, SubwordTokenizer)
        able = {
            "predict": self.manifest.task,
            "embed": True,
            "fill-mask": speaks and backbone.fills_masks and getattr(tokenizer, "mask", None) is not None,
            "generate": speaks and isinstance(backbone, Gpt),
        }
        return {name for name, can in able.items() if can}

    def save(self, folder: Path) -> None:
        self.checkpoint.save(folder)

    def release_backbone(self) -> Backbone:
        """Whoever holds the module may change its weights, which would leave packed copies stale."""
        prepack(self.network, on=False)
        return self.network.backbone

    @torch.inference_mode()
    def logits(self, pieces: Sequence[Piece]) -> Logits:
        self.network.eval()
        return super().logits(pieces)

    @torch.inference_mode()
    def translate(self, sources: Sequence[Ids], beams: int, alpha: float) -> list[list[int]]:
        self.network.eval()
        return super().translate(sources, beams, alpha)

    @torch.inference_mode()
    def vectors(self, examples: Sequence[Example]) -> NDArray[np.float32]:
        backbone, manifest = self.network.eval().backbone, self.manifest
        return text_vectors(backbone, examples, manifest.pooling, manifest.normalize).cpu().numpy()

    @torch.inference_mode()
    def encode(self, inputs: Sequence[Input], truncate: int | None) -> list[Encoding]:
        return encode(self.network.eval().backbone, self.windower, inputs, truncate)

    @torch.inference_mode()
    def fill_mask(self, inputs: Sequence[Input], top_k: int) -> list[FilledMasks]:
        backbone, head = self.network.eval().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if "fill-mask" not in self.abilities:
            raise self.lacks("masked-language-model head", "Try google-bert/bert-base-uncased.")
        assert head and isinstance(tokenizer, SubwordTokenizer)
        return fill_masks(backbone, head, tokenizer, inputs, top_k)

    def writer(self, how: Decoding) -> Writer:
        backbone, head = self.network.eval().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if not (isinstance(backbone, Gpt) and head and isinstance(tokenizer, SubwordTokenizer)):
            raise self.lacks("left-to-right language model head", "Try openai-community/gpt2.")
        return Writer(backbone, head, tokenizer, how)

    def warm_up(self, inputs: Sequence[Input]) -> None:
        backbone = self.network.eval().backbone
        if not isinstance(backbone, Elmo):
            raise ModelError(
                f"Only ELMo has a start state to warm up, and {self.checkpoint.name} is not ELMo."
            )
        if not inputs:
            raise DataError("Warming up needs at least one text.")
        backbone.warm_up(list(Packing(self.windower.examples(inputs), backbone.device).batches()))

    def lacks(self, head: str, remedy: str) -> ModelError:
        kinds = ", ".join(self.checkpoint.config.get("architectures") or [self.checkpoint.family.model_type])
        kind = "" if self.checkpoint.manifest.task else f" (it is {kinds})"
        if "ForSequenceClassification" in kind:
            kind = " (its head predicts several numbers, which zhima does not run)"
        return super().lacks(head + kind, remedy)
