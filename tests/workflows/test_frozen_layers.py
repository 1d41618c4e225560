"""Fine-tuning the upper layers alone, from remembered states."""

import pytest
import tiny
import torch
from resuming import interrupt_at, outcome

import zhima
from zhima.errors import Interrupted, SettingsError
from zhima.nn.blocks import FeedForward
from zhima.objectives import frozen_layers
from zhima.objectives.head import HeadObjective

HOW = {"frozen_layers": 1, "epochs": 3, "batch_size": 8, "keep": "last", "precision": "fp32"}
ROWS = [*tiny.rows(23), {"text": " ".join(tiny.WORDS * 5), "label": "zebra"}]


@pytest.mark.parametrize("kind", ["bert", "gpt2", "xlnet", "mpnet", "modernbert"])
def test_remembered_states_give_what_computing_them_again_does(folder_of, tmp_path, monkeypatch, kind):
    how = HOW | {"model": folder_of(kind), "micro_batch_tokens": 70, "optimizer.eps": 1e-3, "lr": 0.01}
    once = zhima.train(ROWS, tmp_path / "once", **how).backbone
    monkeypatch.setattr(frozen_layers, "_MAX_CACHE_BYTES", 0)
    again = zhima.train(ROWS, tmp_path / "again", **how).backbone
    torch.testing.assert_close(once.state_dict(), again.state_dict(), atol=1e-4, rtol=0)
    before = zhima.load(folder_of(kind)).backbone.state_dict()
    changed = {
        name for name, x in once.state_dict().items() if not x[: len(before[name])].equal(before[name])
    }
    assert changed and all(name.startswith("blocks.1.") for name in changed)


def test_a_step_runs_no_frozen_layer(bert, tmp_path, monkeypatch):
    trained, forward = set(), FeedForward.forward

    def watched(self, x):
        if torch.is_grad_enabled():
            trained.add(self)
        return forward(self, x)

    monkeypatch.setattr(FeedForward, "forward", watched)
    zhima.train(ROWS, tmp_path / "m", model=bert, **HOW)
    assert len(trained) == 1


def test_it_resumes_with_the_same_bits(bert, tmp_path, monkeypatch):
    zhima.train(ROWS, tmp_path / "whole", model=bert, **HOW)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 5, HeadObjective)
        zhima.train(ROWS, tmp_path / "part", model=bert, **HOW)
    zhima.train(ROWS, tmp_path / "part", model=bert, resume=True, **HOW)
    assert outcome(tmp_path / "part") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(("kind", "depth"), [("bert", 2), ("albert", 1), ("elmo", 1)])
def test_layers_that_cannot_be_frozen_are_refused(folder_of, tmp_path, kind, depth):
    with pytest.raises(SettingsError, match="frozen_layers"):
        zhima.train(ROWS, tmp_path / "m", model=folder_of(kind), frozen_layers=depth)
