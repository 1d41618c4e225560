"""`predict` and `embed` read a table by the keywords that `evaluate` takes."""

import numpy as np
import pandas as pd
import pytest
import tiny

import zhima
from zhima.errors import DataError, SettingsError

FRAME = pd.DataFrame(
    {"text": ["stripe herd", "grass gallop"], "subject": ["cider", "tree"], "body": ["peel", "fruit"]}
)


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    return zhima.train(tiny.rows(16), tmp_path_factory.mktemp("columns") / "model", model=bert, epochs=0)


def test_every_kind_of_table_takes_them(model, tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False, encoding="utf-16")
    expected = model.predict(["cider peel", "tree fruit"], top_k=2)
    assert expected != model.predict(FRAME, top_k=2)
    for rows in (FRAME, FRAME.to_dict("records"), path, str(path)):
        assert model.predict(rows, text_column=["subject", "body"], encoding="utf-16", top_k=2) == expected
    assert model.predict(FRAME.iloc[0].to_dict(), text_column="body") == model.predict("peel")
    assert model.predict("rows.csv", text_column=None) == model.predict(["rows.csv"])


def test_one_set_of_keywords_serves_evaluate_and_predict(model):
    frame, columns = FRAME.assign(truth=["apple", "zebra"]), {"text_column": "body", "label_column": "truth"}
    said = [result.label for result in model.predict(frame, **columns)]
    assert model.evaluate(frame, **columns).accuracy == np.mean(frame.truth == said)


def test_embed_takes_them(model):
    pairs = [{"text": "cider", "text_pair": "peel"}, {"text": "tree", "text_pair": "fruit"}]
    assert np.array_equal(model.embed(FRAME, text_column="subject", pair_column="body"), model.embed(pairs))


def test_mistakes(model):
    for method in (model.predict, model.embed):
        with pytest.raises(DataError, match=r"no column 'topic'.*text_column="):
            method(FRAME, text_column="topic")
        with pytest.raises(SettingsError, match="no setting 'text_col'"):
            method(FRAME, text_col="body")
