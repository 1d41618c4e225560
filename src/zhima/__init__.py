"""The Transformer, ELMo, GPT, BERT and their kin: from your own text to a running model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zhima.errors import ZhimaError

if TYPE_CHECKING:
    from zhima.api import (
        Model,
        compare,
        compress,
        export,
        from_backbone,
        load,
        pretrain,
        preview,
        preview_page,
        suggest,
        train,
    )
    from zhima.api.classifier import Classifier
    from zhima.api.clustering import cluster

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "Model",
    "ZhimaError",
    "cluster",
    "compare",
    "compress",
    "export",
    "from_backbone",
    "load",
    "pretrain",
    "preview",
    "preview_page",
    "suggest",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `zhima --help` is quick.
    if name == "Classifier":  # which needs scikit-learn
        return import_module("zhima.api.classifier").Classifier
    if name == "cluster":
        return import_module("zhima.api.clustering").cluster
    if name in __all__:
        return getattr(import_module("zhima.api"), name)
    if name in ("nn", "recipes"):
        return import_module(f"zhima.{name}")
    raise AttributeError(f"module 'zhima' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "nn", "recipes"]
