import pytest
import torch

from zhima.nn.layout import Batch
from zhima.objectives.adversarial import fgm_perturbation


@pytest.mark.parametrize("scale", [1.0, 1e-12, 1e-24, 1e-40, 0.0])
def test_a_move_is_never_longer_than_asked_however_small_the_gradient(scale):
    torch.manual_seed(0)
    words, batch = torch.nn.Embedding(9, 16), Batch.of([[1, 2, 3], [4, 5]])
    move = fgm_perturbation(words, batch, scale * torch.randn(5, 16), 0.15)
    for by, vectors in zip(move.split([3, 2]), words(batch.ids).detach().split([3, 2]), strict=True):
        share = float(by.norm() / vectors.norm())
        assert share == pytest.approx(0.15) if scale >= 1e-12 else share < 0.15
