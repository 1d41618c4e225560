"""The examples and links in the docs."""

import re
from pathlib import Path

import corpora
import pytest

import zhima
from zhima.deploy.settings import CompressSettings
from zhima.objectives.part import Part
from zhima.pretraining.settings import PretrainSettings
from zhima.training.settings import OptimizerSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README*.md"), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "made"),
    [
        ("python.md", "runs/albert/zhima.json"),
        ("recipes.md", "runs/long-words/zhima.json"),
        ("pages.md", "masks.html"),
    ],
)
def test_the_python_examples_run(tmp_path, monkeypatch, page, made):
    monkeypatch.chdir(tmp_path)
    corpora.write(tmp_path / "notes.txt")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)
    exec("\n".join(blocks), {})
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_described():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("-", "_")
    parts = [getattr(zhima.recipes, name) for name in zhima.recipes.__all__]
    kinds = [Settings, OptimizerSettings, PretrainSettings, CompressSettings]
    kinds += [part for part in parts if isinstance(part, type) and issubclass(part, Part)]
    assert [key for kind in kinds for key in kind.model_fields if key not in text] == []
