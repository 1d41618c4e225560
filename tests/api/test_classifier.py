"""`zhima.Classifier` in scikit-learn's tools."""

import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter

import joblib
import numpy as np
import pandas as pd
import pytest
import tiny
from scipy.sparse import csr_array
from selecting import default_views
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import zhima
from zhima.checkpoints.checkpoint import Checkpoint
from zhima.workflows.selection import encoder, shared_models
from zhima.workflows.selection.vector_cache import key_of

ROWS = pd.DataFrame(tiny.rows(48))
TEXTS, LABELS = ROWS.text.tolist(), ROWS.label.tolist()
NEW = pd.DataFrame(tiny.rows(24, seed=1))


@pytest.fixture(scope="module")
def fitted(bert):
    return zhima.Classifier(bert).fit(TEXTS, LABELS)


@pytest.fixture
def work(monkeypatch, tmp_path):
    """Starts from nothing, and counts each opening, each fingerprint and each text that a backbone reads."""
    monkeypatch.setenv("ZHIMA_CACHE", str(tmp_path / "cache"))
    shared_models.close_models()
    counts = {"open_checkpoint": Counter(), "fingerprint": Counter(), "piece_vectors": Counter()}

    def count(owner, name, keys):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counts[name].update(keys(*args)) or real(*args))

    count(shared_models, "open_checkpoint", lambda name, _: [name])
    count(Checkpoint, "fingerprint", lambda checkpoint: [checkpoint.name])
    count(encoder, "piece_vectors", lambda net, pieces, _: [(type(net), key_of(x.windows)) for x in pieces])
    return counts


def test_it_is_the_model_that_train_fits(bert, fitted, tmp_path):
    model = zhima.train(ROWS, tmp_path / "model", model=bert, epochs=0)
    theirs = [[result.scores[label] for label in fitted.classes_] for result in model.predict(NEW)]
    np.testing.assert_allclose(fitted.predict_proba(NEW.text), theirs, atol=1e-4)
    assert is_classifier(fitted) and fitted.score(NEW.text, NEW.label) > 0.8


def test_a_grid_over_folds_opens_each_model_and_reads_each_text_once(bert, folder_of, monkeypatch, work):
    default_views(monkeypatch, bert, folder_of("albert"))
    monkeypatch.setattr("zhima.workflows.train.choosing.language_of", lambda _: "en")
    grid = {"C": [1, 10], "use_names": [False]}
    search = GridSearchCV(zhima.Classifier(), grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    search.predict(TEXTS)
    assert search.best_score_ > 0.6 and search.best_params_["C"] == search.best_estimator_.C_
    assert [*work["open_checkpoint"].values(), *work["fingerprint"].values()] == [1] * 4
    assert list(work["piece_vectors"].values()) == [1] * 2 * len(set(TEXTS))


def test_fitting_fills_the_cache_on_disk_and_predicting_does_not(bert, work, tmp_path):
    classifier = zhima.Classifier(bert, C=3, use_names=False).fit(TEXTS, LABELS)
    files = set((tmp_path / "cache").iterdir())
    classifier.predict(NEW.text)
    assert set((tmp_path / "cache").iterdir()) == files
    classifier.fit(NEW.text, NEW.label)
    shared_models.close_models()
    classifier.fit([*TEXTS, *NEW.text], [*LABELS, *NEW.label])
    assert set(work["piece_vectors"].values()) == {1} and work["open_checkpoint"].total() == 2


def test_folds_in_parallel_give_the_same_scores(bert):
    def scores(**more):
        classifier = zhima.Classifier(bert, C=3)
        return cross_val_score(classifier, TEXTS, LABELS, cv=3, scoring="neg_log_loss", **more)

    with joblib.parallel_config("threading"):
        np.testing.assert_allclose(scores(n_jobs=3), scores(), atol=1e-3)


@pytest.mark.slow
def test_folds_in_other_processes(bert):
    ours, theirs = (cross_val_score(zhima.Classifier(bert), TEXTS, LABELS, n_jobs=n) for n in (1, 2))
    assert ours.tolist() == theirs.tolist()


def test_a_later_fit_leaves_an_earlier_one_alone(fitted):
    before = fitted.predict_proba(NEW.text)
    other = clone(fitted)
    with pytest.raises(NotFittedError) as raised:
        other.predict(TEXTS)
    assert isinstance(raised.value, zhima.ZhimaError)
    other.set_params(C=1).fit(TEXTS, LABELS[1:] + LABELS[:1])
    assert other.score(NEW.text, NEW.label) < 0.3
    assert np.array_equal(fitted.predict_proba(NEW.text), before)


@pytest.mark.parametrize(
    "y",
    [
        np.array([10, 2, -1, 0] * 12, np.int16),
        pd.Series([True, False] * 24),
        pd.Series([10, 2, 7, 1] * 11 + [None] * 4, dtype="Int64"),
        [10.0, 2.0, 7.0, 1.0] * 11 + [np.nan] * 4,
        pd.Series(["b", "B", "01", "1"] * 11 + [None] * 4, dtype="category"),
    ],
    ids=["int16", "bool", "nullable", "float", "spellings"],
)
def test_labels_keep_their_type_and_sort_as_scikit_learn_expects(bert, y):
    classifier = zhima.Classifier(bert, C=10).fit(TEXTS, y)
    known = pd.Series(y).dropna().tolist()
    assert classifier.classes_.tolist() == sorted(set(known))
    predicted, chances = classifier.predict(TEXTS), classifier.predict_proba(TEXTS)
    assert type(predicted.tolist()[0]) is type(known[0])
    assert not isinstance(y, np.ndarray) or predicted.dtype == y.dtype
    assert np.array_equal(classifier.classes_[chances.argmax(1)], predicted)
    assert classifier.score(TEXTS, y) == np.mean(predicted[: len(known)] == np.array(known)) > 0.9


def test_rows_with_no_label_are_learned_from(bert):
    y = LABELS[:12] + [None] * 36
    with_them, without = (zhima.Classifier(bert, C=3).fit(TEXTS[:n], y[:n]) for n in (48, 12))
    assert with_them.classes_.tolist() == without.classes_.tolist()
    assert not np.allclose(with_them.predict_proba(NEW.text), without.predict_proba(NEW.text), atol=0.01)
    assert (
        cross_val_score(
            without, TEXTS, y[::-1][:24] + y[:24], cv=KFold(2, shuffle=True, random_state=0)
        ).min()
        > 0.25
    )


def test_the_penalty_and_the_class_weights_take_effect(bert):
    def chances(**params):  # of the rare class, with too few rows for a temperature to undo the penalty
        classifier = zhima.Classifier(bert, use_names=False, **params).fit(TEXTS[:8], [1, 0, 0, 0] * 2)
        return classifier.predict_proba(TEXTS[:8:4])[:, 1].mean()

    assert chances(C=0.1) < chances(C=0.1, class_weight="balanced") < chances(C=100)


def test_every_shape_of_texts_gives_the_same_answer(fitted):
    texts, expected = NEW.text.tolist(), fitted.predict_proba(NEW.text.tolist())
    column = NEW[["text"]].set_axis(["message"], axis=1)
    shapes = np.array(texts), NEW.text[::-1][::-1], NEW, column, column.to_numpy(), NEW.to_dict("records")
    for shape in (*shapes, iter(texts), [[text] for text in texts]):
        assert np.array_equal(fitted.predict_proba(shape), expected)
    assert fitted.predict_proba([]).shape == (0, 4) and fitted.predict([]).shape == (0,)


def test_pipelines_and_named_columns_agree(bert):
    frame = pd.DataFrame({"id": range(48), "body": TEXTS, "note": "good"})
    plain = zhima.Classifier(bert, C=3)
    picked = make_pipeline(ColumnTransformer([("text", "passthrough", ["body"])]), plain)
    ways = (plain, TEXTS), (picked, frame), (clone(plain).set_params(text_column="body"), frame)
    first, *others = (cross_val_predict(*way, LABELS, cv=2, method="predict_proba") for way in ways)
    assert all(np.array_equal(first, other) for other in others)


def test_pairs(bert):
    classifier = zhima.Classifier(bert, C=10, text_column=1, pair_column=2)
    pairs = np.array([["the good", text] for text in TEXTS])
    assert classifier.fit(pairs, LABELS).score(pairs, LABELS) > 0.9


def test_a_trained_model_keeps_only_the_classes_of_y(bert, tmp_path):
    zhima.train(ROWS, tmp_path / "model", model=bert, epochs=0)
    classifier = zhima.Classifier(tmp_path / "model").fit(["stripe herd", "fruit tree"], ["Zebra", "apple"])
    some = NEW[NEW.label.isin(["zebra", "apple"])]
    assert classifier.score(some.text, some.label.replace("zebra", "Zebra")) > 0.9
    assert np.allclose(classifier.predict_proba(NEW.text).sum(1), 1)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_pickle_needs_neither_the_folder_nor_the_cache(folder_of, kind, tmp_path):
    folder = shutil.copytree(folder_of(kind), tmp_path / "base")
    classifier = zhima.Classifier(folder, C=3).fit(TEXTS, LABELS)
    expected = classifier.predict_proba(NEW.text)
    clone(classifier).fit(NEW.text, NEW.label)
    shutil.rmtree(folder)
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(classifier))))
    np.testing.assert_allclose(again.predict_proba(NEW.text), expected, atol=1e-4)
    assert again.predict([]).shape == (0,) and again.get_params() == classifier.get_params()


def test_imports_come_late():
    code = (
        "import sys, zhima; zhima.load; assert not {'torch', 'sklearn'} & sys.modules.keys();"
        "zhima.Classifier(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_pickle_works_in_another_process(fitted, tmp_path):
    (tmp_path / "fitted.pickle").write_bytes(pickle.dumps(fitted))
    code = "import pickle, sys; print(*pickle.load(open('fitted.pickle', 'rb')).predict(sys.argv[1:]))"
    environment = os.environ | {"ZHIMA_CACHE": str(tmp_path / "none"), "HF_HUB_OFFLINE": "1"}
    said = subprocess.check_output([sys.executable, "-c", code, *NEW.text], cwd=tmp_path, env=environment)
    assert said.decode().split() == fitted.predict(NEW.text).tolist()
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("params", "x", "y", "words"),
    [
        ({}, "good", ["a"], "X is a list"),
        ({}, ["a", None], [0, 1], "row 2 .* missing or empty"),
        ({}, ["a", 3], [0, 1], "row 2: An input is a string"),
        ({}, ["a", {"text": "a", "text_pair": "b"}], [0, 1], "only one is a pair"),
        ({}, csr_array(np.eye(2)), [0, 1], "Leave out the vectorizer"),
        ({}, np.eye(2), [0, 1], "X has 2 columns"),
        ({}, ROWS.add_prefix("my "), LABELS, "'my text', 'my label'.*text_column="),
        ({"text_column": "body"}, ROWS, LABELS, "no column 'body'"),
        ({}, [], [], "no labels"),
        ({}, ["a", "b"], None, "y is a list"),
        ({}, ["a", "b"], [0], "X has 2 rows, and y has 1"),
        ({}, ["a", "b"], ["x", None], "only the label 'x'"),
        ({}, ["a", "b"], ["x", 1], "mixes strings and numbers"),
        ({}, ["a", "b"], [1, 0.5], "row 2: 0.5 is an amount"),
        ({}, ["a", "b"], np.eye(2), "several labels"),
        ({}, ["a", "b"], [["x"], ["x", "y"]], "a label is a string"),
        ({"C": 0}, TEXTS, LABELS, "C is a number above zero"),
        ({"class_weight": {"2": 3}}, TEXTS, LABELS, "'balanced' or None"),
        ({"model": 3}, TEXTS, LABELS, "model is a hub name"),
        ({"random_state": -1}, TEXTS, LABELS, "random_state"),
        ({"truncate": 0}, TEXTS, LABELS, "truncate"),
        ({"device": "abacus"}, TEXTS, LABELS, 'Try device="cpu"'),
    ],
)
def test_bad_input_is_refused_before_a_model_opens(bert, work, params, x, y, words):
    with pytest.raises(zhima.ZhimaError, match=words):
        zhima.Classifier(**{"model": bert} | params).fit(x, y)
    assert not work["open_checkpoint"]
