"""A task's head as transformers has it: its name in a config, its labels and its form."""

import math

import torch

from zhima.checkpoints.family import Family, Fields
from zhima.errors import ModelError
from zhima.nn.config import Config
from zhima.nn.gpt import Gpt
from zhima.nn.heads import Classifier, Network
from zhima.storage import limits
from zhima.storage.manifest import Manifest
from zhima.tasks.published import ONE_OF_SEVERAL, label_count, names_head
from zhima.tasks.registry import TASKS, head_task_named

_MAX_ERROR_GROWTH = 10  # how much folding a bias into the weights may magnify rounding errors


def with_published_head(manifest: Manifest, family: Family, theirs: Fields, config: Config) -> Manifest:
    """The manifest, with the task of the head that the config names, if zhima runs it."""
    names = {str(i): str(name) for i, name in (theirs.get("id2label") or {}).items()}
    if (count := label_count(theirs)) > limits.LABELS:
        raise ModelError(f"it has {count:,} labels, and the limit is {limits.LABELS:,}")
    labels = tuple(names.get(str(i), f"LABEL_{i}") for i in range(count))
    for name in TASKS:
        if not ((task := head_task_named(name)) and (head := family.native_head(task, config))):
            continue
        if not names_head(theirs, task, head.architecture):
            continue
        labels = task.outputs or labels
        if len(set(labels)) < len(labels):
            raise ModelError("its id2label gives two classes the same name")
        return manifest.model_copy(update={"task": name, "labels": labels, "classifier": head.info})
    return manifest


@torch.no_grad()
def standard_head(network: Network, family: Family, task: str | None) -> Classifier | None:
    """The network's head, in transformers' form if that can give the same scores.

    GPT's head there has no bias. But its states leave a layer norm, x = γz + β with Σz = 0, so Σ x/γ is
    the constant Σ β/γ, and the weights can carry the bias.
    """
    backbone, head = network.backbone, network.classifier
    native = family.native_head(head_task_named(task), backbone.config)
    if not (head and native and isinstance(backbone, Gpt) and head.info.bias):
        return head
    norm = backbone.norm if backbone.config.pre_norm else backbone.stacked()[-1].feed_forward.norm
    assert isinstance(norm, torch.nn.LayerNorm)
    constant = float((norm.bias / norm.weight).sum())
    exact = float(head.output.bias.abs().max()) < _MAX_ERROR_GROWTH * abs(constant) < math.inf
    if not exact or native.info != head.info.model_copy(update={"bias": False}):
        return head
    with torch.device("meta"):
        folded = Classifier(backbone.width, head.labels, native.info)
    weight = head.output.weight + head.output.bias[:, None] / (norm.weight * constant)
    folded.load_state_dict({"output.weight": weight}, assign=True)
    return folded


def describe_head(manifest: Manifest) -> Fields:
    """The fields of config.json that describe the task's head."""
    fields: Fields = {
        "id2label": dict(enumerate(manifest.labels)),
        "label2id": {label: i for i, label in enumerate(manifest.labels)},
    }
    if (task := head_task_named(manifest.task)) and task.problem_type not in (None, ONE_OF_SEVERAL):
        fields["problem_type"] = task.problem_type
    return fields
