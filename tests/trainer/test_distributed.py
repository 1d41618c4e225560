"""Two gloo processes on loopback against one."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import corpora
import pytest
import task_data
import tiny
import torch
from marks import slow_except
from resuming import interrupt_at
from safetensors.torch import load_file

import zhima
from zhima.errors import Interrupted
from zhima.storage.runs import run_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tested with Linux's gloo and signals")

# Starting processes is the slow part, so one pair does all the jobs.
WORKER = """
import json, os, signal, sys
import zhima
from zhima.errors import Interrupted
from zhima.workflows.pretrain.objective import RecipeObjective

begin = RecipeObjective.begin
for function, data, out, settings, stop in json.loads(open(sys.argv[1]).read()):
    def stopping(self, step, share):
        if step + 1 == stop and os.environ["RANK"] == "1":
            signal.raise_signal(signal.SIGTERM)
        begin(self, step, share)
        sharded = any(getattr(p, "_local_tensor", p).numel() < p.numel() for p in self.network.parameters())
        assert sharded == settings.get("shard", False)
    RecipeObjective.begin = stopping
    try:
        getattr(zhima, function)(data, out, **settings)
    except Interrupted:
        assert stop
"""
# A large eps keeps Adam from magnifying the rounding of gradients that are zero in truth.
STEADY = {"steps": 6, "optimizer": {"eps": 1e-3}, "keep": "last", "precision": "fp32", "resume": True}
LONG_ROWS = [*tiny.rows(43), {"text": "herd grass " * 90, "label": "zebra"}]
PRETRAINING = {
    name: corpora.without_dropout(name, batch_size=5, micro_batch_tokens=64) | STEADY
    for name in corpora.NAMES
}
PRETRAINING["half-shared"] = PRETRAINING["albert"] | {
    "backbone.sharing": "attention",
    "recompute": True,
    "optimizer.kind": "lamb",
}
FINE_TUNING = ["bert", "gpt2", "xlnet", "elmo"]
TASKS = ["tag", "choice", "translate"]


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    return subprocess.Popen(
        [sys.executable, "-m", "torch.distributed.run", *flags, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
    )


def finished(process):
    try:
        return process.communicate(timeout=400)
    finally:
        process.terminate()


def fine_tuning(folder):
    """33 rows to train on, so an epoch's last batch leaves one process with none."""
    rates = {"dropout": 0.0} | ({} if "elmo" in folder.name else {"attention_dropout": 0.0})
    return STEADY | {
        "model": str(folder),
        "batch_size": 8,
        "micro_batch_tokens": 16,
        "backbone": rates,
        "dev": tiny.rows(8),
        "frozen_layers": int("xlnet" in folder.name),
    }


def task_settings(task, folder):
    settings = fine_tuning(folder) | {
        "task": task,
        "dev": task_data.rows(task, 4, seed=1),
        "calibrate": False,
    }
    if task == "choice":
        settings["adversarial"] = 0.1
    if task == "translate":
        settings |= {"model": None, "backbone": {"dropout": 0.0, "width": 16, "feed_forward": 16}}
    return settings


def assert_same_weights(ours, theirs):
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (ours, theirs))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5)


@pytest.fixture(scope="module", params=slow_except(["replicated", "sharded"], "replicated"))
def runs(request, corpus, folder_of, tmp_path_factory):
    root, jobs = tmp_path_factory.mktemp(request.param), []

    def job(out, settings, stop=None, function="pretrain", data=str(corpus)):
        jobs.append((function, data, str(root / out), settings | {"shard": request.param == "sharded"}, stop))

    for name, settings in PRETRAINING.items():
        job(name, settings)
    for kind in FINE_TUNING:
        job(f"train-{kind}", fine_tuning(folder_of(kind)), None, "train", LONG_ROWS[-33:])
    for task in TASKS:
        job(task, task_settings(task, folder_of("bert")), None, "train", task_data.rows(task, 33))
    xlnet = PRETRAINING["xlnet"] | {"shard": request.param == "sharded"}
    job("two-then-one", xlnet, stop=3)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        interrupt_at(patch, 3)
        zhima.pretrain(corpus, root / "one-then-two", **xlnet)
    job("one-then-two", xlnet)
    for out, stop in (("whole", None), ("broken", 3), ("broken", None)):
        job(out, corpora.small("xlnet") | STEADY, stop)  # with dropout
    job("timed", corpora.small("ernie", minutes=0.05))
    (root / "jobs.json").write_text(json.dumps(jobs))
    (root / "worker.py").write_text(WORKER)
    with torchrun(root / "worker.py", root / "jobs.json") as process:
        said = finished(process)[1]
    assert process.returncode == 0, said[-6000:]
    return root


@pytest.mark.parametrize("name", PRETRAINING)
def test_two_processes_pretrain_as_one(runs, corpus, tmp_path, name):
    zhima.pretrain(corpus, tmp_path, **PRETRAINING[name])
    assert_same_weights(runs / name, tmp_path)
    ours, alone = corpora.record(runs / name), corpora.record(tmp_path)
    assert ours["tokens"] == alone["tokens"]
    assert ours["dev_loss"] == pytest.approx(alone["dev_loss"], abs=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_two_processes_learn_a_task_as_one(runs, bert, tmp_path, task):
    zhima.train(task_data.rows(task, 33), tmp_path, **task_settings(task, bert))
    assert_same_weights(runs / task, tmp_path)


def test_the_comparison_can_fail(runs, corpus, tmp_path):
    zhima.pretrain(corpus, tmp_path, **PRETRAINING["bert"] | {"batch_size": 4})
    with pytest.raises(AssertionError):
        assert_same_weights(runs / "bert", tmp_path)


@pytest.mark.parametrize("kind", FINE_TUNING)
def test_two_processes_fine_tune_as_one(runs, folder_of, tmp_path, kind):
    zhima.train(LONG_ROWS[-33:], tmp_path, threads=1, **fine_tuning(folder_of(kind)))
    assert_same_weights(runs / f"train-{kind}", tmp_path)


def test_a_run_resumes_on_another_number_of_processes(runs, corpus, capsys):
    state = runs / "two-then-one.run/checkpoints/step-00000003"
    assert {path.suffix for path in state.iterdir()} == {".json", ".safetensors"}
    zhima.pretrain(corpus, runs / "two-then-one", **PRETRAINING["xlnet"])
    assert "Resuming after step 3" in capsys.readouterr().err
    for out in ("two-then-one", "one-then-two"):
        assert_same_weights(runs / out, runs / "xlnet")


def test_resuming_on_the_same_number_is_bit_exact(runs):
    broken, whole = ((runs / f"{out}/model.safetensors").read_bytes() for out in ("broken", "whole"))
    assert broken == whole


def test_the_processes_agree_on_when_time_is_up(runs):
    assert corpora.record(runs / "timed")["recipe"] == "ernie"


@pytest.mark.slow
def test_torchrun_runs_the_command_and_sigterm_saves(corpus, tmp_path):
    flags = (
        "--recipe=gpt2",
        "--steps=120",
        "--batch-size=2",
        "--length=8",
        "--set=dev_tokens=64",
        "--save-every=1000",
    )
    command = "-m", "zhima", "pretrain", corpus, *flags, "--out", tmp_path, "--resume", "--json"
    with torchrun(*command) as process:
        log = run_folder(tmp_path) / "metrics.jsonl"
        while process.poll() is None and not (log.exists() and "gradient_norm" in log.read_text()):
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert finished(process)[1].count("Add --resume") == 1
    assert len(list(run_folder(tmp_path).glob("checkpoints/step-*[0-9]"))) == 1
    with torchrun(*command) as process:
        out, said = finished(process)
    assert (process.returncode, json.loads(out)["steps"], said.count("Resuming after")) == (0, 120, 1)
