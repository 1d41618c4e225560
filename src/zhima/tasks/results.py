"""What the Python API returns, besides each task's own results. The command line prints the same fields."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Intervals = dict[str, tuple[float, float]]  # 95%, by the metric's name
_FORMS = {"bleu": ".1f", "chrf": ".1f", "pearson": ".3f", "spearman": ".3f", "rmse": ".4g", "mae": ".4g"}


@dataclass(frozen=True)
class LabelScore:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Scored:
    """The base of every evaluation.

    Its scores leave out the rows that the model learned, and are None if it learned all.
    """

    task: str
    rows: int
    seen_rows: int | None = field(default=0, kw_only=True)  # None if the model's record is not at hand
    seen: dict[str, float] = field(default_factory=dict, kw_only=True)  # the scores of those rows


def merge_evaluations(new: Scored | None, seen: Scored | None) -> Any:
    """Combine the evaluations of new and of learned rows.

    The scores are the new rows', with the others in `seen`.
    """
    if seen is None:
        return new
    scores = {name: x for name, x in vars(seen).items() if isinstance(x, float)}
    blank: dict[str, Any] = dict.fromkeys(scores) | {
        name: {} for name, x in vars(seen).items() if isinstance(x, dict)
    }
    rows = seen.rows + (new.rows if new else 0)
    return replace(new or replace(seen, **blank), rows=rows, seen_rows=seen.rows, seen=scores)


@dataclass(frozen=True)
class Evaluation(Scored):
    accuracy: float
    macro_f1: float
    intervals: Intervals
    labels: dict[str, LabelScore]


@dataclass(frozen=True)
class SetEvaluation(Evaluation):
    """An evaluation of entities, or of several labels a row.

    The three scores here count over all labels together.
    """

    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class LanguageEvaluation:
    task: str  # lm, or masked-lm, whose loss is no likelihood of the text and so has no perplexity
    tokens: int  # how many were scored
    words: int
    window: int
    stride: int
    unknown: float  # the share of tokens that the vocabulary lacks, which are all predicted as one
    loss: float  # in nats a token
    perplexity: float | None
    word_perplexity: float | None


@dataclass(frozen=True)
class Candidate:
    token: str
    score: float


@dataclass(frozen=True)
class FilledMasks:
    masks: list[list[Candidate]]


@dataclass(frozen=True)
class PairScore:
    score: float  # the chance that the second text follows the first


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


def shown(metric: str, value: float, interval: tuple[float, float] | None = None, digits: int = 1) -> str:
    """Format a score, as in 'accuracy 91.2% (95% interval 89.0% to 93.0%)'."""
    form = _FORMS.get(metric)
    text = f"{metric} {value:{form or f'.{digits}%'}}"
    if interval is None:
        return text
    low, high = (format(end, form or ".1%") for end in interval)
    return f"{text} (95% interval {low} to {high})"
