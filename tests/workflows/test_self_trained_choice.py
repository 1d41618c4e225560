"""When a self-trained head is preferred to the plain one."""

from types import SimpleNamespace

import pytest
import torch

from zhima.workflows.selection.candidates import select


@pytest.mark.parametrize(("more_mistakes", "is_kept"), [(0, True), (1, True), (3, False), (9, False)])
def test_self_training_is_kept_unless_the_labelled_rows_show_it_worse(more_mistakes, is_kept):
    def candidate(mistakes, self_trained):
        errors = (torch.arange(60) < mistakes).float()
        return SimpleNamespace(errors=errors, cost=1, self_trained=self_trained)

    plain, taught = candidate(4, False), candidate(4 + more_mistakes, True)
    assert (select([plain, taught]) is taught) == is_kept
