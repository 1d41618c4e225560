"""A checkpoint on a device, ready for inference."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.pair_head import trained_pair_head
from zhima.errors import DataError, ModelError
from zhima.inference.backend import Backend
from zhima.inference.encode import encode
from zhima.inference.fill_mask import fill_masks
from zhima.inference.generate import TextGenerator
from zhima.inference.memory import within_memory
from zhima.inference.next_sentence import score_pairs
from zhima.inference.packing import Packing, piece_vectors, rows_and_summaries, text_vectors
from zhima.inference.precision import available, prepare
from zhima.inference.translating import translate
from zhima.nn.backbone import Backbone
from zhima.nn.elmo import Elmo
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.gpt import Gpt
from zhima.nn.heads import Classifier, Network
from zhima.nn.int8_decoding import Int8Gpt
from zhima.nn.kernels import full_precision, prepack
from zhima.tasks.pair_tokens import PairTokenizer
from zhima.tasks.results import Encoding, FilledMasks, PairScore
from zhima.tasks.task import Decoding, HeadInput, Logits, Options, Precision
from zhima.tasks.topic import Topic, Vectors
from zhima.text.inputs import Input
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Ids
from zhima.text.windows import InputWindows, Windower


class TorchBackend(Backend):
    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: Precision = "fp32") -> None:
        self.network = checkpoint.network.to(device).eval()
        self.windower = Windower(checkpoint.tokenizer, self.network.backbone.window)
        self.reads_last = self.network.backbone.summary == "last"
        self.checkpoint, self.name, self.manifest = checkpoint, checkpoint.name, checkpoint.manifest
        self.precision = available(precision, device)
        prepare(self.network, self.windower, self.precision)
        self._int8: Int8Gpt | None = None
        self._released = False

    @property
    def abilities(self) -> set[str]:
        backbone, tokenizer = self.network.backbone, self.checkpoint.tokenizer
        has_lm_head = self.network.predictor and isinstance(tokenizer, SubwordTokenizer)
        able = {
            "predict": self.manifest.task,
            "embed": True,
            "fill-mask": has_lm_head
            and backbone.fills_masks
            and getattr(tokenizer, "mask", None) is not None,
            "next-sentence": self.pair_head,
            "generate": has_lm_head and isinstance(backbone, Gpt),
        }
        return {name for name, can in able.items() if can}

    @cached_property
    def pair_head(self) -> Classifier | None:
        return trained_pair_head(self.checkpoint)

    @property
    def topic(self) -> Topic | None:
        return self.checkpoint.topic

    def ready(self) -> Network:
        """Return the network in eval mode.

        `eval()` is called only if needed, since it takes as long as a layer of a short text.
        """
        return self.network.eval() if self._released or self.network.training else self.network

    def in_fp32(self) -> AbstractContextManager[None]:
        return full_precision()

    def save(self, folder: Path) -> None:
        self.checkpoint.save(folder)

    def release_backbone(self) -> Backbone:
        """Hand the backbone to the user, and stop using prepacked weights.

        The user may change the weights, which would leave those copies stale.
        """
        prepack(self.network, on=False)
        self.precision, self._released = "fp32", True
        return self.network.backbone

    @torch.inference_mode()
    def logits(self, pieces: Sequence[HeadInput]) -> Logits:
        head = self.ready().classifier
        assert head is not None
        return piece_vectors(self.network.backbone, pieces, head.info.pooling, head).cpu().numpy()

    @torch.inference_mode()
    def logits_and_vectors(self, pieces: Sequence[HeadInput]) -> tuple[Logits, Vectors]:
        backbone, head = self.ready().backbone, self.network.classifier
        assert head is not None
        if head.info.pooling or not pieces:
            vectors = piece_vectors(backbone, pieces, head.info.pooling, head.features)
            logits = head.output(vectors)
        else:
            read = partial(rows_and_summaries, backbone, pieces, head, self.manifest.pooling)
            logits, vectors = within_memory(backbone, read)
        return logits.cpu().numpy(), vectors.cpu().numpy()

    def pair_tokenizer(self) -> PairTokenizer:
        backbone, tokenizer = self.network.backbone, self.checkpoint.tokenizer
        assert isinstance(backbone, EncoderDecoder) and isinstance(tokenizer, SubwordTokenizer)
        return PairTokenizer(tokenizer, self.checkpoint.generation, backbone.longest_source)

    @torch.inference_mode()
    def translate(self, sources: Sequence[Ids], limits: Sequence[int], options: Options) -> list[list[int]]:
        backbone = self.ready().backbone
        assert isinstance(backbone, EncoderDecoder)
        write = partial(translate, backbone, self.pair_tokenizer(), sources, limits, options)
        return within_memory(backbone, write)

    @torch.inference_mode()
    def vectors(self, examples: Sequence[InputWindows]) -> NDArray[np.float32]:
        backbone, manifest = self.ready().backbone, self.manifest
        return text_vectors(backbone, examples, manifest.pooling, manifest.normalize).cpu().numpy()

    @torch.inference_mode()
    def encode(self, inputs: Sequence[Input], truncate: int | None) -> list[Encoding]:
        return encode(self.ready().backbone, self.windower, inputs, truncate)

    @torch.inference_mode()
    def fill_mask(self, inputs: Sequence[Input], top_k: int) -> list[FilledMasks]:
        backbone, head = self.ready().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if "fill-mask" not in self.abilities:
            raise self.lacks("masked-language-model head", "Try google-bert/bert-base-uncased.")
        assert head and isinstance(tokenizer, SubwordTokenizer)
        return fill_masks(backbone, head, tokenizer, inputs, top_k)

    @torch.inference_mode()
    def next_sentence(self, inputs: Sequence[Input], truncate: int | None) -> list[PairScore]:
        if self.pair_head is None:
            stale = "Fine-tuning leaves that head stale. " if self.manifest.task else ""
            raise self.lacks(
                "trained next-sentence or sentence-order head",
                f"{stale}Try google-bert/bert-base-uncased, or pretrain a bert, ernie or albert.",
            )
        return score_pairs(self.ready().backbone, self.pair_head, self.windower, inputs, truncate)

    def writer(self, how: Decoding) -> TextGenerator:
        backbone, head = self.ready().backbone, self.network.predictor
        tokenizer = self.checkpoint.tokenizer
        if not (isinstance(backbone, Gpt) and head and isinstance(tokenizer, SubwordTokenizer)):
            raise self.lacks("left-to-right language model head", "Try openai-community/gpt2.")
        if how.int8 or self.precision == "int8":
            how = how.model_copy(update={"int8": available("int8", backbone.device) == "int8"})
        if self._released or not self._int8:
            self._int8 = Int8Gpt(backbone, head)
        return TextGenerator(self._int8, tokenizer, how)

    def warm_up(self, inputs: Sequence[Input]) -> None:
        backbone = self.ready().backbone
        if not isinstance(backbone, Elmo):
            raise ModelError(
                f"Only ELMo has a start state to warm up, and {self.checkpoint.name} is not ELMo."
            )
        if not inputs:
            raise DataError("Warming up needs at least one text.")
        packing = partial(Packing, self.windower.examples(inputs), backbone.device)
        within_memory(backbone, lambda budget: backbone.warm_up(list(packing(budget).batches())))

    def lacks(self, head: str, remedy: str) -> ModelError:
        kinds = ", ".join(self.checkpoint.config.get("architectures") or [self.checkpoint.family.model_type])
        kind = "" if self.checkpoint.manifest.task else f" (it is {kinds})"
        if "ForSequenceClassification" in kind:
            kind = " (its head predicts several numbers, which zhima does not run)"
        return super().lacks(head + kind, remedy)
