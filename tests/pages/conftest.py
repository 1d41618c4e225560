import pytest
from browsing import chromium, visiting


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    def visit(page, **how):
        if hasattr(page, "html"):
            page.save(tmp_path / "page.html")
            page = tmp_path / "page.html"
        return visiting(browser, page, **how)

    return visit
