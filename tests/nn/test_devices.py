"""Whole runs on fake CUDA and MPS tensors. They check where tensors are, and say nothing of real kernels."""

import corpora
import numpy as np
import pytest
import task_data
import tiny
import torch
from fake_devices import fake_device
from resuming import interrupt_at
from selecting import tried

import zhima
from zhima.errors import Interrupted
from zhima.nn.devices import choose_device


@pytest.fixture(params=["cuda", "mps"])
def device(request):
    return request.param


def assert_as_on_the_cpu(folder, device, ask):
    with fake_device(device) as fake:
        there = ask(zhima.load(folder, device=device))
    assert "linear" in fake.calls
    here = ask(zhima.load(folder, device="cpu"))
    np.testing.assert_allclose(task_data.numbers(there), task_data.numbers(here), rtol=1e-3, atol=1e-4)
    return there, here


def trained_on(device, train, *arguments, **settings):
    with fake_device(device) as fake:
        train(*arguments, steps=1, device=device, **settings)
    assert {"backward", "_fused_adamw_"} <= fake.calls


@pytest.mark.parametrize("kind", tiny.BACKBONES)
def test_every_backbone_trains_and_predicts(kind, device, folder_of, tmp_path):
    trained_on(device, zhima.train, tiny.rows(24), tmp_path, model=folder_of(kind))
    texts = ["two twin", "the herd is here " * 20]
    assert_as_on_the_cpu(tmp_path, device, lambda model: [model.predict(texts), model.embed(texts).tolist()])


# MPS refuses all that CUDA does, and more.
@pytest.mark.parametrize("task", task_data.HEAD_TASKS)
def test_every_task_trains_and_predicts(task, bert, tmp_path):
    rows = task_data.rows(task, 24)
    trained_on("mps", zhima.train, rows, tmp_path, model=bert, task=task)
    assert_as_on_the_cpu(tmp_path, "mps", lambda model: model.predict(rows[:3]))


def test_a_translator_trains_and_translates(tmp_path):
    trained_on("mps", zhima.train, task_data.rows("translate", 24), tmp_path, task="translate", size="tiny")
    assert_as_on_the_cpu(tmp_path, "mps", lambda model: model.predict(["eins zwei"]))


@pytest.mark.parametrize("recipe", corpora.NAMES)
def test_every_recipe_pretrains(recipe, corpus, tmp_path):
    trained_on("mps", zhima.pretrain, corpus, tmp_path, **corpora.small(recipe))


@pytest.mark.parametrize("optimizer", ["adamw", "lamb", "adagrad"])
def test_every_optimiser_resumes(optimizer, corpus, tmp_path, monkeypatch):
    settings = corpora.small("xlnet", steps=2, optimizer={"kind": optimizer}, resume=True, device="mps")
    with fake_device("mps"):
        with monkeypatch.context() as patch, pytest.raises(Interrupted):
            interrupt_at(patch, 1)
            zhima.pretrain(corpus, tmp_path, **settings)
        zhima.pretrain(corpus, tmp_path, **settings)
    assert corpora.record(tmp_path)["steps"] == 2


def test_names_and_unlabelled_rows_are_learned(bert, tmp_path):
    texts = [{"text": row["text"]} for row in tiny.rows(30, seed=5)]
    named, more = tmp_path / "named", tmp_path / "more"
    with fake_device("mps"):
        zhima.train(texts, named, model=bert, labels=tiny.TOPICS, device="mps")
    trained_on("mps", zhima.train, tiny.rows(24), more, model=named, unlabelled=texts, second_encoder=bert)
    assert "unlabelled" in tried(more)


def test_a_student_is_distilled(bert, tmp_path):
    zhima.train(tiny.rows(24), tmp_path / "teacher", model=bert, epochs=0)
    trained_on("mps", zhima.compress, tmp_path / "teacher", tiny.rows(24), tmp_path / "student")


def test_language_models_fill_masks_and_write(bert, folder_of):
    assert_as_on_the_cpu(bert, "mps", lambda model: model.fill_mask("the [MASK] is here"))
    there, here = assert_as_on_the_cpu(folder_of("gpt2"), "mps", lambda model: model.generate("the herd"))
    assert there == here


@pytest.mark.parametrize(
    ("mistake", "refusal"),
    [
        (lambda x: x + torch.ones(2), "both"),
        (lambda x: torch.ones(2)[x.long()], "both"),
        (lambda x: x.detach().numpy(), "array"),
        (lambda x: x.double(), "float64"),
        (lambda x: torch.nn.utils.get_total_norm([x], foreach=True), "can't use the foreach API on mps"),
    ],
)
def test_the_fake_refuses_what_mps_does(mistake, refusal):
    with fake_device("mps"), pytest.raises((RuntimeError, TypeError), match=refusal):
        mistake(torch.ones(2, device="mps"))


def test_a_mac_defaults_to_its_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with fake_device("mps"):
        assert [choose_device(name).type for name in (None, "auto", "mps")] == ["cpu", "cpu", "mps"]
