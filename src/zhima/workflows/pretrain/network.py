"""The network that a recipe trains: a new backbone or the user's, with the recipe's heads."""

import torch
from torch import Tensor, nn

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.families import family_for
from zhima.console import note
from zhima.nn.albert import Albert
from zhima.nn.backbone import Stack, initialise
from zhima.nn.bert import Bert
from zhima.nn.config import StackConfig
from zhima.nn.elmo import Elmo
from zhima.nn.gpt import Gpt
from zhima.nn.heads import Network, TokenPredictor
from zhima.nn.local_start import init_local_attention
from zhima.nn.xlnet import Xlnet
from zhima.objectives.builders import NextSentence
from zhima.objectives.feed import Feed
from zhima.storage.manifest import Manifest
from zhima.workflows.pretrain.plan import PretrainingPlan
from zhima.workflows.pretrain.settings import PretrainSettings

_IN_WORDS = {"predictor": "token", "pair": "sentence-pair", "boundary": "span boundary", "softmax": "softmax"}


@torch.no_grad()
def assemble(plan: PretrainingPlan, feed: Feed) -> Checkpoint:
    """Build the network to pretrain, keeping any of the recipe's heads that the base model has."""
    torch.default_generator.manual_seed(plan.settings.seed)
    checkpoint, encoder = plan.base or _new_checkpoint(plan, feed), feed.source.encoder
    checkpoint.tokenizer = encoder.tokenizer
    network, backbone = checkpoint.network, checkpoint.network.backbone
    if network.classifier:
        note(f"The task head of {checkpoint.name} is left behind. `zhima train` fits a new one.")
        del network.heads["classifier"]
    if isinstance(backbone, Elmo):
        backbone.set_task_network(None)

    heads = feed.objective.heads(backbone, encoder.size, feed.builder.labels_pairs)
    new = {name: head for name, head in heads.items() if not checkpoint.recall(name, head)}
    if isinstance(backbone, Stack):
        if network.predictor is None:
            new["predictor"] = checkpoint.family.new_predictor(backbone)
        heads["predictor"] = network.predictor or new["predictor"]
    for head in new.values():
        _initialise_head(head, torch.from_numpy(feed.source.corpus.log_unigram), plan.settings)
    if new and plan.base:
        names = " and ".join(_IN_WORDS.get(name, name) for name in new)
        note(
            f"{checkpoint.name} lacks the {names} head{'s' * (len(new) > 1)}, so new weights are initialised."
        )
    checkpoint.drop_heads()
    network.heads.update(heads)
    _swap_pair_labels(network, feed)
    if isinstance(backbone, Elmo):
        backbone.mix.requires_grad_(False)  # the layer mix is learned by a task
    return checkpoint


def detach_pretraining_heads(checkpoint: Checkpoint, feed: Feed) -> None:
    """Move every head but the token predictor out of the network, to be saved beside it."""
    _swap_pair_labels(checkpoint.network, feed)
    if "pair" in checkpoint.network.heads and feed.objective.weights().get("pair") == 0:
        del checkpoint.network.heads["pair"]  # it was not trained, and once saved it would seem so
    for name in [name for name in checkpoint.network.heads if name != "predictor"]:
        checkpoint.carry(name)


@torch.no_grad()
def _swap_pair_labels(network: Network, feed: Feed) -> None:
    """Flip the pair head's outputs if the recipe labels a true pair 1, as ERNIE does.

    A stored head calls it 0, as BERT does.
    """
    if isinstance(feed.builder, NextSentence) and feed.builder.true_label:
        for parameter in network.get_submodule("heads.pair.output").parameters():
            parameter.copy_(parameter.flip(0))


def _new_checkpoint(plan: PretrainingPlan, feed: Feed) -> Checkpoint:
    config = plan.new_config(feed.source.encoder.size)
    family = family_for(config)
    rates = dict.fromkeys(("dropout", "attention_dropout"), plan.settings.dropout)
    own_rate = plan.settings.dropout is not None and isinstance(config, StackConfig)
    backbone = family.backbone(config.model_copy(update=rates) if own_rate else config)
    backbone.config = config  # which is saved, so fine-tuning has the usual dropout
    if plan.settings.start == "local" and isinstance(backbone, Bert | Albert | Gpt | Xlnet):
        init_local_attention(backbone)
    name = f"a new {plan.settings.size} {type(backbone).__name__}"
    return Checkpoint(name, Network(backbone), feed.source.encoder.tokenizer, Manifest(), family)


def _initialise_head(head: nn.Module, log_unigram: Tensor, settings: PretrainSettings) -> None:
    """Initialise a new head.

    One over the vocabulary begins at the unigram distribution, which it would spend long finding.
    """
    for layer in head.modules():
        if isinstance(layer, nn.Linear) and not (isinstance(head, TokenPredictor) and layer is head.output):
            initialise(layer)
            if settings.start != "normal" and layer.in_features >= layer.out_features > 2:
                nn.init.orthogonal_(layer.weight)
    if settings.preset == "paper":
        log_unigram = torch.zeros_like(log_unigram)
    bias = getattr(head.output if isinstance(head, TokenPredictor) else head, "bias", None)
    if bias is not None:  # a table may have spare rows that no token uses
        bias.fill_(float(log_unigram.min()))
        bias[: len(log_unigram)] = log_unigram
