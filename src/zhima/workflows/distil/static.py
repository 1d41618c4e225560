"""The student of `--student static`: token and bigram vectors under a linear head."""

from collections.abc import Sequence

import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.families import family_for
from zhima.errors import ModelError, validated
from zhima.nn.backbone import Stack
from zhima.nn.heads import Network
from zhima.nn.static import Static, StaticConfig
from zhima.storage.manifest import Manifest
from zhima.tasks.registry import head_task_named
from zhima.tasks.task import TextTask
from zhima.text.inputs import Input
from zhima.workflows.distil.settings import CompressSettings

_OTHERWISE = "Leave out --student to cut layers, or name a smaller model."
_TOKENS_A_PASS = 1 << 15  # each pass makes a gradient of the whole table


def static_student(teacher: Checkpoint, settings: CompressSettings) -> Checkpoint:
    """Build a static student.

    It has the teacher's tokenizer, and starts from the principal components of its token vectors.
    """
    teacher_backbone, task = teacher.network.backbone, head_task_named(teacher.manifest.task)
    if not (task and issubclass(task, TextTask)):
        raise ModelError(
            f"A static student reads one text as a whole, so it cannot learn {teacher.manifest.task}. "
            + _OTHERWISE
        )
    if not isinstance(teacher_backbone, Stack | Static):
        raise ModelError(
            f"A static student takes its teacher's vocabulary, and {teacher.name}, an ELMo, has none."
        )
    config = validated(StaticConfig, {**settings.backbone, "vocab_size": teacher_backbone.config.vocab_size})
    with torch.device("meta"):
        backbone = Static(config)
    words = teacher_backbone.words.weight.detach() - teacher_backbone.words.weight.detach().mean(0)
    words = words @ torch.linalg.eigh(words.T @ words).eigenvectors[:, -config.width :]
    words = torch.nn.functional.pad(words / words.std().clamp(min=1e-12), (0, config.width - words.shape[1]))
    bigrams = torch.zeros(config.buckets, config.width)
    backbone.load_state_dict({"words.weight": words, "bigrams.weight": bigrams}, assign=True)
    return Checkpoint(
        "the static student",
        Network(backbone),
        teacher.tokenizer,
        Manifest(normalize=True),
        family_for(config),
    )


def check_single(inputs: Sequence[Input]) -> None:
    """Refuse pairs of texts."""
    if any(item.pair is not None for item in inputs):
        raise ModelError(f"A static student cannot compare a pair of texts. {_OTHERWISE}")


def with_static_defaults(settings: CompressSettings) -> CompressSettings:
    if "batch_size" not in settings.model_fields_set:
        settings = settings.model_copy(update={"batch_size": 256})
    return settings.filled(precision="fp32", micro_batch_tokens=_TOKENS_A_PASS)
