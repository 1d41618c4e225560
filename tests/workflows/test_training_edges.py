"""Degenerate and very large inputs to `zhima train`, and runs that began under other defaults."""

import corpora
import pytest
import tiny
from selecting import default_views, tried

import zhima
from zhima.errors import DataError
from zhima.trainer.settings import read_config
from zhima.workflows.selection import budget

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
    assert model.labels == NAMES and "without" not in tried(tmp_path / "m")


def test_one_text_is_too_few_to_choose_an_encoder_by(bert, tmp_path, monkeypatch):
    default_views(monkeypatch, bert, bert)
    with pytest.raises(DataError, match="too few different texts"):
        zhima.train([{"text": "the same", "label": NAMES[i % 2]} for i in range(12)], tmp_path / "m")


def test_a_small_models_long_run_keeps_to_the_budgets(corpus, tmp_path, monkeypatch):
    zhima.pretrain(corpus, base := tmp_path / "base", **corpora.small("bert", steps=0))
    timed = zhima.train(tiny.rows(20), tmp_path / "timed", model=base, minutes=60)
    assert training(timed)["steps"] == 40
    monkeypatch.setattr(budget, "_USUAL_SECONDS", 1e-9)
    zhima.train(tiny.rows(20), tmp_path / "costly", model=base, device="cpu")
    assert read_config(tmp_path / "costly.run/run.toml")["epochs"] == 1
