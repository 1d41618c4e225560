"""Scores, splits and the frozen head, against scikit-learn and SciPy."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from zhima.tasks.metrics import evaluate_labels
from zhima.text.copies import text_key
from zhima.text.inputs import Input
from zhima.workflows.train.split import folds, hold_out

LABEL = st.sampled_from("abcd")
ROWS = st.lists(st.tuples(st.text("xyX ", max_size=4).map(Input), LABEL), min_size=1, max_size=60)


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(LABEL, LABEL), min_size=1, max_size=40))
def test_scores(pairs):
    truth, predicted = zip(*pairs, strict=True)
    ours = evaluate_labels("classify", truth, predicted)
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert ours.macro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    expected = np.transpose(metrics.precision_recall_fscore_support(truth, predicted, zero_division=0))
    np.testing.assert_allclose([list(vars(s).values()) for s in ours.labels.values()], expected)
    wilson = binomtest(sum(a == b for a, b in pairs), len(pairs)).proportion_ci(method="wilson")
    assert ours.intervals["accuracy"] == pytest.approx(tuple(wilson), abs=1e-6)


def test_the_macro_f1_interval_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        truth = rng.integers(2, size=300)
        predicted = truth ^ (rng.random(300) < 0.2)
        low, high = evaluate_labels("classify", truth.astype(str), predicted.astype(str)).intervals[
            "macro_f1"
        ]
        assert high - low < 0.11
        covered += low < 0.8 < high
    assert covered >= 53


def test_the_macro_f1_interval_holds_the_score_with_two_rows_a_label():
    truth = np.arange(600) // 2
    predicted = np.where(np.random.default_rng(0).random(600) < 0.6, truth, truth[::-1])
    result = evaluate_labels("classify", truth.astype(str), predicted.astype(str))
    assert result.intervals["macro_f1"][0] < result.macro_f1 < result.intervals["macro_f1"][1]


@given(ROWS, st.integers(0, 9))
def test_splits_keep_copies_together_and_every_label_in_training(rows, seed):
    inputs, labels = zip(*rows, strict=True)
    held, parts = hold_out(inputs, labels, 0.2, seed), folds(inputs, labels, 5, seed)
    assert {labels[i] for i in range(len(rows)) if i not in held} == set(labels)
    assert sorted(row for part in parts for row in part) == list(range(len(rows)))
    for part in (held, *parts):
        others = {text_key(inputs[i]) for i in range(len(rows)) if i not in part}
        assert not others & {text_key(inputs[i]) for i in part}


def test_a_file_sorted_by_label_is_split_fairly():
    labels = ["a"] * 300 + ["b"] * 100 + ["c"]
    held = hold_out([Input(str(i)) for i in range(len(labels))], labels, 0.1, seed=0)
    assert Counter(labels[i] for i in held) == {"a": 30, "b": 10}
