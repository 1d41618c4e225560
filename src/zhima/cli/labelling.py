"""`zhima label`."""

import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from zhima.cli import options
from zhima.console import note
from zhima.errors import require, validated


def label(
    context: Context,
    file: options.DataFiles,
    out: Annotated[
        Path, Option(help="The .jsonl file that keeps the labels. If it exists, you go on with it.")
    ],
    task: Annotated[str | None, Option(help="classify, multilabel or tag. Default: by the files.")] = None,
    labels: options.LabelNames = None,
    model: Annotated[str | None, Option(help="The model that guesses. Default: by language.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="Default: any that is free.")] = 0,
    browser: Annotated[bool, Option(help="Whether to open the page.")] = True,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    minus_one: options.MinusOne = None,
    seed: options.Seed = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Label texts in the browser, with a model that learns as you go."""
    require("serve", "fastapi", "uvicorn")

    from zhima.readers.reading import Reading
    from zhima.serve.labelling import Credentials, make_labelling_app
    from zhima.serve.listening import bind, run_until_stopped
    from zhima.workflows.label.opening import open_desk

    if device or threads is not None:  # a mistake in these should end the command, and not only the guesses
        from zhima.nn.devices import choose_device

        choose_device(device, threads)
    reading = validated(Reading, options.reading(context) | options.given(context, "task", "minus_one"))
    with bind("127.0.0.1", port) as socket, open_desk(file, out, reading, labels, model) as desk:
        keys, address = Credentials(), f"http://127.0.0.1:{socket.getsockname()[1]}/"
        app = make_labelling_app(desk, keys)
        note(f"Each label is saved in {out} at once. Ctrl-C stops. Label at:")
        print(f"{address}?token={keys.token}", flush=True)
        if browser:  # a browser in the terminal would not return until it was closed
            threading.Thread(
                target=webbrowser.open, args=[f"{address}?ticket={keys.ticket}"], daemon=True
            ).start()
        with desk.learning(model, device, threads, seed or 0):
            run_until_stopped(app, socket)
        state = desk.state()
    note(f"{state['labelled']:,} texts have a label. To make the model:\n{state['command']}")
