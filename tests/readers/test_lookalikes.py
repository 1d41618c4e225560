"""Ordinary files that resemble a special layout, beside the files that really have it."""

import pytest
from saving import entities, labelled, read, save, table

TEAMS = "billing", "shipping", "login"
ROWS = [(f"I wrote to you about case {n} last week", TEAMS[n % 3]) for n in range(24)]


@pytest.mark.parametrize(
    "extra",
    [
        "see [docs](http://x)",
        "see [the guide](page{n})",
        "handlers[k{n}](event) fails",
        "【商城】(退订回T)",
        "[Error : timeout]",
        "Dear {{{{user: name}}}}",
    ],
)
@pytest.mark.parametrize("every", [1, 4])
def test_what_only_looks_like_a_mark_stays_in_the_text(tmp_path, extra, every):
    rows = [(x if n % every else f"{x} {extra.format(n=n)}", y) for n, (x, y) in enumerate(ROWS)]
    assert labelled(read(save(tmp_path, {"a.csv": table(("text", "label"), *rows)}))) == rows


def test_a_sheet_keeps_the_texts_of_its_source():
    rows = [{"text": f"see [page {n}](help)", "label": "a", "row": n, "guess": "b"} for n in range(3)]
    assert read(rows).inputs[0].text == rows[0]["text"]


def test_marks_may_be_typed_with_spaces():
    data = read([{"text": x} for x in ("to [Oslo] (city)", "to [Rome]( city )", "to [Bern](@city)")])
    assert entities(data) == [(f"to {x}", [(x, "city")]) for x in ("Oslo", "Rome", "Bern")]


def test_classes_that_their_texts_mention_are_no_slot():
    rows = [{"tweet": f"{x} and feel {y}", "emotion": y} for x, _ in ROWS for y in ("glad", "sad")]
    data = read(rows)
    assert data.labels[:2] == ["glad", "sad"] and 'task="tag"' in data.warnings[0]
    assert entities(read(rows, task="tag"))[0][1] == [("glad", "emotion")]


@pytest.mark.parametrize(
    "first", [("Where is my card?", "question"), ("这个功能不好用", "问题"), ("It tore at once", "quality")]
)
def test_a_first_row_with_a_rare_label_is_no_heading(tmp_path, first):
    for rest in ROWS, [(x, str(len(y))) for x, y in ROWS]:
        assert labelled(read(save(tmp_path, {"a.csv": table(("text", "label"), first, *rest)})))[0] == first


def test_a_long_label_among_rare_ones_is_no_heading(tmp_path):
    rows = [("Thanks for the help", "not a complaint"), *ROWS, ("Your advert lies", "legal")]
    assert labelled(read(save(tmp_path, {"a.csv": table(("text", "label"), *rows)}))) == rows


@pytest.mark.parametrize(
    "headings",
    [
        [("Q1", "Q2"), ("Please describe your issue", "Select a category")],
        [("Q1", "Q2"), ("请描述您的问题", "请选择问题类型")],
        [("text", "team"), ("What the customer wrote", "One of the three teams below")],
        [("text", "about"), ("text", "team")],
    ],
)
def test_a_second_heading_need_not_be_a_question(tmp_path, headings):
    assert labelled(read(save(tmp_path, {"a.csv": table(*headings, *ROWS)}))) == ROWS


def test_a_class_may_be_called_not_something():
    rows = [{"text": x, "label": y if y == "billing" else "not billing"} for x, y in ROWS]
    assert read(rows).summary["labels"] == {"billing": 8, "not billing": 16}


def test_a_spilt_text_keeps_its_spaces_and_quotes(tmp_path):
    rows = [*ROWS, ("well, no, not yet", "login"), ('"Soon" is what you said, twice', "login")]
    for between in ",", ", ":
        lines = "".join(f"{y}{between}{x}\n" for x, y in [("text", "label"), *rows])
        assert labelled(read(save(tmp_path, {"a.csv": lines}))) == rows


def test_a_partly_labelled_sheet_is_no_column_for_each_label(tmp_path):
    rows = [(x, y * (n < 3)) for n, (x, y) in enumerate(ROWS)]
    path = save(tmp_path, {"a.csv": table(("Anliegen", "Thema"), *rows)})
    assert labelled(read(path, header=True, label_column="Thema")) == ROWS[:3]
