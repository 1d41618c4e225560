"""Giving a checkpoint a head for the user's task and labels."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import listed, note, warn
from zhima.nn.backbone import Stack
from zhima.nn.heads import Classifier
from zhima.storage.manifest import OF_THE_BACKBONE, ClassifierInfo, Manifest
from zhima.tasks.classify import spellings
from zhima.tasks.label_types import label_type_of
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import head_task_named
from zhima.tasks.task import HeadTask
from zhima.text.subwords import SubwordTokenizer
from zhima.workflows.train.settings import Settings


def attach_head(checkpoint: Checkpoint, data: Labelled[Any], settings: Settings) -> Classifier:
    """Give the checkpoint a head and a manifest for the data's task and labels.

    An old head keeps its hidden layer and, for the same task, its rows by name. New rows are zero.
    """
    earlier, old = checkpoint.manifest, checkpoint.network.classifier
    task = head_task_named(data.task)
    assert task
    own = settings.model_dump(include={*task.settings}, exclude_none=True)
    fields = task.manifest_fields(data, checkpoint.tokenizer, own)
    known = old.labels if old and earlier.task == data.task else ()
    if task.outputs:
        # A published regressor's unit is unknown, so only the user's own keeps its row.
        kept: Sequence[str] = known if earlier.training or task.loss != "squared_error" else ()
        labels: Sequence[str] = task.outputs
    else:
        # An earlier run of the user's keeps all its labels. A published head's other labels are not theirs.
        keeps_all = bool(earlier.training) and earlier.scheme == fields.get("scheme")
        kept, labels = _choose_labels(checkpoint.name, task.label_names(data), known, keeps_all)
    head = place_head(checkpoint, task, labels, kept)
    checkpoint.manifest = Manifest(
        **earlier.model_dump(include={*OF_THE_BACKBONE}),
        task=data.task,
        labels=head.labels,
        label_type=label_type_of(data, head.labels),
        columns=data.columns,
        classifier=head.info,
        truncate=settings.truncate,
        training={},
        **fields,
    )
    return head


@torch.no_grad()
def place_head(
    checkpoint: Checkpoint,
    task: type[HeadTask[Any, Any, Any]],
    labels: Sequence[str],
    kept: Sequence[str] = (),
) -> Classifier:
    """Replace the network's heads with one for `labels`.

    `kept` are the first labels, whose rows come from the old head.
    """
    network, earlier = checkpoint.network, checkpoint.manifest
    before = head_task_named(earlier.task)
    old = (
        network.classifier
        if before is task or (before and before.has_classes and not task.by_token)
        else None
    )
    if old:
        # Saving moves the bias of a GPT's head into its weights, and training needs one again.
        bias = (
            old.info.bias or task.loss in ("squared_error", "binary_cross_entropy") or bool(earlier.training)
        )
        info = old.info.model_copy(update={"bias": bias, "transitions": ()})
    elif task.by_token:
        native = checkpoint.family.native_head(task, network.backbone.config)
        info = native.info if native else ClassifierInfo(pooling=None)
    else:
        pooling = network.backbone.summary if earlier.pooling == "mean" else earlier.pooling
        info = ClassifierInfo(pooling=pooling, normalize=earlier.normalize)
    if not old:
        _add_task_tokens(checkpoint)
    head = Classifier(network.backbone.width, labels, info)
    for parameter in head.output.parameters():
        parameter.zero_()
    rows = [old.index[label] for label in kept] if old else []
    for name, parameter in old.output.named_parameters() if old else ():
        head.output.get_parameter(name)[: len(kept)] = parameter[rows]
    if old:
        head.dense, head.norm = old.dense, old.norm
    checkpoint.drop_heads()
    network.heads["classifier"] = head
    return head


def _choose_labels(
    model: str, given: Iterable[str], known: Sequence[str], keeps_all: bool
) -> tuple[Sequence[str], list[str]]:
    """Choose the new head's labels. Returns those that keep their old rows, and then all of them."""
    wanted = set(spellings(given, known).values())
    kept = [label for label in known if label in wanted or keeps_all]
    added = sorted(wanted - set(kept))
    if kept:
        note(f"Keeping the {len(kept)} labels of {model}" + (f", adding {listed(added)}." if added else "."))
    if absent := [label for label in kept if label not in wanted]:
        warn(f"The data has no rows of {listed(absent)}. Add some, or the model will learn to avoid them.")
    return kept, [*kept, *added]


def _add_task_tokens(checkpoint: Checkpoint) -> None:
    """Add the task's special tokens to a GPT, which has none.

    Their embeddings start near the mean of the others.
    """
    backbone, predictor = checkpoint.network.backbone, checkpoint.network.predictor
    tokenizer = checkpoint.tokenizer
    if not (backbone.causal and isinstance(backbone, Stack) and isinstance(tokenizer, SubwordTokenizer)):
        return
    tokenizer.add_task_tokens()
    extra = max(len(tokenizer) - backbone.config.vocab_size, 0)
    noise = 0.02 * torch.randn(extra, backbone.width, generator=torch.Generator().manual_seed(0))

    def grown(table: nn.Parameter | torch.Tensor) -> nn.Parameter:
        return nn.Parameter(torch.cat([table, table.mean(0) + noise]))

    backbone.words.weight = grown(backbone.words.weight)
    backbone.words.num_embeddings += extra
    backbone.config = backbone.config.model_copy(update={"vocab_size": backbone.words.num_embeddings})
    if predictor:
        predictor.output.weight = backbone.words.weight if predictor.tied else grown(predictor.output.weight)
