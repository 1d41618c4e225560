"""`predict --out`: the user's columns, spreadsheets, bad rows and resuming."""

import csv
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from filelock import FileLock
from task_data import rows

import zhima
from zhima.cli import main
from zhima.storage import tables, xlsx

RISKY = ["=1+1", "+86 138", "-2+3", "@SUM(A1)", "\t=1", "<r><t>x</t></r>", "http://x.invalid", "007", "很好"]


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    data = [row | {"label": f"={row['label']}"} for row in tiny.rows()]
    zhima.train(data, out := tmp_path_factory.mktemp("output"), model=bert, epochs=0)
    return out


def records(name):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").split("\n")[:-1]]


def risky_file():
    texts = [*RISKY, "two\nlines"]
    pd.DataFrame({"=id": range(len(texts)), "text": texts, "label": "old"}).to_csv("in.csv", index=False)
    return texts


def test_json_lines_keep_the_columns_and_their_types(model, run):
    given = [
        {"id": 7, "text": "good", "label": None, "more": {"a": [1.5, True]}},
        {"id": "007", "text": "bad", "input_label": "x", "label": "y", "error": False},
    ]
    tiny.write_rows(Path("in.jsonl"), given)
    run("predict", model, "in.jsonl", "--out=out.jsonl")
    first, second = (vars(x) for x in zhima.load(model).predict(["good", "bad"]))
    assert records("out.jsonl") == [
        {"id": 7, "text": "good", "input_label": None, "more": {"a": [1.5, True]}, **first},
        {
            "id": "007",
            "text": "bad",
            "input_label": "x",
            "input_input_label": "y",
            "input_error": False,
            **second,
        },
    ]
    assert sorted(x.name for x in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


def test_csv_is_safe_to_open_in_excel(model, run):
    texts = risky_file()
    run("predict", model, "in.csv", "--out=out.csv")
    assert (
        Path("out.csv")
        .read_bytes()
        .startswith(b"\xef\xbb\xbf'=id,text,input_label,label,score,scores,off_topic\r\n")
    )
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        found = list(csv.DictReader(file))
    assert [x["text"] for x in found] == [f"'{x}" for x in texts[:5]] + texts[5:]
    assert [x["label"] for x in found] == [f"'{x.label}" for x in zhima.load(model).predict(texts)]


def test_a_workbook_has_texts_and_no_formulas(model, run):
    texts = risky_file()
    run("predict", model, "in.csv", "--out=out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} <= {"s", "n", "b"}
    assert [cell.value or "" for cell in sheet["B"][1:]] == texts
    expected = [x.score for x in zhima.load(model).predict(texts)]
    assert [cell.value for cell in sheet["E"][1:]] == pytest.approx(expected, abs=1e-5)


def test_a_workbooks_numbers_stay_numbers_and_its_limits_lose_no_row(model, run, monkeypatch, capsys):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 3)
    given = pd.DataFrame({"text": ["good", "bad", "herd"], "owed": [-5, 2.5, 0], "code": ["1", "-2", "03"]})
    given.to_excel("in.xlsx", index=False)
    run("predict", model, "in.xlsx", "--out=out.xlsx")
    found = [row[:3] for sheet in openpyxl.load_workbook("out.xlsx") for row in list(sheet.values)[1:]]
    assert found == list(given.itertuples(index=False))
    long = ["x" * 40_000, "😀" * 20_000]
    tables.write_table(Path("long.xlsx"), ".xlsx", (), lambda: ({"a": x} for x in long))
    assert "2 cells are cut" in capsys.readouterr().err
    assert list(pd.read_excel("long.xlsx", engine="openpyxl").a) == ["x" * 32_767, "😀" * 16_383]


@pytest.mark.parametrize(
    ("name", "bad", "problem"),
    [
        ("in.csv", b'2,"good', "a quote opens"),
        ("in.csv", b"2,caf\xe9", "broken character"),
        ("in.jsonl", b'{"id": 2, "text": ', "not valid JSON"),
        ("in.jsonl", b'{"id": 2}', "no 'text'"),
        ("in.jsonl", b'{"id": 2, "text": {"a": 1}}', "must be a string"),
        ("in.jsonl", b"null", "an object or a string"),
        ("in.jsonl", b"[" * 5000, "nested too deeply"),
    ],
)
def test_a_bad_row_gets_an_error_and_the_job_goes_on(model, run, name, bad, problem):
    form = '{},"很好很好 good"' if name == "in.csv" else '{{"id": {}, "text": "很好很好 good"}}'
    good = [form.format(i).encode() for i in (1, 3, 4)]
    Path(name).write_bytes(b"\n".join([*[b"id,text"] * (name == "in.csv"), good[0], bad, *good[1:]]))
    assert "1 of the 4 rows failed" in run("predict", model, name, "--out=out.jsonl", status=2)
    first, broken, *rest = records("out.jsonl")
    assert f"line {3 if name == 'in.csv' else 2}: " in broken["error"] and problem in broken["error"]
    assert "label" not in broken and [int(x["id"]) for x in (first, *rest) if x["label"]] == [1, 3, 4]


@pytest.mark.parametrize("command", ["predict", "embed", "fill-mask", "generate"])
def test_every_command_finishes_counts_and_fails(model, bert, folder_of, tmp_path, capsys, command):
    (tmp_path / "in.jsonl").write_text('{"text": "good [MASK]"}\n{"text": \n{"text": "bad [MASK]"}\n')
    used = {"predict": model, "generate": folder_of("gpt2")}.get(command, bert)
    with pytest.raises(SystemExit, match="2"):
        main([command, str(used), str(tmp_path / "in.jsonl")])
    out, err = capsys.readouterr()
    assert ["error" in json.loads(x) for x in out.splitlines()] == [False, True, False]
    assert "1 of the 3 rows failed" in err


def test_a_stream_goes_on_after_a_refused_prompt(folder_of, run):
    tiny.write_rows(Path("in.jsonl"), [{"text": "good " * 2000}, {"text": "good"}])
    assert "1 of the 2 rows" in run("generate", folder_of("gpt2"), "in.jsonl", "--stream", status=2)


def test_a_row_that_the_model_refuses(bert, run):
    zhima.train(made := rows("choice", 30), "model", model=bert, epochs=0)
    tiny.write_rows(Path("in.jsonl"), [*made[:5], {"text": "a", "choices": []}, *made[5:]])
    run("predict", "model", "in.jsonl", "--out=out.csv", status=2)
    found = pd.read_csv("out.csv")
    assert list(found.error.notna()) == [i == 5 for i in range(31)] == list(found.choice.isna())


@pytest.fixture
def killed(model, run, monkeypatch):
    """Leaves a job that died in its second chunk, and returns the sizes of later ones."""

    def start(out):
        def predict(self, inputs, **options):
            sizes.append(len(inputs))
            if sizes == [0, 512, 188]:
                raise KeyboardInterrupt
            return whole(self, inputs, **options)

        sizes, whole = [], zhima.Model.predict
        pd.DataFrame(tiny.rows(700)).to_csv("in.csv")
        monkeypatch.setattr(zhima.Model, "predict", predict)
        run("predict", model, "in.csv", "--out", out, status=130)
        Path(f"{out}.partial").write_bytes(Path(f"{out}.partial").read_bytes()[:-9])
        return sizes

    return start


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.xlsx"])
def test_a_killed_job_goes_on_after_its_last_whole_row(model, run, killed, out):
    sizes = killed(out)
    assert not Path(out).exists()
    run("predict", model, "in.csv", "--out", out, "--resume")
    assert sizes[3:] == [0, 189]
    run("predict", model, "in.csv", "--out", f"whole-{out}")
    read = {
        "l": partial(pd.read_json, lines=True),
        "v": pd.read_csv,
        "x": partial(pd.read_excel, engine="openpyxl"),
    }
    resumed, whole = (read[out[-1]](x).drop(columns="scores") for x in (out, f"whole-{out}"))
    pd.testing.assert_frame_equal(resumed, whole, atol=1e-5)


def test_resuming_refuses_another_job(model, bert, run, killed):
    killed("out.csv")
    before, line = Path("out.csv.partial").read_bytes(), ("in.csv", "--out=out.csv", "--resume")
    zhima.train(tiny.rows(), "other", model=bert, epochs=0)
    assert "another model" in run("predict", "other", *line, status=2)
    assert "another top_k" in run("predict", model, *line, "--top-k=1", status=2)
    with FileLock("out.csv.partial.lock"):
        assert "Another job" in run("predict", model, *line, status=2)
    pd.read_csv("in.csv", index_col=0).drop(index=40).to_csv("in.csv")
    assert "Row 41 has changed" in run("predict", model, *line, status=2)
    assert Path("out.csv.partial").read_bytes() == before


def test_a_row_with_a_stray_quote_keeps_its_id(model, run):
    Path("in.csv").write_text('id,text\n1,good\n2,"Best" film, ever\n3,bad\n')
    run("predict", model, "in.csv", "--out=out.jsonl")
    row = records("out.jsonl")[1]
    assert (row["id"], row["text"]) == ("2", '"Best" film, ever') and row["label"]


def test_no_column_is_lost_to_a_name_that_is_a_number(model, run):
    pd.DataFrame({"text": ["good", "bad"], 0: ["a", "b"], 1: ["c", "d"]}).to_csv("in.csv")
    run("predict", model, "in.csv", "--out=out.jsonl")
    assert [list(x.values())[:4] for x in records("out.jsonl")] == [
        ["0", "good", "a", "c"],
        ["1", "bad", "b", "d"],
    ]


def test_negative_numbers_are_left_as_they_are(tmp_path):
    cells = ["-1e-05", "-.5", "-1,234.50", "-5%", "-", "-1e", "-1-1"]
    tables.write_table(tmp_path / "a.csv", ".csv", (), lambda: ({"a": x} for x in cells))
    assert list(pd.read_csv(tmp_path / "a.csv").a) == [*cells[:4], "'-", "'-1e", "'-1-1"]


def test_types_are_kept_by_every_command_and_around_a_wrapped_text(model, run):
    own = {"seen": True, "note": None, "more": []}
    tiny.write_rows(Path("in.jsonl"), [{"text": "good", **own}])
    run("embed", model, "in.jsonl", "--out=out.jsonl")
    assert records("out.jsonl")[0].items() >= own.items()
    tiny.write_rows(Path("in.jsonl"), [{"translation": (pair := {"en": "herd", "de": "tree"}), **own}] * 2)
    run("predict", Path(__file__).parents[1] / "stored/model-2/translate", "in.jsonl", "--out=de.jsonl")
    assert records("de.jsonl")[0].items() >= {"input_translation": pair, **own}.items()


def test_errors_are_counted_over_the_whole_of_a_resumed_job(bert, run):
    zhima.train(rows("choice", 30), "model", model=bert, epochs=0)
    tiny.write_rows(Path("in.jsonl"), [{"text": "a", "choices": []}] * 3)
    for _ in range(2):
        assert "fewer than two" in run("predict", "model", "in.jsonl", "--out=o.csv", "--resume", status=2)


TYPED = {
    "text": "good",
    "day": date(2024, 2, 29),
    "at": datetime(2024, 3, 1, 9, 30, 15),
    "clock": time(23, 5),
    "took": timedelta(hours=30),
    "count": 7,
    "owed": -2.5,
    "seen": True,
    "code": "007",
    "named": "2024-01-01",
}


def write_typed(name, given):
    if name.endswith(".parquet"):
        return pq.write_table(pa.Table.from_pylist(given), name)
    book = openpyxl.Workbook()
    for row in (given[0].keys(), *(x.values() for x in given)):
        book.active.append(list(row))
    return book.save(name)


def read_typed(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    names, *cells = openpyxl.load_workbook(name).active.values
    return [dict(zip(names, row, strict=True)) for row in cells]


@pytest.mark.parametrize("out", ["out.xlsx", "out.parquet"])
@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_types_are_kept_in_a_resumed_job(model, run, monkeypatch, name, out):
    given = [TYPED, TYPED | {"at": datetime(2024, 3, 2), "count": None, "day": None}, TYPED]
    write_typed(name, given)
    with monkeypatch.context() as patch:
        patch.setattr("zhima.cli.output.write_table", lambda *_: Path("absent").read_bytes())
        run("predict", model, name, "--out", out, status=2)
    Path(f"{out}.partial").write_bytes(Path(f"{out}.partial").read_bytes()[:-9])
    run("predict", model, name, "--out", out, "--resume")
    for found, row in zip(read_typed(out), given, strict=True):
        if row["day"] and out == "out.xlsx":  # openpyxl reads every date with a time
            found["day"] = found["day"].date()
        assert [(found[key], type(found[key])) for key in row] == [(x, type(x)) for x in row.values()]


def test_what_excel_cannot_hold_is_not_changed(model, run):
    own = {"id": 2**60, "sum": Decimal("0.12345678901234567"), "born": date(1850, 1, 2)}
    held = {"price": Decimal("19.90"), "sent": datetime(2024, 1, 2, 3, tzinfo=UTC)}
    write_typed("in.parquet", [{"text": "good", **own, **held}])
    run("predict", model, "in.parquet", "--out=out.xlsx")
    run("predict", model, "in.parquet", "--out=out.parquet")
    assert read_typed("out.parquet")[0].items() >= (own | held).items()
    row = openpyxl.load_workbook("out.xlsx").active[2]
    assert [x.value for x in row[1:6]] == [*map(str, own.values()), 19.9, datetime(2024, 1, 2, 3)]
    assert "+0000" in row[5].number_format


def test_a_parquet_column_has_a_type_that_fits_its_last_row_too(model, run):
    first = {"text": "good", "n": 1, "big": 2**60 + 1, "mixed": 1, "late": None, "deep": {"a": [1]}, "no": {}}
    last = first | {"n": 1.5, "big": 0.5, "mixed": True, "late": "x", "deep": {"b": "y"}}
    tiny.write_rows(Path("in.jsonl"), [first] * 256 + [last])
    run("predict", model, "in.jsonl", "--out=out.parquet")
    one, *_, other = read_typed("out.parquet")
    assert [[x[key] for key in first] for x in (one, other)] == [
        ["good", 1, str(2**60 + 1), "1", None, {"a": [1], "b": None}, "{}"],
        ["good", 1.5, "0.5", "True", "x", {"a": None, "b": "y"}, "{}"],
    ]
    assert dict(one["scores"]) == pytest.approx(zhima.load(model).predict("good")[0].scores, abs=1e-5)


def test_vectors_fill_an_array_or_a_column_and_a_failed_row_keeps_its_place(bert, run):
    tiny.write_rows(Path("in.jsonl"), [{"id": 1}, {"id": 2, "text": "good"}, {"id": 3, "text": "bad herd"}])
    expected = zhima.load(bert).embed(["good", "bad herd"])
    for out in ("v.npy", "v.parquet"):
        assert "1 of the 3 rows failed" in run("embed", bert, "in.jsonl", "--out", out, status=2)
    array, table = np.load("v.npy"), pd.read_parquet("v.parquet")
    assert np.isnan(array[0]).all() and table.embedding[0] is None and list(table.id) == [1, 2, 3]
    for found in (array[1:], np.stack(table.embedding[1:])):
        np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)


@pytest.mark.parametrize(("command", "out"), [("predict", "o.npy"), ("embed", "o.npz"), ("embed", "o.json")])
def test_a_format_that_is_not_written_is_refused_before_the_model_is_opened(run, command, out):
    assert "--out cannot write" in run(command, "./absent", "--text=a", "--out", out, status=2)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("text", ["a;=1+1", 'a;"=1+1"', "a; @SUM(1)", "a\n=1+1", "a;\r\n-1+1;+1", "1+1"])
def test_no_formula_starts_where_semicolons_split(tmp_path, text):
    tables.write_table(tmp_path / "a.csv", ".csv", (), lambda: iter([{"id": 1, "text": text}]))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell.strip('" ') for row in csv.reader(file, delimiter=";") for cell in row]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert pd.read_csv(tmp_path / "a.csv").text[0].replace("'", "") == text
