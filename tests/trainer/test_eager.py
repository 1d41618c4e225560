import pytest
import torch

from zhima.trainer.eager import eager


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.Adagrad, torch.optim.LBFGS])
def test_an_eager_optimiser_takes_torchs_own_steps(kind):
    def fitted(kind):
        x = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
        optimizer = kind([x], lr=0.1)

        def loss():
            optimizer.zero_grad()
            (value := (x - 3).pow(4).sum()).backward()
            return value.detach()

        for _ in range(3):
            optimizer.step(loss)
            optimizer.load_state_dict(optimizer.state_dict())
        return x

    assert torch.equal(fitted(eager(kind)), fitted(kind))
