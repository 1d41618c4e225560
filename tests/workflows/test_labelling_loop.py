"""`suggest`, a filled sheet and `train`, on files as people have them."""

import io
import json
import logging
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import tiny
from selecting import default_views, tried
from task_data import rows as task_rows

import zhima
from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.workflows.labelling.descriptions import read_descriptions
from zhima.workflows.labelling.files import read_files

ANSWERS = {f"{row['text']} {i}": row["label"] for i, row in enumerate(tiny.rows(60))}
TEXTS, LABELS = list(ANSWERS), list(ANSWERS.values())
SOME = LABELS[:12] + [None] * 48
CHANNEL = ["mail", "chat", "chat"] * 20


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def csv(name="all.csv", how=None, **columns):
    pd.DataFrame(columns).to_csv(name, index=False, **(how or {}))
    return name


def lines(name, rows):
    Path(name).write_text("".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in rows), "utf-8")
    return name


def workbook():
    with pd.ExcelWriter("all.xlsx") as book:
        pd.DataFrame({"about": ["nothing"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame({"body": TEXTS, "team": SOME}).to_excel(book, sheet_name="Data", index=False)
    return "all.xlsx"


def studio():
    def task(i, text, label):
        result = {"type": "choices", "from_name": "topic", "to_name": "text", "value": {"choices": [label]}}
        return {"id": i, "data": {"text": text}, "annotations": [{"result": [result]}] if label else []}

    return lines("all.json", [list(map(task, range(60), TEXTS, SOME))])


def flags():
    return csv(text=TEXTS, **{x: [label and int(label == x) for label in SOME] for x in tiny.TOPICS})


def fill_in(path, count):
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].iter_rows()
    for row in rows[:count]:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        label = next(ANSWERS[text] for text in TEXTS if any(text in str(cell.value) for cell in row))
        if names := cells.keys() & {*tiny.TOPICS}:
            for name in names:
                cells[name].value = int(name == label)
        else:
            next(cells[x] for x in ("label", "team", "tags") if x in cells).value = label
    book.save(path)


HEADERLESS = {"header": False}
FILES = {  # how to make it, its flags, its labelled rows, and its task
    "texts alone": (lambda: csv(text=TEXTS), {}, 0, "classify"),
    "another category": (lambda: csv(text=TEXTS, channel=CHANNEL), {}, 0, "classify"),
    "an empty column": (lambda: csv(text=TEXTS, label=[""] * 60, channel=CHANNEL), {}, 0, "classify"),
    "a new column": (lambda: csv(text=TEXTS, category=CHANNEL), {"label_column": "team"}, 0, "classify"),
    "an odd name": (lambda: csv(text=TEXTS, team=SOME), {}, 12, "classify"),
    "two odd names": (
        lambda: csv(text=TEXTS, channel=CHANNEL, team=SOME),
        {"label_column": "team"},
        12,
        "classify",
    ),
    "lines": (lambda: lines("all.txt", TEXTS), {}, 0, "classify"),
    "commas": (
        lambda: lines("all.txt", ["well, " * (i % 3) + x for i, x in enumerate(TEXTS)]),
        {},
        0,
        "classify",
    ),
    "whole lines": (
        lambda: lines("all.csv", [f"well, {x}" for x in TEXTS]),
        {"text_column": "whole-line"},
        0,
        "classify",
    ),
    "no header": (lambda: csv(how=HEADERLESS, label=SOME, text=TEXTS), {}, 12, "classify"),
    "numbered": (
        lambda: csv(how=HEADERLESS, a=CHANNEL, label=SOME, text=TEXTS),
        {"header": False, "text_column": 3, "label_column": 2},
        12,
        "classify",
    ),
    "a workbook": (workbook, {"sheet": "Data"}, 12, "classify"),
    "JSON Lines": (
        lambda: lines(
            "all.jsonl", [{"text": x} | ({"label": y} if y else {}) for x, y in zip(TEXTS, SOME, strict=True)]
        ),
        {},
        12,
        "classify",
    ),
    "Label Studio": (studio, {}, 12, "classify"),
    "pairs": (
        lambda: csv(premise=TEXTS, hypothesis=[f"it is {i} so" for i in range(60)], label=SOME),
        {},
        12,
        "classify",
    ),
    "bare pairs": (
        lambda: csv(premise=TEXTS, hypothesis=[f"it is {i} so" for i in range(60)]),
        {},
        0,
        "classify",
    ),
    "lists": (
        lambda: lines(
            "all.jsonl", [{"text": x, "tags": y and [y, "apple"]} for x, y in zip(TEXTS, SOME, strict=True)]
        ),
        {},
        12,
        "multilabel",
    ),
    "flags": (flags, {}, 12, "multilabel"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_half_filled_sheet_adds_its_labels_in_either_order(bert, kind):
    make, how, labelled, task = FILES[kind]
    file = make()
    assert len(zhima.suggest(file, 20, "next.xlsx", model=bert, **how)) == 20
    fill_in("next.xlsx", 14)
    for files in ([file, "next.xlsx"], ["next.xlsx", file]):
        data = read_files(files, Reading(**how), {})
        assert (data.task, len(data.inputs)) == (task, labelled + 14)
        assert data.summary["labels"].keys() <= {*tiny.TOPICS} and len({*data.inputs, *data.unlabelled}) == 60
        assert all((item.pair is not None) == ("pairs" in kind) for item in data.inputs + data.unlabelled)
    assert len(zhima.suggest([file, "next.xlsx"], 60, "last.xlsx", model=bert, **how)) == 46 - labelled
    assert (
        len(
            read_files(
                "next.xlsx",
                Reading(
                    task=task, label_column="team" if "label_column" in how and kind != "numbered" else None
                ),
                {},
            ).inputs
        )
        == 14
    )


def test_a_csv_sheet_gives_back_texts_that_look_like_formulas(bert):
    file = csv(text=[f"@shop {text}" for text in TEXTS])
    zhima.suggest(file, 10, "next.csv", model=bert)
    pd.read_csv("next.csv").assign(label=["a", "b"] * 5).to_csv("next.csv", index=False)
    assert len(zhima.suggest([file, "next.csv"], 60, model=bert)) == 50


def test_two_columns_that_could_be_the_labels_are_asked_about(bert):
    with pytest.raises(DataError, match="label_column="):
        zhima.suggest(csv(text=TEXTS, channel=CHANNEL, team=SOME), model=bert)
    with pytest.raises(DataError, match="label_column="):
        read_files([csv("plain.csv", text=TEXTS, channel=CHANNEL), "all.csv"], Reading(), {})


def with_a_list(column):
    return lines(
        "bad.jsonl", [{"text": x, column: y} for x, y in zip(TEXTS, [*LABELS[:9], {"a": 1}], strict=False)]
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: "missing.csv",
        lambda: with_a_list("label"),
        lambda: with_a_list("category"),
        lambda: with_a_list("team"),
        lambda: lines("bad.csv", ["text,label", "herd,zebra", '"peel,apple', "stripe,zebra"]),
        lambda: lines("bad.jsonl", [{"text": "herd", "label": "zebra"}, '{"text": "peel", "la']),
    ],
)
def test_a_faulty_file_is_never_taken_for_an_unlabelled_one(make):
    good, bad = csv(text=TEXTS, label=LABELS), make()
    for files, names in (([good, bad], {}), ([bad, good], {}), (bad, dict.fromkeys(tiny.TOPICS, ""))):
        with pytest.raises(DataError, match=bad):
            read_files(files, Reading(), names, may_lack_labels=True)


def test_files_may_call_their_labels_differently():
    files = [
        csv("a.csv", text=TEXTS[:20], label=LABELS[:20]),
        csv("b.csv", body=TEXTS[20:40], team=LABELS[20:40]),
    ]
    files.append(csv("c.csv", HEADERLESS, label=LABELS[40:], text=TEXTS[40:]))
    assert read_files(files, Reading(), {}).labels == LABELS


def test_the_user_is_told_how_many_rows_have_no_label(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("zhima"), "handlers", [caplog.handler])
    read_files(csv(text=TEXTS, label=SOME), Reading(), {})
    assert "all.csv: 48 rows with no label." in caplog.text


@pytest.mark.parametrize("labelled", [0, 3, 30])
def test_names_with_some_labels_from_standard_input(bert, run, monkeypatch, labelled):
    table = pd.DataFrame(
        {"text": TEXTS, "channel": CHANNEL, "team": LABELS[:labelled] + [""] * (60 - labelled)}
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(table.to_csv(index=False).encode())))
    flags = "--labels", lines("labels.txt", [*tiny.TOPICS, "other: the rest"]), "--model", bert, "--json"
    summary = json.loads(run("train", "-", *flags, "--out=a"))
    assert (summary["rows"], summary["scored_rows"]) == (labelled, 30 * (labelled == 30))
    assert zhima.load("a").labels == sorted([*tiny.TOPICS, "other"])
    table.to_csv("all.csv", index=False)
    run("train", "all.csv", "--config=a.run/run.toml", "--out=b")
    run("train", "all.csv", *flags, "--out=b", "--resume")
    assert Path("a/model.safetensors").read_bytes() == Path("b/model.safetensors").read_bytes()


@pytest.mark.parametrize("text", ["", "one\n", "a\nA\n", "a\n: b\n"])
def test_bad_lists_of_labels_are_refused(text):
    with pytest.raises(DataError):
        read_descriptions(lines("labels.txt", [text]))


def test_descriptions_follow_a_colon_or_a_tab():
    found = read_descriptions(lines("labels.txt", ["a: x, y", "", "b\tz", "退款：要钱", "c:d"]))
    assert found == {"a": "x, y", "b": "z", "退款": "要钱", "c:d": ""}


@pytest.mark.parametrize("kind", ["bert", "gpt2", "elmo"])
def test_every_backbone_goes_round_the_loop_and_keeps_no_row(folder_of, kind):
    file, names = csv(text=TEXTS, label=SOME, note="private"), list(tiny.TOPICS)
    zhima.suggest(file, 20, "next.xlsx", model=folder_of(kind))
    fill_in("next.xlsx", 20)
    zhima.train(TEXTS, "named", model=folder_of(kind), labels=names)
    zhima.train(file, "first", model="named")
    assert len(zhima.suggest(file, 5, model="first")) == 5
    zhima.train([file, "next.xlsx"], "second", model="first")
    zhima.train(TEXTS, "third", model="second", labels=names)
    for path in (x for name in ("named", "first", "second") for x in Path(name).rglob("*") if x.is_file()):
        assert not [x for x in (*TEXTS, "private", str(Path.cwd())) if x.encode() in path.read_bytes()]


def test_dev_rows_are_scored_and_not_learned_from_as_unlabelled_ones(bert):
    dev = csv("dev.csv", text=TEXTS[40:], label=LABELS[40:55] + [""] * 5)
    zhima.train(csv(text=TEXTS, label=SOME), "m", model=bert, dev=dev, epochs=0)
    record = json.loads(Path("m/zhima.json").read_text())["training"]
    assert record["scored_rows"] == 15 and 0 < record["unlabelled_rows"] <= 48 - 15


def test_class_weights_hold_with_names_and_unlabelled_rows(bert):
    rare, usual = (tiny.rows(count, (label,), telling=1) for label, count in (("apple", 60), ("zebra", 200)))
    labelled, texts = rare[:6] + usual[:60], [row["text"] for row in rare[6:] + usual[60:]]
    found = []
    for name, weights in (("plain", False), ("weighted", True)):
        how = {"model": bert, "unlabelled": texts, "labels": ["apple", "zebra"], "epochs": 0}
        model = zhima.train(labelled, name, class_weights=weights, **how)
        found.append(sum(x.label == "apple" for x in model.predict(rare)))
    assert "unlabelled" in tried("weighted") and found[1] > found[0] + 5


def test_a_sheet_that_cannot_be_written_does_not_fail_the_run(bert, monkeypatch):
    def full(path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("zhima.workflows.labelling.sheets.write_table", full)
    assert zhima.train(csv(text=TEXTS, label=LABELS[:50] + LABELS[1:11]), "m", model=bert).labels
    assert not list(Path("m.run").glob("*wrong*"))


def test_a_missing_second_encoder_is_passed_over(bert, monkeypatch):
    default_views(monkeypatch, bert, "./absent")
    assert zhima.train(csv(text=TEXTS, label=SOME), "a").labels
    assert zhima.train(TEXTS, "b", labels=list(tiny.TOPICS)).labels


def test_max_error_in_files_and_in_smaller_models(bert, run):
    rows = tiny.rows(170) + tiny.rows(30, telling=1)
    file = csv(text=[x["text"] for x in rows], label=[x["label"] for x in rows])
    run("train", file, "--model", bert, "--out=m")
    curve = json.loads(Path("m/zhima.json").read_text())["training"]["coverage"]
    flag = f"--max-error={min(x['bound'] for x in curve) + 1e-9}"
    unseen = pd.DataFrame(tiny.rows(60, seed=1, telling=9))
    new = csv(
        "new.csv", text=[*unseen.text, *tiny.FILLER], label=[*unseen.label] + ["zebra"] * len(tiny.FILLER)
    )
    run("predict", "m", new, flag, "--out=out.csv", "--resume")
    answered = pd.read_csv("out.csv").label.notna().mean()
    assert 0 < answered < 1
    assert json.loads(run("evaluate", "m", new, flag, "--json"))["answered"] == pytest.approx(answered)
    run("export", "m", "--int8", "--data", file, "--out=int8")
    assert "no thresholds for int8" in run("predict", "int8", new, flag, status=2)
    run("compress", "m", file, "--steps=2", "--out=small")
    assert "has none" in run("predict", "small", new, flag, status=2)


@pytest.mark.parametrize("task", ["regress", "tag", "qa", "choice", "multilabel"])
def test_other_tasks_join_their_files(task):
    rows = task_rows(task, 60)
    whole = read_files(lines("all.jsonl", rows), Reading(), {})
    first = read_files([lines("a.jsonl", rows[:40]), lines("b.jsonl", rows[40:])], Reading(), {})
    assert first.task == task and {*first.inputs} == {*whole.inputs}
    if task not in ("multilabel", "tag"):  # which take unlabelled rows
        with pytest.raises(DataError, match=r"b\.jsonl"):
            read_files(["a.jsonl", lines("b.jsonl", [{"text": x} for x in TEXTS])], Reading(), {})


def test_labels_that_would_give_a_senseless_model_are_refused(bert):
    file = csv(text=TEXTS, category=CHANNEL)
    for data, labels, message in (
        (file, ["zebra", "apple"], "lists none"),
        (TEXTS, ["0", "1"], "are codes"),
        (TEXTS, lines("labels.csv", ["name,description", "a,b", "c,d"]), "plain text"),
        (TEXTS, 5, "plain text"),
    ):
        with pytest.raises(zhima.ZhimaError, match=message):
            zhima.train(data, "m", model=bert, labels=labels)
    assert read_files(flags(), Reading(), {"zebra": "", "apple": ""}, True).task == "multilabel"
