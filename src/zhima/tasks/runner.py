"""A checkpoint on a device, ready for inference. `zhima.Model` is the front of this."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import torch
from numpy.typing import NDArray

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.data.folder import Pooling
from zhima.errors import DataError, ModelError
from zhima.nn.backbone import Backbone
from zhima.nn.elmo import Elmo
from zhima.nn.gpt import Gpt
from zhima.nn.kernels import prepack
from zhima.tasks.encode import encode
from zhima.tasks.fill_mask import fill_masks
from zhima.tasks.generate import Decoding, Writer
from zhima.tasks.packing import Packing, text_vectors
from zhima.tasks.results import Encoding, FilledMasks
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.windows import Windower

_INPUTS_AT_ONCE = 2048


class Runner:
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        self.checkpoint = checkpoint
        self.network = checkpoint.network.to(device).eval()
        self.windower = Windower(checkpoint.tokenizer, self.network.backbone.window)
        prepack(self.network)

    def release_backbone(self) -> Backbone:
        """Whoever holds the module may change its weights, which would leave packed copies stale."""
        prepack(self.network, on=False)
        return self.network.backbone

    def require_classifier(self) -> None:
        if self.network.classifier is None:
            self._refuse("classifier", "Train one with `zhima train FILE --model MODEL --out DIR`.")

    @torch.inference_mode()
    def logits(self, inputs: Sequence[Input], truncate: int | None) -> NDArray[np.float32]:
        head = self.network.classifier
        assert head is not None
        parts = self._vectors(inputs, truncate, head.info.pooling, normalize=False)
        return torch.cat([head(vectors).cpu() for vectors in parts]).numpy()

    @torch.inference_mode()
    def embed(self, inputs: Sequence[Input], truncate: int | None) -> NDArray[np.float32]:
        manifest = self.checkpoint.manifest
        parts = self._vectors(inputs, truncate, manifest.pooling, manifest.normalize)
        return torch.cat([vectors.cpu() for vectors in parts]).numpy()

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

    def _vectors(
        self, inputs: Sequence[Input], truncate: int | None, pooling: Pooling, normalize: bool
    ) -> Iterator[torch.Tensor]:
        for start in range(0, max(len(inputs), 1), _INPUTS_AT_ONCE):
            examples = self.windower.examples(inputs[start : start + _INPUTS_AT_ONCE], truncate)
            yield text_vectors(self.network.eval().backbone, examples, pooling, normalize)

    def _refuse(self, head: str, remedy: str) -> NoReturn:
        kinds = ", ".join(self.checkpoint.config.get("architectures") or [self.checkpoint.family.model_type])
        kind = "" if self.checkpoint.manifest.task else f" (it is {kinds})"
        if "ForSequenceClassification" in kind:
            kind = " (its head is for regression or several labels, which zhima does not run)"
        raise ModelError(f"{self.checkpoint.name} has no {head}{kind}. {remedy}")
