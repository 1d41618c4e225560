"""A sheet's rows find their source again, and only what the user changed there counts."""

import logging
import sys
from collections import Counter
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import tiny

import zhima
from zhima.readers.reading import Reading
from zhima.tasks.classify import model_names
from zhima.workflows.labelling.files import read_files
from zhima.workflows.labelling.likely_wrong import write_sheet

SHEET = "likely-wrong.xlsx"
TEXTS = [f"my parcel number {i} has not come yet" for i in range(12)]
LABELS = ["refund", "shipping"] * 6
AWKWARD = [" a leading space", "- a bullet\n- and another; =two", "long " * 8000 + "end", "two\r\nlines "]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("zhima"), "handlers", [caplog.handler])


def save(name="data.csv", **columns):
    table = pd.DataFrame(columns or {"text": TEXTS, "label": LABELS})
    if name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True)
    else:
        table.to_csv(name, index=False)
    return name


def read(*files):
    return read_files(list(files), Reading(), {})


def list_suspects(files, rows):
    """Write the sheet as a run would, had it doubted these rows."""
    data = read(*files)
    labels = list(data.summary["labels"])
    guesses = [next(x for x in labels if x != data.labels[i]) for i in rows]
    write_sheet(Path(), data, [(i, guess, 0.9) for i, guess in zip(rows, guesses, strict=True)], labels)


def edit(path, changes, column="label"):
    """`changes` are by row, from 0."""
    book = openpyxl.load_workbook(path)
    at = [cell.value for cell in book.worksheets[0][1]].index(column)
    for row, value in changes.items():
        book.worksheets[0].cell(row + 2, at + 1).value = value
    book.save(path)


def read_sheet(path):
    return pd.read_excel(path, engine="openpyxl")


def rewrite(change):
    change(read_sheet(SHEET)).to_excel(SHEET, index=False)


def pairs(data):
    return Counter((x.text, y) for x, y in zip(data.inputs, data.labels, strict=True))


def relabelled(labels, changes):
    return [changes.get(i, label) for i, label in enumerate(labels)]


@pytest.fixture(params=["with label_was", "without"])
def list_either_way(request):
    """Earlier sheets have no `label_was`."""

    def write(files, rows):
        list_suspects(files, rows)
        if request.param == "without":
            rewrite(lambda sheet: sheet.drop(columns="label_was"))

    return write


def test_an_untouched_row_overrules_no_copy_of_its_text(list_either_way):
    file = save(text=TEXTS + [TEXTS[0]] * 5, label=LABELS + ["shipping"] * 5)
    list_either_way([file], [0, 3])
    assert pairs(read(file, SHEET)) == pairs(read(SHEET, file)) == pairs(read(file))


@pytest.mark.parametrize("since", ["nothing", "renamed", "sorted", "rows added", "sheet sorted", "filtered"])
def test_a_correction_finds_its_own_row_among_copies(list_either_way, since):
    texts, labels = [TEXTS[0]] * 3 + TEXTS, ["shipping", "shipping", "other", *LABELS]
    file = save(text=texts, label=labels)
    list_either_way([file], [3, 6, 8])
    edit(SHEET, {0: "shipping", 2: "refund"})
    table = pd.read_csv(file)
    if since == "renamed":
        file = Path(file).rename("other.csv")
    elif since == "sorted":
        table[::-1].to_csv(file, index=False)
    elif since == "rows added":
        pd.concat([table[-2:], table[:-2]]).to_csv(file, index=False)
    elif since != "nothing":
        rewrite(lambda sheet: sheet[::-1] if since == "sheet sorted" else sheet.drop(index=1))
    found = pairs(read(file, SHEET))
    assert found.total() == len(texts) and found[TEXTS[5], "refund"] == found[TEXTS[3], "shipping"] == 1
    if "label_was" in read_sheet(SHEET) or since not in ("sorted", "rows added"):
        assert found == Counter(zip(texts, relabelled(labels, {3: "shipping", 8: "refund"}), strict=True))


@pytest.mark.parametrize("order", [1, -1])
def test_an_earlier_sheet_with_stacked_columns(order):
    file = save(text=[TEXTS[0]] * 5 + TEXTS, label=["shipping"] * 5 + LABELS)
    filled = save("next.csv", text=["one more"], label=["refund"], row=[30], guess=["refund"])
    untouched = {
        "text": TEXTS[0],
        "label": "refund",
        "file": file,
        "row": 7,
        "guess": "shipping",
        "doubt": 0.9,
    }
    changed = {"text": "one more", "label": "other", "row": 30, "guess": "refund", "file": filled}
    changed |= {"_row": 2, "_guess": "shipping", "doubt": 0.8}
    pd.DataFrame([untouched, changed][::order]).to_excel(SHEET, index=False)
    assert read(file, filled, SHEET).labels == [*read(file).labels, "other"]


@pytest.mark.parametrize(
    "change",
    [
        lambda sheet: sheet.rename(columns=str.title),
        lambda sheet: sheet.iloc[:, ::-1],
        lambda sheet: sheet.drop(columns=["guess", "doubt"]).assign(checked="yes"),
        lambda sheet: sheet.assign(row="n/a"),
    ],
)
def test_the_user_may_rearrange_the_columns(change):
    list_suspects([file := save()], [0, 1, 2])
    edit(SHEET, {0: None, 1: "refund"})
    rewrite(change)
    assert read(file, SHEET).labels == ["refund", *LABELS[2:]]


def test_only_the_named_one_of_two_equal_rows_changes():
    files = save("a.csv"), save("b.csv", text=[TEXTS[0]] * 2 + ["more"], label=["refund"] * 2 + ["other"])
    list_suspects(files, [12])
    edit(SHEET, {0: "shipping"})
    assert read(*files, SHEET).labels[-3:] == ["refund", "shipping", "other"]


@pytest.mark.parametrize("source", ["data.csv", "data.jsonl"])
def test_texts_that_a_spreadsheet_changes_are_corrected_once(source):
    file = save(source, text=AWKWARD + TEXTS, label=["refund"] * 4 + LABELS)
    list_suspects([file], range(4))
    edit(SHEET, dict.fromkeys(range(4), "shipping"))
    data = read(file, SHEET)
    assert (data.inputs, data.labels) == (read(file).inputs, ["shipping"] * 4 + LABELS)


@pytest.mark.parametrize("sheet", ["next.csv", "next.tsv", "next.xlsx"])
def test_a_suggested_row_trains_with_its_sources_text(bert, sheet):
    file = save("data.jsonl", text=AWKWARD + TEXTS)
    zhima.suggest(file, 16, sheet, model=bert)
    if sheet.endswith("xlsx"):
        edit(sheet, dict(enumerate(["refund", "shipping"] * 8)))
    else:
        how = {"sep": "\t" if sheet.endswith("tsv") else ","}
        pd.read_csv(sheet, **how).assign(label=["refund", "shipping"] * 8)[::-1].to_csv(
            sheet, index=False, **how
        )
    for data in (read(file, sheet), read(sheet, file)):
        assert {x.text for x in data.inputs} == {*AWKWARD, *TEXTS} and not data.unlabelled


@pytest.mark.parametrize("rows", [[1], [1, 2]])
def test_blanking_a_label_unlabels_the_row(list_either_way, rows):
    list_either_way([file := save()], rows)
    edit(SHEET, {0: None})
    data = read(file, SHEET)
    assert [x.text for x in data.unlabelled] == [TEXTS[1]] and data.labels == LABELS[:1] + LABELS[2:]


def test_an_untouched_row_does_not_undo_a_later_edit_of_the_source(list_either_way):
    list_either_way([save()], [0, 1])
    file = save(text=TEXTS, label=relabelled(LABELS, {0: "shipping"}))
    assert read(file, SHEET).labels == relabelled(LABELS, {0: "shipping"})


def test_a_correction_whose_text_has_gone_is_kept_and_changes_no_other_row(caplog):
    list_suspects([save()], [0, 2, 5])
    edit(SHEET, {0: "other"})
    file = save(text=TEXTS[3:], label=LABELS[3:])
    assert pairs(read(file, SHEET)) == pairs(read(file)) + Counter([(TEXTS[0], "other")])
    assert "in no other file (row 2)" in caplog.text


@pytest.mark.parametrize("layout", ["lists", "flags"])
def test_multilabel_rows_are_corrected(layout):
    sets = [["a", "b"], ["a"], [], ["b"]] * 3
    flags = {name: [int(name in own) for own in sets] for name in "ab"}
    file = save("data.jsonl", text=TEXTS, **({"tags": sets} if layout == "lists" else flags))
    list_suspects([file], [0, 1, 2, 3])
    assert read(file, SHEET).labels == read(file).labels
    edit(SHEET, *([{1: "a, b"}, "tags"] if layout == "lists" else [{1: 1}, "b"]))
    assert read(file, SHEET).labels == relabelled(read(file).labels, {1: ("a", "b")})


def test_files_with_other_names_for_their_columns_share_one_sheet():
    files = save(), save("more.csv", body=["where is it", "pay me back"], team=["refund", "shipping"])
    list_suspects(files, [0, 12])
    assert list(read_sheet(SHEET))[:3] == ["text", "label", "file"]
    edit(SHEET, {1: "shipping"})
    assert read(*files, SHEET).labels == [*LABELS, "shipping", "shipping"]


def test_a_short_list_does_not_decide_the_task():
    texts, labels = [f"this is the text number {i}" for i in range(90)], [f"l{i % 30}" for i in range(90)]
    pd.DataFrame({"a": labels, "b": texts}).to_csv("data.csv", index=False, header=False)
    list_suspects(["data.csv"], range(25))
    assert read("data.csv", SHEET).labels == labels


def test_the_same_command_twice_keeps_the_sheet_and_its_corrections(bert):
    rows = pd.DataFrame(tiny.rows(80))
    right = list(rows.label)
    rows.loc[:5, "label"] = [next(x for x in right if x != label) for label in right[:6]]
    rows.to_csv("data.csv", index=False)
    zhima.train("data.csv", "m", model=bert, epochs=0)
    sheet = Path("m.run", SHEET)
    fixed = read_sheet(sheet).row[0] - 2
    edit(sheet, {0: "fixed"})
    edited = sheet.read_bytes()
    for _ in range(2):
        assert "fixed" in zhima.train(["data.csv", sheet], "m", model=bert, epochs=0, overwrite=True).labels
        assert sheet.read_bytes() == edited and read("data.csv", sheet).labels[fixed] == "fixed"
        assert {x.name for x in sheet.parent.glob("*.xlsx")} == {SHEET, "likely-wrong-2.xlsx"}
    assert "likely-wrong-2.xlsx" in Path("m.run/report.html").read_text("utf-8")


def test_a_list_is_replaced_only_if_it_was_neither_edited_nor_read():
    list_suspects([file := save()], [0])
    list_suspects([file], [1])
    assert list(read_sheet(SHEET).row) == [3]
    list_suspects([file, SHEET], [2])
    edit("likely-wrong-2.xlsx", {0: "other"})
    list_suspects([file, SHEET], [3])
    assert [read_sheet(x).row[0] for x in (SHEET, "likely-wrong-2.xlsx", "likely-wrong-3.xlsx")] == [
        3,
        4,
        5,
    ]
    list_suspects([file], [])
    assert not Path(SHEET).exists() and Path("likely-wrong-2.xlsx").exists()


@pytest.mark.parametrize("alone", [True, False])
def test_a_sheets_own_columns_are_replaced(bert, alone):
    file = save(text=TEXTS, id=range(12))
    zhima.suggest(file, 12, "next.xlsx", model=bert)
    edit("next.xlsx", dict(enumerate(LABELS[:8])))
    files = ["next.xlsx"] if alone else [file, "next.xlsx"]
    assert read(*files).places[5].added["row"] == 7
    list_suspects(files, [5])
    (row,) = read_sheet(SHEET).drop(columns="file", errors="ignore").to_dict("records")
    assert list(row) == ["text", "id", "label", "row", "guess", "doubt", "label_was"]
    assert (row["row"], row["guess"]) == (7, "refund")
    edit(SHEET, {0: "refund"})
    assert read(*files, SHEET).labels == relabelled(LABELS[:8], {5: "refund"})
    again = zhima.suggest(files, 2, model=bert)[0]
    assert [x for x in again if x != "file"] == ["text", "id", "label", "row", "guess", "picked_by"]


@pytest.mark.parametrize(
    "own",
    [
        {"row": range(1, 13)},
        {"guess": LABELS},
        {"row": range(1, 13), "guess": "mine"},
        {"row": list("ABC") * 4, "guess": LABELS, "doubt": 1},
        {"_row": range(12), "file": "a.pdf"},
    ],
)
def test_the_users_columns_of_the_same_names_are_kept(bert, own):
    file = save(text=TEXTS, label=LABELS[:4] + [None] * 8, **own)
    zhima.suggest(file, 8, "next.xlsx", model=bert)
    edit("next.xlsx", dict(enumerate(LABELS[4:])))
    list_suspects([file, "next.xlsx"], [0, 11])
    sheet = read_sheet(SHEET)
    assert sheet[list(own)].to_dict("list") == pd.read_csv(file).loc[[0, 11], list(own)].to_dict("list")
    assert len(sheet.columns) == 2 + len(own) + 5
    edit(SHEET, {1: "refund"})
    assert read(file, "next.xlsx", SHEET).labels == relabelled(LABELS, {11: "refund"})


def test_codes_keep_their_zeros():
    codes = ["01", "02"] * 6
    list_suspects([file := save(text=TEXTS, label=codes)], [0, 1, 2])
    cell = openpyxl.load_workbook(SHEET).worksheets[0]["B2"]
    assert (cell.value, cell.number_format) == ("01", "@")
    edit(SHEET, {0: 2})
    assert read(file, SHEET).labels == relabelled(codes, {0: "02"})
    later = save("later.csv", text=[f"another {x}" for x in TEXTS * 2], label=[1, 2] * 12)
    assert {*read(file, later).labels} == {*read(later, file).labels} == {"01", "02"}
    assert model_names(later, ["1", "2"], ["01", "02"]) == {"1": "01", "2": "02"}
    assert read(save(text=TEXTS, label=["01", "1", "2"] * 4)).labels == ["01", "01", "2"] * 4
    assert len(read(save(text=TEXTS, label=["01", "1", "001"] * 4)).summary["labels"]) == 3


def test_the_labels_that_a_later_file_adds_are_named(caplog):
    read(
        save(), save("b.csv", text=["one", "two", "three", "four"], label=["refnud", "bug", "bug", "REFUND"])
    )
    assert [x.getMessage() for x in caplog.records if " adds " in x.getMessage()] == [
        "b.csv adds the label 'bug' (2 rows).",
        "b.csv adds the label 'refnud' (1 row). Is it a typo for 'refund'?",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
@pytest.mark.parametrize("sheet", ["next.xlsx", "next.csv"])
def test_a_sheet_is_no_more_readable_than_its_source(bert, sheet):
    Path(file := save(text=TEXTS, label=LABELS[:6] + [None] * 6)).chmod(0o600)
    zhima.suggest(file, 2, sheet, model=bert)
    list_suspects([file], [0])
    assert [Path(x).stat().st_mode & 0o777 for x in (sheet, SHEET)] == [0o600] * 2
