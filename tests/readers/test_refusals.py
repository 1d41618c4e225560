"""A refusal names a flag that works, or shows a layout that is read. A file with no labels is no fault."""

import io
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from saving import document, jsonl, labelled, read, save, table

from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.workflows.labelling.files import read_files

CASES = Path(__file__).parents[1] / "cases"
ROWS = [(f"my parcel number {n} never came", ("Late", "Lost")[n % 2]) for n in range(30)]
TEXTS = [text for text, _ in ROWS]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "".join(f"{y} {x}\n" for x, y in ROWS)),
        ("a.jsonl", jsonl({"ticket": {"body": x}, "label": y} for x, y in ROWS)),
        ("a.jsonl", jsonl({"text": x, "meta": {"team": y}} for x, y in ROWS)),
        ("a.jsonl", jsonl({"text": x, "q.suggestion": y, "q.suggestion.agent": None} for x, y in ROWS)),
    ],
    ids=["first word", "inner text", "inner label", "suggestions"],
)
def test_the_flag_that_a_refusal_offers_gives_the_right_reading(tmp_path, name, content):
    with pytest.raises(DataError) as error:
        read(path := save(tmp_path, {name: content}))
    ((keyword, value),) = re.findall(r"pass (\w+)=(\S+)\.", str(error.value))
    assert labelled(read(path, **{keyword: json.loads(value)})) == ROWS


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": '<?xml version="1.0"?>\n<rows>\n<row label="a">one, two</row>\n</rows>\n'},
        {"agent.json": "{}", "intents/a.json": "{}", "intents/a_usersays_en.json": "[]"},
        {"a.json": document({"bot": {"flows": [{"steps": [1, 2]}]}, "more": {"x": 1}})},
        {"a.json": document([{"data": [{"text": x}], "count": 0} for x in TEXTS])},
        {"a.jsonl": jsonl({"text": x, "marks": [{"from": 0, "to": 2, "kind": y}] * 2} for x, y in ROWS)},
        {"a.yml": "language: en\npipeline: default\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_layout_that_is_not_read_shows_one_that_is_and_no_flag(tmp_path, run, files):
    problem, *lines = run("data", save(tmp_path, files), status=2).splitlines()
    assert "--" not in problem and len(lines) == 2
    assert labelled(read(save(tmp_path, {"shown.csv": "\n".join(map(str.strip, lines))})))[0][1] == "damage"


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "\n".join(TEXTS)},
        {"a.txt": "\n".join(f"Parcel{n} is late" + ", again" * (1 + n % 3) + f" {n}" for n in range(30))},
        {
            "a.csv": table(
                ("id", "text", "sent"), *((n, x, f"2024-01-{n + 1:02}") for n, x in enumerate(TEXTS))
            )
        },
        {"a.csv": table(("text", "label"), *((x, "") for x in TEXTS))},
        {"a.csv": table(("ticket", "text", "via"), *((900 + 7 * n, x, "web") for n, x in enumerate(TEXTS)))},
        {
            "a.json": document(
                [{"id": n, "data": {"text": x}, "annotations": []} for n, x in enumerate(TEXTS)]
            )
        },
        {f"{n}.txt": x for n, x in enumerate(TEXTS)},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_file_with_no_labels_shows_its_texts(tmp_path, run, files):
    path = save(tmp_path, files)
    summary = json.loads(run("data", path, "--json"))
    assert (summary["task"], summary["rows"], summary["unlabelled"], summary["labels"]) == (None, 30, 30, {})
    shown = run("data", path)
    assert ("Parcel0 is late, again 0" in shown or TEXTS[0] in shown) and "zhima suggest" in shown


def test_the_next_commands_run(tmp_path, run, bert, monkeypatch):
    save(tmp_path, {"my inbox.csv": table(("subject", "body"), *zip(TEXTS, TEXTS[::-1], strict=True))})
    save(tmp_path, {"labels.txt": "late\nlost\n"})
    shown = run("data", "my inbox.csv", "--text-column", "subject", "--text-column", "body")
    for command in re.findall(r"^  zhima (.*)", shown, re.MULTILINE):
        run(*shlex.split(command), "--model", bert)
    assert Path("next.xlsx").exists() and Path("runs/model/zhima.json").exists()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(TEXTS).encode())))
    shown = run("data", "-")
    assert shown.startswith("standard input (utf-8): 30 texts") and TEXTS[0] in shown


@pytest.mark.parametrize(
    ("name", "flags"),
    [("rasa_yaml.yml", []), ("chat.jsonl", []), ("seq", ["--task=classify"]), ("brat_split", [])],
)
def test_every_command_takes_the_layout(run, bert, name, flags):
    rows = json.loads(run("data", CASES / name, "--json", *flags))["rows"]
    run("train", CASES / name, "--model", bert, "--out=model", "--epochs=0", *flags)
    assert json.loads(run("evaluate", "model", CASES / name, "--json"))["rows"] == rows
    assert len(run("predict", "model", CASES / name).splitlines()) == rows


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": document({"Late": TEXTS[:4], "Lost": TEXTS[4:8], "": TEXTS[8:]})},
        {
            "a.csv": table(
                ("text", "label"),
                *((x.replace("parcel", "[box](item)"), y * (x < TEXTS[2])) for x, y in ROWS),
            )
        },
        {
            "a.csv": "label,text\n"
            + "".join(f"{y * (x < TEXTS[2])},{x}{', ok' * (y == 'Late')}\n" for x, y in ROWS)
        },
        {
            "a.jsonl": jsonl(
                {
                    "messages": [{"role": "user", "content": x}, {"role": "assistant", "content": y}][
                        : 1 + (x < TEXTS[2])
                    ]
                }
                for x, y in ROWS
            )
        },
        {"d/seq.in": "\n".join(TEXTS), "d/label": "\n".join(y if x < TEXTS[2] else "?" for x, y in ROWS)},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_sheet_finds_the_rows_that_it_was_made_from(tmp_path, run, bert, files):
    import openpyxl

    source = save(tmp_path / "source", files)
    run("suggest", source, "--count=5", "--out=next.xlsx", "--model", bert)
    book = openpyxl.load_workbook("next.xlsx")
    header, *rows = book.active.rows
    for row in rows:
        row[[cell.value for cell in header].index(read(source).columns.label)].value = "Lost"
    book.save("next.xlsx")
    before, after = (read_files(x, Reading(), {}) for x in (source, [source, Path("next.xlsx")]))
    assert (len(after.inputs), len(after.unlabelled)) == (len(before.inputs) + 5, len(before.unlabelled) - 5)
