"""A model in memory, and saving it."""

import zlib
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import torch
from torch import Tensor, nn

from zhima.checkpoints.card import commit_with_card
from zhima.checkpoints.families import family_for
from zhima.checkpoints.family import Family, Fields
from zhima.checkpoints.names import Table, extract, link
from zhima.checkpoints.sentence_transformers import write_modules
from zhima.checkpoints.source import Source
from zhima.checkpoints.task_heads import describe_head, standard_head
from zhima.checkpoints.weights import write_json, write_tensors
from zhima.nn.heads import Classifier, Network
from zhima.storage.folder import TOPIC, staging
from zhima.storage.generation import GENERATION, SEARCH_SETTINGS, GenerationConfig
from zhima.storage.manifest import Manifest, without_path
from zhima.tasks.topic import Topic
from zhima.text.tokenizer import Tokenizer

PRETRAINING = "zhima.pretraining."  # the prefix of tensors in heads that transformers lacks
_HEAD_KEYS = "architectures", "id2label", "label2id", "num_labels", "problem_type"
_STALE_KEYS = *_HEAD_KEYS, "dtype", "torch_dtype"  # rewritten at each save, or untrue of what we write


@dataclass
class Checkpoint:
    """A network, with its tokenizer and all else that is saved beside it."""

    name: str
    network: Network
    tokenizer: Tokenizer
    manifest: Manifest
    family: Family
    config: Fields = field(default_factory=dict)  # config.json as it was read
    carried: dict[str, Tensor] = field(default_factory=dict)  # heads that are kept outside the network
    source: Source | None = None  # where it was read from
    topic: Topic | None = None  # of the texts that its task's head was trained on
    generation: GenerationConfig | None = None  # of a published encoder-decoder

    def drop_heads(self) -> None:
        """Drop the heads that fine-tuning would leave stale.

        The pooler stays, since transformers counts it as the backbone's.
        """
        self.topic = None
        self.carried = {name: x for name, x in self.carried.items() if name.startswith("pooler.")}
        self.config = {key: value for key, value in self.config.items() if key not in _STALE_KEYS}
        if self.network.predictor and not self.network.backbone.causal:
            del self.network.heads["predictor"]

    def fingerprint(self) -> int:
        """A checksum of the backbone's weights, which must be on the CPU."""
        return reduce(
            lambda crc, x: zlib.crc32(x.numpy(), crc), self.network.backbone.state_dict().values(), 0
        )

    def recall(self, name: str, head: nn.Module) -> bool:
        """Fill a pretraining head from the carried tensors, if they hold all of it."""
        shapes = {key: x.shape for key, x in head.state_dict().items()}
        stored = {key: self.carried.get(link(self._names(name), key).name) for key in shapes}
        if {key: x.shape for key, x in stored.items() if x is not None} != shapes:
            return False
        head.load_state_dict(stored)
        return True

    def carry(self, name: str) -> None:
        """Take a pretraining head out of the network, to be saved beside it."""
        self.carried |= extract(self.network.heads.pop(name), self._names(name))

    def _names(self, head: str) -> Table:
        return self.family.pair if head == "pair" and self.family.pair else {"*": f"{PRETRAINING}{head}."}

    def save(self, folder: Path) -> None:
        """Write the model to a folder. Call this inside `writing(folder)`."""
        incoming = staging(folder)
        backbone, task = self.network.backbone, self.manifest.task
        family = self.family if self.family.can_hold(backbone.config) else family_for(backbone.config)
        head = standard_head(self.network, family, task)
        config, tensors = self._export(family, head)
        config = {key: without_path(x) if isinstance(x, str) else x for key, x in config.items()}
        write_json(incoming / "config.json", config)
        write_tensors(tensors, incoming / "model.safetensors")
        if self.generation:
            write_json(incoming / GENERATION, self.generation.model_dump(exclude_defaults=True))
        if self.topic:
            self.topic.write(incoming / TOPIC)
        longest = min(self.manifest.truncate or backbone.window, backbone.window)
        self.tokenizer.save(incoming, longest, **family.tokenizer_options(config))
        only_ours = (
            head
            and head.info.pooling
            and not family.head_names(task, head.info, backbone.config).architecture
        )
        if family.architecture and not self.generation and (only_ours or not head):
            write_modules(incoming, self.network, self.manifest, longest)
        commit_with_card(
            folder, self.manifest.model_copy(update={"classifier": head and head.info}), self.source
        )

    def _export(self, family: Family, classifier: Classifier | None) -> tuple[Fields, dict[str, Tensor]]:
        backbone, predictor = self.network.backbone, self.network.predictor
        config = {key: value for key, value in self.config.items() if key not in _STALE_KEYS}
        if self.generation:  # config.json is the older place for these, where they would go stale
            config = {key: x for key, x in config.items() if key not in SEARCH_SETTINGS}
        config |= family.write_config(backbone.config)
        tensors = extract(backbone, family.names, getattr(backbone.config, "heads", 1))
        inner = {*tensors, *(name for name in self.carried if name.startswith("pooler."))}
        inner -= set(family.unprefixed)
        architecture = family.bare
        if family is self.family:
            tensors |= self.carried
        if predictor and family.predictor:
            tensors |= extract(predictor, family.predictor.names)
            if predictor.tied:
                del tensors[link(family.predictor.names, "output.weight").name]
            else:
                tensors |= {alias: tensors[name].clone() for alias, name in family.aliases.items()}
            config["tie_word_embeddings"] = predictor.tied
            architecture = family.predictor.architecture
        if classifier:
            names = family.head_names(self.manifest.task, classifier.info, backbone.config)
            head = extract(classifier, names.names)
            tensors |= head
            inner |= {name for name in head if name.startswith("pooler.")}
            config |= describe_head(self.manifest)
            # With no architecture to fall back on, `pipeline` fails as the task's class does.
            architecture = names.architecture
            if not architecture:  # else transformers would answer with a random head
                tensors |= {name: torch.empty(0) for name in family.guards}
        if family.architecture and architecture:
            config["architectures"] = [family.architecture + architecture]
        if not classifier and not inner.issuperset(self.carried):  # the config describes a carried head
            config |= {key: self.config[key] for key in _HEAD_KEYS if key in self.config}
        prefix = "" if inner.issuperset(tensors) else family.prefix
        return config, {prefix + name if name in inner else name: x for name, x in tensors.items()}
