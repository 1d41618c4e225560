"""`predict --out`: the user's columns, spreadsheets, bad rows and resuming."""

import csv
import json
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import tiny
from filelock import FileLock
from task_data import rows

import zhima
from zhima.data import spreadsheets

RISKY = ["=1+1", "+86 138", "-2+3", "@SUM(A1)", "\t=1", "<r><t>x</t></r>", "http://x.invalid", "007", "很好"]


@pytest.fixture(scope="module")
def model(bert, tmp_path_factory):
    data = [row | {"label": f"={row['label']}"} for row in tiny.rows()]
    zhima.train(data, out := tmp_path_factory.mktemp("output"), model=bert, epochs=0)
    return out


def records(name):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").split("\n")[:-1]]


def risky_file():
    texts = [*RISKY, "", "two\nlines"]
    pd.DataFrame({"=id": range(len(texts)), "text": texts, "label": "old"}).to_csv("in.csv", index=False)
    return texts


def test_json_lines_keep_the_columns_and_their_types(model, run):
    given = [
        {"id": 7, "text": "good", "label": None, "more": {"a": [1.5, True]}},
        {"id": "007", "text": "", "input_label": "x", "label": "y", "error": False},
    ]
    tiny.write_rows(Path("in.jsonl"), given)
    run("predict", model, "in.jsonl", "--out=out.jsonl")
    first, second = (vars(x) for x in zhima.load(model).predict(["good", ""]))
    assert records("out.jsonl") == [
        {"id": 7, "text": "good", "input_label": None, "more": {"a": [1.5, True]}, **first},
        {
            "id": "007",
            "text": "",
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
        Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf'=id,text,input_label,label,score,scores\r\n")
    )
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        found = list(csv.DictReader(file))
    assert [x["text"] for x in found] == [f"'{x}" for x in texts[:5]] + texts[5:]
    assert [x["label"] for x in found] == [f"'{x.label}" for x in zhima.load(model).predict(texts)]


def test_a_workbook_has_texts_and_no_formulas(model, run):
    texts = risky_file()
    run("predict", model, "in.csv", "--out=out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert [cell.value or "" for cell in sheet["B"][1:]] == texts
    expected = [x.score for x in zhima.load(model).predict(texts)]
    assert [cell.value for cell in sheet["E"][1:]] == pytest.approx(expected, abs=1e-5)


def test_a_workbooks_numbers_stay_numbers_and_its_limits_lose_no_row(model, run, monkeypatch, capsys):
    monkeypatch.setattr(spreadsheets, "_SHEET_ROWS", 3)
    given = pd.DataFrame({"text": ["good", "bad", "herd"], "owed": [-5, 2.5, 0], "code": ["1", "-2", "03"]})
    given.to_excel("in.xlsx", index=False)
    run("predict", model, "in.xlsx", "--out=out.xlsx")
    found = [row[:3] for sheet in openpyxl.load_workbook("out.xlsx") for row in list(sheet.values)[1:]]
    assert found == list(given.itertuples(index=False))
    spreadsheets.write_table(Path("long.xlsx"), ".xlsx", ["a"], [{"a": "x" * 40_000}])
    assert "1 cells are cut" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "bad", "problem"),
    [
        ("in.csv", b"2,good, and more", "3 cells"),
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
    run("predict", model, name, "--out=out.jsonl")
    first, broken, *rest = records("out.jsonl")
    assert f"line {3 if name == 'in.csv' else 2}: " in broken["error"] and problem in broken["error"]
    assert "label" not in broken and [int(x["id"]) for x in (first, *rest) if x["label"]] == [1, 3, 4]
    assert ["error" in json.loads(x) for x in run("predict", model, name).splitlines()] == [0, 1, 0, 0]


def test_a_row_that_the_model_refuses(bert, run):
    zhima.train(made := rows("choice", 30), "model", model=bert, epochs=0)
    tiny.write_rows(Path("in.jsonl"), [*made[:5], {"text": "a", "choices": []}, *made[5:]])
    run("predict", "model", "in.jsonl", "--out=out.csv")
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
    broken = records("out.jsonl")[1]
    assert (broken["id"], broken["text"]) == ("2", '"Best" film, ever') and "error" in broken


def test_no_column_is_lost_to_a_name_that_is_a_number(model, run):
    pd.DataFrame({"text": ["good", "bad"], 0: ["a", "b"], 1: ["c", "d"]}).to_csv("in.csv")
    run("predict", model, "in.csv", "--out=out.jsonl")
    assert [list(x.values())[:4] for x in records("out.jsonl")] == [
        ["0", "good", "a", "c"],
        ["1", "bad", "b", "d"],
    ]


def test_negative_numbers_are_left_as_they_are(tmp_path):
    cells = ["-1e-05", "-.5", "-1,234.50", "-5%", "-", "-1e", "-1-1"]
    spreadsheets.write_table(tmp_path / "a.csv", ".csv", ["a"], [{"a": x} for x in cells])
    assert list(pd.read_csv(tmp_path / "a.csv").a) == [*cells[:4], "'-", "'-1e", "'-1-1"]


def test_types_are_kept_by_every_command_and_around_a_wrapped_text(model, run):
    own = {"seen": True, "note": None, "more": []}
    tiny.write_rows(Path("in.jsonl"), [{"text": "good", **own}])
    run("embed", model, "in.jsonl", "--out=out.jsonl")
    assert records("out.jsonl")[0].items() >= own.items()
    tiny.write_rows(Path("in.jsonl"), [{"translation": (pair := {"en": "herd", "de": "tree"}), **own}] * 2)
    run("predict", Path(__file__).parent / "stored/model-2/translate", "in.jsonl", "--out=out.jsonl")
    assert records("out.jsonl")[0].items() >= {"input_translation": pair, **own}.items()


def test_errors_are_counted_over_the_whole_of_a_resumed_job(bert, run):
    zhima.train(rows("choice", 30), "model", model=bert, epochs=0)
    tiny.write_rows(Path("in.jsonl"), [{"text": "a", "choices": []}] * 3)
    for _ in range(2):
        assert "fewer than two" in run("predict", "model", "in.jsonl", "--out=o.csv", "--resume", status=2)
