"""Giving a checkpoint a classifier for the user's labels."""

from collections.abc import Sequence

import torch
from torch import nn

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.console import listed, note, warn
from zhima.data.folder import ClassifierInfo
from zhima.nn.backbone import Stack
from zhima.nn.heads import Classifier
from zhima.tasks.classify import respell
from zhima.text.subwords import SubwordTokenizer


@torch.no_grad()
def attach_classifier(checkpoint: Checkpoint, labels: Sequence[str]) -> Classifier:
    """An old head keeps its hidden layer, and its rows by label name. New rows start at zero."""
    network, old = checkpoint.network, checkpoint.network.classifier
    known = old.labels if old else ()
    wanted = set(respell(labels, known))
    # An earlier run of the user's keeps all its labels. A published head's other labels are not theirs.
    kept = [label for label in known if label in wanted or checkpoint.manifest.training]
    added = sorted(wanted - set(kept))
    if kept:
        note(
            f"Keeping the {len(kept)} labels of {checkpoint.name}"
            + (f", adding {listed(added)}." if added else ".")
        )
    if absent := [label for label in kept if label not in wanted]:
        warn(f"The data has no rows of {listed(absent)}. Add some, or the model will learn to avoid them.")

    if old:
        info = old.info
    else:
        manifest, summary = checkpoint.manifest, network.backbone.summary
        pooling = summary if manifest.pooling == "mean" else manifest.pooling
        info = ClassifierInfo(pooling=pooling, normalize=manifest.normalize)
        _add_task_tokens(checkpoint)
    head = Classifier(network.backbone.width, [*kept, *added], info)
    for name, parameter in head.output.named_parameters():
        parameter.zero_()
        if old:
            parameter[: len(kept)] = old.output.get_parameter(name)[[known.index(label) for label in kept]]
    head.dense = old.dense if old else None
    checkpoint.drop_heads()
    network.heads["classifier"] = head
    return head


def _add_task_tokens(checkpoint: Checkpoint) -> None:
    """GPT has no special tokens of its own. The new ones start near the mean of the others."""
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
