"""`zhima cluster`, and its functions on arrays."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tiny
from selecting import clusters
from sklearn.metrics import adjusted_rand_score, silhouette_score

import zhima
from zhima.text.inputs import Input
from zhima.workflows.clustering import grouping, main
from zhima.workflows.clustering.describing import describe_groups
from zhima.workflows.clustering.geometry import directions
from zhima.workflows.clustering.grouping import find_groups
from zhima.workflows.labelling.groups import named_groups

TEXTS = [row["text"] for row in tiny.rows(40)]


def blobs(classes, rows):
    return (x.numpy() for x in clusters(0, classes, rows, noise=0.8))


@pytest.mark.parametrize(("classes", "rows"), [(3, 90), (12, 240)])
def test_the_groups_and_their_number_are_found(classes, rows):
    x, y = blobs(classes, rows)
    assert adjusted_rand_score(y, find_groups(x)) > 0.95


def test_rows_outside_the_sample_join_their_groups_and_a_seed_repeats(monkeypatch):
    monkeypatch.setattr(grouping, "MOST_ROWS", 1100)
    x, y = blobs(5, 1500)
    assert adjusted_rand_score(y, find_groups(x, 5)) > 0.95
    assert (find_groups(x, 9, seed=3) == find_groups(x, 9, seed=3)).all()


def test_copies_share_a_group_and_count_towards_its_size():
    x, y = blobs(3, 60)
    rows = [*range(60), *[2] * 50]
    groups = find_groups(x[rows], 3)
    assert adjusted_rand_score(y[rows], groups) == 1 and list(groups[:3]) == [2, 3, 1]
    with pytest.raises(zhima.ZhimaError, match="only 2 of the texts"):
        find_groups(x[[0, 1, 0]], 3)


def test_islands_of_near_copies_are_grouped_by_meaning():
    x, y = blobs(3, 30)
    noise = 0.001 * np.random.default_rng(0).standard_normal((900, x.shape[1]))
    assert adjusted_rand_score(y.repeat(30), find_groups(x.repeat(30, 0) + noise, 3)) == 1


@pytest.mark.parametrize(("rows", "count", "found"), [(1, None, 1), (2, None, 2), (3, 3, 3), (9, 1, 1)])
def test_the_smallest_files(rows, count, found):
    x, _ = blobs(3, rows)
    groups = find_groups(x, count, texts=["!"] * rows)
    assert [group.group for group in describe_groups(["!"] * rows, x, groups)] == [*range(1, found + 1)]


def test_shared_words_group_what_the_vectors_cannot():
    made = tiny.rows(80)
    x = np.random.default_rng(0).standard_normal((80, 512))
    groups = find_groups(x, 4, texts=[row["text"] for row in made])
    assert adjusted_rand_score([row["label"] for row in made], groups) > 0.5


def test_the_silhouette_is_scikit_learns():
    x, y = blobs(4, 50)
    x, y[0] = directions(x), 4
    assert grouping.silhouette(x, y) == pytest.approx(silhouette_score(x, y, metric="cosine"), abs=1e-5)


def test_keywords_are_whole_words_and_typical_texts_are_central():
    texts = [
        "我的快递怎么还没到",
        "快递丢了",
        "快递丢了",
        "快递怎么这么慢",
        "The refund of 20",
        "the Refund, please",
    ]
    x = np.array([[1, 0.5, 0], [1, 0, 0], [1, 0, 0], [1, -0.9, 0], [0, 0, 1], [0, 0.1, 1]])
    parcels, refunds = describe_groups(texts, x, np.array([1, 1, 1, 1, 2, 2]))
    assert (parcels.size, parcels.keywords[0], refunds.keywords) == (4, "快递", ["refund", "please"])
    assert "怎么" not in parcels.keywords and parcels.typical == [texts[1], texts[0], texts[3]]


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv", "jsonl", "parquet"])
def test_every_row_is_written_in_order(bert, run, suffix):
    texts = [*TEXTS, "", TEXTS[0]]
    pd.DataFrame({"id": range(42), "group": "mine", "text": texts}).to_csv("in.csv", index=False)
    out = f"new/out.{suffix}"
    printed = json.loads(run("cluster", "in.csv", "--out", out, "--count=4", "--model", bert, "--json"))
    found = {
        "xlsx": lambda: pd.read_excel(out, engine="openpyxl"),
        "jsonl": lambda: pd.read_json(out, lines=True),
        "parquet": lambda: pd.read_parquet(out),
    }.get(suffix, lambda: pd.read_csv(out, sep="\t" if suffix == "tsv" else ","))()
    assert list(found) == ["id", "input_group", "text", "group"] and list(found.text.fillna("")) == texts
    assert list(found.group.isna()) == [not text for text in texts] and found.group[0] == found.group[41]
    sizes = [group["size"] for group in printed["groups"]]
    assert sizes == [(found.group == n).sum() for n in (1, 2, 3, 4)] == sorted(sizes, reverse=True)


@pytest.mark.parametrize("name", ["in.txt", "in.tsv", "in.csv"])
def test_a_workbook_is_named_and_read_back(bert, run, name):
    texts = [*TEXTS, "=1+1 is the good pair"]
    header, form = {"in.tsv": ("", "{1}\t{0}\n"), "in.csv": ("id,note\n", "{1},{0}\n")}.get(
        name, ("", "{0}\n")
    )
    Path(name).write_text(header + "".join(form.format(text, i) for i, text in enumerate(texts)))
    assert "Group 1, " in run("cluster", name, "--out=out.xlsx", "--model", bert)
    assert named_groups("out.xlsx") == {}
    book = openpyxl.load_workbook("out.xlsx")
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert [x.value for x in book["groups"][1][:4]] == ["group", "label", "size", "keywords"]
    book["groups"]["B2"] = "largest"
    book.save("out.xlsx")
    largest = [text for text, row in zip(texts, list(book["rows"].values)[1:], strict=True) if row[-1] == 1]
    assert named_groups("out.xlsx") == dict.fromkeys(map(Input, largest), "largest") != {}
    again = zhima.cluster("out.xlsx", 2, model=bert).rows
    assert list(again[0]) == [cell.value for cell in book["rows"][1]]


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_a_trained_model_reads_the_texts_in_parts(task, monkeypatch):
    model = Path(__file__).parents[1] / "stored/model-2" / task
    whole = zhima.cluster(TEXTS, 3, model=model)
    monkeypatch.setattr(main, "_TEXTS_AT_ONCE", 16)
    assert zhima.cluster(pd.DataFrame({"text": TEXTS}), 3, model=model) == whole
    assert [row["text"] for row in whole.rows] == TEXTS and len(whole.groups) == 3


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_the_output_is_as_private_as_the_source(bert, run):
    tiny.write_rows(Path("in.jsonl"), tiny.rows(8)).chmod(0o600)
    Path("out.xlsx").write_text("earlier")
    run("cluster", "in.jsonl", "--out=out.xlsx", "--model", bert, "--overwrite")
    assert stat.S_IMODE(Path("out.xlsx").stat().st_mode) == 0o600
    assert sorted(x.name for x in Path().iterdir()) == ["in.jsonl", "out.xlsx"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("in.csv --out=in.csv --overwrite", "the input file"),
        ("in.csv --out=empty.csv", "--overwrite"),
        ("in.csv --out=out.pdf", "ends in .xlsx"),
        ("in.csv --out=in.csv/out.csv", "is no folder"),
        ("in.csv --out=out.csv --count=3", "only 2 different texts"),
        ("in.csv --out=out.csv --text-column=body", "no column 'body'"),
        ("empty.csv --out=out.csv --text-column=text", "has no text"),
        ("absent.csv --out=out.csv", "no file"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_opened(run, line, problem):
    Path("in.csv").write_text("text\ngood\nbad\ngood\n")
    Path("empty.csv").write_text("id,text\n1,\n")
    assert problem in run("cluster", *line.split(), "--model=./absent", status=2)
    assert Path("in.csv").read_text() == "text\ngood\nbad\ngood\n" and not Path("out.csv").exists()


def test_a_refusal_loads_no_torch():
    code = "import sys, zhima\ntry: zhima.cluster(['a'], 2)\n"
    code += "except zhima.ZhimaError: print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
