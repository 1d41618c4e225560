"""Files that a reader could take for something else: each gives the right rows, or names the flag."""

import json
import subprocess
import sys

import pyarrow
import pytest
from pyarrow import parquet

from zhima.corpus.documents import CorpusReading, Documents
from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_entries, read_inputs, read_labelled

TEXTS = [f"my parcel number {n} never came to me" for n in range(3000)]


@pytest.fixture
def save(tmp_path):
    def save(lines, name="a.csv", end="\n"):
        (tmp_path / name).write_bytes("".join(f"{line}{end}" for line in lines).encode())
        return tmp_path / name

    return save


def read(source, **flags):
    return read_labelled(source, Reading(**flags))


def column(save, cells, name="label", **flags):
    return read(
        save([f"text,{name}", *(f'{text},"{x}"' for text, x in zip(TEXTS, cells, strict=False))]), **flags
    )


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("form", ["{0},{1}", "{0};{1}", "{1}\t{0}", "__label__{1} {0}", "{1} {0}"])
def test_every_command_reads_a_txt_alike(save, form, header):
    lines = [form.format(text, n % 2) for n, text in enumerate(TEXTS[:40])]
    path = save([form.format("text", "label")] * (header and " " not in form) + lines, "a.txt")
    found = read(path)
    assert (
        [x.text for x in found.inputs]
        == [x.text for x in Documents(path, CorpusReading()).paragraphs()]
        == TEXTS[:40]
    )
    assert list(read_inputs(path, Reading(), found.columns)) == found.inputs


@pytest.mark.parametrize("form", ['" Ada flew to Oslo",{}', " Ada flew to Oslo,{}", "7, Ada flew to Oslo,{}"])
def test_offsets_index_the_text_as_written(save, form):
    spans = '"[[1,4,""PER""],[13,17,""LOC""]]"'
    path = save(["id," * form.startswith("7") + "text,label", form.format(spans)])
    found = read(path)
    assert [found.inputs[0].text[a:b] for a, b, _ in found.labels[0].spans] == ["Ada", "Oslo"]
    assert list(read_inputs(path, Reading(task="tag"), found.columns)) == found.inputs


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["950", "1,200", "45,000", "1,250,000"], [950, 1200, 45000, 1250000]),
        (["950", "1.200", "45.000", "1.250.000"], [950, 1200, 45000, 1250000]),
        (["1,200", "3,5", "0,125"], [1.2, 3.5, 0.125]),
        (["1,200", "$3.50", "1 000.5"], [1200, 3.5, 1000.5]),
        (["1.234,5", "12", "−2,5"], [1234.5, 12, -2.5]),
        (["5.000", "3.800", "2"], [5, 3.8, 2]),
        (["950", "1,200", "45,000"], None),
        (["950", "1.200", "45.000"], None),
        (["1,5", "2.5"], None),
    ],
)
def test_a_column_has_one_number_format(save, cells, numbers):
    if numbers:
        assert column(save, cells, "score", task="regress").labels == numbers
    else:
        with pytest.raises(DataError, match=r"column 'score'.*a point for decimals"):
            column(save, cells, "score", task="regress")


@pytest.mark.parametrize(
    ("name", "cells", "task"),
    [
        ("price", [300 + n * 7 % 900 for n in range(3000)], "regress"),
        ("label", [300 + n * 7 % 900 for n in range(3000)], None),
        ("age", [18 + n % 70 for n in range(3000)], None),
        ("lead_time", [n / 7 for n in range(100)], None),
        ("weight", [n / 7 for n in range(100)], None),
        ("created", ["2024-01-05", "2024-01-06"] * 50, None),
        ("label", [n / 7 for n in range(100)], "regress"),
        ("label", [n % 150 for n in range(3000)], "classify"),
        ("stars", [n % 5 + 1 for n in range(100)], "classify"),
        ("label", ["a", "b", "a#b"] * 9, None),
        ("label", ["a", "b", "a|b"] * 9, None),
        ("label", ["(1,0,1)", "(0,1,0)"] * 9, "multilabel"),
        ("label", ["a", "{'choices': ['a', 'b']}"] * 9, "multilabel"),
        ("summary", [f"the parcel {n} is lost for good" for n in range(50)], None),
        ("label", [f"the parcel {n} is lost for good" for n in range(50)], None),
        ("german", [f"mein Paket mit der Nummer {n} ist nie angekommen" for n in range(50)], "translate"),
    ],
    ids=lambda x: str(x)[:16],
)
def test_a_task_needs_evidence(save, name, cells, task):
    if task:
        assert column(save, cells, name).task == task
    else:
        with pytest.raises(DataError, match=f"task=.*'text' .'my parcel.*'{name}' "):
            column(save, cells, name)


@pytest.mark.parametrize(
    ("cells", "flags", "labels"),
    [
        (["a", "b", "", "?", "#N/A", "[]", "-1"], {}, ["a", "b"]),
        ([0, 1, 2, -1], {}, ["0", "1", "2"]),
        ([-1, 1], {}, ["-1", "1"]),
        ([-1, 0, 1], {"name": "sentiment"}, ["-1", "0", "1"]),
        ([-1, 0, 1], {"minus_one": "class"}, ["-1", "0", "1"]),
        ([-1, 0, 1], {"minus_one": "unlabelled"}, ["0", "1"]),
        (["a;b", "[]", "", "?"], {"task": "multilabel"}, [("a", "b"), ()]),
        ([1.5, -1, "#N/A"], {"task": "regress"}, [1.5, -1]),
    ],
)
def test_a_row_with_no_label_is_counted_and_never_a_class(save, cells, flags, labels):
    found = column(save, cells, **flags)
    assert found.labels == labels and found.summary["unlabelled"] == len(cells) - len(labels)
    assert {x.text for x in (*found.inputs, *found.unlabelled)} == set(TEXTS[: len(cells)])


def test_minus_one_beside_0_and_1_needs_a_flag(save):
    with pytest.raises(DataError, match="minus_one="):
        column(save, [-1, 0, 1])


def test_conflicting_labels_are_counted(save):
    found = read(save(["text,label", "a b,x", "a b,y", "a b,x", "c d,y", "c d,y"]))
    assert (
        found.summary["conflicting_texts"] == 1
        and "conflicts" in found.warnings[0]
        and "line 3" in found.warnings[0]
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
def test_a_stray_carriage_return_ends_no_line(save, end):
    source, target = save(["eins\rzwei", "drei", "vier"], "a.de", end), save(["1", "3", "4\r4"], "a.en", end)
    found = read(source, target=target)
    assert [(x.text, y) for x, y in zip(found.inputs, found.labels, strict=True)] == [
        ("eins\rzwei", "1"),
        ("drei", "3"),
        ("vier", "4\r4"),
    ]
    assert len(list(read_inputs(source, Reading()))) == 3
    for delimiter in ",\t":
        path = save([delimiter.join(row) for row in (("text", "label"), ("a\rb", "x"), ("c", "y"))], end=end)
        assert [x.text for x in read(path).inputs] == ["a\rb", "c"]


@pytest.mark.parametrize("indent", [None, 0, 2, "lines"])
@pytest.mark.parametrize(
    "broken", ['{"text": oops}', '{"text": "open}', '{"text": "a" "b"}', '{"text": ["a"}']
)
@pytest.mark.parametrize("at", [0, 1, 2])
def test_a_broken_element_costs_only_itself(save, broken, indent, at):
    elements = [json.dumps({"text": x}, indent=None if indent == "lines" else indent) for x in "abc"]
    elements[at] = broken
    content = "[" + ", ".join(elements) + "]" if indent is None else "[\n" + ",\n".join(elements) + "\n]"
    found = [x.item for x in read_entries(save([content], "a.json"), Reading(), None, True)]
    assert [getattr(x, "text", None) for x in found] == [None if i == at else x for i, x in enumerate("abc")]


def test_nanoseconds_need_no_pandas(tmp_path):
    moments = pyarrow.array([1_700_000_000_123_456_789] * 2, pyarrow.timestamp("ns"))
    more = {
        "at": moments,
        "took": moments.cast("int64").cast(pyarrow.duration("ns")),
        "log": pyarrow.StructArray.from_arrays([moments], ["at"]),
    }
    parquet.write_table(
        pyarrow.table({"text": TEXTS[:2], "label": ["a", "b"], **more}), tmp_path / "a.parquet"
    )
    (tmp_path / "pandas.py").write_text("raise ImportError")
    said = subprocess.check_output(
        [sys.executable, "-m", "zhima", "data", "a.parquet", "--json"], cwd=tmp_path
    )
    assert json.loads(said)["labels"] == {"a": 1, "b": 1}


def test_flags_take_dotted_paths(save):
    rows = [
        {"ticket": {"body": text, "tags": [{"name": "ab"[n % 2]}]}, "label": 1}
        for n, text in enumerate(TEXTS[:4])
    ]
    path = save(map(json.dumps, rows), "a.jsonl")
    found = read(path, text_column="ticket.body", label_column="ticket.tags.0.name")
    assert ([x.text for x in found.inputs], found.labels) == (TEXTS[:4], list("abab"))
    assert [(x.item, x.cells["ticket"]) for x in read_entries(path, Reading(), found.columns, False)] == [
        (x, row["ticket"]) for x, row in zip(found.inputs, rows, strict=True)
    ]


def test_an_error_has_its_place_as_data(save):
    with pytest.raises(DataError) as error:
        read(path := save(["text,label", "a,b", "c,d,e"]))
    assert (error.value.file, error.value.line) == (str(path), 3)


def test_two_delimiters_that_fit_alike_are_refused(save):
    with pytest.raises(DataError, match="Add a header"):
        read(save([f"parcel {n};{n},5" for n in range(9)]))


@pytest.mark.parametrize("text", ["a👍🏽b❤️", "ÀÉÎÕÜàéîõü", "Обсуждение"])
def test_short_utf8_is_never_another_encoding(save, text):
    assert read(save(["text,label", f"{text},a"])).inputs[0].text == text


def test_a_header_with_spaces_after_its_commas_is_a_header_to_predict(save):
    path = save(["text, urgent, paid", *(f"{text}, 0, 1" for text in TEXTS[:9])])
    assert [x.text for x in read_inputs(path, Reading())] == TEXTS[:9]


@pytest.mark.parametrize("header", [[], ["text;label"]])
def test_excels_hint_of_the_delimiter_is_no_row(save, header):
    path = save(["sep=;", *header, *(f"{text};{'ab'[n % 2]}" for n, text in enumerate(TEXTS[:9]))])
    assert [x.text for x in read_inputs(path, Reading())] == TEXTS[:9]
    assert (len(read(path).inputs), read(path).warnings) == (9, [])


def test_labels_that_only_ever_come_joined_are_no_classes(save):
    with pytest.raises(DataError, match='task="multilabel"'):
        column(save, ["a,b", "b,c", "a,c"] * 4)
    places = ["Lyon, France", "Nice, France"] * 4
    assert column(save, places).labels == places
