"""Putting a new task network on an ELMo, before it gets its head."""

from collections.abc import Sequence

import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.errors import SettingsError
from zhima.nn.elmo import Elmo
from zhima.nn.layout import Batch
from zhima.nn.task_network import TaskNetworkConfig
from zhima.text.inputs import Input
from zhima.workflows.pretrain.advice import advice_of

_TEXTS, _WORDS = 256, 64  # of the sample that the biLM's vectors are measured on


def task_network_advised(checkpoint: Checkpoint) -> bool:
    """True for a model with no head whose pretraining recipe calls for a task network."""
    advice = advice_of(checkpoint.manifest.pretraining, checkpoint.network.backbone)
    return bool(advice and advice.task_network and not checkpoint.network.classifier)


def add_task_network(checkpoint: Checkpoint, inputs: Sequence[Input], seed: int) -> bool:
    """Put a new task network on an ELMo. Returns False if it has one already, which it keeps."""
    elmo = checkpoint.network.backbone
    if not isinstance(elmo, Elmo):
        raise SettingsError(f"task_network is for an ELMo, and {checkpoint.name} is none.")
    if elmo.task_network:
        return False
    if checkpoint.network.classifier:
        raise SettingsError(
            f"The head of {checkpoint.name} was trained without a task network. "
            "Leave out task_network, or start from the pretrained model."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        elmo.set_task_network(TaskNetworkConfig())
    sample = checkpoint.tokenizer.split(inputs[:: len(inputs) // _TEXTS + 1])
    texts = [ids[:_WORDS] for sides in sample for ids in sides if len(ids)]
    if texts and elmo.norm:
        with torch.no_grad():
            elmo.norm.fit(elmo.bilm(Batch.of(texts))[0])
    return True
