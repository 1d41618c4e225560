"""One HTML file that holds its data, styles and scripts."""

import base64
import html
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any, Literal, Self

import numpy as np

from zhima.errors import DataError
from zhima.pages.commands import files_of
from zhima.storage.permissions import Audience
from zhima.storage.runs import is_foreign_page

_SCRIPTS = {
    "inspect": ("drawings", "figures", "attention", "steps", "orders", "words", "heads", "inspect"),
    "preview": ("preview",),
    "report": ("drawings", "figures", "charts", "tables", "report"),
}
_LABELLING_SCRIPTS = (
    "drawings", "label_words", "label_server", "label_picker", "label_marking", "label_answers", "label_card",
    "label_groups", "label_list", "label_rename", "label_panel", "label",
)  # fmt: skip


@dataclass(frozen=True)
class Page:
    """A self-contained HTML page, which displays itself in a notebook."""

    html: str = field(repr=False)
    sources: tuple[str, ...] = field(default=(), repr=False)  # the files whose rows it shows

    def quoting(self, *data: object) -> Self:
        """Copy the page, so that it is saved no more readable than any files that `data` names."""
        stdin = ["-"] if any(isinstance(x, str) and x == "-" for x in data) else []
        return replace(
            self, sources=(*stdin, *(os.path.realpath(x) for each in data for x in files_of(each)))
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page. The only file that it will replace is another of zhima's pages."""
        path = check_page_path(path)
        partial = path.with_name(f"{path.name}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            Audience.of([*self.sources, path]).create(partial)
            partial.write_bytes(self.html.encode(errors="replace"))
            partial.replace(path)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            raise DataError(f"Cannot write {path}: {error.strerror}.") from None

    def _repr_html_(self) -> str:
        return Template(_asset("inline.html")).substitute(page=html.escape(self.html))


def make_page(kind: Literal["inspect", "preview", "report"], data: Mapping[str, Any]) -> Page:
    """Build a page from `data`, which has a `title`.

    Its strings reach the page as JSON, and the scripts write them only as text.
    """
    return Page(_render_html(data, ("page",), _SCRIPTS[kind]))


def labelling_page(title: str) -> str:
    """Build the page of `zhima label`, which gets its content from its server. No other page may connect."""
    return _render_html(
        {"title": title}, ("page", "label"), _LABELLING_SCRIPTS, connect="; connect-src 'self'"
    )


def _render_html(
    data: Mapping[str, Any], styles: Sequence[str], scripts: Sequence[str], connect: str = ""
) -> str:
    return Template(_asset("frame.html")).substitute(
        title=html.escape(data["title"]),
        connect=connect,
        style="\n".join(_asset(f"{name}.css") for name in styles),
        data=json.dumps(_json_ready(data), ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(_asset(f"{name}.js") for name in ("elements", "choices", *scripts)),
    )


def check_page_path(path: str | PathLike[str]) -> Path:
    """Check that a page may be written at `path`, so that a typo cannot replace a data file."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DataError(f"A page is a file whose name ends in .html, which {path} is not.")
    try:
        taken = is_foreign_page(path) and path.stat().st_size > 0
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}.") from None
    if taken:
        raise DataError(f"{path} already exists, and is not a page of zhima's. Choose another name.")
    return path


def _json_ready(x: Any) -> Any:
    """Make data fit for JSON. An array becomes its bytes in base64, and NaN or infinity becomes null."""
    if isinstance(x, np.ndarray):
        stored = np.ascontiguousarray(x, "u1" if x.dtype in (np.uint8, np.bool_) else "<f4")
        return {"shape": x.shape, "type": stored.dtype.name, "base64": base64.b64encode(stored.data).decode()}
    if isinstance(x, Mapping):
        return {key: _json_ready(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return list(map(_json_ready, x))
    return None if isinstance(x, float) and not math.isfinite(x) else x


def _asset(name: str) -> str:
    return (files("zhima.pages") / "assets" / name).read_text(encoding="utf-8")
