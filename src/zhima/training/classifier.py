"""From a labelled file to a saved classifier."""

import hashlib
import json
from pathlib import Path

import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import warn
from zhima.data.examples import Labelled
from zhima.nn.devices import own_randomness
from zhima.nn.kernels import inference
from zhima.tasks.classify_loss import ClassifyObjective
from zhima.tasks.packing import size, text_vectors
from zhima.training import defaults
from zhima.training.conclusion import conclude
from zhima.training.frozen import fit_frozen, score
from zhima.training.group import Group
from zhima.training.loop import Trainer
from zhima.training.narrowing import narrowed
from zhima.training.new_head import attach_classifier
from zhima.training.rows import Rows, divide_rows
from zhima.training.run_folder import RunFolder, claiming
from zhima.training.schedule import Clock, Schedule
from zhima.training.settings import Scores, Settings
from zhima.training.signals import Stop, stopping


def train_classifier(
    checkpoint: Checkpoint,
    data: Labelled,
    dev: Labelled | None,
    settings: Settings,
    group: Group,
    device: torch.device,
    clock: Clock,
    out: Path,
    resume: bool,
    overwrite: bool,
) -> None:
    network, backbone = checkpoint.network, checkpoint.network.backbone
    if checkpoint.manifest.training and not dev:
        warn(
            f"Rows that {checkpoint.name} was already trained on will flatter the score. "
            "If this data has any, give new rows with --dev."
        )
    settings = settings.filled(truncate=checkpoint.manifest.truncate)
    base = checkpoint.fingerprint()
    head = attach_classifier(checkpoint, data.labels)
    network.to(device)
    settings = defaults.for_data(settings, data.labels, dev is not None)
    rows = divide_rows(checkpoint, head, data, dev, settings)
    examples = [rows.examples[row] for row in rows.train]
    settings = defaults.for_model(settings, backbone, len(examples), sum(map(size, examples)))
    targets = torch.tensor([head.index[rows.truth[row]] for row in rows.train], device=device)
    class_weights = _class_weights(targets, len(head.labels), settings.class_weights)
    objective = ClassifyObjective(network, head, examples, targets, class_weights, settings.lm_weight)

    with claiming(out, group, resume, overwrite), stopping() as stop, own_randomness(device):
        run = RunFolder(out, settings, _digest(data, dev), base, group, resume)
        if run.is_finished(overwrite):
            return
        with narrowed(backbone, rows.examples, on=not backbone.causal):  # GPT's softmax reads every row
            network.requires_grad_(False)
            for parameter in (*backbone.task_parameters(), *network.heads.parameters()):
                parameter.requires_grad_()
            trainer = Trainer(network, objective, Schedule(settings, len(examples)), run, clock)
            trainer.train(
                lambda: _start(trainer, objective, rows, stop),
                lambda: _score(objective, rows, trainer.state.task.get("held", rows.held)),
                stop,
            )

        conclude(checkpoint, head, data, trainer, settings)
        run.finish(checkpoint)


def _class_weights(targets: Tensor, labels: int, balanced: bool) -> Tensor:
    """Balanced weights give every label the same total, and average one over the rows."""
    counts = targets.bincount(minlength=labels).float()
    return (
        len(targets) / (counts.count_nonzero() * counts.clamp(min=1)) if balanced else torch.ones_like(counts)
    )


def _digest(*files: Labelled | None) -> str:
    rows = [[(x.text, x.pair, y) for x, y in zip(f.inputs, f.labels, strict=True)] for f in files if f]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


@torch.no_grad()
def _start(trainer: Trainer, objective: ClassifyObjective, rows: Rows, stop: Stop) -> None:
    """The head refitted on all rows is the one to beat. Fine-tuning starts from before the refit."""
    fit = fit_frozen(objective.backbone, objective.head, rows, objective.class_weights, trainer.clock, stop)
    parameters = list(objective.head.output.parameters())
    prior = [parameter.clone() for parameter in parameters]

    def change_by(change: tuple[Tensor, Tensor]) -> None:
        for parameter, before, by in zip(parameters, prior, change, strict=False):  # there may be no bias
            parameter.copy_(before + by.to(before))

    change_by(fit.refitted)
    trainer.keep_as_best(fit.scores)
    change_by(fit.start)
    trainer.state.scoring_seconds = fit.scoring_seconds
    trainer.state.task["rows_read"] = fit.rows_read
    if fit.held != rows.held:
        trainer.state.task["held"] = fit.held
    trainer.report(fit.scores, "Head alone")


def _score(objective: ClassifyObjective, rows: Rows, held: list[int]) -> Scores:
    backbone, head = objective.backbone, objective.head
    with inference(backbone):
        logits = head(text_vectors(backbone, [rows.examples[row] for row in held], head.info.pooling))
    return score(logits, head, [rows.truth[row] for row in held])
