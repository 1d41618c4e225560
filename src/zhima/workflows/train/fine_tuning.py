"""From a labelled file to a saved model, for every task that is a head on a backbone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note
from zhima.errors import SettingsError
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.backbone import Stack
from zhima.nn.kernels import inference
from zhima.objectives.frozen_layers import FrozenLayers, freezable
from zhima.objectives.head import HeadObjective
from zhima.storage.runs import run_folder
from zhima.tasks.reader import Labelled
from zhima.text.learned import Keys
from zhima.trainer.embeddings import fine_tunable
from zhima.trainer.loop import State, Trainer
from zhima.trainer.run import Batches
from zhima.trainer.run_folder import stored_settings
from zhima.trainer.sampling import first_score
from zhima.trainer.schedule import Refitting, Schedule
from zhima.trainer.settings import Launch, Scores
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.likely_wrong import sheet_path, write_sheet
from zhima.workflows.train import defaults
from zhima.workflows.train.dataset import Dataset
from zhima.workflows.train.few_labels import Extras, name_texts
from zhima.workflows.train.frozen import fit_frozen, fit_on_a_sample
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings
from zhima.workflows.train.summary import summarise
from zhima.workflows.train.suspects import for_report

_TRAINING_COST = 3.5  # of a row, against reading it
_FEWEST_USEFUL_STEPS = 100


class FineTuning(LabelledJob):
    settings: Settings
    long_run = 0  # the epochs that a small model needs

    def __init__(
        self,
        launch: Launch,
        settings: Settings,
        data: Labelled[Any],
        dev: Labelled[Any] | None,
        descriptions: Descriptions,
        gains: dict[str, Any],
    ) -> None:
        super().__init__(launch, settings.minutes)
        self.checkpoint = checkpoint = open_checkpoint(str(settings.model), settings.backbone)
        self.read(data, dev)
        self.start_from(checkpoint)
        settings = defaults.for_base(settings, checkpoint.manifest)
        stored = self.group.on_rank_zero(lambda: stored_settings(launch.out) if launch.resume else {})
        if not stored or "outer" in stored.get("optimizer", ()):  # an older run goes on as it began
            settings, self.long_run = defaults.for_small_model(settings, checkpoint, data)
        settings = defaults.for_data(settings, data, dev is not None)
        unseen = bool(descriptions) and 0 in data.summary["labels"].values()
        if unseen and not (settings.epochs or settings.steps or settings.cross_validate):
            note("Some labels have no row, and fine-tuning would unlearn them, so only the head is fitted.")
            settings = settings.model_copy(update={"epochs": 0, "minutes": None})
        for layer in checkpoint.network.modules() if settings.dropout is not None else ():
            if isinstance(layer, torch.nn.Dropout):
                layer.p = settings.dropout or 0
        continues = checkpoint.manifest.task == data.task and checkpoint.manifest.training
        head = attach_head(checkpoint, data, settings)
        backend = TorchBackend(checkpoint, self.device)
        backbone, task = backend.release_backbone(), backend.head_task()
        self.dataset = Dataset.of(task, settings, self)
        if continues and task.loss == "squared_error":
            spread, centre = self.dataset.units
            head.rescale(1 / spread, -centre / spread)
        if settings.adversarial and (task.by_token or not isinstance(backbone, Stack)):
            raise SettingsError("adversarial is for a Transformer with a head that reads whole texts.")
        if settings.adversarial and settings.shard:  # FSDP frees the weights after any backward pass
            note("Adversarial training cannot be sharded, so each process holds the whole model.")
            settings = settings.model_copy(update={"shard": False})
        if settings.frozen_layers and settings.frozen_layers >= freezable(backbone):
            raise SettingsError(
                "frozen_layers must leave a layer to train, in a Transformer other than ALBERT."
            )
        split = self.dataset.split
        taught = self.dataset.taught(split.train)
        later = self.dataset.taught(split.held) if settings.refit and split.honest else []
        self.objective = HeadObjective(
            task, backend.network, head, taught + later, settings.lm_weight, settings.adversarial or 0
        )
        self.rows = len(taught)
        tokens = sum(self.objective.sizes[: self.rows])
        self.settings = defaults.for_model(settings, backbone, self.rows, tokens, self.long_run)
        # With many rows a label, its name adds nothing. Nor can a name stand for a pair.
        few = settings.cross_validate or data.unlabelled or descriptions
        named = few and settings.tries_names and task.reader.uses_unlabelled and not data.columns.pair
        names = name_texts(head.labels, descriptions) if named else []
        self.extras, self.gains = Extras(names, data.unlabelled, settings.second_encoder, unseen), gains
        if settings.unlabelled or settings.labels:
            self.also_read(names + data.unlabelled)

    @contextmanager
    def batches(self, stop: Stop) -> Iterator[Batches]:
        network, settings, rows = self.checkpoint.network, self.settings, self.rows
        examples = (piece.windows for read in self.dataset.reads for piece in read.pieces)
        most_epochs = max(defaults.timed_epochs(settings, rows), self.long_run)
        subset = not network.backbone.causal  # GPT's softmax reads every row
        with fine_tunable(network, network.heads, examples, subset, bool(settings.tune_bilm)):
            if later := len(self.objective.targets) - rows:
                yield self.objective, Refitting(settings, rows, later, settings.refit or 0)
            else:
                yield self.objective, Schedule(settings, rows, most_epochs)

    def start(self, trainer: Trainer, stop: Stop) -> None:
        if self.dataset.task.by_token:
            _start_on_tokens(trainer, self.objective, self.dataset, stop)
        else:
            _start_on_texts(trainer, self.objective, self.dataset, self.extras, stop)
        depth = self.settings.frozen_layers
        if depth is None and self.dataset.split.honest and not self.settings.adversarial:
            depth = defaults.layers_to_freeze(self.settings, self.objective.backbone, trainer.state.best)
        if depth and trainer.schedule.steps and trainer.state.share < 1:
            note(f"The lowest {depth} layers stay frozen. --set frozen_layers=0 fine-tunes them too.")
            trainer.state.task["frozen_layers"] = depth

    def ready(self, state: State) -> None:
        objective, settings, backbone = self.objective, self.settings, self.objective.backbone
        if (depth := state.task.get("frozen_layers")) and isinstance(backbone, Stack):
            objective.frozen = FrozenLayers(backbone, depth)
            again = (settings.epochs or 0) > 1 or (settings.steps or 0) * settings.batch_size > self.rows
            if again and not (self.dataset.task.by_token or settings.adversarial):
                objective.frozen.remember([x.windows for target in objective.targets for x in target.pieces])

    def score(self, trainer: Trainer) -> Scores:
        held = trainer.state.task.get("held", self.dataset.split.held)
        with inference(self.objective.backbone):
            logits = self.dataset.logits(held)
        return self.dataset.score(held, logits)

    def finish(self, trainer: Trainer) -> Keys:
        """Temperature and units go into the weights, so whatever runs the head gets the same scores."""
        temperature = trainer.state.best.get("temperature", 1.0) if self.dataset.calibrates else 1.0
        spread, centre = self.dataset.units
        self.objective.head.rescale(spread / temperature, centre)
        self.suspects = trainer.state.task.get("suspects", [])
        if self.suspects:
            sheet = sheet_path(run_folder(self.launch.out), self.data)
            trainer.state.best["review"]["suspects"] = for_report(self.data, self.suspects, sheet.name)
        more = {
            "frozen_layers": trainer.state.task.get("frozen_layers", 0),
            "temperature": temperature,
            "gains": self.gains | trainer.state.task.get("gains", {}),
        }
        return summarise(self, trainer, self.settings, self.dataset.split, **more)

    def leave(self, folder: Path) -> None:
        write_sheet(folder, self.data, self.suspects, self.objective.head.labels)


@torch.no_grad()
def _start_on_texts(
    trainer: Trainer, objective: HeadObjective, dataset: Dataset, extras: Extras, stop: Stop
) -> None:
    """The head refitted on all rows is the one to beat. Fine-tuning starts from before the refit."""
    fit = fit_frozen(objective, dataset, extras, trainer.clock, stop)
    prior = [parameter.clone() for parameter in objective.head.output.parameters()]
    _change(objective, prior, fit.refitted)
    trainer.keep_as_best(fit.scores)
    _change(objective, prior, fit.start)
    trainer.state.scoring_seconds = fit.scoring_seconds
    trainer.state.task |= {"rows_read": fit.rows_read, "gains": fit.gains, "suspects": fit.suspects}
    if fit.held != dataset.split.held:
        trainer.state.task["held"] = fit.held
    trainer.report(fit.scores, "Head alone")
    step = _TRAINING_COST * fit.seconds_a_row * trainer.settings.batch_size
    if trainer.clock.left - fit.scoring_seconds < step * min(trainer.schedule.epoch, _FEWEST_USEFUL_STEPS):
        note("The time left is too short for fine-tuning to beat that, so the run ends here.")
        trainer.state.share = 1


@torch.no_grad()
def _start_on_tokens(trainer: Trainer, objective: HeadObjective, dataset: Dataset, stop: Stop) -> None:
    """A head that came trained is left as it is, unless it is all that will be trained."""
    output = objective.head.output
    if not (output.weight.any(1).all() and trainer.schedule.steps):
        _change(objective, list(output.parameters()), fit_on_a_sample(objective, trainer.clock, stop))
    with inference(objective.backbone):
        held, logits = first_score(trainer, dataset.split.held, dataset.size, dataset.logits, stop)
    trainer.keep_as_best(dataset.score(held, np.concatenate(logits)))
    trainer.report(trainer.state.best, "Head alone")


def _change(objective: HeadObjective, prior: list[Tensor], change: tuple[Tensor, Tensor]) -> None:
    parameters = objective.head.output.parameters()
    for parameter, before, by in zip(parameters, prior, change, strict=False):  # there may be no bias
        parameter.copy_(before + by.to(before))
