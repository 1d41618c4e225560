"""The one linear head, against scikit-learn and against autograd."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from selecting import clusters
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss

from zhima.objectives.losses import loss_for
from zhima.tasks.task import HeadInput, TrainingExample
from zhima.workflows.selection.linear_head import LinearHead, Scaler
from zhima.workflows.selection.targets import Targets


def targets_of(loss, values):
    return Targets.of(
        loss, [[TrainingExample([HeadInput([])], np.array([x]))] for x in values], range(len(values))
    )


def features(seed=0, **how):
    x, y = clusters(seed, rows=120, **how)
    return Scaler.of(x, x[:0]).features(x), y


@pytest.mark.parametrize("balanced", [False, True])
def test_classes_are_scikit_learns(balanced):
    x, y = features()
    y = y.clamp(max=2)
    head = LinearHead(torch.zeros(3, x.shape[1]), 10.0, balanced=balanced)
    ours = (x @ head.fit([(x, targets_of("cross_entropy", y.tolist()))]).T).softmax(1)
    for strength, agrees in ((10, True), (3, False)):
        weights = "balanced" if balanced else None
        theirs = LogisticRegression(C=strength, fit_intercept=False, class_weight=weights, tol=1e-8).fit(x, y)
        assert np.allclose(ours, theirs.predict_proba(x), atol=5e-3) == agrees


def test_soft_targets_are_rows_with_weights():
    x, y = features(classes=3)
    p = torch.rand(60, 3).softmax(1)
    parts = [
        (x[:60], targets_of("cross_entropy", y[:60].tolist())),
        (x[60:], Targets.soft("cross_entropy", p, 0.3)),
    ]
    ours = (x @ LinearHead(torch.zeros(3, x.shape[1]), 3.0).fit(parts).T).softmax(1)
    rows, labels = torch.cat([x[:60], x[60:].repeat_interleave(3, 0)]), [*y[:60].tolist(), *[0, 1, 2] * 60]
    weights = torch.cat([torch.ones(60), 0.3 * p.flatten()])
    theirs = LogisticRegression(C=3, fit_intercept=False, tol=1e-8).fit(rows, labels, weights)
    np.testing.assert_allclose(ours, theirs.predict_proba(x), atol=5e-3)


def test_values_are_a_ridge_regression_towards_the_prior():
    x, _ = features()
    y, prior = torch.randn(120, 1), torch.randn(1, x.shape[1])
    ours = LinearHead(prior, 2.0).fit([(x, targets_of("squared_error", y.numpy()))])
    theirs = Ridge(alpha=0.5, fit_intercept=False).fit(x, y - x @ prior.T).coef_
    np.testing.assert_allclose(ours - prior, theirs.reshape(1, -1), atol=1e-2)


@pytest.mark.parametrize(
    ("loss", "by_token", "values", "vectors", "factor"),
    [
        ("cross_entropy", False, [[2], [0]], [1, 1], 1),
        ("cross_entropy", True, [[2, -1, 0], [1, 1]], [3, 2], 1),
        ("binary_cross_entropy", False, [[[1.0, 0.0, 1.0]], [[0.0, 0.0, 0.0]]], [1, 1], 1),
        ("squared_error", False, [[[0.5, 1.0, -2.0]], [[0.0, 3.0, 1.0]]], [1, 1], 1 / 2),
        ("pointer", True, [[[3, 0, 1]], [[1, 1, 0]]], [4, 2], 3),
    ],
)
def test_each_loss_and_its_gradient_are_those_of_fine_tuning(loss, by_token, values, vectors, factor):
    torch.manual_seed(0)
    arrays = (torch.tensor(x).numpy() for x in values)
    own = [TrainingExample([HeadInput([], np.arange(n))], x) for x, n in zip(arrays, vectors, strict=True)]
    logits = torch.randn(sum(vectors), 3, requires_grad=True)
    expected = factor * loss_for(SimpleNamespace(loss=loss, by_token=by_token), own, torch.device("cpu"))(
        logits
    )
    found = Targets.of(loss, [[x] for x in own], [0, 1]).loss_and_gradient(logits.detach())
    torch.testing.assert_close(found, (expected.detach(), torch.autograd.grad(expected, logits)[0]))


def test_the_measure_is_the_brier_score():
    torch.manual_seed(0)
    logits, y = torch.randn(50, 4), torch.randint(4, (50,))
    ours = targets_of("cross_entropy", y.tolist()).errors(logits).mean()
    each = (brier_score_loss(y == label, logits.softmax(1)[:, label]) for label in range(4))
    assert float(ours) == pytest.approx(sum(each))


def test_a_head_fitted_in_blocks_is_the_same(monkeypatch):
    x, y = features()
    head, parts = LinearHead(torch.zeros(6, x.shape[1])), [(x, targets_of("cross_entropy", y.tolist()))]
    whole = head.fit(parts)
    monkeypatch.setattr("zhima.workflows.selection.targets._LOGITS_AT_ONCE", 60)
    torch.testing.assert_close(head.fit(parts), whole, atol=0.02, rtol=0)


@pytest.mark.parametrize("standardise", [False, True])
def test_scaling_folds_into_the_layer(standardise):
    torch.manual_seed(0)
    x = 5 + torch.randn(30, 8) * torch.arange(1, 9)
    scaler = Scaler.of(x, torch.randn(1, 8), standardise=standardise)
    weights = torch.randn(3, 10)
    layer = scaler.to_layer(weights)
    torch.testing.assert_close(F.linear(x, *layer), scaler.features(x) @ weights.T, atol=1e-4, rtol=0)
    torch.testing.assert_close(scaler.to_layer(scaler.from_layer(*layer)), layer, atol=1e-5, rtol=0)


def test_a_class_with_no_rows_keeps_its_prior():
    x, y = features(classes=2)
    prior = torch.randn(3, x.shape[1])
    weights = LinearHead(prior).fit([(x, targets_of("cross_entropy", y.tolist()))])
    assert weights[2].equal(prior[2]) and not weights[0].equal(prior[0])
