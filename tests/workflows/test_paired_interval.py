"""The interval of `compare`'s gain holds the truth, even where two models seldom differ."""

import numpy as np
import pytest

from zhima.workflows.downstream import paired_interval


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("rows", [8, 20, 200])
@pytest.mark.parametrize(("wins", "losses"), [(0.05, 0.0), (0.1, 0.05), (0.4, 0.1)])
def test_it_covers_the_truth(wins, losses, rows, copies):
    draws = np.random.default_rng(0).choice(
        [1.0, -1.0, 0.0], (500, rows), p=[wins, losses, 1 - wins - losses]
    )
    groups = np.arange(rows).repeat(copies)
    low, high = np.transpose([paired_interval(x.repeat(copies), groups) for x in draws])
    assert np.mean((low <= wins - losses) & (wins - losses <= high)) >= 0.92


def test_agreeing_on_a_few_rows_proves_little_and_on_many_much():
    few, many = (paired_interval(np.zeros(rows), np.arange(rows)) for rows in (8, 1000))
    assert few[0] < -0.2 and few[1] > 0.2
    assert -0.005 < many[0] < 0 < many[1] < 0.005
