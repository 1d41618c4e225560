"""The examples and links in the docs."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest
import tiny
import typer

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
def test_the_python_examples_print_what_the_page_shows(tmp_path, monkeypatch, capsys, page, made):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny.DEMO / "inbox.csv", ".")
    text = read(ROOT / "docs" / page)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert (tmp_path / made).exists()
    assert capsys.readouterr().out == "".join(re.findall(r"print\(.*\n```\n\n```text\n([^`]*)", text))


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


def test_the_index_and_the_tours_lead_to_every_page():
    index = ROOT / "docs/README.md"
    tours = [path for _, path, _ in links(index) if path.name == "tour.md"]
    reached = {path.resolve() for page in (index, *tours) for _, path, _ in links(page)}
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
            group.commands[name].make_context(
                name, arguments
            ).close()  # which puts back the wording for Python
