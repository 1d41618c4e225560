"""The examples and links in the docs."""

import re
from pathlib import Path

import pytest

from zhima.training.settings import OptimizerSettings, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.S)
    exec("\n".join(blocks), {})
    assert (tmp_path / "runs/albert/zhima.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_setting_is_described():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("-", "_")
    assert [key for key in (*Settings.model_fields, *OptimizerSettings.model_fields) if key not in text] == []
