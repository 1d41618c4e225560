"""A recipe, which describes a paper's pretraining as a combination of parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from zhima.nn import Architecture
from zhima.objectives.builders import Builder
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to pretrain: an architecture, a tokenizer, examples, a masker and an objective.

    Make a variant with `dataclasses.replace`.
    """

    name: str
    architecture: Architecture  # this and the next two apply only when training from scratch
    backbone: Mapping[str, Any] = field(default_factory=dict)  # fields of its config
    tokenizer: str
    examples: Builder
    masker: Masker | None = None
    objective: Objective
    paper: Mapping[str, Any] = field(default_factory=dict)  # the settings of preset=paper
