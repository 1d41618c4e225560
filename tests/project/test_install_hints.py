"""What an install must not ask for, and what a strict interpreter must not trip on."""

import re
import warnings
from pathlib import Path

import pandas as pd
import pytest
import tiny

from zhima.errors import ZhimaError, require

ROOT = Path(__file__).parents[2]


def test_nothing_asks_pypi_for_zhima():
    files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("README*.md")]
    assert [x for x in files if re.search(r"pip install ['\"]?zhima\b", x.read_text(encoding="utf-8"))] == []


def test_a_missing_package_is_named():
    with pytest.raises(ZhimaError, match="pip install not_installed,"):
        require("serve", "json", "not_installed")


def test_a_workbook_is_read_when_warnings_are_errors(run):
    pd.DataFrame(tiny.rows()).to_excel("rows.xlsx", index=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert '"task": "classify"' in run("data", "rows.xlsx", "--json")
