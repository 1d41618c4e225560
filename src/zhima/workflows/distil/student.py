"""The smaller model that learns from a teacher: some of its layers, another checkpoint, or a static one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.errors import ModelError, SettingsError
from zhima.nn.backbone import Stack
from zhima.nn.cutting import keep_layers
from zhima.storage.manifest import OF_THE_BACKBONE
from zhima.tasks.registry import head_task_named
from zhima.workflows.distil.settings import CompressSettings
from zhima.workflows.distil.static import static_student
from zhima.workflows.train.new_head import place_head


def make_student(teacher: Checkpoint, settings: CompressSettings) -> Checkpoint:
    if not (task := head_task_named(name := teacher.manifest.task)):
        kind = "is a translator" if name else "has none"
        raise ModelError(f"compress takes a model with a task's head, and {teacher.name} {kind}.")
    if settings.task not in (None, name):
        raise SettingsError(f"The task of {teacher.name} is {name}, and a student learns the same.")
    if settings.static:
        student = static_student(teacher, settings)
    elif settings.student:
        student = open_checkpoint(settings.student, settings.backbone)
    else:
        student = replace(deepcopy(teacher), topic=None)
    if settings.student:
        head = place_head(student, task, teacher.manifest.labels)
        own = {name: getattr(student.manifest, name) for name in OF_THE_BACKBONE}
        assert teacher.manifest.classifier
        head.info = head.info.model_copy(update={"transitions": teacher.manifest.classifier.transitions})
        student.manifest = teacher.manifest.model_copy(update={**own, "classifier": head.info})
    elif settings.backbone:
        raise SettingsError("The settings under `backbone` apply to a --student.")
    if settings.layers or not settings.student:
        _keep_layers(student, settings.layers)
    return student


def _keep_layers(student: Checkpoint, count: int | None) -> None:
    """Keep `count` evenly spaced layers, from the first to the last. The default is half of them."""
    backbone = student.network.backbone
    if not isinstance(backbone, Stack):
        raise ModelError(
            f"{student.name} is not a Transformer, so no layers can be cut. Name a --student instead."
        )
    blocks = backbone.stacked()
    count = count or max(len(blocks) // 2, 1)
    if count >= len(blocks):
        raise SettingsError(
            f"{student.name} has {len(blocks)} layers. Ask for fewer, or name a smaller --student."
        )
    # Indices move to the right place in the period, so that each kind of block keeps its places.
    spaced = enumerate(map(round, np.linspace(0, len(blocks) - 1, count)))
    keep_layers(backbone, [i - (i - place) % backbone.period for place, i in spaced])
