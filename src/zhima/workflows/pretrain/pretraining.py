"""From a plan to a saved model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import note, warn
from zhima.corpus.documents import Documents
from zhima.errors import SettingsError, TrainingError
from zhima.objectives.feed import Feed
from zhima.storage.manifest import Manifest
from zhima.text.learned import NOTHING, Keys
from zhima.trainer.loop import Trainer
from zhima.trainer.run import Batches, Job
from zhima.trainer.run_folder import stored_settings
from zhima.trainer.schedule import Stream
from zhima.trainer.settings import BUDGETS, Launch, Scores
from zhima.trainer.signals import Stop
from zhima.workflows.pretrain import defaults
from zhima.workflows.pretrain.advice import advice_for
from zhima.workflows.pretrain.anchor import Anchor
from zhima.workflows.pretrain.corpus import open_corpus, prepare
from zhima.workflows.pretrain.feeds import feed_for, held_out
from zhima.workflows.pretrain.network import assemble, detach_pretraining_heads
from zhima.workflows.pretrain.objective import RecipeObjective
from zhima.workflows.pretrain.plan import PretrainingPlan
from zhima.workflows.pretrain.settings import PretrainSettings


class Pretraining(Job):
    """A run of `zhima pretrain`. With `untrained` it takes no steps, which makes a control."""

    settings: PretrainSettings

    def __init__(self, launch: Launch, plan: PretrainingPlan, dev: Documents | None, untrained: bool) -> None:
        super().__init__(launch, plan.settings.minutes)
        self.plan, self.dev, self.untrained, self.data_name = plan, dev, untrained, plan.documents.name
        self.settings = plan.settings  # until `prepare` fills in the rest
        if plan.settings.batch_size < self.group.size:
            raise SettingsError(
                f"--batch-size counts over all {self.group.size} processes, and each needs an example."
            )
        if plan.base:
            self.source, self.base = plan.base.source, plan.base.fingerprint()

    def prepare(self) -> None:
        self.plan, preparation = prepare(self.plan, self.group, self.clock, self.launch)
        self.feed = feed = feed_for(self.plan, open_corpus(preparation, self.group), preparation.encoder)
        self.checkpoint = assemble(self.plan, feed)
        network = self.checkpoint.network.to(self.device)
        examples, asked, tokens = feed.epoch, self.plan.asked, feed.mean_length()
        stored = self.group.on_rank_zero(
            lambda: stored_settings(self.launch.out) if self.launch.resume else {}
        )
        settings = defaults.for_short_texts(self.plan.settings, asked, examples, tokens)
        settings = defaults.with_stored_defaults(settings, asked, stored)
        self.plan, weight = replace(self.plan, settings=settings), settings.anchor
        anchor = Anchor(network.backbone, self.checkpoint.manifest.pooling, weight) if weight else None
        self.objective = RecipeObjective(network, feed, anchor)
        self.settings = defaults.for_run(
            settings, network.backbone, preparation.encoder.size, examples, tokens
        )
        self.held, self.digest = held_out(
            self.plan, feed, preparation, self.dev, self.settings.dev_tokens or 0
        )
        if self.untrained:
            self.settings = self.settings.model_copy(update={**dict.fromkeys(BUDGETS), "steps": 0})

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        settings, size = self.settings, sum(p.numel() for p in self.checkpoint.network.parameters())
        note(
            f"{settings.recipe} on {self.checkpoint.name}: {size:,} parameters, {settings.batch_size} "
            f"examples of up to {settings.length} tokens a step."
        )
        yield self.objective, Stream(settings, self.feed.epoch, defaults.most_epochs(settings))

    def start(self, trainer: Trainer, stop: Stop) -> None:
        began = self.clock.used
        trainer.state.best = trainer.state.task["first"] = self.score(trainer)
        trainer.state.scoring_seconds = self.clock.used - began
        trainer.report(trainer.state.best, "Before training")

    def score(self, trainer: Trainer) -> Scores:
        return self.objective.score(self.held)

    def attach(self, state: Path) -> None:
        self.checkpoint.tokenizer.save(state, self.settings.length)

    def finish(self, trainer: Trainer) -> Keys:
        _summarise(self.plan, self.checkpoint, trainer, self.feed)
        record = self.source and self.source.record()
        return record.learned if record else NOTHING


def _summarise(plan: PretrainingPlan, checkpoint: Checkpoint, trainer: Trainer, feed: Feed) -> None:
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
    detach_pretraining_heads(checkpoint, feed)
    advice = advice_for(checkpoint.network.backbone, bool(plan.settings.anchor))
    summary = {
        "recipe": plan.settings.recipe,
        "base_model": settings.model,
        "anchor": plan.settings.anchor,
        "fine_tuning": advice and advice.model_dump(),
        "steps": state.step,
        "best_step": state.best_step,
        "tokens": state.tokens,
        "corpus_tokens": len(feed.source.corpus),
        "sampled": bool(plan.settings.sample != 1 or plan.settings.sample_paragraphs or plan.documents.cut),
        "seconds": round(trainer.clock.used, 1),
        **state.best,
        "summary": settings.describe(state.best),
        **trainer.run.origin(),
    }
    old = checkpoint.manifest
    checkpoint.manifest = Manifest(
        pooling=old.pooling, normalize=old.normalize, encoder=old.encoder, pretraining=summary
    )
