"""What quotes the user's rows is no more readable than their files."""

import os
import shutil
import stat
import sys
from pathlib import Path

import pytest
import tiny

import zhima
from zhima.storage.permissions import Audience

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def modes(folder):
    return {mode(x) for x in (Path(folder), *Path(folder).rglob("*"))}


def rows_file(name, bits, seed=0):
    tiny.write_rows(Path(name), tiny.rows(seed=seed)).chmod(bits)
    return name


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o644])
def test_outputs_and_pages_follow_their_source(bert, corpus, run, bits):
    zhima.train(tiny.rows(seed=1), "model", model=bert, epochs=0)
    rows_file("rows.jsonl", bits)
    Path(shutil.copy(corpus, "notes.txt")).chmod(bits)
    for suffix in ("jsonl", "csv", "xlsx", "parquet"):
        run("predict", "model", "rows.jsonl", f"--out=out.{suffix}")
    run("embed", "model", "rows.jsonl", "--out=out.npy")
    run("preview", "notes.txt", "--recipe=bert", "--model", bert, "--out=out.html")
    run("evaluate", "model", "rows.jsonl", "--report=out.htm")
    assert {x.name: mode(x) for x in Path().glob("out.*") if mode(x) != bits} == {}


def test_an_unfinished_prediction_is_private(bert, run, monkeypatch):
    zhima.train(tiny.rows(), "model", model=bert, epochs=0)
    monkeypatch.setattr("zhima.cli.output.write_table", lambda *_: Path("absent").read_bytes())
    run("predict", "model", rows_file("rows.jsonl", 0o600), "--out=out.csv", status=2)
    assert {mode(x) for x in ("out.csv.partial", "out.csv.partial.json")} == {0o600}


@pytest.mark.parametrize("private", ["data", "dev", None])
def test_a_runs_folder_follows_all_its_data_and_the_model_stays_ordinary(bert, run, private):
    data, dev = (rows_file(f"{x}.jsonl", 0o600 if x == private else 0o644, len(x)) for x in ("data", "dev"))
    seen = set()
    zhima.train(
        data, "out", model=bert, dev=dev, steps=2, save_every=1, callback=lambda _: seen.add(mode("out.run"))
    )
    assert seen == {0o700 if private else 0o755} and modes("out") <= {0o644, 0o755}
    assert modes("out.run") == ({0o600, 0o700} if private else {0o644, 0o755})


def test_a_copy_keeps_its_record_as_private(bert, run):
    zhima.train(rows_file("rows.jsonl", 0o600), "out", model=bert, epochs=0).save("copy")
    assert modes("copy.run") == {0o600, 0o700}


def test_another_group_gains_nothing(tmp_path):
    Audience(everyone=False, group=tmp_path.stat().st_gid + 1).create(tmp_path / "sheet")
    assert mode(tmp_path / "sheet") == 0o600


def test_a_folder_is_as_private_as_any_file_in_it(tmp_path):
    (tmp_path / "texts").mkdir()
    rows_file(tmp_path / "texts/a.jsonl", 0o600)
    assert Audience.of([tmp_path / "texts"]) == Audience(everyone=False)
