"""The examples and links in the docs."""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import corpora
import pandas as pd
import pytest
import tiny
import typer
from selecting import default_views

import zhima
from zhima.cli import app
from zhima.objectives.part import Part
from zhima.trainer.settings import OptimizerSettings
from zhima.workflows.distil.settings import CompressSettings
from zhima.workflows.pretrain.settings import PretrainSettings
from zhima.workflows.train.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    """Without the blocks of code, and without examples of marked entities, which look like links."""
    return re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*\)[^`\n,]{0,20}`(?![\]\w])", "", read(page), flags=re.S)


def links(page):
    """The text, file and anchor of each relative link."""
    found = re.findall(r"\[([^\[\]]+)\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [(text.strip("`"), page.parent / (path or page.name), anchor) for text, path, anchor in found]


def headings(page):
    titles = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("python.md", "runs/albert/zhima.json"),
        ("recipes.md", "runs/span-albert/zhima.json"),
        ("pages.md", "masks.html"),
    ],
)
def test_the_python_examples_run(tmp_path, monkeypatch, page, made):
    monkeypatch.chdir(tmp_path)
    corpora.write(tmp_path / "notes.txt")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)
    exec("\n".join(blocks), {})
    assert (tmp_path / made).exists()


@each_page
def test_links_lead_to_files_and_headings(page):
    """An anchor in code would be a line number, which goes stale unnoticed."""
    assert [path for _, path, _ in links(page) if not path.exists()] == []
    anchored = [(path, anchor) for _, path, anchor in links(page) if anchor]
    assert [(path, x) for path, x in anchored if path.suffix != ".md" or x not in headings(path)] == []


def defined(path):
    nodes = ast.walk(ast.parse(read(path)))
    return {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}


@each_page
def test_links_to_code_name_a_function_or_class_in_it(page):
    named = [(text, path) for text, path, _ in links(page) if path.suffix == ".py" and text.isidentifier()]
    assert [(text, path.name) for text, path in named if text not in defined(path)] == []


def test_the_index_and_the_tour_lead_to_every_page():
    index, tour = ROOT / "docs/README.md", ROOT / "docs/tour.md"
    reached = {path.resolve() for page in (index, tour) for _, path, _ in links(page)}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md") if page != index} - reached == set()


def test_every_setting_is_described():
    text = read(ROOT / "docs/reference/settings.md").replace("-", "_")
    parts = [getattr(zhima.recipes, name) for name in zhima.recipes.__all__]
    kinds = [Settings, OptimizerSettings, PretrainSettings, CompressSettings]
    kinds += [part for part in parts if isinstance(part, type) and issubclass(part, Part)]
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))  # a word in a sentence is not the setting
    assert {key for kind in kinds for key in kind.model_fields} - {*re.findall(r"[a-z]\w*", code)} == set()


def commands(page):
    blocks = re.findall(r"```\w*\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    lines = (line for block in blocks for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("zhima ")]


def test_every_command_in_the_docs_parses():
    group = typer.main.get_command(app)
    found = [line for page in PAGES for line in commands(page)]
    assert len(found) > 40
    for name, *arguments in found:
        if "FILE" not in arguments:  # a synopsis
            group.commands[name].make_context(name, arguments)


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
