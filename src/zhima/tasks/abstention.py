"""The score below which a classifier declines, so that its answers keep under a given error rate.

Thresholds are tested from the highest down, each by a Clopper-Pearson bound, and the first failure ends
the run, which needs no correction for the number of tests (Learn then Test, Angelopoulos et al. 2021).
Several runs divide the risk, and one that reaches the next hands its part on (Wiens 2003).
"""

from collections.abc import Sequence

import numpy as np

from zhima.errors import SettingsError

CONFIDENCE = 0.9
# The shares of rows answered at which a run starts. A run that starts among few rows can fail by chance, so
# there are three.
_STARTS, _FEWEST_AT_A_START = (0.1, 0.4, 0.7), 200
_POINTS = 100

Curve = list[dict[str, float]]
ScoredAnswer = tuple[float, bool]  # a score, and whether the label was right


def coverage_curve(scores: Sequence[float], right: Sequence[bool], confidence: float = CONFIDENCE) -> Curve:
    """Compute, for falling thresholds, the share of rows answered, their error rate, and a bound on it."""
    from scipy.special import betaincinv

    order = np.argsort(scores, kind="stable")[::-1]
    ranked, mistakes = np.take(scores, order), np.cumsum(~np.take(right, order))
    thresholds = np.unique(ranked[np.ceil(np.linspace(0, len(order), _POINTS + 1)[1:]).astype(int) - 1])[::-1]
    answered = (-ranked).searchsorted(-thresholds, "right")
    wrong, share = mistakes[answered - 1], answered / len(order)
    first = min(max(_STARTS[0], _FEWEST_AT_A_START / len(order)), _STARTS[1])
    starts, bound = share.searchsorted([first, *_STARTS[1:]]), np.ones(len(share))
    for i, start in enumerate(starts):
        risk = (1 - confidence) * (np.arange(len(share))[:, None] >= starts[i:]).sum(1) / len(starts)
        upper = np.nan_to_num(betaincinv(wrong + 1, answered - wrong, 1 - risk), nan=1)
        bound[start:] = np.minimum(bound[start:], np.maximum.accumulate(upper[start:]))
    columns = {"threshold": thresholds, "answered": share, "error": wrong / answered, "bound": bound}
    return [{name: float(x[i]) for name, x in columns.items()} for i in range(len(share))]


def pooled_curve(own: Sequence[ScoredAnswer], others: Sequence[ScoredAnswer]) -> Curve:
    """Compute a fine-tuned model's curve, from its own answers and the frozen model's in the other folds.

    The model must have beaten the frozen one. Both are calibrated, so a score means the same in each.
    A threshold may pass by either, at half the risk, but never at less error than the model itself made.
    """
    confidence = (1 + CONFIDENCE) / 2
    curve, pooled = (
        coverage_curve([score for score, _ in answers], [right for _, right in answers], confidence)
        for answers in (own, [*own, *others])
    )
    for point in curve:
        lower = (x["bound"] for x in pooled if x["threshold"] <= point["threshold"])
        point["bound"] = min(point["bound"], max(next(lower, 1.0), point["error"]))
    return curve


def remeasure_curve(curve: Curve, scores: Sequence[float], right: Sequence[bool]) -> Curve:
    """Keep a curve's thresholds and bounds, and measure the share answered and the error on other rows."""
    given, wrong = np.array(scores), np.logical_not(right)
    answers = (given >= point["threshold"] for point in curve)
    return [
        point
        | {"answered": float(answered.mean()), "error": float(wrong[answered].sum() / max(answered.sum(), 1))}
        for point, answered in zip(curve, answers, strict=True)
    ]


def threshold_for(curve: Curve | None, error: float) -> float:
    """Return the lowest threshold whose bound is within `error`, or raise if there is none."""
    if not curve:
        raise SettingsError(
            "max_error needs the scores of rows that the model had not learned, and this model has none. "
            "Train it with `zhima train` on labelled rows."
        )
    if not (passed := [point["threshold"] for point in curve if point["bound"] <= error]):
        least = np.ceil(1000 * min(point["bound"] for point in curve)) / 1000
        raise SettingsError(
            f"The rows that this model was scored on cannot promise an error of {error:g}. "
            f"The least that they can is {least:g}. Label more rows, or raise max_error."
        )
    return min(passed)
