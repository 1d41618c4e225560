"""sentence-transformers' files, which say what follows the backbone: pooling, and then a norm or a head."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError
from torch import nn

from zhima.checkpoints.family import Fields
from zhima.checkpoints.source import Source
from zhima.checkpoints.weights import write_json, write_tensors
from zhima.errors import ModelError, explain
from zhima.nn.heads import Classifier, Network
from zhima.storage.manifest import EmbeddingSettings, Manifest, MaskPooling, TextPooling
from zhima.tasks.registry import head_task_named

_ONLY_IN_ZHIMA = "sentence_transformers.models.ThisModelOpensOnlyInZhima"  # no such class, so it is refused
_MODEL, _BACKBONE = "config_sentence_transformers.json", "sentence_bert_config.json"
_FLAGS: dict[TextPooling, str] = {
    "first": "cls_token",
    "mean": "mean_tokens",
    "max": "max_tokens",
    "last": "lasttoken",
}
_POOLINGS: dict[str, TextPooling] = {"cls": "first", "mean": "mean", "max": "max"}
_POOLINGS |= {flag: pooling for pooling, flag in _FLAGS.items()}
_SCORES = {"cross_entropy": "Softmax", "binary_cross_entropy": "Sigmoid"}


class _Module(NamedTuple):
    kind: str
    config: Fields | None = None
    layer: nn.Linear | None = None


def read_modules(source: Source) -> tuple[Manifest, bool]:
    """Read how a checkpoint embeds. Returns a manifest, and whether texts are lowercased first."""
    pooling: TextPooling = "mean"
    options: Fields = {}
    normalize = lowercase = False
    for module in source.json("modules.json", list):
        kind, path = module.get("type", "").rpartition(".")[2], module.get("path", "")
        if kind == "Transformer" and not path:
            lowercase = source.json(_BACKBONE).get("do_lower_case", False)
            options |= source.json(_MODEL)
        elif kind == "Pooling":
            pooling, options["include_prompt"] = _pooling(source, f"{path}/config.json")
        elif kind == "Normalize":
            normalize = True
        else:
            raise ModelError(
                f"{source.name}: its sentence-transformers module {kind} ({path}) is not supported."
            )
    headless = not any(
        "For" in name or "Head" in name for name in source.json("config.json").get("architectures") or ()
    )
    if headless and {"modules.json", _MODEL} & {*source.unreachable}:
        raise source.lacks("record of whether it has its own pooling or prompt")
    try:
        encoder = EmbeddingSettings(**{key: value for key, value in options.items() if value is not None})
    except ValidationError as error:
        raise ModelError(f"Cannot open {source.name}: {explain(error)}.") from None
    return Manifest(pooling=pooling, normalize=normalize, encoder=encoder), lowercase


def _pooling(source: Source, name: str) -> tuple[TextPooling, bool]:
    config = source.json(name)
    if not config:
        raise source.lacks(name)
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if "_mode_" in key and on]
    mode = str(config.get("pooling_mode") or " + ".join(flags))
    if mode not in _POOLINGS:
        raise ModelError(f"{source.name}: the pooling '{mode}' is not supported.")
    return _POOLINGS[mode], config.get("include_prompt", True)


def write_modules(folder: Path, network: Network, manifest: Manifest, longest: int) -> None:
    """Write the files that make `encode` give the head's scores, or with no head what `embed` gives."""
    backbone, head = network.backbone, network.classifier
    # A head reads the text with no prompt, and all of the vector.
    encoder = EmbeddingSettings() if head else manifest.encoder
    pooling = head.info.pooling if head else manifest.pooling
    if isinstance(pooling, MaskPooling):  # with no list of modules, it would quietly take the mean
        write_json(folder / "modules.json", [{"idx": 0, "name": "0", "path": "", "type": _ONLY_IN_ZHIMA}])
        return
    flags = {f"pooling_mode_{flag}": mode == pooling for mode, flag in _FLAGS.items()}
    config = {"word_embedding_dimension": backbone.width, **flags, "include_prompt": encoder.include_prompt}
    normalize = [_Module("Normalize")] if manifest.normalize else []
    rest = _head_modules(head, manifest.task) if head else normalize
    entries = []
    # The names are the oldest ones, which every release reads.
    for i, module in enumerate([_Module("Transformer"), _Module("Pooling", config), *rest]):
        path, kind = f"{i}_{module.kind}" if i else "", f"sentence_transformers.models.{module.kind}"
        entries.append({"idx": i, "name": str(i), "path": path, "type": kind})
        if module.config:
            (folder / path).mkdir()
            write_json(folder / path / "config.json", module.config)
        if module.layer:
            write_tensors(module.layer.state_dict(prefix="linear."), folder / path / "model.safetensors")
    write_json(folder / "modules.json", entries)
    write_json(folder / _BACKBONE, {"max_seq_length": longest})
    write_json(folder / _MODEL, encoder.model_dump(exclude={"include_prompt"}))


def _head_modules(head: Classifier, task: str | None) -> Iterator[_Module]:
    if head.dense:
        yield _dense(head.dense, "Tanh" if head.info.dense == "tanh" else "ReLU")
    if head.info.normalize:
        yield _Module("Normalize")
    kind = head_task_named(task)
    yield _dense(head.output, _SCORES.get(kind.loss if kind else "", "Identity"))


def _dense(layer: nn.Linear, activation: str) -> _Module:
    shape = {"in_features": layer.in_features, "out_features": layer.out_features}
    config = {**shape, "bias": layer.bias is not None, "activation_function": f"torch.nn.{activation}"}
    return _Module("Dense", config, layer)
