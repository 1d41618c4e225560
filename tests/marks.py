"""Sharing a test's cases between `make test` and `make test-slow`."""

import pytest


def slow_except(cases, *quick):
    """Mark as slow each of the `cases` that is not among the `quick` ones."""
    assert set(quick) <= set(cases)
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]
