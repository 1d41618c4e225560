"""Labelling tools' exports, and ordinary files like them. All are model-written and model-labelled."""

import csv
import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from zhima.corpus.parts import OnDisk
from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.tasks.examples import read_entries, read_labelled

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text("utf-8"))
A, B, C, D = (
    "Ada flew to Oslo today",
    "Bob paid the bill twice",
    "The parcel came very late",
    "Nobody can sign in now",
)
ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 12, "end": 16, "label": "LOC"}
BOTH = [(0, 3, "PER"), (12, 16, "LOC")]
CLASSES = "classify", {A: "trip", B: "bill"}
SEVERAL = "multilabel", {A: ("trip", "bill"), B: ("bill",)}
SPANS = "tag", {A: BOTH, B: []}


def write(folder, name, rows, features=None):
    path = folder / name
    if path.suffix == ".parquet":
        metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
        parquet.write_table(pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata), path)
    elif path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(
                {k: json.dumps(x) if isinstance(x, list | dict) else x for k, x in row.items()}
                for row in rows
            )
    else:
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))
    return path


def read(source, **flags):
    data = read_labelled(source, Reading(**flags))
    labels = [list(map(tuple, x.spans)) for x in data.labels] if data.task == "tag" else data.labels
    assert len({x.text for x in data.inputs}) == len(labels)
    return data.task, {x.text: y for x, y in zip(data.inputs, labels, strict=True)}


def note(*values, day=1, **more):
    return {
        "result": [{"from_name": "q", "value": x} for x in values],
        "updated_at": f"2024-01-0{day}",
        **more,
    }


def studio(a, b):
    """A corrected task, a plain one, a cancelled one, and one with only a prediction."""
    wrong = note({"choices": ["wrong"]})
    return [
        {"id": 1, "data": {"text": A}, "annotations": [note(*a, day=2), wrong]},
        {"id": 2, "data": {"text": B}, "annotations": [note(*b), wrong | {"was_cancelled": True}]},
        {"id": 3, "data": {"text": C}, "annotations": [wrong | {"was_cancelled": True}]},
        {"id": 4, "data": {"text": D}, "predictions": [wrong]},
    ]


def flat(a, b):
    def row(number, text, day, answer):
        times = {"updated_at": f"2024-01-0{day}", "lead_time": 2.5}
        return {"text": text, "id": number, "annotator": 1, "annotation_id": number + day, **times} | (
            {"q": answer} if answer else {}
        )

    return [row(1, A, 2, a), row(1, A, 1, b), row(2, B, 1, b), {"text": C, "id": 3}, {"text": D, "id": 4}]


def prodigy(text, answer="accept", **more):
    return {"text": text, "_input_hash": ord(text[0]), "answer": answer, **more}


def doccano(*labels, key="label", text="text", **more):
    return [
        {"id": i, text: x, key: y, **more} for i, (x, y) in enumerate(zip((A, B, C, D), labels, strict=False))
    ]


def argilla(layout, a, b):
    given = [
        (A, [(b, "submitted"), (a, "submitted")]),
        (B, [(b, "submitted")]),
        (C, [(a, "discarded")]),
        (D, []),
    ]
    rows = []
    for text, own in given:
        status = {"id": text[0], "status": "completed" if text in (A, B) else "pending"}
        layouts = {
            "nested": {
                **status,
                "fields": {"text": text},
                "suggestions": {"q": {"value": a}},
                "responses": {"q": [{"value": x, "user_id": "u"} for x, _ in own]},
            },
            "flat": {
                **status,
                "text": text,
                "q.suggestion": a,
                "q.responses": [x for x, _ in own] or None,
                "q.responses.status": [x for _, x in own] or None,
            },
            "feedback": {
                "text": text,
                "q": [{"user_id": "u", "value": x, "status": y} for x, y in own],
                "q-suggestion": a,
                "external_id": None,
                "metadata": "{}",
            },
            "records": {
                "fields": {"text": text},
                "responses": [{"values": {"q": {"value": x}}, "status": y} for x, y in own],
            },
        }
        rows.append(layouts[layout])
    return rows


MARKED = [{"start": x["start"], "end": x["end"], "labels": [x["label"]]} for x in (ADA, OSLO)]
PATHS = "classify", {A: "life/trip", B: "life/bill"}
STARS = "classify", {A: "5", B: "1"}
EXPORTS = {
    "studio.json": (studio([{"choices": ["trip"]}], [{"choices": ["bill"]}]), CLASSES),
    "studio_several.json": (studio([{"choices": ["trip", "bill"]}], [{"choices": ["bill"]}]), SEVERAL),
    "studio_taxonomy.json": (
        studio([{"taxonomy": [["life", "trip"]]}], [{"taxonomy": [["life", "bill"]]}]),
        PATHS,
    ),
    "studio_rating.json": (studio([{"rating": 5}], [{"rating": 1}]), STARS),
    "studio_number.json": (studio([{"number": 0}], [{"number": 1}]), ("classify", {A: "0", B: "1"})),
    "studio_textarea.json": (studio([{"text": ["trip"]}], [{"text": ["bill"]}]), CLASSES),
    "studio_spans.json": (studio([*MARKED, {"start": 0, "end": 3, "choices": ["sure"]}], []), SPANS),
    **{
        f"flat_{name}.{suffix}": (flat(a, b), expected)
        for suffix in ("json", "csv")
        for name, a, b, expected in (
            ("choice", "trip", "bill", CLASSES),
            ("several", {"choices": ["trip", "bill"]}, "bill", SEVERAL),
            ("taxonomy", [{"taxonomy": [["life", "trip"]]}], [{"taxonomy": [["life", "bill"]]}], PATHS),
            ("rating", [{"rating": 5}], [{"rating": 1}], STARS),
            ("spans", MARKED, None, SPANS),
        )
    },
    "prodigy_binary.jsonl": (
        [
            prodigy(A, label="trip"),
            prodigy(A, "reject", label="bill"),
            prodigy(B, label="bill"),
            prodigy(C, "ignore", label="bill"),
            prodigy(D, label="trip"),
            prodigy(D, "reject", label="trip"),
        ],
        CLASSES,
    ),
    "prodigy_choice.jsonl": (
        [
            prodigy(A, accept=["trip", "bill"]),
            prodigy(B, accept=["bill"]),
            prodigy(C, "ignore", accept=[]),
            prodigy(D, "reject", accept=["trip"]),
        ],
        SEVERAL,
    ),
    "prodigy_manual.jsonl": (
        [
            prodigy(A, spans=[ADA, OSLO], label="news", _view_id="ner_manual"),
            prodigy(B),
            prodigy(C, "reject"),
            prodigy(D, "ignore"),
        ],
        SPANS,
    ),
    "prodigy_teach.jsonl": (
        [
            prodigy(text, answer, spans=[span], _view_id="ner")
            for text, answer, span in (
                (A, "accept", ADA),
                (A, "accept", OSLO),
                (A, "reject", OSLO | {"label": "PER"}),
                (C, "reject", ADA),
                (D, "ignore", ADA),
            )
        ],
        ("tag", {A: BOTH}),
    ),
    "prodigy_review.jsonl": (
        [
            prodigy(
                text,
                accept=label,
                _view_id="review",
                view_id="choice",
                sessions=["s"],
                versions=[{"accept": ["wrong"]}],
            )
            for text, label in ((A, ["trip"]), (B, ["bill"]), (C, []), (D, []))
        ],
        CLASSES,
    ),
    "doccano.json": (doccano(["trip"], ["bill"], [], [], Comments=[]), CLASSES),
    "doccano.csv": (doccano("trip#bill", "bill", "", "", Comments=""), SEVERAL),
    "doccano_sharp.csv": (
        doccano("C#", "F# or C#", "", "", Comments=""),
        ("classify", {A: "C#", B: "F# or C#"}),
    ),
    "doccano_data.jsonl": (doccano(["trip"], ["bill"], [], [], text="data"), CLASSES),
    "doccano_first.jsonl": (
        doccano([{"label": 5}], [{"label": 1}], [], [], key="annotations", annotation_approver=None),
        STARS,
    ),
    "doccano_spans.jsonl": (doccano(BOTH, [], [], Comments=[]), ("tag", {A: BOTH})),
    "doccano_first_spans.jsonl": (
        doccano(BOTH, [], [], key="labels", annotation_approver=None),
        ("tag", {A: BOTH}),
    ),
    **{
        f"argilla_{layout}_{expected[0]}.{suffix}": (argilla(layout, a, b), expected)
        for layout, suffix in (
            ("nested", "json"),
            ("flat", "parquet"),
            ("feedback", "parquet"),
            ("records", "jsonl"),
        )
        for a, b, expected in (
            ("trip", "bill", CLASSES),
            (["trip", "bill"], ["bill"], SEVERAL),
            ([ADA, OSLO], [], SPANS),
        )
    },
    "argilla_1.jsonl": (
        [
            {"inputs": {"text": text}, "annotation": label, "annotation_agent": "u", "status": status}
            for text, label, status in (
                (A, "trip", "Validated"),
                (B, "bill", "Validated"),
                (C, "bill", "Discarded"),
                (D, None, "Default"),
            )
        ],
        CLASSES,
    ),
    "spacy.jsonl": (
        [
            {"text": text, "cats": cats}
            for text, cats in (
                (A, {"trip": 1.0, "bill": 0.0}),
                (B, {"trip": False, "bill": True}),
                (C, {}),
                (D, {}),
            )
        ],
        CLASSES,
    ),
    "spacy_pairs.json": (
        [[A, {"cats": {"trip": 1}}], [B, {"cats": {"trip": 0}}], [C, {}], [D, {}]],
        ("multilabel", {A: ("trip",), B: ()}),
    ),
    "cluener.jsonl": (
        [
            {"text": A, "label": {"PER": {"Ada": [[0, 2]]}, "LOC": {"Oslo": [[12, 15]]}}},
            {"text": B, "label": {}},
            {"text": C},
            {"text": D},
        ],
        SPANS,
    ),
    **{
        f"cmeee_{version}.json": (
            [
                {
                    "text": A,
                    "entities": [
                        {"start_idx": a, "end_idx": b + version - 2, "type": kind, "entity": A[a:b]}
                        for a, b, kind in BOTH
                    ],
                },
                {"text": B, "entities": []},
                {"text": C},
                {"text": D},
            ],
            SPANS,
        )
        for version in (1, 2)
    },
}


@pytest.mark.parametrize("name", EXPECTED)
def test_cases(name):
    flags = {"text_column": "Description"} if name == "class_index.csv" else {}
    if flags:
        with pytest.raises(DataError, match="text_column="):
            read(CASES / name)
    data = read_labelled(CASES / name, Reading(**flags))
    found = data.summary | {"first_spans": {label: first for label, _, first in data.overview[1:]}}
    expected = {key: x for key, x in EXPECTED[name].items() if key != "may_refuse"}
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_last_labels_and_counts_the_rest(tmp_path, name):
    rows, expected = EXPORTS[name]
    assert read(path := write(tmp_path, name, rows)) == expected
    assert read_labelled(path, Reading()).summary["unlabelled"] == 2


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_predicted_row_by_row_and_pretrained_on_as_text(tmp_path, name):
    rows = EXPORTS[name][0]
    texts = [next(x for x in (A, B, C, D) if x in str(row)) for row in rows]
    entries = list(read_entries(path := write(tmp_path, name, rows), Reading(), None, False))
    assert [x.item.text for x in entries] == texts
    assert all(
        x.cells.keys() >= row.keys() for x, row in zip(entries, rows, strict=True) if isinstance(row, dict)
    )
    assert [x.text for x in OnDisk(path, name, Reading(), "auto").paragraphs(None)] == texts


def test_two_questions_need_a_flag(tmp_path):
    intents = [
        x | {"entities": y}
        for x, y in zip(doccano(["trip"], ["bill"], [], key="cats", Comments=[]), (BOTH, [], []), strict=True)
    ]
    spacy = [
        [A, {"cats": {"trip": 1, "bill": 0}, "entities": BOTH}],
        [B, {"cats": {"bill": 1}, "entities": []}],
    ]
    for rows in intents, spacy:
        with pytest.raises(DataError, match="several questions"):
            read(path := write(tmp_path, "two.json", rows))
        assert read(path, label_column="cats") == CLASSES
        assert read(path, label_column="entities") == SPANS


def test_doccano_translations_and_fasttext(tmp_path):
    path = write(tmp_path, "a.jsonl", doccano(["Ada flog"], ["Bob zahlte"], [], Comments=[]))
    assert read(path, task="translate")[1] == {A: "Ada flog", B: "Bob zahlte"}
    (path := tmp_path / "a.txt").write_text(f"__label__trip __label__bill {A}\n__label__bill {B}\n {C}\n")
    assert read(path) == SEVERAL


def test_nested_entities_are_counted():
    spans = [{"start_idx": 0, "type": "x", "entity": x} for x in ("Ada", "Ada flew")]
    data = read_labelled(
        [{"text": A, "entities": spans}, {"text": A + ".", "entities": spans[:1]}], Reading()
    )
    assert data.summary["left_out"] == {"spans that overlap": 1}


@pytest.mark.parametrize(
    "extra",
    [
        {"data": {"source": "web"}},
        {"answer": "yes"},
        {"cats": {"name": "Tom"}},
        {"translation": {"de": "Hallo"}},
        {"survey.responses": 3},
        {"fields": "a", "responses": "b"},
        {"id": 1, "score": 3, "status": "open", "Comments": "fine"},
    ],
)
def test_an_ordinary_column_is_no_sign_of_a_tool(extra):
    rows = [{"review": A, "label": "trip", **extra}, {"review": B, "label": "bill", **extra}]
    assert read(rows) == CLASSES
    assert read_labelled(rows, Reading()).summary["tool"] is None


def test_ordinary_rows_are_all_kept():
    assert (
        read([{"id": i, "data": {"text": x, "label": y}} for i, (x, y) in enumerate(CLASSES[1].items())])
        == CLASSES
    )
    rows = [{"text": A, "label": "trip", "answer": "reject"}, {"text": B, "label": "bill", "answer": "maybe"}]
    assert read(rows) == CLASSES
    rows = doccano(["trip", "bill"], [], source="web")
    assert read(rows) == ("multilabel", {A: ("trip", "bill"), B: ()})


def test_a_flag_names_a_column_that_a_tool_hides():
    rows = [prodigy(A, label="x", score=0.25), prodigy(B, label="y", score=0.75)]
    assert read(rows, task="regress", label_column="score")[1] == {A: 0.25, B: 0.75}


@pytest.mark.parametrize("kind", ["Sequence", "List", "LargeList", None])
def test_class_labels_in_parquet(tmp_path, kind):
    def names(*own):
        return {"_type": "ClassLabel", "names": own}

    def many(feature):
        return {"_type": kind, "feature": feature} if kind else [feature]

    def stored(feature, *rows, **flags):
        return read_labelled(
            write(tmp_path, "a.parquet", list(rows), {"label": feature}), Reading(**flags)
        ).labels

    topics = names("trip", "bill")
    assert stored(topics, {"text": A, "label": 0}, {"text": B, "label": 1}, {"text": C, "label": -1}) == [
        "trip",
        "bill",
    ]
    assert stored(many(topics), {"text": A, "label": [0, 1]}, {"text": B, "label": [1, 0]}) == [
        ("trip", "bill"),
        ("bill", "trip"),
    ]
    assert stored(
        names("A", "B"),
        {"text": A, "choices": [B, C], "label": 1},
        {"text": B, "choices": [C, D], "label": 0},
    ) == [1, 0]
    (tags,) = stored(many(names("O", "B-PER")), {"tokens": ["Ada", "flew"], "label": [1, 0]})
    assert [x.label for x in tags.spans] == ["PER"]
    (tags,) = stored(
        many({"label": names("PER", "LOC")}),
        {"text": A, "label": {"start": [0, 12], "end": [3, 16], "label": [0, 1]}},
    )
    assert list(map(tuple, tags.spans)) == BOTH


def test_a_folder_for_each_class(tmp_path):
    for name, text in (("trip/1.txt", A), ("bill/1.txt", B), ("bill/.DS_Store", C), ("README.txt", D)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read(tmp_path) == CLASSES


def test_surveymonkey_has_a_second_row_of_headings(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        f"Respondent ID,Topic,What happened?\n,Response,Open-Ended Response\n1,trip,{A}\n2,bill,{B}\n"
    )
    assert read(path) == CLASSES


def test_a_question_may_be_called_agreement():
    rows = [x | {"agreement": x.pop("q", "")} for x in flat("trip", "bill")]
    assert read(rows) == CLASSES
    assert read([x | {"agreement": 100} for x in flat("trip", "bill")]) == CLASSES


def test_suggestions_are_not_labels():
    rows = [{"text": x, "q.suggestion": y, "q.suggestion.agent": None} for x, y in CLASSES[1].items()]
    with pytest.raises(DataError, match="label_column="):
        read(rows)
