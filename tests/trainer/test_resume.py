"""Stopping, resuming and replacing runs."""

import signal
import subprocess
import sys
import time

import pytest
import tiny
from filelock import FileLock
from marks import slow_except
from resuming import outcome

import zhima
from zhima.errors import Interrupted
from zhima.storage.runs import run_folder
from zhima.trainer import loop

ROWS = tiny.rows(40)  # 32 to train on: 4 steps an epoch
SETTINGS = {"steps": 10, "batch_size": 8, "eval_every": 3, "keep": "last"}


@pytest.fixture
def stopped(monkeypatch):
    """Train until something happens in a given step."""

    def train(step, out, happens=lambda: signal.raise_signal(signal.SIGINT), rows=ROWS, **settings):
        steps, accumulate = iter(range(1, 1000)), loop.accumulate

        def counting(*arguments):
            if next(steps) == step:
                happens()
            return accumulate(*arguments)

        with monkeypatch.context() as patch, pytest.raises((Interrupted, ZeroDivisionError)):
            patch.setattr(loop, "accumulate", counting)
            zhima.train(rows, out, **SETTINGS | settings)

    return train


@pytest.mark.parametrize("step", slow_except([4, 5], 5))
@pytest.mark.parametrize("kind", [kind for kind in tiny.BACKBONES if kind not in ("mpnet", "modernbert")])
def test_a_resumed_run_is_bit_exact(folder_of, tmp_path, stopped, capsys, kind, step):
    zhima.train(ROWS, tmp_path / "whole", model=folder_of(kind), **SETTINGS)
    stopped(step, tmp_path / "broken", model=folder_of(kind), resume=True)
    zhima.train(ROWS, tmp_path / "broken", model=folder_of(kind), resume=True, **SETTINGS)
    assert f"Resuming after step {step}" in capsys.readouterr().err
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    ("keep", "name", "damage"),
    [
        ("best", "state.safetensors", lambda x: b""),
        ("last", "state.safetensors", lambda x: x[:-2] + bytes([x[-2] ^ 1]) + x[-1:]),
        ("last", "state.json", lambda x: x.replace(b'"step": 6', b'"step": 7')),
        ("last", "state.json", lambda x: x.replace(b'"format_version": 3', b'"format_version": 1')),
        ("last", "checksums.json", lambda x: b"{}"),
    ],
)
def test_a_crash_and_a_damaged_state_cost_only_time(bert, tmp_path, stopped, capsys, keep, name, damage):
    settings = {"model": bert, "save_every": 2, "keep": keep}
    zhima.train(ROWS, tmp_path / "whole", **SETTINGS | settings)
    stopped(8, tmp_path / "broken", lambda: 1 / 0, **settings)
    states = sorted((tmp_path / "broken.run/checkpoints").iterdir())
    assert [path.name for path in states] == ["step-00000004", "step-00000006"]
    (states[1] / name).write_bytes(damage((states[1] / name).read_bytes()))
    zhima.train(ROWS, tmp_path / "broken", resume=True, **SETTINGS | settings)
    assert "Resuming after step 4" in capsys.readouterr().err
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("finished", [False, True])
def test_resuming_needs_the_same_data_and_settings(bert, tmp_path, stopped, finished):
    stopped(2, tmp_path, model=bert)
    if finished:
        zhima.train(ROWS, tmp_path, model=bert, resume=True, **SETTINGS)
    with pytest.raises(zhima.ZhimaError, match="overwrite=True"):
        zhima.train(ROWS, tmp_path, model=bert, **SETTINGS)
    with pytest.raises(zhima.ZhimaError, match="other data"):
        zhima.train(ROWS[1:], tmp_path, model=bert, resume=True, **SETTINGS)
    with pytest.raises(zhima.ZhimaError, match="seed was 0, not 1"):
        zhima.train(ROWS, tmp_path, model=bert, resume=True, seed=1, **SETTINGS)


def test_resume_starts_a_new_run_and_accepts_a_finished_one(bert, tmp_path):
    zhima.train(ROWS, tmp_path, model=bert, resume=True, **SETTINGS)
    written = (tmp_path / "model.safetensors").stat().st_mtime_ns
    zhima.train(ROWS, tmp_path, model=bert, resume=True, **SETTINGS)
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == written
    assert not (run_folder(tmp_path) / "checkpoints").exists()


def test_the_old_model_stays_until_its_successor_is_whole(bert, tmp_path, stopped):
    before = zhima.train(ROWS, tmp_path, model=bert, **SETTINGS).predict("two")
    (tmp_path / "notes.txt").write_text("mine")
    other = tiny.rows(40, ("apple", "2"))
    stopped(5, tmp_path, rows=other, model=bert, overwrite=True)
    assert zhima.load(tmp_path).predict("two") == before
    assert zhima.train(other, tmp_path, model=bert, resume=True, **SETTINGS).labels == ["2", "apple"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["out.run/run.toml", "out.run/metrics.jsonl", "out/tokenizer.json"])
def test_a_file_of_the_users_is_not_replaced(bert, tmp_path, name):
    (path := tmp_path / name).parent.mkdir()
    path.write_text("mine")
    with pytest.raises(zhima.ZhimaError, match=f"already has {path.name}"):
        zhima.train(ROWS, tmp_path / "out", model=bert, resume=True)
    assert path.read_text() == "mine"


def test_resuming_needs_the_same_base_model_under_any_spelling(bert, tmp_path, stopped):
    base = zhima.load(bert)
    base.save(tmp_path / "base")
    stopped(2, tmp_path / "run", model=tmp_path / "base")
    stopped(2, tmp_path / "run", model=f"{tmp_path}/run/../base/", resume=True)
    base.backbone.words.weight.data[-1] += 1
    base.save(tmp_path / "base", overwrite=True)
    with pytest.raises(zhima.ZhimaError, match="has changed"):
        zhima.train(ROWS, tmp_path / "run", model=tmp_path / "base", resume=True, **SETTINGS)


def test_two_runs_cannot_share_a_folder(bert, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(zhima.ZhimaError, match="Another run"):
        zhima.train(ROWS, tmp_path, model=bert)


@pytest.mark.parametrize("steps", [1, 10])
def test_a_run_that_diverges_stops(bert, tmp_path, steps):
    with pytest.raises(zhima.ZhimaError, match="smaller lr="):
        zhima.train(ROWS, tmp_path, model=bert, lr=1e30, steps=steps)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.parametrize("name", slow_except(["SIGTERM", "SIGINT", "SIGKILL"], "SIGTERM"))
def test_a_signal_from_outside(bert, tmp_path, name):
    status = {"SIGTERM": 143, "SIGINT": 130, "SIGKILL": -9}[name]
    file, out = tiny.write_rows(tmp_path / "rows.jsonl", ROWS), tmp_path / "broken"
    flags = [
        "--model",
        bert,
        "--steps=150",
        "--batch-size=4",
        "--save-every=5",
        "--set=keep=last",
        "--resume",
    ]
    command = [sys.executable, "-m", "zhima", "train", file, "--out", out, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(run_folder(out).glob("checkpoints/step-*[0-9]")):
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        said = process.communicate()[1]
    assert (process.returncode, "--resume" in said, "Traceback" in said) == (status, status > 0, False)
    for folder in (out, tmp_path / "whole"):
        zhima.train(file, folder, model=bert, steps=150, batch_size=4, keep="last", resume=True)
    assert outcome(out) == outcome(tmp_path / "whole")
