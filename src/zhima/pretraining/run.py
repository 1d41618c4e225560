"""From a plan to a saved model."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zhima import __version__
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import note, warn
from zhima.data.corpus import Corpus
from zhima.data.documents import Documents
from zhima.data.folder import MANIFEST, Manifest
from zhima.data.preparing import Preparation
from zhima.errors import DataError, TrainingError
from zhima.nn.devices import own_randomness
from zhima.objectives.example import Example
from zhima.objectives.feed import Feed
from zhima.pretraining import defaults
from zhima.pretraining.network import assemble, put_away_heads
from zhima.pretraining.plan import Plan
from zhima.pretraining.task import PretrainTask
from zhima.pretraining.text import feed_for, find_tokenizer, fit_to_time, preparation_for
from zhima.training.group import Group
from zhima.training.loop import Trainer
from zhima.training.run_folder import RunFolder, claiming, saved_states, stored_settings
from zhima.training.schedule import Clock, Stream
from zhima.training.settings import BUDGETS
from zhima.training.signals import stopping

_FEWEST_TOKENS, _FEWEST_TARGETS = 200, 100
_BYTES_READ_A_MINUTE = 20_000_000  # a table of short rows takes a tenth of that minute
_DEV_BYTES_A_TOKEN = 32  # well over the truth, so that the sample of a large dev file is never short


def pretrain(
    plan: Plan,
    dev: Documents | None,
    group: Group,
    device: torch.device,
    clock: Clock,
    out: Path,
    resume: bool,
    overwrite: bool,
    untrained: bool = False,
) -> dict[str, Any]:
    """Returns what the model's manifest records of the run. `untrained` does all of it but the steps."""
    with claiming(out, group, resume, overwrite), own_randomness(device):
        plan, preparation = _prepare(plan, group, clock, out, resume, overwrite)
        feed = feed_for(plan, _checked(preparation, group), preparation.encoder)
        held, digest = _held_out(plan, feed, preparation, dev)
        base = plan.base.fingerprint() if plan.base else None
        checkpoint = assemble(plan, feed)
        network = checkpoint.network.to(device)
        settings = defaults.for_run(plan.settings, network.backbone, preparation.encoder.size, feed.epoch)
        if untrained:
            settings = settings.model_copy(update={**dict.fromkeys(BUDGETS), "steps": 0})

        def attach(state: Path) -> None:
            checkpoint.tokenizer.save(state, settings.length)

        run = RunFolder(out, settings, digest, base, group, resume, attach)
        if run.is_finished(overwrite):
            return group.led(lambda: Manifest.read(out / MANIFEST).pretraining or {})
        note(
            f"{settings.recipe} on {checkpoint.name}: {sum(p.numel() for p in network.parameters()):,} "
            f"parameters, {settings.batch_size} examples of up to {settings.length} tokens a step."
        )
        task = PretrainTask(network, feed)
        trainer = Trainer(
            network, task, Stream(settings, feed.epoch, defaults.most_epochs(settings)), run, clock
        )

        def start() -> None:
            began = clock.used
            trainer.state.best = trainer.state.task["first"] = task.score(held)
            trainer.state.scoring_seconds = clock.used - began
            trainer.report(trainer.state.best, "Before training")

        with stopping() as stop:
            trainer.train(start, lambda: task.score(held), stop)
            summary = _conclude(plan, checkpoint, trainer, feed)
            run.finish(checkpoint)
    return summary


def _prepare(
    plan: Plan, group: Group, clock: Clock, out: Path, resume: bool, overwrite: bool
) -> tuple[Plan, Preparation]:
    """The leader settles the tokenizer, and how much of the corpus to use. A resumed run keeps both."""
    settings = plan.settings
    if settings.minutes:
        plan.documents.read_through_at_most(int(max(settings.minutes, 0.2) * _BYTES_READ_A_MINUTE))
    states = saved_states(out) if resume and group.leads else []
    tokenizer = group.led(lambda: find_tokenizer(plan, states[-1] if states else None))
    preparation = preparation_for(plan, tokenizer)

    def settle() -> tuple[float, int | None]:
        stored = stored_settings(out) if states or (resume and not overwrite) else {}
        if settings.minutes and not settings.sample:
            if stored.get("sample"):
                return stored["sample"], stored.get("sample_paragraphs")
            return fit_to_time(preparation, clock)
        preparation.corpus()
        return preparation.share, preparation.paragraphs

    share, paragraphs = group.led(settle)
    if share < 1 or paragraphs:
        sample = f"{share:.2%} of it, evenly spread" if share < 1 else "its text"
        sample = f"the first {paragraphs:,} paragraphs of {sample}" if paragraphs else sample
        why = "There is no time" if settings.minutes and not settings.sample else "The settings say not"
        warn(f"{why} to tokenise all of {plan.documents.name}, so it is sampled: {sample}.")
    settings = settings.filled(sample=share, sample_paragraphs=paragraphs)
    return replace(plan, settings=settings), replace(preparation, share=share, paragraphs=paragraphs)


def _checked(preparation: Preparation, group: Group) -> Corpus:
    corpus, name = preparation.corpus(), preparation.documents.name
    info = corpus.info
    if len(corpus) < _FEWEST_TOKENS:
        raise DataError(
            f"{name} is too small: it has {sum(info.tokens.values()):,} tokens, and pretraining needs at "
            f"least {_FEWEST_TOKENS} besides those held out. It takes hundreds of thousands to learn much."
        )
    if group.most(group.led(lambda: info.digest) != info.digest):
        raise DataError(f"{name} is not the same on every host.")
    note(
        f"{len(corpus):,} tokens in {info.documents:,} document{'s' * (info.documents > 1)}, with a "
        f"vocabulary of {preparation.encoder.size:,}"
        + (f"; {info.tokens['held']:,} more are held out." if preparation.held else ".")
    )
    return corpus


def _held_out(
    plan: Plan, feed: Feed, preparation: Preparation, dev: Documents | None
) -> tuple[list[Example], str]:
    """The examples to score, which are the same under any seed, and a digest of all that the run reads."""
    tokens = plan.settings.dev_tokens
    if dev:
        share = min(tokens * _DEV_BYTES_A_TOKEN / dev.size, 1)
        corpus = replace(preparation, documents=dev, share=share, paragraphs=None).corpus()
        if dev.key == plan.documents.key or dev.paths & plan.documents.paths:
            warn("--dev is a part of the corpus too, so dev_loss will flatter the model.")
    else:
        corpus = Corpus(feed.source.corpus.folder, "held")
    source = replace(feed.source, corpus=corpus, lanes=1)
    held = replace(feed, source=source, seed=0).fixed(tokens) if len(corpus) > 1 else []
    if not any(len(example.targets) for example in held):
        raise DataError(
            f"{(dev or plan.documents).name} gives no target to score on. Add text, or another --dev."
        )
    labels = np.concatenate([example.labels for example in held])
    if len(labels) < _FEWEST_TARGETS:
        warn(f"The held-out text has only {len(labels)} targets, so dev_loss is rough. Give more with --dev.")
    if (
        other := np.mean(preparation.encoder.classes(corpus.ids[:tokens]) == preparation.encoder.other)
    ) > 0.4:
        warn(f"{other:.0%} of the held-out tokens are outside the vocabulary, so dev_loss says little.")
    read = feed.source.corpus.info.digest, corpus.info.digest, *preparation.terms
    return held, hashlib.sha256("\n".join(read).encode()).hexdigest()


def _conclude(plan: Plan, checkpoint: Checkpoint, trainer: Trainer, feed: Feed) -> dict[str, Any]:
    settings, state = trainer.settings, trainer.state
    if state.step:
        note(f"Keeping step {state.best_step:,} of {state.step:,}: {settings.describe(state.best)}.")
    if not state.step and settings.minutes:
        warn("The time ran out before the first step, so the model is untrained. Give it more --minutes.")
    elif state.best["dev_loss"] > state.task["first"]["dev_loss"]:
        problem = "The held-out loss ended above where it began"
        if trainer.run.replaces_base:
            raise TrainingError(f"{problem}, so {settings.model} is not replaced. Try a smaller --lr.")
        warn(f"{problem}. Try a smaller --lr, or more text.")
    elif settings.minutes and state.step == trainer.schedule.steps:
        note("The run ended early, as more passes over this corpus would add little. --steps goes further.")
    put_away_heads(checkpoint, feed)
    summary = {
        "recipe": plan.settings.recipe,
        "base_model": settings.model,
        "steps": state.step,
        "best_step": state.best_step,
        "tokens": state.tokens,
        "corpus_tokens": len(feed.source.corpus),
        "sampled": bool(plan.settings.sample != 1 or plan.settings.sample_paragraphs or plan.documents.cut),
        "seconds": round(trainer.clock.used, 1),
        **state.best,
        "data_digest": trainer.run.digest,
        "base_digest": trainer.run.base,
        "zhima_version": __version__,
    }
    old = checkpoint.manifest
    checkpoint.manifest = Manifest(pooling=old.pooling, normalize=old.normalize, pretraining=summary)
    return summary
