"""A 95% interval holds the truth about that often, on few rows and at high scores too."""

import numpy as np
import pytest

from zhima.tasks import metrics
from zhima.tasks.qa import evaluate_answers
from zhima.tasks.regress import evaluate_values

TRIALS = 200


def tagging(rng, rows, quality):
    """Sentences differ in length, and a hard one loses many of its entities and tokens at once."""
    entities, tokens = rng.poisson(2, rows), rng.integers(5, 30, rows)
    chance = np.where(rng.random(rows) < (1 - quality) / 0.8, 0.2, 1.0)
    found = rng.binomial(entities, chance)
    gold = [{(i, "a") for i in range(n)} for n in entities]
    said = [{(i, "ab"[int(i >= k)]) for i in range(n)} for n, k in zip(entities, found, strict=True)]
    right = list(zip(rng.binomial(tokens, chance), tokens, strict=True))
    return metrics.evaluate_sets("tag", gold, said, right), {"f1": quality, "accuracy": quality}


def multilabel(rng, rows, quality):
    """Each of four labels applies to half the rows, and is decided on its own."""
    truth = rng.random((rows, 4)) < 0.5
    guess = truth ^ (rng.random((rows, 4)) > quality)
    gold, said = ([{(str(i),) for i in np.flatnonzero(row)} for row in side] for side in (truth, guess))
    right = [(a == b, 1) for a, b in zip(gold, said, strict=True)]
    return metrics.evaluate_sets("multilabel", gold, said, right), {"f1": quality, "accuracy": quality**4}


def classes(rng, rows, quality):
    """One label is rare."""
    truth = rng.random(rows) < 0.2
    guess = truth ^ (rng.random(rows) > quality)
    macro_f1 = np.mean([2 * share * quality / (2 * share * quality + 1 - quality) for share in (0.2, 0.8)])
    result = metrics.evaluate_labels("classify", truth.astype(str), guess.astype(str))
    return result, {"accuracy": quality, "macro_f1": macro_f1}


def answers(rng, rows, quality):
    """Half of the wrong answers have an F1 of a half."""
    said = rng.choice(["x y", "x z", "z"], rows, p=[quality, (1 - quality) / 2, (1 - quality) / 2])
    truth = {"exact_match": quality, "f1": quality + (1 - quality) / 4}
    return evaluate_answers([["x y"]] * rows, said.tolist()), truth


def values(rng, rows, quality):
    x, y = rng.multivariate_normal([0, 0], [[1, quality], [quality, 1]], rows).T
    return evaluate_values(x, y), {"pearson": quality, "spearman": 6 / np.pi * np.arcsin(quality / 2)}


CASES = pytest.mark.parametrize("case", [tagging, multilabel, classes, answers, values])


@CASES
@pytest.mark.parametrize(("rows", "quality"), [(8, 0.9), (20, 0.95), (20, 0.7), (100, 0.97)])
def test_an_interval_covers_the_truth(case, rows, quality, monkeypatch):
    monkeypatch.setattr(metrics, "_RESAMPLES", 20)
    rng = np.random.default_rng(0)
    runs = [case(rng, rows, quality) for _ in range(TRIALS)]
    for name, true in runs[0][1].items():
        low, high = np.transpose([result.intervals[name] for result, _ in runs])
        assert np.mean((low <= true) & (true <= high)) >= 0.9, name


@CASES
def test_an_interval_is_narrow_on_many_rows(case):
    result, _ = case(np.random.default_rng(0), 2000, 0.9)
    for name, (low, high) in result.intervals.items():
        assert low < getattr(result, name) < high < low + 0.05


@pytest.mark.parametrize("case", [tagging, multilabel, classes, answers])
def test_eight_perfect_rows_give_no_certainty(case):
    result, _ = case(np.random.default_rng(0), 8, 1.0)
    assert all(0.3 < low < 0.85 and high == 1 for low, high in result.intervals.values())


def test_eight_wrong_rows_give_no_certainty():
    result = metrics.evaluate_labels("classify", ["a", "b"] * 4, ["b", "a"] * 4)
    assert all(low == 0 and high > 0.3 for low, high in result.intervals.values())


def test_a_few_values_in_perfect_order_give_no_certainty():
    assert evaluate_values([1, 2, 3], [2, 4, 9]).intervals["spearman"] == (-1, 1)
    low, high = evaluate_values(range(8), np.arange(8) ** 2).intervals["spearman"]
    assert low < 0.9 and high == 1


def test_with_nothing_to_find_f1_is_unknown():
    assert metrics.evaluate_sets("tag", [set()] * 8, [set()] * 8, [(5, 5)] * 8).intervals["f1"] == (0, 1)
