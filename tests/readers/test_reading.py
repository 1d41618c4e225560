"""Files as people save them, read into inputs and labels."""

import contextlib
import csv
import gzip
import io
import json
import sys
import tracemalloc

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from zhima.errors import DataError
from zhima.readers.labels import label_key
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns
from zhima.tasks import examples
from zhima.tasks.examples import read_inputs, read_labelled
from zhima.text.inputs import Input

ROWS = [
    ("My card never came, and I need it", "shipping"),
    ("I was charged twice at the café", "billing"),
    ('The app says "error" when I log in', "bug"),
    ("Where is my parcel right now?", "shipping"),
    ("Please send me last month's invoice", "billing"),
    ("Search crashes; long words do it", "bug"),
]
TEXTS = [text for text, _ in ROWS]
HEADER = ("text", "label")
SINGLE = Columns(text=("text",), label="label")
PAIR = Columns(text=("a",), pair="b", label="label")


def table(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(rows)
    return out.getvalue()


CSV = table([HEADER, *ROWS])


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(source, trained=None, **flags):
    found = read_labelled(source, Reading(**flags), trained)
    return [(example.text, label) for example, label in zip(found.inputs, found.labels, strict=True)]


def texts(source, trained=None, **flags):
    return [example.text for example in read_inputs(source, Reading(**flags), trained)]


FORMS = {
    "plain.csv": CSV,
    "old_mac.csv": CSV.replace("\r\n", "\r"),
    "semicolons.csv": table([HEADER, *ROWS], ";"),
    "semicolons_no_header.csv": table(ROWS, ";"),
    "pipes.csv": table([HEADER, *ROWS], "|"),
    "pipes_no_header.csv": table(ROWS, "|"),
    "pandas_numbers.csv": table([(0, 1), *ROWS]),
    "pandas_numbers_and_index.csv": table([("", 0, 1), *((n, *row) for n, row in enumerate(ROWS))]),
    "tabs.csv": table([HEADER, *ROWS], "\t"),
    "excel.tsv": table([HEADER, *ROWS], "\t", quoting=csv.QUOTE_ALL),
    "raw.txt": "".join(f"{text}\t{label}\n" for text, label in ROWS),
    "commas.txt": CSV,
    "no_header.csv": table(ROWS),
    "label_first.csv": table(row[::-1] for row in ROWS),
    "capitals.csv": table([(" TEXT ", "Label"), *ROWS]),
    "chinese_header.csv": table([("评论内容", "标签"), *ROWS]),
    "unknown_header.csv": table([("Anliegen", "Abteilung"), *ROWS]),
    "title.csv": "Tickets, exported in May\n\n" + CSV,
    "padded_title.csv": "Tickets,\n,\n" + table([("Anliegen", "Abteilung"), *ROWS]),
    "trailing_columns.csv": table((*row, "", "") for row in [HEADER, *ROWS]),
    "pandas.csv": table([("", *HEADER), *((n, *row) for n, row in enumerate(ROWS))]),
    "ids.csv": table((f"T-{n}", *row) for n, row in enumerate(ROWS)),
    "joined.csv": "\ufeff" + table([HEADER, *ROWS[:3]]) + "\n\ufeff" + table([HEADER, *ROWS[3:]]),
    "rows.jsonl": "".join(json.dumps({"body": text, "team": label}) + "\n" for text, label in ROWS),
    "array.json": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(save, name):
    path = save(FORMS[name], name)
    assert read(path) == ROWS
    assert texts(path) == texts(path, SINGLE) == TEXTS


@pytest.mark.parametrize("name", ["plain.csv", "raw.txt", "rows.jsonl", "array.json", "zipped.csv.gz"])
def test_standard_input(save, monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(save(FORMS[name]).read_bytes())))
    assert read("-") == ROWS


@pytest.mark.parametrize(
    ("text", "label", "encoding"),
    [
        *(
            ("很好", "正面", name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "gb18030")
        ),
        ("這家飯店的服務很好", "正面", "big5"),
        ("iPhone很好用", "好", "gb18030"),
        *(
            (text, "food", "cp1252")
            for text in ("café", "cafés", "Größe", "it’s “fine”", "costs 5 €", "ação é")
        ),
    ],
)
def test_tiny_files_in_each_encoding(save, text, label, encoding):
    assert read(save(f"{text},{label}\n".encode(encoding))) == [(text, label)]


def test_an_accent_far_down_decides_the_encoding(save):
    path = save(("some plain words\n" * 20_000 + "café\n").encode("cp1252"), "a.txt")
    assert texts(path)[-1] == "café"


def test_a_stray_nul_is_not_utf16(save):
    for text in ("ab\0", "abc\0"):
        assert texts(save(f"{text}\nsecond line\n", "a.txt")) == [text, "second line"]


def test_values_stay_strings(save):
    rows = [("NA", "None"), ("null", "007"), ("nan", "8"), ("007", "None")]
    assert read(save(table([HEADER, *rows]))) == rows
    path = save('{"text": "a", "label": 1.1}\n{"text": "b", "label": 1.10}', "a.jsonl")
    assert read(path) == [("a", "1.1"), ("b", "1.10")]


def test_a_null_of_pandas_is_no_text_and_no_label():
    rows = [{"text": "a", "label": "x"}, {"text": pd.NA, "label": "y"}, {"text": "b", "label": pd.NA}]
    assert read(rows) == [("a", "x")]


def test_label_keys():
    assert len({label_key(label) for label in ("Not Spam", " not  spam ", "ＮＯＴ\xa0SPAM")}) == 1
    assert label_key("1") == label_key("1.0")
    assert len({label_key(label) for label in ("007", "7", "1.1", "1.10", "10", "1")}) == 6


def test_what_is_left_out_or_merged_is_reported(save):
    content = 'text,label\n"two\nlines",bug\n,bug\nb,\n,\nc,Bug\nd,bug\ne,bug.\n'
    found = read_labelled(save(content), Reading())
    assert found.labels == ["bug", "bug", "bug", "bug."]
    for part, warning in zip(
        ["'Bug' as 'bug'", "'bug.'", "empty text (line 4)", "no label (line 5)"], found.warnings, strict=True
    ):
        assert part in warning


def test_quotes_in_a_tsv_that_does_not_quote(save):
    rows = [('"It opens here', "a"), ("and goes on", "b"), ('to close here"', "a"), ('"Whole"', "b")]
    assert read(save("text\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in rows), "a.tsv")) == rows


def test_a_very_long_cell(save):
    assert read(save(table([HEADER, ("word\n" * 100_000, "a")])))[0][0] == "word\n" * 100_000


def test_a_label_that_is_also_a_column_name(save):
    rows = [
        ("How do I do this?", "question"),
        ("I like it a lot", "comment"),
        ("Why is that so?", "question"),
    ]
    assert read(save(table(rows))) == rows


def test_label_text_lines(save):
    path = save("1 good , very good\n0 bad , very bad\n1 fine , I think\n", "a.train")
    found = read_labelled(path, Reading())
    assert found.labels == ["1", "0", "1"]
    assert texts(path, found.columns) == ["good , very good", "bad , very bad", "fine , I think"]
    assert texts(save("2 boxes came\n1 box came\n", "a.txt"), SINGLE) == ["2 boxes came", "1 box came"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\nfine,a\none, two,b\n", "line 3: 3 cells"),
        ("a.csv", "text,label,,\nfine,a,,\nok,b,,\none, two,b,\n", "line 4: 4 cells"),
        ("a.csv", 'text,label\nfine,a\n"opens,b\nnext,a\n', "line 3: a quote opens"),
        ("a.csv", 'text,label\nfine,a\n"opens,a\nnext,a\n5 inch",b\n', "line 3: a quote opens"),
        ("a.jsonl", '{"text": "a", "label": 1}\n\n{"text": oops}\n', "line 3: this is not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text" "b"}\n]', "line 3: this is not valid JSON"),
        ("a.json", '{\n"data": []\n}', "array of objects"),
        ("a.json", '{"train": [{"text": "a"}], "test": [{"text": "b"}]}', "nested under 'train'"),
        ("a.jsonl", '{"text": "a \\ud800", "label": 1}', "line 1: .* broken character"),
        ("a.txt", "I want it\nI need it\nHow is it\nHow was it\n", "no labels"),
        ("a.csv", table([("text", "team", "tier"), *((*row, row[1][0]) for row in ROWS)]), "label_column="),
        ("a.csv", table((text, text, text, label) for text, label in ROWS), "text_column="),
        ("a.csv", "id,label,day\n1,a,2024-01-05\n2,b,2024-01-06\n", "no column holds text"),
        ("a.csv", table([("Hello", "other"), *ROWS[:4]]), "header=True or header=False"),
        ("a.csv", "text,label\n很好很好很好,正面\n".encode() + b"\xff,a\n", "line 3: this is not utf-8"),
        ("a.csv", "очень хороший отель,да\n".encode("cp1251"), "encoding="),
        ("a.xlsx", b"PK\x03\x04", "cannot be read as a workbook"),
        ("a.parquet", b"PAR1\x15\x04", "cannot be read as Parquet"),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-20], "gzip"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_refusals_name_the_file_and_the_cause(save, name, content, message):
    with pytest.raises(DataError, match=message) as error:
        read(save(content, name))
    assert name in str(error.value)


def test_wrong_paths_and_flags(save, tmp_path):
    for source, flags, message in [
        (tmp_path / "none.csv", {}, "no file"),
        (tmp_path, {}, "folder"),
        (save(CSV), {"label_column": "team"}, "no column 'team'.*'text' .'My card.*'label' .'shipping"),
        (save(CSV), {"encoding": "klingon"}, "no encoding"),
        (7, {}, "not int"),
    ]:
        with pytest.raises(DataError, match=message):
            read(source, **flags)


def test_flags_settle_columns(save):
    path = save("Subject,Main Body,Team,Score\nHi,it broke,bug,0.5\n,pay me,billing,1.5\n")
    flags = {"text_column": ("subject", "main_body"), "label_column": "3"}
    assert read(path, **flags) == [("Hi it broke", "bug"), ("pay me", "billing")]
    assert read(save(table([("Hello", "other"), *ROWS[:4]])), header=True) == ROWS[:4]
    assert len(read(save(table([("Hello", "other"), *ROWS[:4]])), header=False)) == 5


def test_numbers_named_as_labels_stay_accepted(save):
    path = save(table([("text", "score"), *((f"text {n}", n / 7) for n in range(30))]))
    found = read_labelled(path, Reading(label_column="score"))
    assert len(read(path, found.columns)) == 30


def test_the_models_columns_come_first(save):
    path = save(table([("b", "a", "label"), *((text.upper(), text, label) for text, label in ROWS)]))
    assert next(read_inputs(path, Reading(), PAIR)) == Input(TEXTS[0], TEXTS[0].upper())
    assert next(read_inputs(path, Reading(), Columns(text=("a",)))) == Input(TEXTS[0])
    with pytest.raises(DataError, match="text_column="):
        texts(path, SINGLE)
    with pytest.raises(DataError, match="pair"):
        texts(save(CSV), PAIR)


def test_inputs_keep_every_row(save, monkeypatch):
    notes = []
    monkeypatch.setattr(examples, "note", notes.append)
    lines = ["one, two", "", '"three", four', "five, six"]
    assert texts(save("\n".join(lines) + "\n", "a.txt")) == lines
    assert "utf-8" in notes[0]
    assert texts(save('text\none, two\n\n"three\nfour"\n')) == ["one, two", "", "three\nfour"]
    assert texts(save("id,text\n1,\n2,b\n")) == ["", "b"]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.txt", ["问题,很多", "很好", "不错"]),
        ("a.txt", ["hello there", "my card is lost", "review,comment", "ok"]),
        ("a.txt", ["Title\tsomething", "one", "two", "three"]),
        ("a.txt", ['{"error": 500} is all I see', "help"]),
        ("a.csv", ["Hello, my card is lost", "Hi, where is my parcel", "Well, it broke"]),
    ],
)
def test_texts_that_resemble_tables(save, name, lines):
    assert texts(save("\n".join(lines), name), SINGLE) == lines


def test_guesses_are_reported(save):
    for name, content, part in [
        ("a.csv", FORMS["unknown_header.csv"], "header=False"),
        ("a.csv", "good,nice\n", "text_column="),
        ("a.csv", table([("text", "title", "label"), ("It broke", "Help", "bug")]), "'title' is not used"),
        ("a.txt", "pos good\nneg bad\npos fine\nneg poor\n", "first word"),
    ]:
        assert part in read_labelled(save(content, name), Reading()).warnings[0]


def test_json_inputs_of_every_shape(save):
    rows = ["a", {"text": "b", "text_pair": "c"}, {"tokens": ["d", "e"]}, ""]
    path = save("\n".join(map(json.dumps, rows)), "a.jsonl")
    assert (
        list(read_inputs(path, Reading())) == list(read_inputs(rows, Reading())) == list(map(Input.of, rows))
    )
    assert texts(save('{"tokens": ["d", "e"], "id": 1}', "a.jsonl"), SINGLE) == ["d e"]


def test_inputs_stream(save):
    path = save("text,label\n" + ("word " * 100 + ",a\n") * 20_000)
    tracemalloc.start()
    count = sum(1 for _ in read_inputs(path, Reading()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 20_000
    assert peak < path.stat().st_size / 2


def test_data_in_memory():
    assert read([dict(zip(HEADER, row, strict=True)) for row in ROWS]) == read(ROWS) == ROWS
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": ["a", None, "c", "d"], "label": [1, 0, None, 0]})
    for source in (frame, frame.convert_dtypes()):
        assert read(source) == [("a", "1"), ("d", "0")]
        assert texts(source) == ["a", "", "c", "d"]


cells = st.text(st.sampled_from("ab ,;\"'\n\té好🙂"), min_size=1).map(str.strip).filter(bool)
tables = st.lists(st.tuples(cells, st.sampled_from(["yes", "no"])), min_size=1, max_size=8)
repeatable = settings(
    derandomize=True,
    max_examples=100,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@repeatable
@given(tables, st.sampled_from(",;"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_written_csv_reads_back(save, rows, delimiter, encoding):
    assert read(save(table([HEADER, *rows], delimiter).encode(encoding))) == rows


@repeatable
@given(tables)
def test_written_tsv_reads_back(save, rows):
    rows = [(text.replace("\t", " "), label) for text, label in rows]
    assert read(save(table([HEADER, *rows], "\t"), "a.tsv")) == rows


@repeatable
@given(st.binary(max_size=60) | cells.map(str.encode), st.sampled_from(["a.csv", "a.tsv", "a.txt", "a.json"]))
def test_any_bytes_are_read_or_refused(save, content, name):
    for reader in (read, texts):
        with contextlib.suppress(DataError):
            reader(save(content, name))
