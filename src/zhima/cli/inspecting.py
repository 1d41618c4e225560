"""`zhima inspect`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from zhima.cli import options
from zhima.console import note
from zhima.errors import SettingsError


def inspect(
    model: options.ModelName,
    text: Annotated[str, Option("--text", "--question", help="The input.")],
    out: Annotated[Path, Option(help="The HTML page to write.")],
    pair: Annotated[
        str | None, Option("--text-pair", "--context", help="A second text, a context or a translation.")
    ] = None,
    choices: Annotated[
        list[str] | None, Option("--choice", help="choice: one for --text. Repeat it.")
    ] = None,
    layer: Annotated[int, Option(min=1, help="The layer to work through, from 1.")] = 1,
    head: Annotated[int, Option(min=1, help="The head to work through, from 1.")] = 1,
    order: Annotated[str | None, Option(help="XLNet: a factorisation order, such as 3,2,4,1.")] = None,
    truncate: Annotated[int | None, Option(min=1, help="Cut the input to N tokens.")] = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Draw what a model does with one input."""
    from zhima.api import load
    from zhima.pages.page import check_page_path

    check_page_path(out)
    if order is not None and not re.fullmatch(r"\W*\d{1,9}(\W+\d{1,9})*\W*", order):
        raise SettingsError(f"--order is a list of token numbers, such as 3,2,4,1, and not '{order}'.")
    numbers = None if order is None else list(map(int, re.findall(r"\d+", order)))
    item = {"text": text, "text_pair": pair, "choices": choices}
    loaded = load(model, device=device, threads=threads)
    loaded.inspect(item, layer=layer, head=head, order=numbers, truncate=truncate).save(out)
    note(f"Saved {out}.")
