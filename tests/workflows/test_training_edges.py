"""Degenerate and very large inputs to `zhima train`, and runs that began under other defaults."""

import signal

import corpora
import pytest
import tiny
import torch

import zhima
from zhima.errors import DataError, Interrupted
from zhima.trainer.settings import read_config
from zhima.workflows.train import defaults, encoders, few_labels, frozen

NAMES = ["apple", "zebra"]


def training(model):
    return model._manifest.training


def texts(count):
    return [{"text": row["text"]} for row in tiny.rows(count, topics=NAMES)]


@pytest.mark.parametrize(("count", "use"), [(20, False), (1, True)])
def test_names_need_no_texts_beside_them(tmp_path, count, use):
    model = zhima.train(texts(count), tmp_path / "m", model=tiny.MINILM, labels=NAMES, use_unlabelled=use)
    results = model.predict(["a sweet fruit", "a striped animal"])
    assert [x.label for x in results] == NAMES and all(x.score < 1 for x in results)


def test_the_labelled_rows_may_all_have_one_of_the_names(bert, tmp_path):
    model = zhima.train(tiny.rows(12, topics=NAMES[:1]), tmp_path / "m", model=bert, labels=NAMES)
    assert model.labels == NAMES and training(model)["gains"]["names"]["used"]


def test_one_text_is_too_few_to_choose_an_encoder_by(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "RIVALS", {tiny.MINILM: str(bert)})
    with pytest.raises(DataError, match="too few different texts"):
        zhima.train([{"text": "the same", "label": NAMES[i % 2]} for i in range(12)], tmp_path / "m")


def test_a_dev_label_that_the_model_lacks_is_never_right(bert, tmp_path, monkeypatch):
    seen, share_right = [], few_labels.share_right

    def spy(logits, y, exclusive):
        seen.append(share_right(torch.eye(2)[0].expand_as(logits), y, exclusive))
        return share_right(logits, y, exclusive)

    monkeypatch.setattr(few_labels, "share_right", spy)
    dev = tiny.rows(8, seed=1, telling=7)
    zhima.train(tiny.rows(20, topics=NAMES), tmp_path / "m", model=bert, dev=dev, labels=NAMES, epochs=0)
    assert set(seen) == {0.25}  # of always saying the first label


def test_no_table_of_rows_by_labels_is_made_if_it_would_not_fit(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen, "_MOST_DENSE", 100)
    monkeypatch.setattr(encoders, "_MOST_LOGITS", 100)
    monkeypatch.setattr(encoders, "open_checkpoint", None)
    monkeypatch.setattr(frozen, "one_hot", None)
    model = zhima.train(tiny.rows(40), tmp_path / "m")
    assert training(model)["gains"] == {} and training(model)["accuracy"] > 0.5


def test_a_run_with_class_weights_resumes_from_before_names_were_tried(bert, tmp_path):
    how = {"model": bert, "steps": 4, "class_weights": True}

    def interrupt(record):
        if record["step"] == 1:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted):
        zhima.train(tiny.rows(40), tmp_path / "m", callback=interrupt, **how)
    (path,) = tmp_path.rglob("run.toml")
    path.write_text("".join(x for x in path.read_text().splitlines(True) if not x.startswith("use_")))
    assert training(zhima.train(tiny.rows(40), tmp_path / "m", resume=True, **how))["steps"] == 4


def test_a_small_models_long_run_keeps_to_the_budgets(corpus, tmp_path, monkeypatch):
    zhima.pretrain(corpus, base := tmp_path / "base", **corpora.small("bert", steps=0))
    timed = zhima.train(tiny.rows(20), tmp_path / "timed", model=base, minutes=60)
    assert training(timed)["steps"] == 40
    monkeypatch.setattr(defaults, "_CPU_OPERATIONS", 1)
    zhima.train(tiny.rows(20), tmp_path / "costly", model=base, device="cpu")
    assert read_config(tmp_path / "costly.run/run.toml")["epochs"] == 1
