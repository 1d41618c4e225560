"""Huge inputs, many labels and missing fields: what works, and what is refused."""

import json

import pytest
import tiny

import zhima
from zhima.corpus.documents import CorpusReading, Documents
from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns
from zhima.tasks.examples import as_input, read_inputs
from zhima.tasks.task import Options
from zhima.text.inputs import LONGEST_INPUT, Input, portions
from zhima.workflows.train import training

HUGE = "a " * (LONGEST_INPUT // 2) + "a"
NAN = float("nan")


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    out = tmp_path_factory.mktemp("sizes") / "model"
    zhima.train(tiny.rows(), out, model=bert, epochs=0)
    return out


@pytest.mark.parametrize("command", ["train", "evaluate", "embed", "compress"])
def test_a_huge_text_is_refused_by_its_line(model, tmp_path, run, command):
    rows = tiny.rows(9)
    rows[4]["text"] = HUGE
    given = [model] * (command != "train") + [write(tmp_path / "a.jsonl", rows)]
    out = ["--out", tmp_path / "out"] * (command in ("train", "compress"))
    said = run(command, *given, *out, status=2)
    assert "a.jsonl, line 5: " in said and "2,000,001 characters, and the limit is 2,000,000" in said


@pytest.mark.parametrize(
    "item",
    [
        HUGE,
        Input(HUGE),
        {"text": "a", "text_pair": HUGE[1:]},
        {"question": "a", "context": HUGE[1:]},
        {"tokens": [HUGE[2:], "a"]},
        {"text": HUGE[:2000], "choices": ["a"] * 1000},
    ],
    ids=lambda item: str(item)[:12],
)
def test_every_part_of_an_input_counts(model, item):
    with pytest.raises(DataError, match="the limit is 2,000,000"):
        zhima.load(model).embed([item])


def test_the_longest_input_is_taken_and_a_corpus_has_no_limit(tmp_path):
    assert Input.of(HUGE[1:]).characters == LONGEST_INPUT
    corpus = Documents(write(tmp_path / "a.jsonl", [{"text": HUGE}]), CorpusReading())
    assert sum(text.count("a") for text, _ in corpus.paragraphs()) == HUGE.count("a")


def test_long_inputs_are_tokenised_a_few_at_a_time():
    inputs = [Input("a" * 900_000)] * 3 + [Input(HUGE)] + [Input("a")] * 3000
    assert list(map(len, portions(inputs))) == [2, 1, 1, 2048, 952]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"text": None}, Columns(text=("text",))),
        ({"text": NAN}, Columns(text=("text",))),
        ({"text": 7}, Columns(text=("text",))),
        ({"text": "a", "text_pair": None}, Columns(text=("text",))),
        ({"text": "a", "text_pair": NAN}, Columns(text=("text",))),
        ({"text": "a", "text_pair": None}, Columns(text=("text",), pair="text_pair")),
        ({"premise": None, "hypothesis": "a"}, Columns(text=("premise",), pair="hypothesis")),
        ({"premise": "a", "hypothesis": NAN}, Columns(text=("premise",), pair="hypothesis")),
        ({"title": None, "body": "a"}, Columns(text=("title", "body"))),
        ({"title": "a", "body": NAN}, Columns(text=("title", "body"))),
    ],
)
def test_a_row_is_the_same_input_as_in_a_file(tmp_path, row, columns):
    whole = dict.fromkeys(filter(None, (*columns.text, columns.pair)), "my card never came")
    *_, from_file = read_inputs(write(tmp_path / "a.jsonl", [whole, row]), Reading(), columns)
    assert as_input(row, columns, "classify") == from_file


@pytest.mark.parametrize(
    ("labels", "how", "message"),
    [
        ([f"c{i // 2}" for i in range(20_002)], {}, "Column 'kind' of the data has 10,001 different labels"),
        (
            [f"c{i}" for i in range(30)],
            {"task": "classify"},
            "30 labels in column 'kind' of the data has only one text",
        ),
        (["a", "b", "c"], {"epochs": 1}, "3 labels in column 'kind' of the data has only one text"),
        (["a", "a", "b" * 10**6], {}, "1,000,001 characters in all"),
        ([[f"c{i % 9000}"] for i in range(12_000)], {"task": "multilabel"}, "keep 11,111 rows"),
    ],
    ids=["many", "one row each", "one row each, held out", "long", "multilabel"],
)
def test_labels_are_refused_before_a_model_is_opened(tmp_path, labels, how, message):
    rows = [{"text": f"text {i}", "kind": label} for i, label in enumerate(labels)]
    with pytest.raises(DataError, match=message):
        zhima.train(rows, tmp_path / "out", model=tmp_path / "absent", label_column="kind", **how)


@pytest.mark.parametrize("how", [[], ["--epochs=1"]], ids=["default", "one epoch"])
def test_too_many_logits_are_scored_on_a_sample(bert, tmp_path, run, monkeypatch, caplog, how):
    monkeypatch.setattr(training, "_MOST_SCORED", 3 * len(tiny.TOPICS))
    run("train", write(tmp_path / "a.jsonl", tiny.rows()), "--model", bert, "--out", tmp_path / "m", *how)
    assert "scores use a sample of 3 of" in caplog.text
    assert zhima.load(tmp_path / "m").labels == sorted(tiny.TOPICS)


def test_a_result_for_scoring_holds_only_its_own_label(model):
    task, inputs = zhima.load(model)._backend.task(Options()), [Input("good herd")]
    (brief,), (full,) = task.for_scoring().predict(inputs), task.predict(inputs)
    assert brief.scores == {full.label: full.score} and len(full.scores) == len(tiny.TOPICS)
