"""The READMEs and the tutorials, run as they are written."""

import json
import re
import shlex
import shutil
from pathlib import Path

import corpora
import pandas as pd
import pytest
import tiny
from selecting import default_views

import zhima

ROOT = Path(__file__).parents[2]


def commands(page):
    blocks = re.findall(r"```\w*\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    lines = (line for block in blocks for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("zhima ")]


@pytest.mark.parametrize("page", ["README.md", "README.zh.md"])
def test_the_readme_runs(page, bert, run, monkeypatch):
    """Word for word, but that a tiny model, two steps and any error stand in for the real ones."""
    default_views(monkeypatch, bert)
    monkeypatch.setattr("zhima.workflows.pretrain.advice.Advice.epochs", lambda *_: 1)
    corpora.write(Path("notes.txt"))
    shutil.copytree(tiny.DEMO, ".", ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    *lines, (serve, shipped) = commands(ROOT / page)
    for line in lines:
        line = re.sub(r"--max-error \S+", "--max-error 1", shlex.join(line))
        run(*shlex.split(re.sub(r"--minutes \d+", "--steps 2", line)))
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)[1], {})
    assert (
        serve == "serve" and zhima.load(shipped).predict("herd")[0].label in zhima.load("runs/tickets").labels
    )
    picked, answers, labelled = (
        pd.read_excel(f"{x}.xlsx", engine="openpyxl") for x in ("next", "answers", "labelled")
    )
    (filled,) = (name for name in lines[1] if name.endswith("_filled.csv"))
    assert list(picked) == list(pd.read_csv(filled)) and len(picked) == len(pd.read_csv(filled))
    assert len(answers) == len(labelled) == len(pd.read_csv(lines[2][2]))


@pytest.mark.parametrize("page", ["README.md", pytest.param("README.zh.md", marks=pytest.mark.slow)])
def test_the_readmes_first_example_can_promise_its_error(page, run, monkeypatch):
    """With the first of the real default models."""
    monkeypatch.setattr("zhima.workflows.selection.opening.Opener.affordable", lambda _, first, *__: [first])
    shutil.copytree(tiny.DEMO, ".", ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    _, train, (_, model, file, flag, error, *_) = commands(ROOT / page)[:3]
    run(*train)
    scored = json.loads(run("evaluate", model, file, flag, error, "--json"))
    assert scored["answered"] > 0.5 and scored["error"] <= float(error)
