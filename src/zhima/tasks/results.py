"""What the Python API returns. The command line prints the same fields as JSON."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Classification:
    label: str
    score: float
    scores: dict[str, float]  # likeliest first


@dataclass(frozen=True)
class LabelScore:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Evaluation:
    task: str
    rows: int
    accuracy: float
    macro_f1: float
    intervals: dict[str, tuple[float, float]]  # 95%, by the metric's name
    labels: dict[str, LabelScore]


@dataclass(frozen=True)
class Candidate:
    token: str
    score: float


@dataclass(frozen=True)
class FilledMasks:
    masks: list[list[Candidate]]


@dataclass(frozen=True)
class Generation:
    text: str  # the continuation alone
    ids: list[int]


@dataclass(frozen=True, eq=False)
class Encoding:
    tokens: list[str]
    ids: list[int] | list[list[int]]  # ELMo has a list of character ids for each word
    offsets: list[tuple[int, int]]
    layers: NDArray[np.float32]  # [embedding output + each layer, tokens, width]
    vectors: NDArray[np.float32] | None = None  # ELMo's [2L + 1, tokens, width / 2]
