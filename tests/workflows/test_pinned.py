"""Short runs of every task and recipe give the losses and answers that they always have.

`PYTHONPATH=tests python tests/workflows/test_pinned.py` writes them again, if a change is meant to move them.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
import storing
import torch

import zhima
from zhima.workflows.selection.linear_head import LinearHead

PINNED = Path(__file__).with_name("pinned.json")
HEADS = ["classify", "multilabel", "regress", "tag", "qa", "choice"]
RECIPES = ["elmo", "gpt", "gpt2", "bert", "ernie", "spanbert", "albert", "xlnet"]
RUNS = [*HEADS, "translate", *RECIPES, *(f"compress {task}" for task in HEADS)]
STEPS = {"steps": 6, "batch_size": 4, "lr": 0.01, "keep": "last", "precision": "fp32", "eval_every": 2}
# Else Adam magnifies the rounding of gradients that are zero in truth, which differs between CPUs.
STEPS["optimizer.eps"] = 1e-4
SHAPE = {"width": 8, "layers": 1, "heads": 2, "feed_forward": 8, "dropout": 0.0, "attention_dropout": 0.0}


def fixed_weights(head, *_):
    return torch.arange(head.prior.numel()).sin().view_as(head.prior)


def outcome(name):
    shutil.copytree(storing.STORED / "inputs", "inputs")
    if name == "elmo":
        model = storing.train(name, "out", eval_every=2, **{"objective.dropout": 0.0})
    elif name in RECIPES:
        own = {"length": 16, "dev_tokens": 32, "vocab_size": 60 + 240 * (name == "gpt2"), "backbone": SHAPE}
        own["optimizer.weight_decay"] = 0.01
        model = zhima.pretrain(storing.rows("corpus"), "out", recipe=name, **STEPS | own)
    elif name == "translate":
        model = zhima.train(storing.rows(name), "out", task=name, backbone=SHAPE, **STEPS)
    elif name in HEADS:
        # Rounding can stop L-BFGS an iteration sooner or later, so a head starts from fixed weights.
        with patch.object(LinearHead, "fit", fixed_weights):
            model = zhima.train(storing.rows(name), "out", model="inputs/base", **STEPS)
    else:
        task = name.split()[1]
        teacher = storing.STORED / "model-2" / task
        model = zhima.compress(teacher, storing.rows(task), "out", student="inputs/base", copies=1, **STEPS)
    log = [json.loads(line) for line in Path("out.run/metrics.jsonl").read_text().splitlines()]
    losses = [{key: x for key, x in record.items() if key.endswith(("loss", "norm"))} for record in log]
    return {"losses": list(filter(None, losses)), **storing.outputs(model)}


@pytest.mark.parametrize("name", RUNS)
def test_a_short_run_is_as_it_was(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    # Each step magnifies the last one's rounding, so processors differ by more than in one forward pass.
    storing.check(outcome(name), json.loads(PINNED.read_bytes())[name], rel=1e-3)


if __name__ == "__main__":
    lines = []
    for name in RUNS:
        with tempfile.TemporaryDirectory() as work, chdir(work):
            os.environ["ZHIMA_CACHE"] = "cache"
            found = json.loads(json.dumps(outcome(name)), parse_float=lambda x: round(float(x), 5))
            lines.append(f"{json.dumps(name)}: {json.dumps(found, ensure_ascii=False)}")
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
