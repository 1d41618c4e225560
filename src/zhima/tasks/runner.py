"""A checkpoint on a device, ready for inference. `zhima.Model` is the front of this."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.errors import DataError, ModelError
from zhima.nn.backbone import Backbone
from zhima.nn.elmo import Elmo
from zhima.nn.gpt import Gpt
from zhima.nn.kernels import prepack
from zhima.tasks.catalogue import TASKS
from zhima.tasks.encode import encode
from zhima.tasks.engine import TorchEngine
from zhima.tasks.fill_mask import fill_masks
from zhima.tasks.generate import Decoding, Writer
from zhima.tasks.packing import Packing, text_vectors
from zhima.tasks.results import Encoding, FilledMasks
from zhima.tasks.task import Logits, Options, Piece, Task
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids

_INPUTS_AT_ONCE = 2048


class Runner(TorchEngine):
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        super().__init__(checkpoint.network.to(device).eval(), checkpoint.tokenizer)
        self.checkpoint = checkpoint
        prepack(self.network)

    def release_backbone(self) -> Backbone:
        """Whoever holds the module may change its weights, which would leave packed copies stale."""
        prepack(self.network, on=False)
        return self.network.backbone

    def task(self, options: Options) -> Task[Any, Any]:
        manifest = self.checkpoint.manifest
        if manifest.task is None:
            self._refuse(
                "classifier or other task head", "Train one with `zhima train FILE --model MODEL --out DIR`."
            )
        return TASKS[manifest.task](manifest, self, options)

    @torch.inference_mode()
    def logits(self, pieces: Sequence[Piece]) -> Logits:
        self.network.eval()
        return super().logits(pieces)

    @torch.inference_mode()
    def translate(self, sources: Sequence[Ids], beams: int, alpha: float) -> list[list[int]]:
        self.network.eval()
        return super().translate(sources, beams, alpha)

    @torch.inference_mode()
    def embed(self, inputs: Sequence[Input], truncate: int | None) -> NDArray[np.float32]:
        backbone, manifest, parts = self.network.eval().backbone, self.checkpoint.manifest, []
        for start in range(0, max(len(inputs), 1), _INPUTS_AT_ONCE):
            examples = self.windower.examples(inputs[start : start + _INPUTS_AT_ONCE], truncate)
            parts.append(text_vectors(backbone, examples, manifest.pooling, manifest.normalize).cpu())
        return torch.cat(parts).numpy()

    @torch.inference_mode()
    def encode(self, inputs: Sequence[Input], truncate: int | None) -> list[Encoding]:
        return encode(self.network.eval().backbone, self.windower, inputs, truncate)

    @torch.inference_mode()
    def fill_mask(self, inputs: Sequence[Input], top_k: int) -> list[FilledMasks]:
        backbone, head = self.network.eval().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if (
            not (backbone.fills_masks and head and isinstance(tokenizer, SubwordTokenizer))
            or tokenizer.mask is None
        ):
            self._refuse("masked-language-model head", "Try google-bert/bert-base-uncased.")
        return fill_masks(backbone, head, tokenizer, inputs, top_k)

    def writer(self, how: Decoding) -> Writer:
        backbone, head = self.network.eval().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if not (isinstance(backbone, Gpt) and head and isinstance(tokenizer, SubwordTokenizer)):
            self._refuse("left-to-right language model head", "Try openai-community/gpt2.")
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

    def _refuse(self, head: str, remedy: str) -> NoReturn:
        kinds = ", ".join(self.checkpoint.config.get("architectures") or [self.checkpoint.family.model_type])
        kind = "" if self.checkpoint.manifest.task else f" (it is {kinds})"
        if "ForSequenceClassification" in kind:
            kind = " (its head predicts several numbers, which zhima does not run)"
        raise ModelError(f"{self.checkpoint.name} has no {head}{kind}. {remedy}")
