"""Texts that are unlike the training texts: flagged everywhere, and declined under `max_error`."""

import json
import pickle
import random
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
import tiny
from fastapi.testclient import TestClient
from scipy.spatial.distance import mahalanobis

import zhima
from zhima.errors import ModelError, SettingsError
from zhima.serve.app import make_app
from zhima.tasks.topic import Topic, unit
from zhima.text.markup import quotes_a_message, shown_text

FOREIGN = [
    "my knee hurts after running",
    "what is the capital of Peru",
    "play some jazz by Miles Davis",
    "how long do I boil an egg",
    "the Roman empire fell in the fifth century",
    "my cat keeps scratching the sofa",
    "wer hat das Fußballspiel gestern gewonnen",
    "今天的天气真不错",
    "zxqv plorb wkkj hhaa mnmn",
    "a violin has four strings",
]
TICKETS = pd.read_csv(tiny.DEMO / "tickets_test.csv")


def flagged(model, texts):
    return fmean(result.off_topic for result in model.predict(list(texts)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("topic") / "tickets"
    zhima.train(tiny.DEMO / "tickets.csv", out, model=tiny.MINILM, epochs=0)
    return out


@pytest.fixture(scope="module")
def model(folder):
    return zhima.load(folder)


def test_foreign_texts_are_flagged_and_own_texts_are_not(model):
    assert flagged(model, FOREIGN) >= 0.8 and flagged(model, TICKETS.text) <= 0.1
    texts = [*FOREIGN, *TICKETS.text]
    assert (model.off_topic_scores(texts) > 0).tolist() == [x.off_topic for x in model.predict(texts)]


def test_only_max_error_declines_an_off_topic_text(model):
    assert all(x.label for x in model.predict(FOREIGN))
    results = model.predict(FOREIGN, max_error=1)
    assert [x.label is None for x in results] == [x.off_topic for x in results]


def test_html_is_read_through_and_a_quoted_reply_is_flagged(model):
    plain = list(TICKETS.text[:20])
    wrapped = [f'<html><style>p {{color: red}}</style><div class="a"><p>{x}</p></div></html>' for x in plain]
    assert [x.label for x in model.predict(wrapped)] == [x.label for x in model.predict(plain)]
    quoted = [f"{x}\n\nOn Monday, Support wrote:\n> Your parcel has been sent." for x in plain]
    assert flagged(model, quoted) == 1


@pytest.mark.parametrize("text", ["if a > b then it fails", "a <b> tag?", "She wrote: fix it", "x\ny -> z"])
def test_ordinary_texts_quote_nothing(text):
    assert not quotes_a_message(text)


def test_the_shown_text_of_broken_html():
    assert shown_text("<p>re<b>fund</b> &amp; <![x[ more</p><div>now").split()[:2] == ["refund", "&"]


def test_a_copy_a_pickle_and_an_export_flag_the_same_rows(model, folder, tmp_path):
    texts = [*FOREIGN, *TICKETS.text[:10]]
    model.save(tmp_path / "copy")
    zhima.export(folder, tmp_path / "export")
    export = zhima.load(tmp_path / "export")
    for other in (zhima.load(tmp_path / "copy"), export, pickle.loads(pickle.dumps(export))):
        assert other.off_topic_scores(texts) == pytest.approx(model.off_topic_scores(texts), abs=1e-3)


def test_the_folder_holds_no_texts_vector(model, folder):
    vectors = unit(model.embed(list(pd.read_csv(tiny.DEMO / "tickets.csv").text)))
    with np.load(folder / "topic.npz") as stored:
        rows = np.concatenate([stored["centres"], stored["directions"], stored["mean"][None]])
    assert np.abs(unit(rows) @ vectors.T).max() < 0.9


def test_a_server_declines_unasked_and_a_request_cannot_loosen_it(model):
    def labels(limit, **options):
        with TestClient(make_app(model, None, 1 << 14, 1 << 20, limit)) as client:
            answer = client.post("/predict", json={"inputs": [*FOREIGN, *TICKETS.text], **options})
        return [x["label"] for x in answer.json()["predictions"]]

    strict = [x.label for x in model.predict([*FOREIGN, *TICKETS.text], max_error=0.06)]
    assert labels(0.06) == labels(0.06, max_error=1) == labels(1, max_error=0.06) == strict != labels(1)
    with pytest.raises(SettingsError, match="cannot promise"):
        labels(1e-4)


def test_the_command_refuses_a_bad_max_error_before_it_loads(run):
    assert "max" in run("serve", "no/such-model", "--max-error=2", status=2)


@pytest.mark.parametrize("how", ["fine-tuned", "static student"])
def test_other_kinds_of_model_measure_their_own_topic(bert, tmp_path, how):
    rows, out = tiny.rows(400, ("zebra", "apple")), tmp_path / "model"
    model = zhima.train(rows, out, model=bert, epochs=2, keep="last")
    if how == "static student":
        model = zhima.compress(out, rows, tmp_path / "student", student="static", steps=30)
    own, other = (
        [x["text"] for x in tiny.rows(200, kinds, 1)] for kinds in (("zebra", "apple"), ("2", "10"))
    )
    assert flagged(model, own) < 0.12 and flagged(model, other) > 2 * flagged(model, own)


def test_a_model_with_no_topic_says_that_it_cannot_tell(bert, run):
    zhima.train(tiny.rows(8), "few", model=bert, epochs=0)
    assert json.loads(run("predict", "few", "--text=herd"))["off_topic"] is None
    with pytest.raises(ModelError, match="topic"):
        zhima.load("few").off_topic_scores("herd")


def test_a_damaged_topic_is_refused(bert, tmp_path):
    zhima.train(tiny.rows(), out := tmp_path / "model", model=bert, epochs=0)
    (out / "topic.npz").write_bytes(b"PK")
    with pytest.raises(ModelError, match=r"topic\.npz"):
        zhima.load(out)


def test_distances_are_scipys_mahalanobis_distances():
    rng = np.random.default_rng(0)
    x, groups = unit(rng.normal(size=(90, 6)).astype(np.float32) * np.arange(1, 7)), np.arange(90) % 3
    centres = np.stack([x[groups == i].mean(0) for i in range(3)])
    scatter = (x - centres[groups]).T @ (x - centres[groups])
    floor = 4 * np.trace(scatter) / 6
    inverse = floor * np.linalg.inv(scatter + floor * np.eye(6))
    expected = [
        min(mahalanobis(row, c, inverse) for c in centres) ** 2
        - mahalanobis(row, x.mean(0), inverse) ** 2 / 2
        for row in x
    ]
    assert Topic.of(x, groups).distances(x) == pytest.approx(expected, abs=1e-4)


def trips(count, seed):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        start = rng.choice(["book a flight to", "I need a train to", "find a hotel in", "any buses going to"])
        city = rng.choice(["Oslo", "Lima", "Paris", "Cairo", "Tokyo", "Dublin", "Madrid", "Berlin"])
        day = rng.choice(["Monday", "Friday", "Sunday", "May 3", "June 20"])
        rows.append(
            {"text": f"{start} [{city}](city) on [{day}](date){rng.choice(['', ' please', ' for two'])}"}
        )
    return rows


def test_a_tagger_finds_nothing_in_the_other_topics_of_its_inbox(tmp_path):
    others = list(pd.read_csv(tiny.DEMO / "tickets.csv").text)
    unrelated, own = list(TICKETS.text), [x["text"] for x in trips(60, 1)]
    own = [text.replace("[", "").replace("](city)", "").replace("](date)", "") for text in own]
    how = {"model": tiny.MINILM, "epochs": 0}
    alone = zhima.train(trips(50, 0), tmp_path / "alone", unlabelled=own[:30], **how)
    taught = zhima.train(trips(50, 0), tmp_path / "taught", unlabelled=others + own[:30], **how)

    def found(model):
        return fmean(bool(x.entities) for x in model.predict(unrelated))

    assert found(alone) > 0.15 and found(taught) < 0.05
    assert [x.entities for x in taught.predict(own)] == [x.entities for x in alone.predict(own)]
    zhima.export(tmp_path / "taught", tmp_path / "export")
    assert found(zhima.load(tmp_path / "export")) == found(taught)
    (result,) = taught.predict([{"tokens": others[0].split()}])
    assert result.off_topic and set(result.tags) == {"O"}

    scores = [x.score for result in alone.predict(unrelated) for x in result.entities]
    kept = [
        x.score for result in alone.predict(unrelated, threshold=np.median(scores)) for x in result.entities
    ]
    assert kept == [x for x in scores if x > np.median(scores)]
