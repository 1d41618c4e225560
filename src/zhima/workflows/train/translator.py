"""From pairs of sentences to a saved translator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import chain

import numpy as np
import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.families import family_for
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import listed, note, warn
from zhima.errors import DataError, ModelError, validated
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.devices import fork_rng
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.heads import Network
from zhima.nn.kernels import inference
from zhima.nn.transformer import Transformer, TransformerConfig
from zhima.objectives.translation import Pair, TranslationObjective
from zhima.storage.manifest import Manifest
from zhima.tasks.pair_tokens import PairTokenizer, spaced
from zhima.tasks.reader import Labelled
from zhima.tasks.task import Options
from zhima.tasks.translate import LONGEST_SENTENCE, Translation, with_prefix
from zhima.text.learned import Keys
from zhima.text.learning import learn_tokenizer
from zhima.trainer.loop import Trainer
from zhima.trainer.run import Batches
from zhima.trainer.sampling import score_initial_sample
from zhima.trainer.schedule import ByTokens, Schedule
from zhima.trainer.settings import Launch, Scores
from zhima.trainer.signals import Stop
from zhima.workflows.train import defaults, published, translation_defaults
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.summary import summarise

_PAIRS_FOR_A_VOCABULARY = 200_000
_SOURCES_THAT_FIT = 0.999  # the quantile of source lengths that sets `longest_source`
_SHORTEST_LIMIT = 64


class TranslatorTraining(LabelledJob):
    """A run of `zhima train` that trains a new translator, or fine-tunes an existing one."""

    settings: Settings

    def __init__(
        self, launch: Launch, settings: Settings, data: Labelled[str], dev: Labelled[str] | None
    ) -> None:
        super().__init__(launch, settings.minutes)
        self.read(data, dev)
        self.inputs, self.labels = (
            data.inputs + (dev.inputs if dev else []),
            data.labels + (dev.labels if dev else []),
        )
        if settings.model:
            self.checkpoint = _open(settings)
            self.start_from(self.checkpoint)
        settings = defaults.for_data(settings, data, dev is not None).filled(patience=0)
        self.split = self.divide(data, settings.held_out, settings.seed)
        if not settings.model:
            settings = translation_defaults.for_new_model(settings, len(self.split.train))
            # A resumed run learns its vocabulary again, so it must do so by the rule that it began with.
            screened = not self.remembered or self.remembered.get("screened", False)
            self.checkpoint = _new_checkpoint(data, self.split.train, settings, screened)
        backbone, base = self.checkpoint.network.backbone, self.checkpoint.manifest
        assert isinstance(backbone, EncoderDecoder)
        settings = settings.filled(prefix=base.prefix)
        tokenizer = TorchBackend(self.checkpoint, self.device).pair_tokenizer()
        if tokenizer.generation:
            settings = settings.filled(truncate=base.truncate)
            published.check_texts(tokenizer, self.inputs, self.labels, settings)
        pairs = _tokenised_pairs(tokenizer, data, self.split.train, settings)
        if self.checkpoint.generation:
            settings = settings.filled(by_sentence=published.is_translation(data, settings.prefix, base))
            self.checkpoint.generation = published.relax_generation_config(
                self.checkpoint.generation, [target for _, target in pairs], bool(settings.by_sentence)
            )
        lengths = [len(source) - tokenizer.specials for source, _ in pairs]
        longest = int(np.quantile(lengths, _SOURCES_THAT_FIT, method="higher"))
        min_limit = base.longest_source or (LONGEST_SENTENCE if tokenizer.generation else _SHORTEST_LIMIT)
        self.checkpoint.manifest = Manifest(
            task=data.task,
            columns=data.columns,
            longest_source=None if settings.by_sentence is False else max(longest, min_limit),
            prefix=settings.prefix,
            truncate=settings.truncate,
        )
        backend = TorchBackend(self.checkpoint, self.device)
        backend.release_backbone()
        # Greedy search ranks checkpoints as beam search does, and much faster. The limit on new tokens stops
        # an output that never ends.
        max_new_tokens = 2 * max(len(target) for _, target in pairs) if tokenizer.generation else None
        self.task = backend.task(Options(beams=1, max_new_tokens=max_new_tokens)).for_scoring()
        self.sizes = [len(source) + len(target) for source, target in pairs]
        if tokenizer.generation:
            settings = published.for_model(settings, backbone, len(pairs), sum(self.sizes))
        else:
            settings = translation_defaults.for_model(settings, backbone, len(pairs), sum(self.sizes))
        self.settings = settings
        self.objective = TranslationObjective(backbone, pairs, tokenizer.start, settings.label_smoothing or 0)

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        settings, epochs = self.settings, translation_defaults.MOST_EPOCHS
        schedule = (
            ByTokens(settings, self.sizes, settings.batch_tokens, epochs)
            if settings.batch_tokens
            else Schedule(settings, len(self.sizes), epochs)
        )
        note(
            f"Translating with {sum(p.numel() for p in self.checkpoint.network.parameters()):,} "
            f"parameters and {self.objective.backbone.config.vocab_size:,} subwords; "
            f"{schedule.epoch:,} steps an epoch."
        )
        yield self.objective, schedule

    def start(self, trainer: Trainer, stop: Stop) -> None:
        trainer.state.task["screened"] = True
        held, found = score_initial_sample(
            trainer, self.split.held, lambda row: len(self.inputs[row].text) // 2, self._translate, stop
        )
        trainer.keep_as_best(self._score(held, list(chain(*found))))
        trainer.report(trainer.state.best, "Before training")

    def score(self, trainer: Trainer) -> Scores:
        held = trainer.state.task.get("held", self.split.held)
        return self._score(held, self._translate(held))

    def finish(self, trainer: Trainer) -> Keys:
        return summarise(self, trainer, self.settings, self.split)

    def _translate(self, rows: list[int]) -> list[Translation]:
        with inference(self.objective.backbone):
            return self.task.predict([self.inputs[row] for row in rows])

    def _score(self, rows: list[int], results: list[Translation]) -> Scores:
        held = [self.inputs[row] for row in rows], [self.labels[row] for row in rows], results
        review = self.task.review(*held, [self.places[row] for row in rows])
        return {**asdict(self.task.evaluate(*held)), "review": review}


def _open(settings: Settings) -> Checkpoint:
    checkpoint = open_checkpoint(str(settings.model), settings.backbone)
    if checkpoint.manifest.task != settings.task:
        raise ModelError(
            f"{checkpoint.name} is not a translator. Name a Marian, BART or T5 model, or leave out --model "
            "to train one from scratch."
        )
    return checkpoint


def _new_checkpoint(data: Labelled[str], train: list[int], settings: Settings, screened: bool) -> Checkpoint:
    """Build an untrained Transformer and its tokenizer.

    Both languages share one byte-level BPE vocabulary, so that no character is unknown.
    """
    sample = train[:: len(train) // _PAIRS_FOR_A_VOCABULARY + 1]
    pairs = [f"{spaced(data.inputs[row].text)}\n{spaced(data.labels[row])}" for row in sample]
    # With no spaces to stop them, merges would make single tokens of whole Chinese phrases.
    size = settings.vocab_size or 0
    tokenizer = learn_tokenizer("byte-bpe", pairs, size, split_chinese=True, screened=screened)
    shape = translation_defaults.SIZES[settings.size or "mini"] | {"positions": 1024} | settings.backbone
    config = validated(TransformerConfig, {**shape, "vocab_size": len(tokenizer)}, "backbone")
    with fork_rng(torch.device("cpu")):
        torch.default_generator.manual_seed(settings.seed)
        network = Network(Transformer(config))
    return Checkpoint(
        f"a new {settings.size} Transformer", network, tokenizer, Manifest(), family_for(config)
    )


def _tokenised_pairs(
    tokenizer: PairTokenizer, data: Labelled[str], rows: list[int], settings: Settings
) -> list[Pair]:
    sources = tokenizer.sources([with_prefix(settings.prefix, data.inputs[row].text) for row in rows])
    targets = tokenizer.targets([data.labels[row] for row in rows])
    framed, window = partial(tokenizer.framed, truncate=settings.truncate), tokenizer.longest
    pairs = [(framed(a), framed(b)) for a, b in zip(sources, targets, strict=True)]
    fits = [max(map(len, pair)) <= window for pair in pairs]
    remedy = "Divide them into sentences, or raise the limit with --set backbone.positions=N."
    if not any(fits):
        raise DataError(f"Every pair of {data.name} is over {window:,} tokens long. {remedy}")
    if long := [f"{data.inputs[row].text!r:.40}" for row, fit in zip(rows, fits, strict=True) if not fit]:
        warn(
            f"Left out {len(long):,} pairs that are over {window:,} tokens long: {listed(long, 3)}. {remedy}"
        )
    return [pair for pair, fit in zip(pairs, fits, strict=True) if fit]
