"""Fine-tuning, the last candidate. It starts from the comparison's winner, and must clearly beat it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.console import note
from zhima.errors import SettingsError
from zhima.nn.backbone import Stack
from zhima.nn.kernels import inference
from zhima.objectives.frozen_layers import FrozenLayers, freezable_layers
from zhima.objectives.head import HeadObjective
from zhima.storage.manifest import MaskPooling
from zhima.storage.runs import run_folder
from zhima.tasks.abstention import pooled_curve
from zhima.tasks.topic import Topic
from zhima.text.learned import Keys
from zhima.trainer.embeddings import trainable_parameters
from zhima.trainer.loop import State, Trainer
from zhima.trainer.run import Batches
from zhima.trainer.sampling import score_initial_sample
from zhima.trainer.schedule import Refitting, Schedule
from zhima.trainer.settings import Scores
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.likely_wrong import sheet_path, write_sheet
from zhima.workflows.selection.candidates import convincingly_lower, lower_beyond_noise
from zhima.workflows.selection.comparison import Outcome
from zhima.workflows.selection.cross_validation import weighed_by_transitions
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import class_weights
from zhima.workflows.train import defaults
from zhima.workflows.train.choosing import print_trials
from zhima.workflows.train.dataset import Dataset
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.plan import Plan, Trial
from zhima.workflows.train.rows import Split
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.summary import summarise
from zhima.workflows.train.suspects import find_suspects, for_report
from zhima.workflows.train.topic import SCORES_TO_MEASURE, TopicMeter


class FineTuning(LabelledJob):
    """The fine-tuning half of a training job.

    A subclass's `prepare` sets the fields below. Only rank zero of a new run has an `outcome`.
    """

    settings: Settings
    plan: Plan
    split: Split
    encoder: Encoder
    dataset: Dataset
    outcome: Outcome
    scores_to_finish = SCORES_TO_MEASURE
    new_task_network = False

    def check_settings(self, encoder: Encoder) -> None:
        settings, backbone = self.settings, encoder.backbone
        if settings.portable and isinstance(encoder.head.info.pooling, MaskPooling):
            raise SettingsError(f"{encoder.checkpoint.name} reads a template, so it cannot be made portable.")
        if settings.adversarial and (encoder.task.by_token or not isinstance(backbone, Stack)):
            raise SettingsError("adversarial is for a Transformer with a head that reads whole texts.")
        if settings.adversarial and settings.shard:  # FSDP frees the weights after any backward pass
            note("Adversarial training cannot be sharded, so each process holds the whole model.")
            self.settings = settings.model_copy(update={"shard": False})
        if settings.frozen_layers and settings.frozen_layers >= freezable_layers(backbone):
            raise SettingsError(
                "frozen_layers must leave a layer to train, in a Transformer other than ALBERT."
            )

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        network, settings, dataset, split = self.checkpoint.network, self.settings, self.dataset, self.split
        for layer in network.modules() if settings.dropout is not None else ():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = settings.dropout or 0
        train_targets = dataset.taught(split.train)
        refit_targets = dataset.taught(split.held) if settings.refit and split.has_unseen_rows else []
        self.objective = HeadObjective(
            dataset.task,
            network,
            self.encoder.head,
            train_targets + refit_targets,
            settings.lm_weight,
            settings.adversarial or 0,
        )
        rows = max(len(train_targets), 1)
        if not self.plan.fine_tunes:
            schedule = Schedule(settings.model_copy(update={"steps": 0}), rows)
        elif refit_targets:
            schedule = Refitting(settings, rows, len(refit_targets), settings.refit or 0)
        else:
            schedule = Schedule(settings, rows, defaults.timed_epochs(settings, self.encoder, rows))
        examples = [piece.windows for read in dataset.reads for piece in read.pieces]
        subset = bool(examples) and not network.backbone.causal  # GPT's softmax reads every row
        with trainable_parameters(network, network.heads, examples, subset, bool(settings.tune_bilm)):
            yield self.objective, schedule

    @torch.no_grad()
    def start(self, trainer: Trainer, stop: Stop) -> None:
        """Record the comparison's winner as the best model so far, and set the head to start from.

        The recorded head is fitted on all rows. Training starts from the fit without the held-out rows.
        """
        outcome, memory, held = self.outcome, trainer.state.task, self.split.held
        winner, scores = outcome.winner, Scores()
        memory["plan"] = self.plan.model_dump(mode="json")
        memory["rows_read"] = int((outcome.table.targets.rows.unique() < self.split.own).sum())
        memory["suspects"] = find_suspects(outcome)
        if winner.by_fold:
            scores = self._score(winner.rows.tolist(), outcome.nested, winner.temperature, winner.transitions)
            scores["folds"] = len(winner.by_fold)
            held_set = set(held)
            memory["other_answers"] = [x[1:] for x in scores["answers"] if x[0] not in held_set]
        all_rows_head = winner.scaler.to_layer(winner.on_all_rows())
        train_rows_head = (
            winner.scaler.to_layer(winner.by_fold[0])
            if 0 in winner.by_fold and self.split.has_unseen_rows
            else all_rows_head
        )

        if held and (trainer.schedule.steps or not {*held} <= {*winner.rows.tolist()}):
            self.encoder.set_head(*train_rows_head)
            with inference(self.encoder.backbone):
                rows, parts = score_initial_sample(
                    trainer, held, self.dataset.size, self.dataset.logits, stop
                )
            on_held, errors = self._score_held_out(rows, torch.from_numpy(np.concatenate(parts)))
            memory["baseline"] = {"errors": errors.tolist(), "trial": on_held.pop("trial")}
            scores = scores if len(winner.errors) >= len(rows) else on_held
        memory["head_alone"] = {key: x for key, x in scores.items() if key != "answers"}
        self.encoder.set_head(*all_rows_head)
        trainer.keep_as_best(scores)
        # A head fitted to an untrained task network has learned its noise, and leaves it little to learn.
        self.encoder.set_head(
            *(map(torch.zeros_like, train_rows_head) if self.new_task_network else train_rows_head)
        )
        if scores:
            trainer.report(scores, "Head alone")

    def ready(self, state: State) -> None:
        """Freeze the lower layers, and cache their outputs if the rows will be read more than once."""
        objective, settings, backbone = self.objective, self.settings, self.encoder.backbone
        tunes = self.plan.fine_tunes and (settings.minutes or settings.epochs or settings.steps)
        if tunes and self.plan.frozen_layers and isinstance(backbone, Stack):
            objective.frozen = FrozenLayers(backbone, self.plan.frozen_layers)
            rows = len(self.dataset.taught(self.split.train))
            repeats_rows = (settings.epochs or 0) > 1 or (settings.steps or 0) * settings.batch_size > rows
            if repeats_rows and not (self.dataset.task.by_token or settings.adversarial):
                objective.frozen.remember([x.windows for target in objective.targets for x in target.pieces])

    def score(self, trainer: Trainer) -> Scores:
        memory = trainer.state.task
        held = memory.get("held", self.split.held)
        with inference(self.encoder.backbone):
            scores, errors = self._score_held_out(held, torch.from_numpy(self.dataset.logits(held)))
        if "baseline" in memory:
            baseline_errors = torch.tensor(memory["baseline"]["errors"])
            if_lower = "beaten" if convincingly_lower(errors, baseline_errors) else "level"
            scores["start"] = if_lower if errors.sum() < baseline_errors.sum() else "ahead"
        return scores

    def _score_held_out(self, rows: list[int], logits: Tensor) -> tuple[Scores, Tensor]:
        """Score the network's logits for held-out rows. Also returns each row's squared error."""
        targets = self.dataset.linear_targets(rows)
        if self.settings.class_weights:
            targets = targets.reweighted(class_weights(targets.totals(logits.shape[1])))
        temperature = targets.best_temperature(logits)
        logits, weighed = logits / temperature, False
        if self.plan.transitions:  # a fine-tuned tagger may have learned them for itself
            other = weighed_by_transitions(logits, targets, self.dataset.transitions(self.split.train))
            if weighed := lower_beyond_noise(targets.errors(other), targets.errors(logits)):
                logits = other
        errors = targets.errors(logits)
        trial = {
            "rows": len(errors),
            "error": float(errors.mean().nan_to_num()),
            "accuracy": targets.accuracy(logits),
        }
        return self._score(rows, logits, temperature, weighed) | {"trial": trial}, errors

    def _score(self, rows: list[int], logits: Tensor, temperature: float, weighed: bool) -> Scores:
        """Score logits that are already divided by `temperature`.

        If transitions have `weighed` them, that temperature is kept. Otherwise it is fitted again.
        """
        if weighed:
            return self.dataset.score(rows, logits, temperature) | {"transitions": True}
        return self.dataset.score(rows, logits * temperature)

    def finish(self, trainer: Trainer) -> Keys:
        """Finish the model and summarise the run.

        The temperature and the units are folded into the weights, so whatever runs the head gets the same
        scores.
        """
        best, memory, head, dataset = trainer.state.best, trainer.state.task, self.encoder.head, self.dataset
        temperature = best.get("temperature", 1.0) if dataset.calibrates or best.get("transitions") else 1.0
        head.rescale(dataset.units.spread / temperature, dataset.units.centre)
        if best.get("transitions"):
            head.info = head.info.model_copy(
                update={"transitions": dataset.transitions(range(self.split.own))}
            )
        changes = {"classifier": head.info, "threshold": best.get("threshold", 0.5)}
        self.checkpoint.manifest = self.checkpoint.manifest.model_copy(update=changes)
        if dataset.task.has_topic:
            self.checkpoint.topic = self._topic(tuned=bool(trainer.state.best_step))

        trials, coverage = self._trials(trainer.state), best.get("review", {}).get("coverage")
        if best.get("start") == "beaten" and memory.get("other_answers"):
            coverage = pooled_curve([x[1:] for x in best["answers"]], memory["other_answers"])
        trainer.state.best = self._scores_to_quote(trainer.state)
        review = trainer.state.best.setdefault("review", {})
        review |= {"coverage": coverage} if coverage else {}
        self.suspects = memory.get("suspects", [])
        if self.suspects:
            sheet = sheet_path(run_folder(self.launch.out), self.data)
            review["suspects"] = for_report(self.data, self.suspects, sheet.name)
        measure = "MSE" if dataset.task.loss == "squared_error" else "Brier"
        print_trials(trials, measure)
        record: dict[str, Any] = {
            "layers": self.plan.view.layers,
            "frozen_layers": self.plan.frozen_layers if trainer.state.step else 0,
            "temperature": temperature,
            "unlabelled_rows": len(self.data.unlabelled),
            "chosen_by": measure,
            "candidates": [trial.model_dump() for trial in trials],
        }
        return summarise(self, trainer, self.settings, self.split, **record)

    def _topic(self, tuned: bool) -> Topic | None:
        inputs, split = [x.item for x in self.dataset.reads], self.split
        unlabelled = list(self.data.group_names) or self.data.unlabelled
        if not tuned:
            return TopicMeter(self.encoder.backend, self.clock, self.encoder).measure(inputs, (), unlabelled)
        learned = [inputs[row] for row in split.train]
        held = [inputs[row] for row in split.held] if split.has_unseen_rows else []
        return TopicMeter(self.encoder.backend, self.clock).measure(learned, held, unlabelled)

    def _scores_to_quote(self, state: State) -> Scores:
        """Quote the head's cross-validated score, unless the held-out rows show that fine-tuning changed it.

        One small fold gives a noisy score, and a flattering one if that fold is why fine-tuning was kept.
        """
        frozen, metric = state.task.get("head_alone", {}), self.settings.metric or ""
        if not (state.best_step and self.settings.keep == "best" and frozen.get("folds", 1) > 1):
            return state.best
        low, high = state.best["intervals"].get(metric, (0, 0))
        slack = (high - low) / 4  # since the step was the best of several
        level = low - slack <= frozen[metric] <= high + slack
        return frozen | {"before_fine_tuning": True} if level else state.best

    def _trials(self, state: State) -> list[Trial]:
        """Add fine-tuning to the plan's table, beside the winner's score on the same rows."""
        tuned = state.best.get("trial") if state.best_step else state.last.get("trial")
        if not (tuned and "baseline" in state.task and self.split.has_unseen_rows):
            return self.plan.trials
        frozen = [x.model_copy(update={"chosen": x.chosen and not state.best_step}) for x in self.plan.trials]
        return [
            *frozen,
            Trial(name="The best of these, on the held-out rows", **state.task["baseline"]["trial"]),
            Trial(name="The same, fine-tuned", chosen=bool(state.best_step), **tuned),
        ]

    def leave(self, folder: Path) -> None:
        write_sheet(folder, self.data, self.suspects, self.encoder.head.labels)
