"""What stands when a labelling tool has empty answers, rejections, several passes or several annotators."""

from dataclasses import replace

import pytest
from saving import entities, labelled, read

import zhima
from zhima.errors import DataError
from zhima.tasks.tag import Entity, Tagged
from zhima.tasks.task import Options

TEXT = "Ada flew to Oslo today"
ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 12, "end": 16, "label": "LOC"}
ANSWERS = [["bill"], [], ["trip"], [], [], ["bill"], [], ["trip"]]


def prodigy(text=TEXT, answer="accept", **more):
    return {"text": text, "_input_hash": hash(text), "answer": answer, **more}


def studio(choices, who=1):
    return {
        "completed_by": who,
        "result": [{"from_name": "q", "value": {"choices": choices}}] * bool(choices),
    }


def flat(number, text, choices, who=1):
    row = {"text": text, "id": number, "annotation_id": number + 1, "annotator": who}
    return row | ({"q": choices[0]} if choices else {})


EXPORTS = {
    "prodigy": lambda n, x, y: prodigy(x, accept=y, config={"choice_style": "multiple"}),
    "studio": lambda n, x, y: {"id": n, "data": {"text": x}, "annotations": [studio(y)]},
    "flat": flat,
    "argilla_1": lambda n, x, y: {
        "text": x,
        "annotation": y or None,
        "annotation_agent": "u",
        "multi_label": True,
        "status": "Validated",
    },
    "argilla_2": lambda n, x, y: {"fields": {"text": x}, "responses": {"q": [{"value": y}]}},
}


def export(make, answers=ANSWERS):
    return [make(n, f"this is ticket number {n}", labels) for n, labels in enumerate(answers)]


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_submitted_empty_answer_says_that_no_label_applies(tool):
    data = read(rows := export(EXPORTS[tool]))
    assert (data.task, data.labels) == ("multilabel", list(map(tuple, ANSWERS)))
    assert len(read(rows, task="classify").unlabelled) == 4


def test_an_empty_answer_to_a_single_choice_is_no_label():
    single = export(lambda n, x, y: prodigy(x, accept=y, config={"choice_style": "single"}))
    for rows in single, export(EXPORTS["studio"], ANSWERS[:3]):
        data = read(rows)
        assert data.task == "classify" and 'task="multilabel"' in data.warnings[0]
        assert len(read(rows, task="multilabel").labels) == len(rows)


def test_a_validated_text_with_no_spans_has_none():
    rows = [
        {"text": text, "annotation": spans, "annotation_agent": "u", "status": status}
        for text, spans, status in (
            (TEXT, [ADA], "Validated"),
            ("hi", [], "Validated"),
            ("ho", [], "Default"),
        )
    ]
    assert entities(read(rows)) == [(TEXT, [("Ada", "PER")]), ("hi", [])]


def test_a_rejection_is_a_no():
    rows = [prodigy("one", label="bill"), prodigy("two", "reject", label="bill")]
    assert read(rows).labels == ["bill", "not bill"]
    assert read(rows, task="multilabel").labels == [("bill",), ()]
    more = [prodigy("two", "reject", label="trip"), prodigy("three", label="trip")]
    unknown = prodigy("four", "reject", label="trip")
    assert labelled(read([*rows, *more, unknown])) == [("one", ("bill",)), ("two", ()), ("three", ("trip",))]


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ([(1, [ADA]), (1, [OSLO])], "PER LOC"),
        ([(1, [ADA]), (2, [])], "PER"),
        ([(1, [ADA, OSLO]), (1, [ADA])], "PER"),
        ([(1, [ADA, OSLO]), (2, [OSLO | {"label": "ORG"}])], "PER ORG"),
    ],
)
def test_a_pass_of_spans_adds_to_the_earlier_or_corrects_it(passes, expected):
    data = read([prodigy(spans=spans, _task_hash=task, _view_id="ner_manual") for task, spans in passes])
    assert [span.label for span in data.labels[0].spans] == expected.split()


def test_the_majority_of_annotators_wins():
    votes = [["a"], ["a"], ["b"]]
    responses = [{"value": x, "user_id": n} for n, (x,) in enumerate(votes)]
    for rows in (
        [{"fields": {"text": TEXT}, "responses": {"q": responses}}],
        [{"data": {"text": TEXT}, "annotations": [studio(x, n) for n, x in enumerate(votes)]}],
        [flat(1, TEXT, x, n) for n, x in enumerate(votes)],
        [prodigy(accept=x, _annotator_id=n) for n, x in enumerate(votes)],
    ):
        data = read(rows)
        assert data.labels == ["a"] and "majority" in data.warnings[-1]
    sets = [{"value": x} for x in (["a", "b"], ["a", "b", "c"], ["a", "d"])]
    assert read([{"fields": {"text": TEXT}, "responses": {"q": sets}}]).labels == [("a", "b")]


def test_the_majority_of_annotators_wins_for_each_span():
    marks = [ADA, OSLO], [ADA, OSLO], [ADA, OSLO | {"label": "ORG"}]
    data = read([prodigy(spans=x, _annotator_id=n, _view_id="ner_manual") for n, x in enumerate(marks)])
    assert entities(data) == [(TEXT, [("Ada", "PER"), ("Oslo", "LOC")])]


def test_label_studio_shows_in_a_draft_that_several_labels_are_allowed():
    first, *rest = export(EXPORTS["studio"], ANSWERS[:3])
    assert read([first | {"drafts": [studio(["bill", "trip"])]}, *rest]).labels == [("bill",), (), ("trip",)]


def test_a_rating_that_was_left_empty_is_no_label():
    assert read(export(flat, [["1"], [], ["5"], []] * 3)).labels == ["1", "5"] * 3


def test_the_unmarked_words_of_a_partial_row_are_neither_learned_nor_scored(bert, tmp_path):
    taught = [prodigy(spans=[ADA], _view_id="ner")]
    with pytest.raises(DataError, match="all their entities marked"):
        zhima.train(taught, tmp_path / "a", model=bert)
    whole = [prodigy(f"Bob went to Rome {n}", spans=[ADA, OSLO], _view_id="ner_manual") for n in range(9)]
    task = zhima.train(whole + taught, tmp_path / "b", model=bert, epochs=0)._backend.task(Options())
    data = read(taught)
    (target,) = task.targets(task.read(data.inputs)[0], *task.labels_of(data))
    assert target.values.tolist() == [task.labels.index("B-PER"), -1, -1, -1, -1]
    ada = Entity("Ada", "PER", 0, 3, 1.0)
    said = Tagged([ada, replace(ada, label="LOC", start=12, end=16)], None)
    assert task.evaluate(data.inputs, data.labels, [said]).f1 == 1
