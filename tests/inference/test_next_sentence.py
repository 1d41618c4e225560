"""The pair head, from Python, the command line and the server."""

import csv
import json

import pytest
import tiny
import torch
import transformers as hf
from fastapi.testclient import TestClient

import zhima
from zhima.errors import DataError, ModelError
from zhima.serve.app import make_app

PAIRS = [
    {"text": "the herd is here and the grass is good", "text_pair": "my stripe is very good"},
    {"text": "cider", "text_pair": "not ten"},
]
SMALL = {"steps": 1, "length": 64, "dev_tokens": 32, "batch_size": 2}


def scores(model, pairs=PAIRS, **how):
    return [x.score for x in model.next_sentence(pairs, **how)]


@torch.no_grad()
def reference(model, tokenizer, pairs=PAIRS):
    texts = ([x[key] for x in pairs] for key in ("text", "text_pair"))
    logits = model(**tokenizer(*texts, padding=True, return_tensors="pt"), return_dict=False)[-1]
    return pytest.approx(logits.softmax(-1)[:, 0].tolist(), abs=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    tiny.write_foreign(folder, tiny.config("bert"), hf.AutoModelForPreTraining)
    return folder


@pytest.mark.parametrize(
    ("kind", "auto"),
    [
        ("bert", hf.AutoModelForPreTraining),
        ("bert", hf.AutoModelForNextSentencePrediction),
        ("ernie", hf.AutoModelForPreTraining),
        ("albert", hf.AutoModelForPreTraining),
    ],
)
def test_scores_are_those_of_transformers_and_outlast_saving(kind, auto, bert, tmp_path):
    theirs = tiny.write_foreign(tmp_path / "theirs", tiny.config(kind), auto)
    expected, model = (
        reference(theirs, hf.BertTokenizer.from_pretrained(bert)),
        zhima.load(tmp_path / "theirs"),
    )
    assert scores(model) == expected
    model.save(tmp_path / "ours")
    assert scores(zhima.load(tmp_path / "ours")) == expected


@pytest.mark.slow
def test_milk_follows_the_store_and_penguins_do_not():
    name, seconds = (
        "google-bert/bert-base-uncased",
        ("he bought a gallon of milk", "penguins are flightless birds"),
    )
    pairs = [{"text": "the man went to the store", "text_pair": x} for x in seconds]
    milk, penguins = found = scores(zhima.load(name), pairs)
    assert milk > 0.99 and penguins < 0.01
    theirs = hf.BertForNextSentencePrediction.from_pretrained(name)
    assert found == reference(theirs, hf.AutoTokenizer.from_pretrained(name), pairs)


@pytest.mark.parametrize("recipe", ["bert", "ernie", "albert"])
def test_a_head_that_zhima_pretrained(recipe, folder, corpus, tmp_path):
    """After a negligible step the scores are the base's, whichever way round the recipe's labels are."""
    model = zhima.pretrain(corpus, tmp_path / "out", recipe=recipe, model=folder, lr=1e-9, **SMALL)
    assert scores(model) == pytest.approx(scores(zhima.load(folder)), abs=1e-5)


def test_a_head_that_is_missing_or_stale_is_refused(folder, folder_of, corpus, tmp_path):
    unweighted = {"recipe": "bert", "objective": {"pair_weight": 0}}
    for model in (
        *(zhima.load(folder_of(kind)) for kind in ("bert", "roberta", "gpt2", "elmo")),
        zhima.pretrain(corpus, tmp_path / "spans", recipe="spanbert", model=folder, **SMALL),
        zhima.pretrain(corpus, tmp_path / "unweighted", model=folder, **unweighted, **SMALL),
    ):
        with pytest.raises(ModelError, match="no trained next-sentence"):
            scores(model)
    with pytest.raises(ModelError, match="stale"):
        scores(zhima.train(tiny.rows(16), tmp_path / "tuned", model=folder, steps=1))


def test_a_long_pair_is_refused_or_cut_where_its_texts_meet(folder):
    model = zhima.load(folder)
    long = {"text": "good " * 70 + "my herd", "text_pair": "is here" + " not" * 70}
    for truncate in (None, 100):
        with pytest.raises(DataError, match="window of 64 tokens"):
            scores(model, long, truncate=truncate)
    assert scores(model, long, truncate=7) == scores(model, {"text": "my herd", "text_pair": "is here"})


@pytest.mark.parametrize("names", [("text", "text_pair"), ("sentence1", "sentence2")])
def test_a_file(names, folder, run, tmp_path):
    with (tmp_path / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *(x.values() for x in PAIRS)])
    model = zhima.load(folder)
    run("next-sentence", folder, "pairs.csv", "--out=out.jsonl")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines())
    assert [row["score"] for row in rows] == pytest.approx(scores(model), abs=1e-4)
    assert scores(model, tmp_path / "pairs.csv") == scores(model)
    swapped = [{"text": x["text_pair"], "text_pair": x["text"]} for x in PAIRS]
    out = run("next-sentence", folder, "pairs.csv", "--text-column", names[1], "--pair-column", names[0])
    assert [json.loads(x)["score"] for x in out.splitlines()] == pytest.approx(
        scores(model, swapped), abs=1e-4
    )


def test_texts_on_the_command_line(folder, run):
    found = json.loads(run("next-sentence", folder, "--text=cider", "--text-pair=not ten"))
    assert found == {"score": pytest.approx(scores(zhima.load(folder))[1], abs=1e-4)}
    for second in ([], ["--text-pair= "]):
        assert "needs two texts" in run("next-sentence", folder, "--text=cider", *second, status=2)


def test_the_server_refuses_a_single_text_alone(folder):
    model = zhima.load(folder)
    with TestClient(make_app(model, None, 1 << 14, 1 << 20)) as client:
        answer = client.post("/next-sentence", json={"inputs": [*PAIRS, "good"], "truncate": 9})
    *found, single = answer.json()["predictions"]
    assert [x["score"] for x in found] == pytest.approx(scores(model, truncate=9), abs=1e-5)
    assert "needs two texts" in single["error"]


@pytest.mark.parametrize(
    ("recipe", "names"),
    [("bert", ["IsNext", "NotNext"]), ("ernie", ["NotNext", "IsNext"]), ("albert", ["in order", "swapped"])],
)
def test_preview_words_the_label(recipe, names, corpus, bert, run):
    line = "preview", corpus, "--recipe", recipe, "--model", bert, "--count=6"
    labels = [x["pair_label"] for x in json.loads(run(*line, "--json"))["examples"]]
    said = [x.partition("targets")[2] for x in run(*line).splitlines() if x.startswith("Example")]
    assert said == ["" if label is None else f", {names[label]}" for label in labels]
    assert any(said)
