"""Run the examples in the tour and the systems' pages. As a script, write their output into the pages."""

import contextlib
import io
import re
from pathlib import Path

import torch

DOCS = Path(__file__).parents[1]
ENGLISH = [DOCS / "tour.md", *sorted(DOCS.glob("systems/*.md"))]
CHINESE = [DOCS / "zh" / page.relative_to(DOCS) for page in ENGLISH]

# A Python block, and the block of output beneath it if it has one.
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.S)


def examples(page):
    """The code of each example, with the output that the page shows."""
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def needs_weights(code):
    return "zhima.load(" in code


def run(code, variables):
    """Run one example, and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, variables)
    return printed.getvalue()


def refresh(page):
    """Write each example's output beneath it."""
    variables = {}

    def with_output(match):
        printed = run(match[1], variables)
        return f"```python\n{match[1]}```\n" + (f"\n```text\n{printed}```\n" if printed else "")

    page.write_text(EXAMPLE.sub(with_output, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for page in ENGLISH + CHINESE:
        refresh(page)
