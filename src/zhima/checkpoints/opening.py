"""Opening a checkpoint, with every tensor accounted for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import PRETRAINING, Checkpoint
from zhima.checkpoints.families import FAMILIES, FOREIGN, family_for
from zhima.checkpoints.family import Family, Fields
from zhima.checkpoints.names import fill, link, pattern
from zhima.checkpoints.sentence_transformers import read_modules
from zhima.checkpoints.source import Folder, Source, find
from zhima.checkpoints.task_heads import with_published_head
from zhima.checkpoints.tokenizer_files import read_tokenizer, without_mask
from zhima.checkpoints.weights import read_weights
from zhima.console import listed
from zhima.errors import ModelError
from zhima.nn.backbone import Backbone, Stack
from zhima.nn.bart import BartConfig
from zhima.nn.config import Config, StackConfig
from zhima.nn.elmo import ElmoConfig
from zhima.nn.encoder_decoder import EncoderDecoderConfig
from zhima.nn.heads import Classifier, Network, TokenPredictor
from zhima.nn.marian import MarianConfig
from zhima.nn.static import StaticConfig
from zhima.storage.generation import GENERATION, GenerationConfig
from zhima.storage.manifest import Manifest
from zhima.tasks.registry import head_task_named
from zhima.tasks.translate import LONGEST_SENTENCE
from zhima.text.tokenizer import Tokenizer
from zhima.text.words import WORDS, WordTokenizer

_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


def open_checkpoint(model: str | Path | Source, overrides: Mapping[str, Any] | None = None) -> Checkpoint:
    """Open a model from a folder or the hub. `overrides` changes fields of the backbone's config."""
    source = model if isinstance(model, Source) else find(model)
    manifest = source.manifest()
    if manifest and manifest.export:
        raise manifest.export.refusal(source.name)
    if isinstance(source, Folder) and not source.file("config.json"):
        return _original_elmo(source, overrides)
    theirs = source.json("config.json")
    with _catching_wrong_types(source), _naming_in_errors(source):
        family = _family_of(theirs)
        config = family.read_config(theirs, overrides)
    with _catching_wrong_types(source):
        manifest, lowercase = (manifest, False) if manifest else read_modules(source)
    if manifest.task is None:
        with _catching_wrong_types(source), _naming_in_errors(source):
            manifest = with_published_head(manifest, family, theirs, config)
    generation = None
    if family.architecture and isinstance(config, EncoderDecoderConfig):
        with _catching_wrong_types(source), _naming_in_errors(source):
            generation = GenerationConfig.of(source.json(GENERATION), theirs, config.vocab_size)
        if not source.manifest():
            by_sentences = LONGEST_SENTENCE if isinstance(config, MarianConfig) else None
            manifest = manifest.model_copy(update={"task": "translate", "longest_source": by_sentences})
    tokenizer = _tokenizer(config, source, family.model_type, lowercase)
    tensors = read_weights(source)
    with _naming_in_errors(source):
        network, carried = _build(
            family, config, manifest, _plain_names(tensors, family), not source.may_stay_mapped
        )
    return Checkpoint(
        source.name, network, tokenizer, manifest, family, theirs, carried, source, source.topic(), generation
    )


def new_checkpoint(backbone: Backbone, tokenizer: str | Path | None) -> Checkpoint:
    """A checkpoint around a backbone that the user built. `tokenizer` is a model to take the tokenizer of."""
    family, config = family_for(backbone.config), backbone.config
    if isinstance(config, ElmoConfig):
        words: Tokenizer = WordTokenizer(config.characters)
    elif tokenizer is None:
        raise ModelError("This backbone needs a tokenizer: name a hub model or a folder that has one.")
    else:
        source = find(tokenizer)
        words = _tokenizer(config, source, source.json("config.json").get("model_type", family.model_type))
    network = Network(backbone)
    if isinstance(backbone, Stack) and backbone.causal:
        network.heads["predictor"] = TokenPredictor(backbone, None, bias=False)
    return Checkpoint(f"the {type(backbone).__name__} backbone", network, words, Manifest(), family)


def _family_of(theirs: Fields) -> Family:
    # The first BERT configs, SpanBERT's among them, do not say what they are.
    model_type = theirs.get("model_type", "bert" if "num_hidden_layers" in theirs else None)
    if model_type not in FAMILIES:
        known = ", ".join(family.model_type for family in FOREIGN)
        raise ModelError(f"the architecture '{model_type}' is not supported. zhima opens {known} and ELMo")
    return FAMILIES[model_type]


def _tokenizer(config: Config, source: Source, model_type: str, lowercase: bool = False) -> Tokenizer:
    if isinstance(config, ElmoConfig):
        return WordTokenizer(config.characters, source.json(WORDS, list))
    tokenizer = read_tokenizer(source, model_type, lowercase)
    if isinstance(config, BartConfig) and tokenizer.mask == config.vocab_size:
        tokenizer = without_mask(tokenizer)  # the first fine-tuned BARTs have no vector for it
    if isinstance(config, StackConfig | StaticConfig) and len(tokenizer) > config.vocab_size:
        raise ModelError(
            f"{source.name}: the tokenizer has {len(tokenizer):,} tokens, "
            f"but the model has vectors for {config.vocab_size:,}."
        )
    return tokenizer


@contextmanager
def _naming_in_errors(source: Source) -> Iterator[None]:
    """Add the model's name to any `ModelError`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"Cannot open {source.name}: {error}.") from None


@contextmanager
def _catching_wrong_types(source: Source) -> Iterator[None]:
    """Turn the errors that JSON values of the wrong type cause into a `ModelError`."""
    try:
        yield
    except (TypeError, AttributeError):
        raise ModelError(f"Cannot open {source.name}: its config has a value of the wrong type.") from None


def _original_elmo(source: Folder, overrides: Mapping[str, Any] | None) -> Checkpoint:
    if not source.file("options.json"):
        if (source.path / "run.toml").exists():
            raise ModelError(f"{source.name} holds an unfinished run. Add --resume to its command.")
        raise source.lacks("config.json (or ELMo's options.json), so it is not a model folder")
    from zhima.checkpoints.elmo import read_hdf5, read_options

    options = source.json("options.json")
    with _naming_in_errors(source):
        theirs = read_options(options)
        family = _family_of(theirs)
        config = family.read_config(theirs, overrides)
        assert isinstance(config, ElmoConfig)
        network, _ = _build(family, config, Manifest(), read_hdf5(source.path, config))
    return Checkpoint(source.name, network, WordTokenizer(config.characters), Manifest(), family)


def _plain_names(stored: Mapping[str, Tensor], family: Family) -> dict[str, Tensor]:
    """Normalise the stored tensors' names.

    This drops the prefix, constants, guards and aliases, and renames TensorFlow's gamma and beta.
    """
    tensors: dict[str, Tensor] = {}
    for stored_name, x in stored.items():
        name = stored_name.removeprefix(family.prefix)
        module, _, leaf = name.rpartition(".")
        if module.endswith("LayerNorm"):
            name = f"{module}.{_OLD_NAMES.get(leaf, leaf)}"
        if name in tensors and not torch.equal(tensors[name], x):
            raise ModelError(f"the tensor '{name}' is stored twice, with different values")
        if pattern(name) not in family.constants and (x.numel() or name not in family.guards):
            tensors[name] = x
    for alias in family.aliases.keys() & tensors.keys():
        # ALBERT's release has its trained bias under the first name, and zeros under the second.
        if (x := tensors.pop(alias)).any() or family.aliases[alias] not in tensors:
            tensors[family.aliases[alias]] = x
    return tensors


def _build(
    family: Family, config: Config, manifest: Manifest, tensors: dict[str, Tensor], copy: bool = True
) -> tuple[Network, dict[str, Tensor]]:
    if manifest.task and not head_task_named(manifest.task) and not isinstance(config, EncoderDecoderConfig):
        raise ModelError("its zhima.json is a translator's, and its config.json is not")
    config = family.complete(config, tensors)
    with torch.device("meta"):
        backbone = family.backbone(config)
    network = Network(backbone)
    used = fill(backbone, family.names, tensors, copy)

    if manifest.classifier:
        names = family.head_names(manifest.task, manifest.classifier, config).names
        with torch.device("meta"):
            network.heads["classifier"] = Classifier(backbone.width, manifest.labels, manifest.classifier)
        used |= fill(network.heads["classifier"], names, tensors)

    head = family.predictor
    if head and isinstance(backbone, Stack) and (head.marker is None or head.marker in tensors):
        output = tensors.get(link(head.names, "output.weight").name)
        tied = output is None or torch.equal(output.float(), backbone.words.weight)
        with torch.device("meta"):
            network.heads["predictor"] = family.new_predictor(backbone, tied)
        used |= fill(network.heads["predictor"], head.names, tensors)
    elif isinstance(backbone, Stack) and backbone.causal:
        network.heads["predictor"] = TokenPredictor(backbone, None, bias=False)

    left = {name: x for name, x in tensors.items() if name not in used}
    if unexpected := [name for name in left if not name.startswith((*family.other_heads, PRETRAINING))]:
        raise ModelError(f"it has tensors that its architecture has no place for: {listed(unexpected)}")
    return network.eval(), {name: x.to(torch.float32, copy=True) for name, x in left.items()}
