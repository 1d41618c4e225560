"""Workbooks, Parquet and wrapped JSON give the rows that a CSV does."""

import datetime
import gzip
import io
import json
import sys

import openpyxl
import pandas as pd
import pytest
import tiny
from task_data import HEAD_TASKS, rows

from zhima.corpus.documents import CorpusReading, Documents
from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_inputs, read_labelled

ROWS = [["It came late, again", 1], ['他说"很好"\n第二行', 0], ["007", 1], ["NA", 0], ["fine by me", 1]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for line in lines:
            sheet.append(line)
    book.save(path)
    return path


def read(path, **flags):
    found = read_labelled(path, Reading(**flags))
    return [[x.text, int(label)] for x, label in zip(found.inputs, found.labels, strict=True)]


@pytest.mark.parametrize(
    "lines",
    [
        [["text", "label"], *ROWS],
        ROWS,
        [["Tickets for May"], [], ["ID", "文本", "标签"], *([i, *row] for i, row in enumerate(ROWS))],
        [[], [None, "Label", "Text"], *([None, float(b), a] for a, b in ROWS), [], []],
        [["text", "label"], *ROWS[:2], [], [*ROWS[2], None, "check this"], *ROWS[3:]],
    ],
)
def test_a_sheet_as_people_lay_it_out(tmp_path, lines):
    assert read(workbook(tmp_path / "a.xlsx", empty=[], one=lines, hidden=[["x"]])) == ROWS


def test_several_sheets_need_a_flag(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=ROWS, 六月=ROWS[::-1])
    with pytest.raises(DataError, match=r"several sheets\. Give sheet= one of 'May', '六月'"):
        read(path)
    with pytest.raises(DataError, match="no sheet 'July'"):
        read(path, sheet="July")
    assert read(path, sheet="may") == ROWS and read(path, sheet="六月") == read(path, sheet=2) == ROWS[::-1]
    assert read(workbook(path, only=ROWS), sheet="May") == ROWS
    assert "'only'" in read_labelled(path, Reading(sheet="May")).warnings[0]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    assert read(workbook(tmp_path / "a.xlsx", about=[["Made in May"], ["Keep it safe"]], rows=ROWS)) == ROWS
    assert "taken for notes" in read_labelled(tmp_path / "a.xlsx", Reading()).warnings[0]


@pytest.mark.parametrize("last", [["Total", 3], ["合计：", 3]])
def test_a_row_of_totals_is_left_out(tmp_path, last):
    path = workbook(tmp_path / "a.xlsx", one=[["text", "label"], *ROWS, last, []])
    assert (
        read(path) == ROWS and "row 7: this is taken for totals" in read_labelled(path, Reading()).warnings[0]
    )


def test_a_cell_that_is_no_number_does_not_make_scores_into_classes(tmp_path):
    lines = [
        ["text", "score"],
        ["one more text", "n/a"],
        *([f"the text number {i}", i / 7] for i in range(30)),
    ]
    found = read_labelled(workbook(tmp_path / "a.xlsx", one=lines), Reading())
    assert (found.task, len(found.labels)) == ("regress", 30) and "(row 2)" in found.warnings[0]


def test_a_sheets_faults_are_named_by_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", one=[["text", "label"], *ROWS, ["no label here"]])
    assert "1 row with no label (row 7)" in read_labelled(path, Reading()).warnings[0]


def test_one_column_keeps_its_commas_dates_and_gaps(tmp_path):
    lines = [["a,b;c"], ["d,e;f"], [], [datetime.date(2024, 2, 1)], [True], [0.1 + 0.2]]
    texts = [x.text for x in read_inputs(workbook(tmp_path / "a.xlsx", one=lines), Reading())]
    assert texts == ["a,b;c", "d,e;f", "", "2024-02-01", "TRUE", "0.3"]


@pytest.mark.parametrize("task", ["classify", *HEAD_TASKS, "translate"])
@pytest.mark.parametrize("form", ["parquet", "excel", "json"])
def test_what_pandas_writes_for_every_task(tmp_path, task, form):
    made = tiny.rows() if task == "classify" else rows(task, 40)
    path = tmp_path / f"a.{form.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame(made, index=[3 * i % 200 for i in range(len(made))]), f"to_{form}")(path)
    found, expected = (read_labelled(x, Reading()) for x in (path, made))
    assert (found.task, found.inputs) == (task, expected.inputs)
    assert found.labels == (pytest.approx(expected.labels) if task == "regress" else expected.labels)


@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_wraps_its_rows(tmp_path, indent):
    columns = {"text": [a for a, _ in ROWS], "label": [b for _, b in ROWS]}
    for whole in (columns, {"version": 1, "tags": ["x"], "data": pd.DataFrame(columns).to_dict("records")}):
        (tmp_path / "a.json").write_text(json.dumps(whole, indent=indent))
        assert read(tmp_path / "a.json") == ROWS


@pytest.mark.parametrize("form", ["parquet", "excel"])
def test_corpora_and_standard_input(tmp_path, monkeypatch, form):
    path = tmp_path / f"a.{form.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame(made := tiny.rows(3000)), f"to_{form}")(path, index=False)
    assert [x.text for x in Documents(path, CorpusReading()).paragraphs()] == [x["text"] for x in made]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read_labelled("-", Reading()).labels == [x["label"] for x in made]
    for damaged, remedy in ((path.read_bytes()[:-50], "again"), (gzip.compress(path.read_bytes()), "Unpack")):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=remedy):
            read(path)


@pytest.mark.parametrize("orient", ["split", "index", "columns", "table", "described", "on one line"])
def test_json_that_wraps_its_rows_serves_every_command(tmp_path, orient):
    frame, path = pd.DataFrame(ROWS, columns=["text", "label"]), tmp_path / "a.json"
    if orient in ("described", "on one line"):
        whole = {"description": "Tickets for May", "data": frame.to_dict("records")}
        path.write_text(json.dumps(whole, indent=1 if orient == "described" else None))
    else:
        frame.to_json(path, orient=orient)
    assert read(path) == ROWS
    assert [x.text for x in read_inputs(path, Reading())] == list(frame.text)
    assert sum(x.opens_document for x in Documents(path, CorpusReading()).paragraphs()) == len(ROWS)


def test_a_sheet_with_no_header_keeps_its_first_row_and_loses_its_totals(tmp_path):
    lines = [["n/a", "Nobody labelled this one"], *(row[::-1] for row in ROWS), [3, "Total"]]
    found = read_labelled(workbook(tmp_path / "a.xlsx", Sheet=lines), Reading(label_column=1))
    assert found.labels == ["n/a", *(str(label) for _, label in ROWS)]


MESSAGES = [["ham" if i % 2 else "spam", f"this is message number {i}"] for i in range(12)]


@pytest.mark.parametrize("header", [[], ["v1", "v2"], ["label", "text", "Unnamed: 2", "Unnamed: 3"]])
def test_a_text_that_spilled_into_unnamed_columns_is_joined(tmp_path, header):
    path = workbook(tmp_path / "a.xlsx", one=[header, *MESSAGES, ["spam", "Call now", " win", 500]])
    found = read_labelled(path, Reading())
    assert [x.text for x in found.inputs] == [*(text for _, text in MESSAGES), "Call now, win,500"]
    assert "1 row with too many (row 14)" in found.warnings[-1]
    assert [x for x in read_inputs(path, Reading()) if x.text] == found.inputs


@pytest.mark.parametrize(("rest", "flags"), [([None, "check this"], {}), (["urgent"], {"label_column": 3})])
def test_a_note_that_stands_off_or_a_column_that_a_flag_names_is_no_spill(tmp_path, rest, flags):
    path = workbook(tmp_path / "a.xlsx", one=[["label", "text"], *MESSAGES, ["spam", "Call now", *rest]])
    assert read_labelled(path, Reading(**flags)).inputs[-1].text == "Call now"
