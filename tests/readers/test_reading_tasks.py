"""The files of the tasks other than classification, and which task a file is taken for."""

import contextlib
import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns
from zhima.tasks.examples import as_input, read_inputs, read_labelled
from zhima.tasks.qa import Answers
from zhima.text.inputs import Input
from zhima.text.tags import Span, scheme_of, spans_of, tags_of

repeatable = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def table(*rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def read(source, trained=None, **flags):
    found = read_labelled(source, Reading(**flags), trained)
    assert {len(row) for row in found.overview} == {3}
    assert json.dumps(found.summary)
    assert found.name in found.sentence
    return found


def inputs(source, task, trained=None, **flags):
    return list(read_inputs(source, Reading(task=task, **flags), trained))


def entities(found):
    pairs = zip(found.inputs, found.labels, strict=True)
    return [[(example.text[a:b], label) for a, b, label in truth.spans] for example, truth in pairs]


def warned(found, *parts):
    return any(all(part in warning for part in parts) for warning in found.warnings)


@pytest.mark.parametrize(
    ("name", "task", "rows"),
    [
        ("wnut17/wnut17train.conll", "tag", 3_394),
        ("wnut17/emerging.test.annotated", "tag", 1_287),
        ("ud_english_ewt/en_ewt-ud-dev.conllu", "tag", 2_001),
        ("wnut17/emerging.dev.conll", "tag", 1_009),
        ("ud_english_ewt/en_ewt-ud-test.conllu", "tag", 2_077),
        ("stsb/stsb-en-train.csv", "regress", 5_749),
        ("stsb/stsb-en-test.csv", "regress", 1_379),
        ("multi30k/val.de.gz", "translate", 1_014),
        ("multi30k/test_2016_flickr.de.gz", "translate", 1_000),
        ("squad2_half_dev/dev-v2.0.json", "qa", 6_078),
        ("xquad/xquad.en.json", "qa", 1_190),
        ("cmrc2018/cmrc2018_trial.json", "qa", 1_002),
        ("stsb/stsb-en-dev.csv", "regress", 1_500),
        ("swag_sample/sample.json", "choice", 10),
        ("multi30k/train.de.gz", "translate", 29_000),
    ],
)
def test_real_files_need_no_flags(data, name, task, rows):
    found = read(data / name, target=data / name.replace(".de", ".en") if task == "translate" else None)
    assert (found.task, len(found.inputs)) == (task, rows)
    faults = [warning for warning in found.warnings if "conflicts" not in warning]
    assert warned(found, "5 rows with a wrong offset", "TRIAL_210") if "cmrc" in name else not faults
    assert inputs(data / name, task, found.columns) == found.inputs
    if task == "qa":
        for example, answers in zip(found.inputs, found.labels, strict=True):
            assert not answers.texts or example.pair[slice(*answers.place)] in answers.texts


SENTENCES = [
    (["Ann", "Lee", "likes", "#", "Oslo"], ["B-PER", "I-PER", "O", "O", "B-LOC"]),
    (["#go", "\u200b", "\u3000", "Rome"], ["O", "O", "O", "B-LOC"]),
]
ENTITIES = [[("Ann Lee", "PER"), ("Oslo", "LOC")], [("Rome", "LOC")]]


def conll(form, between="\n"):
    return between.join("".join(map(form.format, *pair)) for pair in SENTENCES)


TOKEN_FILES = {
    "tabs.txt": conll("{}\t{}\n", "\t\n"),
    "spaces.txt": conll("{} {}\r\n", " \r\n\r\n"),
    "2003.txt": "-DOCSTART- -X- -X- O\n\n" + conll("{} NN I-NP {}\n"),
    "remarks.conll": "# id = 1\n" + conll("{}\t{}\n"),
    "header.txt": "token tag\n" + conll("{} {}\n"),
    "rows.jsonl": jsonl(*({"id": 7, "tokens": words, "ner_tags": tags} for words, tags in SENTENCES)),
    "array.json": json.dumps([{"words": words, "labels": tags} for words, tags in SENTENCES], indent=1),
    "lists.csv": table(("tokens", "tags"), *SENTENCES),
    "words.csv": "word,tag\n" + conll("{},{}\n", ",\n"),
    "words.tsv": "word\ttag\n" + conll("{}\t{}\n"),
    "numbered.csv": table(
        ("sentence_id", "word", "tag"),
        *((n, *pair) for n, sentence in enumerate(SENTENCES) for pair in zip(*sentence, strict=True)),
    ),
}


@pytest.mark.parametrize("task", [None, "tag"])
@pytest.mark.parametrize("name", TOKEN_FILES)
def test_token_files(save, name, task):
    path = save(TOKEN_FILES[name], name)
    found = read(path, task=task)
    assert (found.task, entities(found)) == ("tag", ENTITIES)
    assert [list(example.tokens) for example in found.inputs] == [words for words, _ in SENTENCES]
    for other in ("2003.txt", "rows.jsonl"):
        trained = read(save(TOKEN_FILES[other], "other" + other)).columns
        assert inputs(path, "tag", trained) == found.inputs
        assert read(path, trained, task="tag").labels == found.labels


def test_conll_columns_by_number_or_name(save):
    found = read(save(TOKEN_FILES["2003.txt"], "a.txt"), label_column=2)
    assert found.summary["labels"] == {"NN": 9}
    lines = [
        ("1-2", "don't", "_", "_"),
        ("1", "do", "AUX", "VB"),
        ("2", "n't", "PART", "RB"),
        ("2.1", *"x__"),
    ]
    rows = "".join("\t".join([n, word, "_", *tags, *"_____"]) + "\n" for n, word, *tags in lines)
    path = save("# text = don't\n" + rows, "a.conllu")
    assert (entities(read(path)), read(path).warnings) == ([[("do", "AUX"), ("n't", "PART")]], [])
    trained = read(path, label_column="xpos").columns
    assert entities(read(path, trained, task="tag")) == [[("do", "VB"), ("n't", "RB")]]


def test_faulty_sentences_are_reported(save):
    found = read(save("a\tO\nb\tB-X\n\nc\tO\nd\n\ne\tB-X\nf\tO\n", "a.txt"))
    assert len(found.inputs) == 2
    assert warned(found, "unequal", "line 5")
    found = read([{"tokens": ["a", "b"], "tags": [0, 1]}, {"id": "x", "tokens": ["a", "b"], "tags": [0]}])
    assert warned(found, "unequal", "id x")
    assert warned(found, "numbers")


TEXT = "🙂 Ann is in Oslo "
STUDIO = [
    {"start": 3, "end": 6, "text": "Ann", "labels": ["PER"]},
    {"start": 13, "end": 18, "text": "Oslo ", "labels": ["LOC"]},
]
SPANS = [(12, 17, "LOC"), (2, 5, "PER")]
OBJECTS = [{"start": a, "end": b, "label": label} for a, b, label in SPANS]


@pytest.mark.parametrize(
    "row",
    [
        {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
        {"text": TEXT, "entities": [{"start_offset": a, "end_offset": b, "label": x} for a, b, x in SPANS]},
        {
            "id": 1,
            "annotations": [{"result": [{"value": value} for value in STUDIO]}],
            "data": {"text": TEXT},
        },
        {"text": TEXT, "id": 1, "label": STUDIO, "annotator": 1, "annotation_id": 4, "lead_time": 2.5},
        {"text": TEXT, "spans": OBJECTS, "tokens": [{"text": "🙂"}], "answer": "accept", "_input_hash": 5},
        {"text": TEXT, "entities": OBJECTS},
        [TEXT, {"entities": SPANS}],
    ],
)
def test_span_exports(save, row):
    for source in ([row], save(jsonl(row, row), "a.jsonl"), save(json.dumps([row], indent=1), "a.json")):
        found = read(source)
        assert (found.inputs[0], entities(found)[0]) == (Input(TEXT), [("Ann", "PER"), ("Oslo", "LOC")])
        assert inputs(source, "tag", Columns(text=("tokens",), label="tags"))[0] == Input(TEXT)


def test_bad_spans_are_reported():
    spans = [[], [[0, 9, "X"]], [[0, 2, "X"], [1, 3, "X"]], [{**OBJECTS[1], "end": 3, "text": "z"}], [[0, 1]]]
    found = read([{"text": "abc", "label": row} for row in spans])
    assert entities(found) == [[]]
    for number, fault in enumerate(["out of range", "overlap", "not at its offsets", "not a start"], 2):
        assert warned(found, fault, f"row {number}")


def test_lines_to_tag_or_translate_stay_whole(save):
    lines = ["Hello world", "1 more,\tplease", "", "[1] Good morning", "__label__x y"]
    for task in ("tag", "translate"):
        assert inputs(save("\n".join(lines), "a.txt"), task) == list(map(Input, lines))
    assert [x.tokens for x in inputs(save("a\nb\n\nc\nd\n", "a.txt"), "tag")] == [("a", "b"), ("c", "d")]


def written(runs, scheme):
    tags, before = [], None
    for label, length in runs:
        first, middle, last, alone = {"IOB1": "BIIB" if label == before else "IIII", "BIO": "BIIB"}.get(
            scheme, scheme
        )
        roles = alone if length == 1 else first + middle * (length - 2) + last
        tags += [f"{role}-{label}" if label else "O" for role in roles]
        before = label
    return tags


@repeatable
@given(st.lists(st.tuples(st.sampled_from(["", "PER", "a-b"]), st.integers(1, 4)), min_size=1))
def test_spans_survive_each_scheme(runs):
    expected, at = [], 0
    for label, length in runs:
        expected += [Span(at, at + length, label)] * bool(label)
        at += length
    for scheme in ("IOB1", "BIO", "BIES", "BMES", "BILU"):
        tags = written(runs, scheme)
        (found,) = read([{"tokens": ["w"] * at, "tags": tags}]).labels
        assert found.spans == tuple((2 * a, 2 * b - 1, label) for a, b, label in expected)
    assert spans_of(tags_of(expected, at, "marked"), "marked") == expected


@repeatable
@given(st.lists(st.sampled_from(["O", *(f"{role}-{label}" for role in "BIES" for label in "XY")])))
def test_any_tags_are_read_as_seqeval_does(tags):
    assert [(x, a, b - 1) for a, b, x in spans_of(tags, scheme_of(tags))] == get_entities(tags)


CONTEXT = "A bored cat sat on a  red mat, a red one."
QUESTIONS = [
    ("What colour is the mat?", "red", 22),
    ("Who sat on the mat?", "cat", 8),
    ("Why is that?", "", ""),
]
FLAT = [(question, CONTEXT, answer) for question, answer, _ in QUESTIONS]
HUB = [(q, CONTEXT, {"text": [a] * bool(a), "answer_start": [at] * bool(a)}) for q, a, at in QUESTIONS]
QAS = [{"question": q, "answers": [{"text": a, "answer_start": at}] * bool(a)} for q, a, at in QUESTIONS]
QA_NAMES = ("question", "context", "answers")
QA_FILES = {
    "flat.csv": table(("question", "context", "answer"), *FLAT),
    "chinese.csv": table(("问题", "上下文", "答案"), *FLAT),
    "bare.tsv": table(*FLAT, delimiter="\t"),
    "hub.csv": table(QA_NAMES, *HUB),
    "hub.jsonl": jsonl(*(dict(zip(QA_NAMES, row, strict=True)) for row in HUB)),
    "squad.json": json.dumps({"data": [{"paragraphs": [{"qas": QAS, "context": CONTEXT}]}]}, indent=1),
}


@pytest.mark.parametrize("name", QA_FILES)
def test_question_files(save, name):
    path = save(QA_FILES[name], name)
    found = read(path)
    assert found.labels == [Answers(("red",), (22, 25)), Answers(("cat",), (8, 11)), Answers((), None)]
    trained = Columns(text=("q",), pair="c", label="a")
    assert read(path, trained, task="qa").inputs == inputs(path, "qa", trained) == found.inputs
    assert found.inputs[0] == Input(QUESTIONS[0][0], CONTEXT)


def test_wrong_offsets_and_absent_answers():
    answers = [(" red", 21), ("red", 31), ("dog", 0)]
    rows = [
        {"question": "q", "context": CONTEXT, "answer": a, "answer_start": n, "id": n} for a, n in answers
    ]
    found = read(rows)
    assert [truth.place for truth in found.labels] == [(22, 25), (33, 36), None]
    assert warned(found, "1 row with a wrong offset", "id 31")
    assert warned(found, "not in its context", "row 3")


@pytest.mark.parametrize(
    ("labels", "warning"),
    [("0 2 1", ""), ("1 3 2", "from 1"), ("A c (B)", ""), ("tea milk Rum", "")],
)
@pytest.mark.parametrize("names", ["choice1 choice2 choice3", "A B C", "option_a option_b option_c"])
def test_choice_labels(save, names, labels, warning):
    choices = ("tea", "rum", "milk")
    path = save(
        table(("question", *names.split(), "answer"), *((f"Drink {x}?", *choices, x) for x in labels.split()))
    )
    found = read(path)
    assert (found.task, found.labels) == ("choice", [0, 2, 1])
    assert warned(found, warning) if warning else not found.warnings
    trained = Columns(text=("text",), choices=("choices",), label="label")
    assert (
        inputs(path, "choice", trained)
        == found.inputs
        == [Input(f"Drink {x}?", choices=choices) for x in labels.split()]
    )


def test_choices_in_a_list(save):
    rows = [{"text": "Sum?", "choices": x, "label": n} for x, n in [([1, 0], 0), ([2, 1, 0], 2), ([0], 0)]]
    for source in (rows, save(jsonl(*rows), "a.jsonl")):
        assert read(source).labels == [0, 2]
        assert warned(read(source), "fewer than two", " 3)")
    assert warned(read([{"text": "a", "choices": list("xyz"), "label": 1}]), "from 0 or from 1")
    copa = {"premise": "It fell.", "question": "cause", "choice1": "Wind.", "choice2": "Sun.", "label": 0}
    assert read([copa]).inputs == [Input("It fell. cause", choices=("Wind.", "Sun."))]


def test_numbers(save):
    scores = [f"{n},5" for n in range(20)] + ["n/a", "1e999", ""]
    found = read(save(table(("text", "score"), *((f"text {x} here", x) for x in scores), delimiter=";")))
    assert (found.task, found.labels) == ("regress", [n + 0.5 for n in range(20)])
    assert warned(found, "finite", "lines 22, 23")
    assert read([{"text": "a", "genre": "x", "stars": 4}], task="regress").labels == [4.0]


@pytest.mark.parametrize(
    ("name", "content", "task"),
    [
        ("a.jsonl", jsonl(*({"text": "hi", "labels": x} for x in (["x", "y"], ["y"], []))), None),
        ("a.csv", table(("text", "tags"), ("hi", ["x", "y"]), ("hi", ["y"]), ("hi", [])), None),
        ("a.csv", "text,tags\nhi,['x' 'y']\nhi,['y']\nhi,[]\n", None),
        ("a.csv", "id,text,x,y\n1,hi,1,TRUE\n2,hi,0,true\n3,hi,0,false\n", None),
        ("a.csv", "text,label\nhi,x、y\nhi,Y; y\nhi,[]\n", "multilabel"),
    ],
)
def test_several_labels(save, name, content, task):
    path = save(content, name)
    found = read(path, task=task)
    assert (found.task, found.labels) == ("multilabel", [("x", "y"), ("y",), ()])
    for trained in (Columns(text=("text",), flags=("x", "y")), Columns(text=("text",), label="labels")):
        assert read(path, trained, task="multilabel").labels == found.labels
        assert inputs(path, "multilabel", trained) == found.inputs


PAIRS = [("Der Hund ist da.", "The dog is here."), ("Ja, das ist gut.", "Yes, that is good.")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", table(*PAIRS, delimiter="\t")),
        *(("a.csv", table(names.split(), *PAIRS)) for names in ("de en", "source target", "German English")),
        ("a.csv", table(("tgt", "src"), *(pair[::-1] for pair in PAIRS))),
        ("a.jsonl", jsonl(*({"id": 1, "translation": {"de": de, "en": en}} for de, en in PAIRS))),
    ],
)
def test_translation_tables(save, name, content):
    path = save(content, name)
    found = read(path)
    assert [(x.text, y) for x, y in zip(found.inputs, found.labels, strict=True)] == PAIRS
    assert inputs(path, "translate", Columns(text=("source",), label="target")) == found.inputs
    back = read(path, text_column=found.columns.label)
    assert back.labels == read(path, back.columns, task="translate").labels == [de for de, _ in PAIRS]


def test_aligned_files(save):
    source = save("a\u2028b\x85c\td\n\n\ne\n", "a.de")
    found = read(source, target=save(gzip.compress(b"1\r\n2\r\n\r\n4"), "a.en.gz"))
    assert (found.inputs, found.labels) == ([Input("a\u2028b\x85c\td"), Input("e")], ["1", "4"])
    assert warned(found, "lines 2, 3")
    with pytest.raises(DataError, match=r"4 lines.* 2\."):
        read(source, target=save("1\n2\n", "b.en"))


@pytest.mark.parametrize(
    ("name", "content", "flags", "warning"),
    [
        ("a.csv", 'text,label\nhi,a\nho,b\nhu,"a,b"\n', {"task": "classify"}, ""),
        ("a.csv", "text,label\nhi,C#\nho,F#\nhu,C\n", {}, ""),
        ("a.txt", conll("{}\t{}\n"), {"label_column": 2}, 'task="tag"'),
        ("a.csv", table(QA_NAMES, *(("Is it so?", "yes and no", x) for x in ["yes", "no"] * 5)), {}, ""),
        ("a.txt", "很好\t正面\n很差\t负面\n\n不错\t正面\n糟糕\t负面\n", {}, ""),
        ("a.txt", "good\tPOS\nfine\tPOS\n\nbad\tNEG\npoor\tNEG\n", {}, ""),
        ("a.csv", "text,label\ngood,POS\nbad,NEG\n\nfine,POS\npoor,NEG\n", {}, ""),
        ("a.tsv", "text\tlabel\ngood\tPOS\nbad\tNEG\n\nfine\tPOS\npoor\tNEG\n", {}, ""),
        ("a.txt", "很好\t1\n很差\t0\n\n" * 3, {}, ""),
        ("a.csv", "text,label,urgent\nhi,0,1\nho,1,0\n", {}, ""),
        ("a.csv", "text,a,b,label\nhi there,3,4,0\nho there,5,6,1\n", {}, ""),
        ("a.jsonl", jsonl(*({"text": TEXT, "intent": x, "entities": OBJECTS} for x in "ab")), {}, ""),
    ],
)
def test_what_can_be_classified_still_is(save, name, content, flags, warning):
    found = read(save(content, name), **flags)
    assert found.task == "classify"
    assert not warning or warned(found, warning)


def test_two_readings_name_the_flag(save):
    with pytest.raises(DataError, match='task="multilabel"'):
        read(save("text,team,x,y\nit broke a lot,a,0,1\nit is so late,a,1,0\nI want it back,b,1,1\n"))
    with pytest.raises(DataError, match='task="multilabel"'):
        read([{"text": "a", "label": ["x", "y"]}], task="classify")


def test_a_dict_to_predict():
    assert as_input({"a": "x", "b": "y"}, Columns(text=("a", "b")), "classify") == Input("x y")
    trained = Columns(text=("q",), pair="c")
    for row in ({"q": "x", "c": "y"}, {"question": "x", "context": "y"}, {"text": "x", "text_pair": "y"}):
        assert as_input(row, trained, "qa") == Input("x", "y")
    trained = Columns(text=("q",), choices=("A", "B"))
    for row in ({"q": "x", "A": "y", "B": "z"}, {"text": "x", "choices": ("y", "z")}):
        assert as_input(row, trained, "choice") == Input("x", choices=("y", "z"))
    assert as_input({"text": "a b"}, Columns(text=("tokens",)), "tag") == Input("a b")
    assert as_input({"tokens": ["a", "b"]}, Columns(text=("text",)), "tag").tokens == ("a", "b")
    assert as_input({"translation": {"de": "x", "en": "y"}}, Columns(text=("en",)), "translate") == Input("y")
    with pytest.raises(DataError, match="'context'"):
        as_input({"question": "x"}, None, "qa")


values = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", "a b", "B-X", "O", "[1, 2]"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["text", "start", "end", "label", "result", "value"]), inner, max_size=3
        )
    ),
    max_leaves=6,
)
keys = st.sampled_from(["text", "tokens", "label", "spans", "choices", "translation", "data", *QA_NAMES])


@repeatable
@given(st.lists(st.dictionaries(keys, values, min_size=2, max_size=4), min_size=1, max_size=3))
def test_any_rows_are_read_or_refused(rows):
    for task in (None, "multilabel", "regress", "tag", "qa", "choice", "translate"):
        with contextlib.suppress(DataError):
            assert len(read(rows, task=task).inputs) <= len(rows)
        with contextlib.suppress(DataError):
            assert 0 < len(inputs(rows, task)) <= len(rows)


def test_a_list_of_flags_names_labels_by_position():
    found = read([{"text": "a b", "labels": [0, 1, 0, 1]}, {"text": "c d", "labels": [1, 0, 0, 0]}])
    assert found.labels == [("1", "3"), ("0",)]
    assert read([{"text": "a b", "labels": [0, 1]}, {"text": "c d", "labels": [1]}]).labels[0] == ("0", "1")


def test_named_columns_stay_classes():
    rows = [
        {"question": f"why {i}", "A": "it rained", "B": "it was dark", "answer": "AB"[i % 2]}
        for i in range(9)
    ]
    assert read(rows).task == "choice"
    found = read(rows, text_column="question", label_column="answer")
    assert found.task == "classify"


def test_predicting_reads_all_that_a_row_gives():
    row = {"text": "Ada,  Oslo", "tokens": ["Ada", ",", "Oslo"]}
    assert as_input(row, Columns(text=("tokens",)), "tag") == Input("Ada,  Oslo")
    row = {"context": "Wet.", "question": "Why?", "A": "a", "B": "b", "C": "c"}
    trained = Columns(text=("question",), choices=("A", "B"))
    assert as_input(row, trained, "choice") == Input("Wet. Why?", choices=("a", "b", "c"))


def test_a_line_in_brackets_is_a_text_to_tag(save):
    found = read_inputs(save("Ada flew\n[1]\nto Oslo\n", "a.txt"), Reading(task="tag"))
    assert [item.text for item in found] == ["Ada flew", "[1]", "to Oslo"]


@pytest.mark.parametrize("line", ["{0} {1}", "{1} {0}"])
@pytest.mark.parametrize("tags", ["PER-B PER-I O PER-B", "b-PER i-PER o b-PER", "B-PER I-PER 0 B-PER"])
def test_tags_are_read_however_they_are_spelt_and_placed(save, tags, line):
    block = "\n".join(map(line.format, ["Ada", "King", "met", "Bo"], tags.split()))
    found = read(save(f"{block}\n\n{block}\n", "a.conll"))
    assert found.labels[0].spans == (Span(0, 8, "PER"), Span(13, 15, "PER"))


def test_a_second_column_of_tags_is_mentioned(save):
    found = read(save("Ada B-PER O\nflew O B-X\n\n" * 2, "a.conll"))
    assert "column '3' are used, not '2'" in found.warnings[0]


def test_token_indices_are_not_taken_for_characters():
    with pytest.raises(DataError, match="not tokens"):
        read([{"tokens": ["Ada", "King", "flew"], "spans": [{"start": 0, "end": 2, "label": "PER"}]}])


def test_the_sides_of_a_translation_go_by_name():
    assert read([{"target_sentence": "Yes.", "source_sentence": "Ja."}], task="translate").labels == ["Yes."]
    found = read([{"fr": "Oui.", "en": "Yes."}], Columns(text=("de",), label="en"), task="translate")
    assert "trained on 'de', and is given 'fr'" in found.warnings[0]


def test_marks_and_wrappings_of_other_tools():
    choices = {"text": ["rain", "sun", "fog"], "label": ["1", "2", "3"]}
    assert read([{"question": "Why?", "choices": choices, "answerKey": "2"}]).labels == [1]
    assert read(
        [{"text": "a b", "topic": {"choices": ["x", "y"]}}], task="multilabel", label_column="topic"
    ).labels == [("x", "y")]
    row = {"question": "Who?", "context": "Ada flew", "answer": "Ada", "is_impossible": True}
    assert read([row], task="qa").labels == [Answers((), None)]
    assert read([{"text": "Ada flew", "label": [[0.0, 3.0, "PER"]]}]).labels[0].spans == (Span(0, 3, "PER"),)
