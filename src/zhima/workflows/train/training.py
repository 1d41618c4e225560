"""A run of `zhima train` for a head on a backbone: compare the views, fine-tune, and keep the best."""

from dataclasses import replace
from typing import Any

import numpy as np

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note
from zhima.errors import SettingsError
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import head_task_named
from zhima.trainer.settings import Launch
from zhima.trainer.signals import stopping
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.comparison import Problem, compare
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.opening import Opener
from zhima.workflows.selection.views import View
from zhima.workflows.selection.weak_labels import of_named_groups
from zhima.workflows.train import defaults
from zhima.workflows.train.choosing import first_views, further_views, trials_of
from zhima.workflows.train.dataset import Dataset, Units
from zhima.workflows.train.fine_tuning import FineTuning
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.plan import Plan, StoredRun, stored_run
from zhima.workflows.train.rows import Split, check_balance
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.task_network import add_task_network, task_network_advised

_FEWEST_SCORED = 10  # with fewer labelled rows than this, `--labels` gives a model with no score
_MOST_SCORED = 50_000_000  # logits


class Training(FineTuning):
    """Chooses the model that fine-tuning starts from, or loads that choice from a stopped run."""

    def __init__(
        self,
        launch: Launch,
        settings: Settings,
        data: Labelled[Any],
        dev: Labelled[Any] | None,
        descriptions: Descriptions,
    ) -> None:
        super().__init__(launch, settings.minutes)
        self.settings, self.descriptions, self.units = settings, descriptions, Units()
        self.read(data, dev)
        self.scored = (
            bool(dev) or not (descriptions or data.group_names) or len(data.inputs) >= _FEWEST_SCORED
        )
        if (task := head_task_named(data.task)) and task.loss == "squared_error":
            self.units = Units(float(np.std(data.labels)), float(np.mean(data.labels)))
        self.opener = Opener(self._attach, self.device, settings.backbone)
        self.stored = self.group.on_rank_zero(lambda: stored_run(launch))
        self.views = (
            [self._resume_from(self.stored)] if self.stored else first_views(settings, data, self.scored)
        )
        self.encoder = self._open_first(self.views[0])
        self.check_settings(self.encoder)
        if not self.stored:
            self.settings = defaults.for_data(self.settings, data, dev is not None)
        self.problem = self._problem(self.encoder)
        if not self.stored:
            self.fine_tunes = defaults.can_fine_tune(self.settings, self.encoder, self.problem, self.split)
        elif self.plan.held is not None:
            self.split = self.split.holding(self.plan.held)

    def prepare(self) -> None:
        if not self.stored:
            self._choose()
        encoder, problem, split = self.encoder, self.problem, self.split
        self.checkpoint, self.source, self.base = (
            encoder.checkpoint,
            encoder.checkpoint.source,
            encoder.fingerprint,
        )
        calibrates = self.settings.calibrate and split.has_unseen_rows
        self.dataset = Dataset.of(encoder.task, problem, self.places, split, calibrates, self.units)
        if not self.stored and self.plan.fine_tunes:
            self.settings = defaults.for_fine_tuning(self.settings, encoder, self.dataset, split)
        self.settings = defaults.for_device(self.settings, encoder.backbone)
        self.check_settings(encoder)
        if not encoder.task.by_token and (self.settings.unlabelled or self.settings.labels):
            # Before there were plans, class weights left these out.
            planless = self.stored and self.settings.class_weights and "views" not in self.stored.settings
            self.also_read([] if planless else problem.names + problem.unlabelled)

    def _resume_from(self, stored: StoredRun) -> View:
        """Take up a stopped run's settings and plan. Returns the view that it chose."""
        if self.settings.views:  # a config's `model` is then only the winner of the run that it came from
            self.settings = self.settings.model_copy(update={"model": None})
        self.settings, self.plan = self.settings.resuming(stored.settings), stored.plan
        return self.plan.view.model_copy(update={"model": self.settings.model})

    def _choose(self) -> None:
        """Rank zero compares the views, and every process opens the winner."""
        first = self.encoder
        others = [*self.views[1:], *further_views(self.settings, self.data, first)]
        self.plan, views = self.group.on_rank_zero(lambda: self._compare(first, others, self.problem))
        self.settings = self.settings.model_copy(update={"model": self.plan.view.model}).filled(views=views)
        if self.group.is_rank_zero:
            self.encoder = self.outcome.winner.encoder
        elif self.plan.view != first.view:
            self.encoder = self.opener.open(self.plan.view)

    def _compare(self, first: Encoder, others: list[View], problem: Problem) -> tuple[Plan, list[View]]:
        """Run the comparison. Returns the plan, and the views that the budget could afford."""
        helper = self.settings.second_encoder if problem.unlabelled else None
        with stopping() as stop:
            budget = Budget.of(self.device, self.clock, stop)
            usable = others if problem.folds or problem.unlabelled else []
            encoders = self.opener.affordable(first, usable, problem.supervised_inputs, budget)
            teachers = [self.opener.open(View(model=helper))] if helper else []
            self.outcome = compare(encoders, problem, budget, teachers)
            stop.raise_if_requested()
        winner = self.outcome.winner
        frozen_layers = self.settings.frozen_layers
        plan = Plan(
            view=winner.encoder.view,
            held=self.split.held,
            fine_tunes=self.fine_tunes,
            frozen_layers=winner.encoder.view.frozen_layers if frozen_layers is None else frozen_layers,
            transitions=winner.transitions,
            trials=trials_of(self.outcome),
        )
        self.outcome = replace(self.outcome, tried=[])  # which frees the other models
        return plan, [encoder.view for encoder in encoders]

    def _open_first(self, view: View) -> Encoder:
        checkpoint = open_checkpoint(view.model, self.settings.backbone)
        self.start_from(checkpoint)
        self.settings = defaults.for_base(self.settings, checkpoint.manifest)
        if not self.stored and task_network_advised(checkpoint):
            self.settings = self.settings.filled(task_network=True)
        return Encoder(view, checkpoint, self._attach, self.device)

    def _attach(self, checkpoint: Checkpoint) -> None:
        continues = checkpoint.manifest.task == self.data.task and checkpoint.manifest.training
        if self.settings.task_network:
            self.new_task_network = add_task_network(checkpoint, self.data.inputs, self.settings.seed)
        head = attach_head(checkpoint, self.data, self.settings)
        if continues:  # a regressor's head gives the user's unit, and learns in the standard one
            head.rescale(1 / self.units.spread, self.units.standardised(0))

    def _problem(self, encoder: Encoder) -> Problem:
        """Divide the rows, and gather all that there is to learn from."""
        data, dev, settings, task = self.data, self.dev, self.settings, encoder.task
        labels = task.labels_of(data) + (task.labels_of(dev) if dev else [])
        if task.loss == "squared_error":
            labels = list(map(self.units.standardised, labels))
        own = len(data.inputs)
        if self.scored:
            folds = settings.cross_validate is not False
            self.split = self.divide(
                replace(data, labels=labels[:own]), settings.held_out, settings.seed, folds
            )
            self._limit_scored_rows(_MOST_SCORED // len(task.labels))
        else:
            self.split = Split([*range(own)], [], [], own, has_unseen_rows=False)
        if task.has_classes and self.scored and own:
            check_balance(labels[:own], settings)

        # A name cannot stand for a pair of texts.
        named = task.reader.labels_are_names and not any(
            x.pair is not None for x in data.inputs + data.unlabelled
        )
        names = name_texts(task.labels, self.descriptions) if named and settings.use_names else []
        if not names and own < _FEWEST_SCORED and self.descriptions and not data.group_names:
            if not settings.use_names:
                raise SettingsError(
                    "With so few labelled rows the model needs the names, so leave out use_names."
                )
            raise SettingsError(
                "The names in --labels are codes. Describe each, as in `0: a complaint`."
                if named
                else "A label's name cannot stand for a pair of texts, so label some rows."
            )
        return Problem(
            inputs=data.inputs + (dev.inputs if dev else []),
            labels=labels,
            trainable=own,
            folds=self.split.folds,
            names=names,
            unlabelled=[] if task.by_token else data.unlabelled,
            class_weights=settings.class_weights,
            portable=settings.portable,
            precision=settings.precision,
            weak=of_named_groups(data.group_names, own),
        )

    def _limit_scored_rows(self, most: int) -> None:
        if len(held := self.split.held) > most:
            note(f"With so many labels, scores use a sample of {most:,} of {len(held):,} rows.")
            self.split = self.split.holding(
                sorted(np.random.default_rng(0).permutation(held)[:most].tolist())
            )
