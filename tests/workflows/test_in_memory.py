"""Fitting in memory, for every task with a head, and the bounds of what stays between fits."""

import shutil

import numpy as np
import pytest
import tiny
import torch
from task_data import HEAD_TASKS, numbers, rows

import zhima
from zhima.errors import SettingsError
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_labelled
from zhima.workflows.in_memory import fit
from zhima.workflows.selection import shared_models
from zhima.workflows.selection.vector_cache import VectorMemory
from zhima.workflows.train.settings import Settings

CPU = torch.device("cpu")
DATA = read_labelled(tiny.rows(8), Reading())


def backbone_of(model):
    return fit(DATA, Settings(model=str(model)), CPU)[0].encoder.backbone


@pytest.mark.parametrize("task", HEAD_TASKS)
def test_each_task_gets_the_head_that_train_fits(bert, task, tmp_path):
    data, new = (read_labelled(rows(task, 30, seed), Reading(task=task)) for seed in (0, 1))
    predictor, outcome, _ = fit(data, Settings(model=str(bert)), CPU)
    model = zhima.train(rows(task, 30), tmp_path / "model", task=task, model=bert, epochs=0)
    ours, theirs = predictor.predict(new.inputs), model.predict(new.inputs)
    assert outcome.winner.by_fold and predictor.encoder.task.manifest.threshold == model._manifest.threshold
    ours, theirs = ([vars(x) | {"off_topic": None} for x in results] for results in (ours, theirs))
    assert numbers(ours) == pytest.approx(numbers(theirs), rel=1e-4, abs=2e-3)


def test_a_template_can_be_read_again_and_again(bert):
    settings = Settings(model=str(bert), template="{text} is [MASK].")
    first, second = (fit(DATA, settings, CPU)[0] for _ in range(2))
    assert first.encoder.backbone is second.encoder.backbone and first.encoder.head is not second.encoder.head
    assert np.array_equal(first.logits(DATA.inputs), second.logits(DATA.inputs))


def test_copies_of_one_text_get_a_head_with_no_score(bert):
    data = read_labelled([{"text": "good", "label": label} for label in "aab" * 4], Reading())
    predictor, outcome, _ = fit(data, Settings(model=str(bert)), CPU)
    assert not outcome.winner.by_fold and predictor.predict(data.inputs[:1])[0].label == "a"


def test_translation_is_refused():
    with pytest.raises(SettingsError, match="no head"):
        fit(read_labelled(rows("translate", 30), Reading(task="translate")), Settings(), CPU)


def test_a_folder_is_opened_again_once_it_changes(bert, folder_of, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    assert backbone_of(folder) is backbone_of(folder)
    shutil.copytree(folder_of("albert"), folder, dirs_exist_ok=True)
    assert isinstance(backbone_of(folder), zhima.nn.Albert)


def test_only_a_few_models_stay_open(bert, tmp_path):
    first = backbone_of(bert)
    for i in range(shared_models.MOST_OPEN):
        backbone_of(shutil.copytree(bert, tmp_path / str(i)))
    assert backbone_of(bert) is not first


def test_the_vectors_used_longest_ago_go_first():
    memory, vector = VectorMemory(most_bytes=32), np.ones(4, np.float32)
    memory.add("view", {b"a": vector, b"b": vector}, saved=False)
    memory.find("view", [b"a"])
    memory.add("view", {b"c": vector}, saved=True)
    assert memory.find("view", [b"a", b"b", b"c"]).keys() == {b"a", b"c"}
    assert memory.unsaved == {("view", b"a")} and not memory.find("another", [b"a"])
