"""Where a file has two readings, nothing is lost without an error or a warning."""

import json

import pytest

from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns
from zhima.tasks import examples
from zhima.tasks.examples import read_inputs, read_labelled
from zhima.text.inputs import Input

SINGLE = Columns(text=("text",), label="label")
LABEL_FIRST = Columns(text=("2",), label="1")
JOINED = Columns(text=("subject", "body"), label="label")
PAIR = Columns(text=("question",), pair="answer", label="label")
CLAUSES = ["房间很干净,服务也不错", "位置很好,就是太吵了而且早餐很差", "不错,下次还来", "太差了,再也不来了"]
STARS = [f"{n % 5 + 1} stars for this product" for n in range(25)]
TWO_TEXTS = [f"my card {n} never came,we sent you card {n},{'ab'[n % 2]}" for n in range(30)]


@pytest.fixture
def save(tmp_path):
    def save(lines, name="a.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def warnings(monkeypatch):
    found = []
    monkeypatch.setattr(examples, "warn", found.append)
    return found


def texts(source, trained=None, **flags):
    return [example.text for example in read_inputs(source, Reading(**flags), trained)]


@pytest.mark.parametrize("trained", [None, SINGLE, LABEL_FIRST])
@pytest.mark.parametrize(
    "lines",
    [
        CLAUSES,
        [line.replace(",", ";") for line in CLAUSES],
        [*CLAUSES, "很好,很大,很安静"],
        [f"您好,我的第{n}张卡还没有寄到" for n in range(30)],
    ],
)
def test_clauses_are_not_taken_for_columns(save, lines, trained):
    with pytest.raises(DataError, match='text_column="whole-line"'):
        texts(save(lines), trained)
    assert texts(save(lines), trained, text_column="whole-line") == lines


def test_a_greeting_stays_in_its_text(save):
    lines = ["Hi, my card never came", "Hi, I want a refund", "Hello, that worked well", "Hi, where is it"]
    assert texts(save(lines), SINGLE) == lines


def test_columns_of_words_are_not_dropped_silently(save, warnings):
    lines = [f"my card {n} never came, {'ab'[n % 2]}" for n in range(6)]
    assert texts(save(lines), LABEL_FIRST) == lines
    assert texts(save(line.replace(", ", ",") for line in lines))[0] == "my card 0 never came"
    assert texts(save(["Oh\tmy card never came to me"], "a.txt"), SINGLE) == ["my card never came to me"]
    for part, warning in zip(["label_column=", "whole-line", "'1' is not used"], warnings, strict=True):
        assert part in warning


def test_a_leading_number_goes_only_with_a_reason(save, warnings):
    path = save(STARS, "a.txt")
    assert texts(path) == texts(path, SINGLE) == texts(path, LABEL_FIRST, text_column="whole-line") == STARS
    assert texts(save(STARS[:3], "b.txt"), LABEL_FIRST) == STARS[:3]
    warnings.clear()
    assert texts(path, label_column=1) == texts(path, LABEL_FIRST) == [line[2:] for line in STARS]
    assert len(warnings) == 1
    assert "whole-line" in warnings[0]


def test_stray_quotes_that_join_rows(save, warnings, monkeypatch):
    notes = []
    monkeypatch.setattr(examples, "note", notes.append)
    lines = ['"my card is lost', "where is it", 'the screen is 5"', "ok then"]
    texts(save(["id,text", *(f"{n},{line}" for n, line in enumerate(lines))]))
    path = save(["text", *lines], "a.tsv")
    texts(path)
    assert "TSV" in notes[1]
    assert texts(path, text_column="whole-line", header=True) == lines
    assert texts(save(["id,text", '1,"two', 'lines"'])) == ["two\nlines"]
    assert ["(line 2)" in warning and "stray quote" in warning for warning in warnings] == [True, True]


@pytest.mark.parametrize(
    "names",
    ["sentence1,sentence2", "text_a,text_b", "Premise,Hypothesis", "question,answer", "text,text_pair"],
)
def test_names_make_a_pair_and_give_its_order(save, names):
    first, second = names.split(",")
    for header in (names, f"{second},{first}"):
        columns = read_labelled(save([f"{header},label", *TWO_TEXTS]), Reading()).columns
        assert (columns.text, columns.pair) == ((first,), second)


def test_other_text_columns_are_no_pair(save):
    for header in ("subject,body,label", "ticket,agent_reply,category"):
        with pytest.raises(DataError, match=r"text_column=.*join.*pair_column="):
            read_labelled(save([header, *TWO_TEXTS]), Reading())
    assert read_labelled(save(TWO_TEXTS), Reading()).columns.pair == "2"
    path = save(["question,answer", *(line.split(",", 1)[1] for line in TWO_TEXTS)])
    assert read_labelled(path, Reading()).columns == Columns(text=("question",), label="answer")


def test_a_missing_trained_column(save, warnings):
    for header, trained in [("Title,Body,label", JOINED), ("Reply,Query,label", PAIR)]:
        with pytest.raises(DataError, match="text_column="):
            texts(save([header, *TWO_TEXTS]), trained)
    with pytest.raises(DataError, match="'subject', 'body' joined"):
        texts(save(["Title,Body", "Lost,the card did not come today"]), JOINED)
    assert texts(["lost card"], JOINED) == texts(save(["lost card"], "a.txt"), JOINED) == ["lost card"]
    assert not warnings
    texts(save(["question,reply,label", *TWO_TEXTS]), PAIR)
    assert "'answer', and 'reply'" in warnings[0]


def test_a_pair_far_down(save, warnings):
    rows = [{"text": "a", "label": "x"}] * 5001 + [{"text": "b", "text_pair": "c", "label": "y"}]
    path = save(map(json.dumps, rows), "a.jsonl")
    assert list(read_inputs(path, Reading()))[-1] == Input("b", "c")
    assert list(read_inputs(path, Reading(), SINGLE))[-1] == Input("b")
    assert "text_pair (line 5002)" in warnings[0]
    assert read_labelled(path, Reading()).columns.pair == "text_pair"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("karta płatnicza", "cp1250"), ("kartım gelmedi", "cp1254"), ("환불 카드", "cp949")],
)
def test_a_guessed_encoding_is_shown(save, warnings, text, encoding):
    path = save(["text,label", f"{text},a"], encoding=encoding)
    found = read_labelled(path, Reading())
    assert "--encoding" in found.warnings[0]
    assert found.inputs[0].text in found.warnings[0]
    assert texts(path, encoding=encoding) == [text]
    assert texts(save(["text", text], "b.csv", "utf-16")) == [text]
    texts(path)
    assert warnings == found.warnings


def test_empty_texts_are_reported_once(save, warnings):
    assert len(texts(save(["a", *[""] * 7, "b"], "a.txt"))) == 9
    assert len(warnings) == 1
    assert "7 rows with an empty text (lines 2, 3, 4, 5, 6 and 2 more)" in warnings[0]


def test_a_path_in_the_home_folder(save, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(save(["hello"], "a.txt").parent))
    assert texts("~/a.txt") == ["hello"]
