"""Choosing among candidates, on made-up vectors."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from selecting import Table, accuracy, clusters, compared

from zhima.tasks.abstention import coverage_curve, pooled_curve, threshold_for
from zhima.text.inputs import Input
from zhima.workflows.selection.self_training import on_topic
from zhima.workflows.train.suspects import is_suspect

TEST = list(range(400, 600))
NAMED = {"names": [Input("any")]}


def test_a_dearer_view_wins_only_if_it_is_clearly_better():
    x, y = clusters(0)
    cheap = Table(x, 6)
    same, better = Table(x + 1e-3 * torch.randn_like(x), 6, cost=2), Table(clusters(0, noise=1)[0], 6, cost=3)
    assert compared([cheap, same], y, range(120)).winner.encoder is cheap
    assert compared([cheap, same, better], y, range(120)).winner.encoder is better


def test_only_the_winner_reads_the_rows_that_the_comparison_cannot_afford():
    x, y = clusters(0, noise=1)
    good, poor = Table(x, 6), Table(torch.randn_like(x), 6, cost=2)
    outcome = compared([good, poor], y, range(400), range(400, 600), budget=3000)
    assert (good.rows_read, poor.rows_read) == (120 + 400 + 200, 120)
    assert len(outcome.winner.errors) == 400


@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_rows_pay_where_labels_follow_clusters(seed):
    x, y = clusters(seed)
    plain, taught = (compared([Table(x, 6)], y, range(18), more) for more in ((), range(18, 400)))
    assert accuracy(taught, y, TEST) > accuracy(plain, y, TEST) + 0.02


@pytest.mark.parametrize("seed", range(3))
def test_unlabelled_rows_are_dropped_where_labels_cut_across_clusters(seed):
    x = clusters(seed, noise=0.5, rows=1400)[0]
    direction = torch.linalg.svd(torch.stack([x[i::6].mean(0) for i in range(6)])).Vh[-1]
    y, test = (x @ direction > 0).long(), list(range(1000, 1400))
    plain, taught = (compared([Table(x, 2)], y, range(100), more) for more in ((), range(100, 1000)))
    assert accuracy(taught, y, test) > accuracy(plain, y, test) - 0.01


def gain_on_a_skewed_file(seed):
    x, y = clusters(seed, classes=10, rows=1000, noise=1.0)
    y, test = (y - 6).clamp(min=0), list(range(700, 1000))  # seven clusters are one class
    known = torch.cat([torch.where(y == label)[0][:7] for label in range(4)]).tolist()
    plain, taught = (compared([Table(x, 4)], y, known, more) for more in ((), range(100, 700)))
    return accuracy(taught, y, test) - accuracy(plain, y, test)


def test_even_labels_do_not_even_out_a_skewed_file():
    gains = [gain_on_a_skewed_file(seed) for seed in range(3)]
    assert min(gains) >= 0 and np.mean(gains) > 0.01  # a gain is 0 where the plain head is kept


def test_a_view_that_is_not_saved_teaches_the_one_that_is():
    (x, y), second = clusters(0, noise=3, rows=1200), clusters(1, noise=1, rows=1200)[0]
    names, test = torch.stack([second[i::6].mean(0) for i in range(6)]), list(range(900, 1200))
    student, teacher = Table(x, 6, names=torch.randn(6, 48)), Table(second, 6, cost=2, names=names)
    alone, taught = (compared(views, y, [], range(900), **NAMED) for views in ([student], [student, teacher]))
    assert taught.winner.encoder is student and accuracy(taught, y, test) > accuracy(alone, y, test) + 0.3


def test_names_that_mislead_are_left_out_and_good_ones_help():
    x, y = clusters(0, noise=2)
    centres = torch.stack([x[i::6].mean(0) for i in range(6)])
    good, wrong = (
        compared([Table(x, 6, names=v)], y, range(18), **NAMED) for v in (centres, centres.roll(1, 0))
    )
    plain = accuracy(compared([Table(x, 6)], y, range(18)), y, TEST)
    assert accuracy(good, y, TEST) > plain + 0.05 and "without" not in good.winner.name
    assert accuracy(wrong, y, TEST) > plain - 0.03 and "without" in wrong.winner.name


def test_a_folds_labels_do_not_reach_its_scores():
    x, y = clusters(0)
    first = compared([Table(x, 6)], y, range(30), range(30, 200))
    table, fold = first.table, first.table.folds.of_row == 0
    before = table.plain(3.0)
    table.targets.y[fold] = table.targets.y[fold].roll(1)
    after = table.plain(3.0)
    assert before.by_fold[0].equal(after.by_fold[0]) and not before.by_fold[1].equal(after.by_fold[1])


def test_rows_off_topic_are_left_out():
    x = clusters(0, noise=0.7)[0]
    assert on_topic(x[:48], x[48:]).sum() > 500 and on_topic(x[:48], clusters(1, noise=0.7)[0]).sum() < 30


def test_many_candidates_do_not_flatter_the_score_of_coin_flips():
    naive, nested, promised = [], [], 0
    for seed in range(16):
        torch.manual_seed(seed)
        y = torch.arange(40) % 2
        outcome = compared([Table(torch.randn(40, 8), 2) for _ in range(8)], y, range(40))
        naive.append(float((outcome.winner.logits.argmax(1) == y).float().mean()))
        right = outcome.nested.argmax(1) == y
        nested.append(float(right.float().mean()))
        curve = coverage_curve(outcome.nested.softmax(1).amax(1).tolist(), right.tolist())
        promised += min(point["bound"] for point in curve) < 0.45
    assert np.mean(naive) > 0.58 and np.mean(nested) < 0.55 and promised <= 2


def test_every_out_of_fold_answer_makes_thresholds_bolder_and_the_promise_holds():
    rng, broken, answered = np.random.default_rng(0), 0, []

    def answers(count):
        scores = rng.uniform(0.8, 1, count)  # each is the chance of being right
        return list(zip(scores.tolist(), (rng.random(count) < scores).tolist(), strict=True))

    for _ in range(150):
        own = answers(300)
        pooled = threshold_for(pooled_curve(own, answers(2700)), 0.09)
        alone = [x["threshold"] for x in coverage_curve(*zip(*own, strict=True)) if x["bound"] <= 0.09]
        broken += (1 - pooled) / 2 > 0.09
        answered.append([(1 - threshold) / 0.2 for threshold in (pooled, min(alone, default=1))])
    assert broken <= 15 and np.mean(answered, 0) @ [1, -1] > 0.15


@pytest.mark.parametrize(("classes", "noise"), [(2, 3.5), (6, 2.0), (20, 1.5)])
def test_few_right_labels_are_listed_and_most_flipped_ones_are(classes, noise):
    x, y = clusters(0, classes, rows=800, noise=noise)

    def listed(y):
        return is_suspect(compared([Table(x, classes)], y, range(800)).winner.logits, y).float()

    flipped = torch.randperm(800)[:40]
    wrong = y.index_add(0, flipped, torch.randint(1, classes, (40,))) % classes
    assert listed(y).mean() < 0.05 and listed(wrong)[flipped].mean() > 0.5


def test_few_right_sets_of_labels_are_listed():
    torch.manual_seed(0)
    logits = 3 * torch.randn(2000, 8) - 4
    y = torch.bernoulli(logits.sigmoid())
    surest = F.one_hot(logits.argmin(1), 8)
    assert is_suspect(logits, y).float().mean() < 0.05 and is_suspect(logits, y + surest).float().mean() > 0.8


def test_an_outsider_plays_no_part_unless_it_is_surely_better():
    x, y = clusters(0, noise=2)
    for noise, wins in ((1.9, False), (1, True)):
        outsider = Table(clusters(0, noise=noise)[0] + 0.02 * torch.randn_like(x), 6, cost=2)
        outsider.view = outsider.view.model_copy(update={"outsider": True})
        outcome = compared([Table(x, 6), outsider], y, range(30), range(30, 100))
        assert (outcome.winner.encoder is outsider) == wins == (outsider.rows_read > 30)
