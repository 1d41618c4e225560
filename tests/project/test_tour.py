"""The examples and figures in the tour and the systems' pages, in both languages, and in CONTRIBUTING.md."""

import ast
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import corpora
import pytest
import torch

ROOT = Path(__file__).parents[2]
FIGURES = ROOT / "docs/figures"
docs = SimpleNamespace(**runpy.run_path(str(FIGURES / "examples.py")))
PAGES = docs.ENGLISH + docs.CHINESE
DECIMAL = re.compile(r"\d+\.\d+")


def name(page):
    return str(page.relative_to(docs.DOCS))


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        yield


def check_output(examples):
    """Times may be anything, and another CPU may round the last digit of a number the other way."""
    variables = {}
    for code, shown in examples:
        printed, shown = (re.sub(r" +[\d.]+ ms", " ms", x) for x in (docs.run(code, variables), shown))
        assert DECIMAL.sub("#", printed) == DECIMAL.sub("#", shown)
        numbers, expected = ([float(x) for x in DECIMAL.findall(text)] for text in (printed, shown))
        assert numbers == pytest.approx(expected, abs=0.011), "`make figures` refreshes the pages"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_examples_print_what_the_page_shows(page):
    examples = [(code, shown) for code, shown in docs.examples(page) if not docs.needs_weights(code)]
    assert any(shown for _, shown in examples)
    check_output(examples)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if docs.needs_weights(read(page))], ids=name)
def test_the_examples_with_published_weights_print_what_the_page_shows(page):
    check_output(docs.examples(page))


def without_strings(code):
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = "text"
        elif isinstance(node, ast.JoinedStr):  # the words around its fields may come in another order
            node.values = [part for part in node.values if isinstance(part, ast.FormattedValue)]
    return ast.unparse(tree)


def figures(page):
    return [(page.parent / path).resolve() for path in re.findall(r"!\[[^\]]+\]\(([^)]+)\)", read(page))]


def shared_parts(page):
    commands = re.findall(r"```sh\n(.*?)```", read(page), re.S)
    return {
        "code": [without_strings(code) for code, _ in docs.examples(page)],
        "commands": [re.sub(r'"[^"]*"|\S+/\S+', "text", block) for block in commands],
        "equations": re.findall(r"```math\n(.*?)```", read(page), re.S),
        "figures": figures(page),
        "headings": re.findall(r"^#+(?= )", read(page), re.M),
        "percentages": sorted(set(re.findall(r"\d+\.\d+%", read(page)))),
    }


@pytest.mark.parametrize(("english", "chinese"), list(zip(docs.ENGLISH, docs.CHINESE, strict=True)), ids=name)
def test_the_languages_differ_only_in_their_words(english, chinese):
    assert shared_parts(english) == shared_parts(chinese)


def test_every_page_has_a_figure_and_every_figure_is_small_and_used():
    assert all(figures(page) for page in PAGES)
    assert {figure for page in PAGES for figure in figures(page)} == set(FIGURES.resolve().glob("*.svg"))
    assert all(figure.stat().st_size < 80_000 for figure in FIGURES.glob("*.svg"))


@pytest.mark.parametrize("pages", [docs.ENGLISH, docs.CHINESE], ids=["en", "zh"])
def test_the_tour_leads_to_each_system(pages):
    tour, *systems = pages
    assert len(systems) >= 8 and set(systems) == set(tour.parent.glob("systems/*.md"))
    assert all(f"](systems/{page.name})" in read(tour) for page in systems)


@pytest.mark.slow
def test_the_figures_can_be_drawn(monkeypatch):
    monkeypatch.syspath_prepend(FIGURES)
    drawings = runpy.run_path(str(FIGURES / "draw.py"))["FIGURES"]
    assert len(drawings) == len(list(FIGURES.glob("*.svg")))
    assert all(draw().shapes for draw in drawings)


def test_the_example_in_contributing_runs(tmp_path):
    corpora.write(tmp_path / "notes.txt")
    blocks = [code for code, _ in docs.examples(ROOT / "CONTRIBUTING.md")]
    assert blocks
    exec("\n".join(blocks), {})
