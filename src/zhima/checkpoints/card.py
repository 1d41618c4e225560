"""The README.md of a model folder."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from zhima.checkpoints.source import Hub, Source
from zhima.console import listed
from zhima.errors import ModelError
from zhima.storage.files import INCOMING
from zhima.storage.folder import commit
from zhima.storage.json_files import check_size, read_json
from zhima.storage.limits import CONFIG_BYTES
from zhima.storage.manifest import Manifest, MaskPooling
from zhima.tasks.registry import example_input

CARD = "README.md"
_MARK = "<!-- zhima writes this file again with each model, unless this line is removed. -->"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_HUB_NAME = re.compile(r"([\w.-]+/)?[\w.-]+", re.ASCII)
_LICENCE_KEYS = "license", "license_name"
_PIPELINES = {  # the hub's names for the tasks
    **dict.fromkeys(("classify", "multilabel", "regress"), "text-classification"),
    "tag": "token-classification",
    "qa": "question-answering",
    "choice": "multiple-choice",
    "translate": "translation",
}


def commit_with_card(folder: Path, manifest: Manifest, source: Source | None = None) -> None:
    """Commit the incoming model with a card.

    It came from `source`. A README that zhima did not write is kept.
    """
    if not (folder / CARD).exists() or _MARK.encode() in (folder / CARD).read_bytes():
        card = _card(folder.resolve().name, folder / INCOMING, manifest.public(), source)
        (folder / INCOMING / CARD).write_text(card, encoding="utf-8")
    commit(folder, manifest)


def _card(name: str, files: Path, manifest: Manifest, source: Source | None) -> str:
    import yaml

    config = read_json(files / "config.json") if (files / "config.json").exists() else {}
    metadata = {
        "library_name": "zhima",
        **_origin(manifest, source),
        "pipeline_tag": _pipeline(manifest, config),
    }
    record = manifest.training or manifest.pretraining or {}
    facts = {
        "Task": manifest.task or "none; it gives vectors, and can be fine-tuned",
        "Labels": listed(map(_code, manifest.labels), 100),
        "Base model": _code(record.get("base_model") or ""),
        "Recipe": (manifest.pretraining or {}).get("recipe"),
        "Score": record.get("summary"),
        "Format": manifest.export and f"ONNX, {'int8' if manifest.export.int8 else 'fp32'}",
    }
    folder = json.dumps(name, ensure_ascii=False)
    lines = [
        *(
            "---",
            yaml.safe_dump(metadata, sort_keys=False).rstrip(),
            "---",
            _MARK,
            "",
            f"# {_code(name)}",
            "",
        ),
        *(f"- {key}: {value}" for key, value in facts.items() if value),
        *("", "```python", "import zhima\n", f"model = zhima.load({folder})"),
        f"print(model.{'predict' if manifest.task else 'embed'}([{json.dumps(example_input(manifest))}]))",
        "```",
    ]
    reads_masks = manifest.classifier and isinstance(manifest.classifier.pooling, MaskPooling)
    if not reads_masks and (other_code := _code_without_zhima(folder, files, config)):
        lines += [
            "",
            "Or without zhima, with any scores in the order of the labels:",
            "",
            "```python",
            *other_code,
            "```",
        ]
    return "\n".join(lines) + "\n"


def _origin(manifest: Manifest, source: Source | None) -> dict[str, Any]:
    """The base model's licence and its name on the hub, as far as they are known."""
    theirs, record = _metadata_of(source) if source else {}, manifest.training or manifest.pretraining or {}
    origin = {key: theirs[key] for key in _LICENCE_KEYS if _is_text(theirs.get(key))}
    if origin and str(link := theirs.get("license_link")).startswith(("https://", "http://")):
        origin["license_link"] = link  # any other names a file that is not copied
    # A folder has no name on the hub, but the model that it came from may.
    ancestor = theirs.get("base_model") or (record.get("base_commit") and record.get("base_model"))
    base = source.repo if isinstance(source, Hub) else ancestor
    if isinstance(base, str) and _HUB_NAME.fullmatch(base := base.partition("@")[0]):
        origin["base_model"] = base
    return origin


def _metadata_of(source: Source) -> dict[str, Any]:
    """Read the YAML of a model's own card.

    It is empty if it cannot be read, so that a save never fails here.
    """
    import yaml

    with suppress(ModelError, OSError, ValueError, RecursionError, yaml.YAMLError):
        if path := source.file(CARD):
            check_size(path, CONFIG_BYTES)
            found = _FRONT_MATTER.match(path.read_text(encoding="utf-8-sig"))
            if found and isinstance(metadata := yaml.safe_load(found[1]), dict):
                return metadata
    return {}


def _is_text(value: object) -> bool:
    """Whether it is a text, or a list of them, as a card may give several licences."""
    return bool(value) and all(isinstance(x, str) for x in (value if isinstance(value, list) else [value]))


def _pipeline(manifest: Manifest, config: dict[str, Any]) -> str:
    if manifest.task:
        return _PIPELINES.get(manifest.task, "other")
    architectures = str(config.get("architectures"))
    if re.search("GPT2?LMHead", architectures):
        return "text-generation"
    return "fill-mask" if re.search("ForMaskedLM|ForPreTraining", architectures) else "feature-extraction"


def _code_without_zhima(folder: str, files: Path, config: dict[str, Any]) -> list[str]:
    """Example code that runs the model without zhima, if another library can."""
    if (files / "modules.json").exists():
        load = (
            "from sentence_transformers import SentenceTransformer",
            f"model = SentenceTransformer({folder})",
        )
        return [*load, 'print(model.encode(["Hello"]))']
    for head, task in (("ForSequence", "text-classification"), ("ForToken", "token-classification")):
        if head in str(config.get("architectures")):
            return [
                "from transformers import pipeline",
                f'model = pipeline("{task}", {folder})',
                'print(model("Hello"))',
            ]
    return []


def _code(text: str) -> str:
    """Quote the user's words as inline code, so that they never become Markdown or HTML."""
    return text and "`" + re.sub(r"[`\s]+", " ", text) + "`"
