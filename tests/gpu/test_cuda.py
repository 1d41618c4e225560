"""Small random models on a real GPU, against the CPU. `make test-gpu` runs these."""

import os

import corpora
import numpy as np
import published
import pytest
import task_data
import tiny
import torch
from parity import assert_close, random_sequences
from resuming import interrupt_at

import zhima
from zhima.checkpoints.opening import open_checkpoint
from zhima.errors import Interrupted
from zhima.nn import Batch

DEVICE = os.environ.get("ZHIMA_TEST_DEVICE", "cuda")  # "cpu" tries the tests themselves
TEXTS = ["two twin", "good", "the herd is here " * 20]


def assert_as_on_the_cpu(folder, ask):
    there, here = (task_data.numbers(ask(zhima.load(folder, device=x))) for x in (DEVICE, "cpu"))
    np.testing.assert_allclose(there, here, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", tiny.BACKBONES)
def test_every_backbone_trains_and_predicts(kind, folder_of, tmp_path):
    zhima.train(tiny.rows(24), tmp_path, model=folder_of(kind), steps=2, keep="last", device=DEVICE)
    assert_as_on_the_cpu(tmp_path, lambda model: [model.predict(TEXTS), model.embed(TEXTS).tolist()])
    rounded, exact = (zhima.load(tmp_path, device=DEVICE, precision=x).embed(TEXTS) for x in ("bf16", "fp32"))
    assert np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("mixed", [False, True], ids=["fp32", "bf16"])
@pytest.mark.parametrize("kind", [kind for kind in tiny.BACKBONES if kind != "elmo"])
def test_states_and_gradients_are_the_cpus(kind, mixed, folder_of):
    """In bf16 this goes through the kernel that needs no padding."""
    ids, found = random_sequences([3, 17, 1, 40], len(tiny.VOCABULARY))[0], []
    for device, in_bf16 in ((DEVICE, mixed), ("cpu", False)):
        backbone = open_checkpoint(folder_of(kind)).network.backbone.to(device)
        with torch.autocast(device, torch.bfloat16, in_bf16):
            states = backbone(Batch.of(ids, device=device)).float()
        states.backward(torch.randn(states.shape, generator=torch.Generator().manual_seed(0)).to(device))
        found.append((states.cpu(), backbone.words.weight.grad.cpu()))
    for there, here in zip(*found, strict=True):
        assert_close(there, here, 0.15 if mixed else 1e-3)


@pytest.mark.parametrize("task", [*task_data.HEAD_TASKS, "translate"])
def test_every_task_trains_and_predicts(task, bert, tmp_path):
    rows, start = task_data.rows(task, 24), {"size": "tiny"} if task == "translate" else {"model": bert}
    zhima.train(rows, tmp_path, task=task, steps=2, device=DEVICE, **start)
    assert_as_on_the_cpu(
        tmp_path, lambda model: model.predict(["eins zwei"] if task == "translate" else rows[:3])
    )


@pytest.mark.parametrize("recipe", corpora.NAMES)
def test_every_recipe_pretrains_and_resumes(recipe, corpus, tmp_path, monkeypatch):
    settings = corpora.small(recipe, steps=2, resume=True, device=DEVICE)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 1)
        zhima.pretrain(corpus, tmp_path, **settings)
    zhima.pretrain(corpus, tmp_path, **settings)
    record = corpora.record(tmp_path)
    assert record["steps"] == 2 and np.isfinite(record["dev_loss"])


@pytest.mark.parametrize("beams", [1, 3])
def test_decoders_write_what_they_do_on_the_cpu(beams, folder_of, tmp_path):
    there, here = (zhima.load(folder_of("gpt2"), device=x) for x in (DEVICE, "cpu"))
    assert there.generate(TEXTS[:2], beams=beams) == here.generate(TEXTS[:2], beams=beams)
    for kind in published.KINDS:
        (tmp_path / kind).mkdir()
        published.save(kind, tmp_path / kind)
        there, here = (zhima.load(tmp_path / kind, device=x) for x in (DEVICE, "cpu"))
        assert there.predict(TEXTS[:2], beams=beams) == here.predict(TEXTS[:2], beams=beams)
