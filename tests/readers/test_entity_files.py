"""Entities as tools export them and as people type them."""

import json

import pytest
from saving import WAYS, document, entities, jsonl, predicted, read, save, table

from zhima.errors import DataError

ENGLISH = [
    ("fly from New York to York, please", [("New York", "origin"), ("York", "goal")], "book"),
    ("is there a café in Oslo", [("Oslo", "goal")], "ask"),
    ("thanks for all your help", [], "ask"),
    ("leave Bern tonight for Rome", [("Bern", "origin"), ("Rome", "goal")], "book"),
]
CITIES = "Oslo", "Rome"
CHINESE = [
    ("我要从北京飞到上海去开会", [("北京", "出发地"), ("上海", "目的地")], "订票"),
    ("明天杭州的天气怎么样", [("杭州", "目的地")], "查询"),
    ("非常感谢你的帮助", [], "查询"),
    ("今晚离开成都前往重庆", [("成都", "出发地"), ("重庆", "目的地")], "订票"),
]


def spans(text, values):
    found, start = [], 0
    for words, label in values:
        start = text.index(words, start) + len(words)
        found.append((start - len(words), start, label))
    return found


def marked(text, values, form):
    for start, end, label in reversed(spans(text, values)):
        text = (
            text[:start]
            + form.replace("W", "\0").replace("L", label).replace("\0", text[start:end])
            + text[end:]
        )
    return text


def ann(text, values):
    lines = (f"T{n}\t{x} {a} {b}\t{text[a:b]}\n" for n, (a, b, x) in enumerate(spans(text, values)))
    return "".join(lines) + "#1\tAnnotatorNotes T0\tsure\n" * bool(values)


def layouts(rows):
    slots = list(dict.fromkeys(label for _, values, _ in rows for _, label in values))

    def inline(form):
        return [marked(text, values, form) for text, values, _ in rows]

    def beside(cell):
        return table(("text", "slots"), *((text, cell(values)) for text, values, _ in rows))

    def by_slot(values):
        return {label: words for words, label in values}

    return {
        "inline.csv": table(["text"], *zip(inline("[W](L)"))),
        "inline.txt": "\n".join(inline("[W](L:other)")),
        "ids.csv": table(("id", "句子"), *enumerate(inline("【W】（L）"))),
        "objects.txt": "\n".join(inline('[W]{"entity": "L", "role": "x"}')),
        "colons.jsonl": jsonl({"text": x} for x in inline("[L : W]")),
        "tags.txt": "\n".join(inline("<L>W</L>")),
        "columns.csv": table(("text", *slots), *((x, *map(by_slot(y).get, slots)) for x, y, _ in rows)),
        "twice.csv": table(
            ("text", "annot_utt"), *zip((x for x, _, _ in rows), inline("[L : W]"), strict=True)
        ),
        "each.csv": table(
            ("text", "entity", "type"), *((x, *z) for x, y, _ in rows for z in y or [("", "")])
        ),
        "json_cell.csv": beside(lambda values: json.dumps(by_slot(values))),
        "python_cell.csv": beside(str),
        "typed.csv": beside(lambda values: "; ".join(f"{y}: {x}" for x, y in values)),
        "bracketed.csv": beside(lambda values: ", ".join(f"{x} ({y})" for x, y in values)),
        "value_first.jsonl": jsonl({"text": x, "entities": dict(y)} for x, y, _ in rows),
        "dict.jsonl": jsonl({"text": x, "label": by_slot(y)} for x, y, _ in rows),
        "values.json": document(
            [{"text": x, "entities": [{"entity": b, "value": a} for a, b in y]} for x, y, _ in rows]
        ),
        "brat": {
            f"{n}.{x}": y for n, (t, v, _) in enumerate(rows) for x, y in (("TXT", t), ("ann", ann(t, v)))
        },
    }


@pytest.mark.parametrize("name", layouts(ENGLISH))
def test_each_layout_gives_the_same_entities_however_it_is_saved(tmp_path, name):
    for rows in ENGLISH, CHINESE:
        for way in WAYS:
            content = layouts(rows)[name]
            path = save(tmp_path, content if isinstance(content, dict) else {name: content}, way)
            flags = {"encoding": way} if (name, way) == ("brat", "gb18030") else {}  # too short to guess
            data = read(path, **flags)
            assert (data.task, entities(data)) == ("tag", [row[:2] for row in rows]), way
            assert read(path, task="tag", **flags).labels == data.labels
            assert flags or [*dict.fromkeys(filter(None, predicted(path, data)))] == [
                row[0] for row in rows
            ], way


def both(rows):
    def tags(text, values):
        starts = [i for i, x in enumerate(text) if x != " " and (i == 0 or text[i - 1] == " ")]
        inside = ([f"{'BI'[i > a]}-{x}" for a, b, x in spans(text, values) if a <= i < b] for i in starts)
        return " ".join(x[0] if x else "O" for x in inside)

    columns = list(zip(*((text, tags(text, values), intent) for text, values, intent in rows), strict=True))
    groups = "".join(f"- intent: {z}\n  examples: |\n    - {marked(x, y, '[W](L)')}\n" for x, y, z in rows)
    examples = [
        {"text": x, "intent": z}
        | (
            {"entities": [{"start": a, "end": b, "entity": c, "value": "?"} for a, b, c in spans(x, y)]}
            if y
            else {}
        )
        for x, y, z in rows
    ]
    return [
        {"nlu.yml": f"nlu:\n{groups}"},
        {"a.json": document({"rasa_nlu_data": {"common_examples": examples}})},
        {"a.csv": table(("text", "intent"), *((marked(x, y, "[W](L)"), z) for x, y, z in rows))},
        {"a.csv": table(("text", "intent", "slots"), *((x, z, {b: a for a, b in y}) for x, y, z in rows))},
        {"a.iob": "".join(f"BOS {x} EOS\tO {y} {z}\n" for x, y, z in zip(*columns, strict=True))},
        {"a.txt": "".join(f"{x}\t{y} {z}\n" for x, y, z in zip(*columns, strict=True))},
        {
            "b.txt": "".join(
                " ".join(map("{}:{}".format, x.split(), y.split())) + f" <=> {z}\n"
                for x, y, z in zip(*columns, strict=True)
            )
        },
        {
            "a.jsonl": jsonl(
                {"id": 1, "tags": ["O", *y.split(), z], "tokens": ["bos", *x.split(), "eos"]}
                for x, y, z in zip(*columns, strict=True)
            )
        },
        {
            "c.txt": "".join(
                "".join(map("{} {}\n".format, x.split(), y.split())) + f"{z}\n\n"
                for x, y, z in zip(*columns, strict=True)
            )
        },
        dict(zip(("seq.in", "seq.out", "label"), map("\n".join, columns), strict=True)),
        dict(
            zip(("a/train.SEQ.IN", "a/train.seq.out", "a/train.label"), map("\n".join, columns), strict=True)
        ),
    ]


PLAIN = [(text.replace(",", ""), *rest) for text, *rest in ENGLISH]


@pytest.mark.parametrize("files", both(PLAIN), ids=lambda files: next(iter(files)))
def test_a_file_with_intents_and_entities_gives_either_and_names_the_other(tmp_path, files):
    for way in WAYS:
        path = save(tmp_path, files, way)
        assert entities(read(path, task="tag")) == [row[:2] for row in PLAIN]
        data = read(path, task="classify")
        assert data.labels == [row[2] for row in PLAIN]
        assert (
            list(filter(None, predicted(path, data)))
            == [x.text for x in data.inputs]
            == [x[0] for x in PLAIN]
        )
    data = read(path)
    assert ('task="tag"' if data.task == "classify" else 'task="classify"') in data.warnings[-1]


def test_aligned_files_of_different_lengths_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"seq\.out: it has 1 lines, and seq\.in has 2"):
        read(save(tmp_path, {"seq.in": "a b\nc d\n", "seq.out": "O B-x\n"}))


CONVENTIONS = {
    "characters": lambda text, a, b: (a, b),
    "utf-16": lambda text, *ends: [len(text[:x].encode("utf-16-le")) // 2 for x in ends],
    "bytes": lambda text, *ends: [len(text[:x].encode()) for x in ends],
    "inclusive": lambda text, a, b: (a, b - 1),
    "from 1": lambda text, a, b: (a + 1, b),
}


@pytest.mark.parametrize("more", [{}, {"id": 1, "Comments": []}], ids=["plain", "doccano"])
@pytest.mark.parametrize("rows", [ENGLISH, CHINESE], ids=["en", "zh"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_offsets_are_counted_in_the_way_that_fits(convention, rows, more):
    rows = [(f"🚌 {text}", values) for text, values, _ in rows if values]
    count = CONVENTIONS[convention]
    given = [{"text": x, "label": [[*count(x, a, b), c] for a, b, c in spans(x, y)], **more} for x, y in rows]
    assert entities(read(given)) == rows


def test_one_emoji_among_many_rows_is_enough():
    rows = [{"text": f"bus {n:04} to Oslo today", "label": [[12, 16, "LOC"]]} for n in range(3000)]
    rows.insert(1001, {"text": "🚌🚌 to Oslo later", "label": [[8, 12, "LOC"]]})
    assert {words for _, values in entities(read(rows)) for words, _ in values} == {"Oslo"}


def test_two_spans_that_both_include_their_ends_are_enough():
    rows = [
        {"text": f"to {x} now", "entities": [{"entity": "a", "startPos": 3, "endPos": 6}]} for x in CITIES
    ]
    assert [values for _, values in entities(read(rows))] == [[(x, "a")] for x in CITIES]


def test_a_slot_that_is_a_word_of_the_text_is_not_taken_for_its_value():
    rows = [{"text": f"go to {x}", "slots": f"{x}: to"} for x in CITIES]
    assert [values for _, values in entities(read(rows))] == [[(x, "to")] for x in CITIES]


def test_position_digits_are_dropped_from_a_table_of_characters(tmp_path):
    path = save(tmp_path, {"a.csv": "去0,O\n北0,B-LOC\n京1,I-LOC\n\n" * 3})
    assert read(path).inputs[0].tokens == ("去", "北", "京")


def test_offsets_that_fit_in_no_way_stop_the_reading():
    rows = [{"text": f"travelling towards Amsterdam {n}", "label": [[3, 14, "LOC"]]} for n in range(5)]
    with pytest.raises(DataError, match=r"cut through words, such as 'velling tow'"):
        read(rows)


def test_brat_documents_with_several_lines(tmp_path):
    text = "Ada flew\nto New\nYork Airport\n"
    for end in 0, 1:  # the offsets were counted before or after the line ends changed
        marks = f"T1\tPER 0 3\tAda\nT2\tLOC {12 + end} {15 + end};{16 + 2 * end} {20 + 2 * end}\tNew York\n"
        files = {"a.txt": text, "a.ann": marks + "T3\tX 1 2\td\nR1\tTo Arg1:T1 Arg2:T2\n", "b.txt": "not yet"}
        data = read(save(tmp_path, files, "windows"))
        assert entities(data)[0][1] == [("Ada", "PER"), ("New\nYork", "LOC")]
        assert (len(data.unlabelled), read(tmp_path / "a.ann").labels) == (1, data.labels)


def test_a_value_must_be_in_its_text():
    rows = [
        {"text": f"{n} seats to oslo and Rome", "count": float(n), "city": "Oslo; Rome"} for n in range(9)
    ]
    data = read([*rows, {"text": "to Bern", "count": None, "city": "Basel"}])
    assert entities(data)[3][1] == [("3", "count"), ("oslo", "city"), ("Rome", "city")]
    assert data.summary["left_out"] == {"a value that is not in its text": 1}


def test_a_slot_is_one_label_however_it_is_typed():
    texts = "to [Oslo](city)", "to [Rome](city)", "to [Bern](City)"
    assert read([{"text": text} for text in texts]).summary["labels"] == {"city": 3}


def test_rows_after_the_marking_stopped_are_unlabelled():
    texts = [marked(x, y, "[W](L)") for x, y, _ in ENGLISH] + [f"a bus to Hull at {n}" for n in range(12)]
    data = read([{"text": text} for text in texts])
    assert (len(data.inputs), len(data.unlabelled)) == (4, 12)


@pytest.mark.parametrize("text", ["see [this](https://a.org) or [that](notes.md)", "it is <b>very</b> late"])
def test_links_and_html_are_no_marks(text):
    assert read([{"text": text, "label": x} for x in "ab"]).inputs[0].text == text


def test_values_from_the_text_beside_a_label_are_no_entities():
    rows = [
        {"sentence": f"the {x} was good at {n}", "aspect": x, "verdict": "ab"[n % 2]}
        for n, x in enumerate(["food", "wine", "view"] * 4)
    ]
    assert read(rows, label_column="verdict").task == "classify"
    with pytest.raises(DataError, match="label_column="):
        read(rows)
    assert read([{"text": x["sentence"], "topic": x["aspect"]} for x in rows]).task == "classify"
