"""The commands that ship a model."""

import os
from typing import Annotated

from typer import Argument, Context, Option

from zhima.cli import options
from zhima.console import is_rank_zero
from zhima.errors import SettingsError, require, validated


def export(
    context: Context,
    model: options.ModelName,
    out: options.OutFolder,
    int8: Annotated[bool, Option("--int8", help="Quantise, and compare with fp32 on --data.")] = False,
    data: Annotated[str | None, Option(help="A file of typical inputs, for --int8.")] = None,
    embedding: Annotated[bool, Option("--embedding", help="Export `embed`, and not the task.")] = False,
    overwrite: options.Overwrite = False,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX, to run without torch."""
    from zhima.api import deploying
    from zhima.cli.printing import print_export, print_result

    reading = options.reading(context)
    report = deploying.export(
        model, out, int8=int8, data=data, embedding=embedding, overwrite=overwrite, threads=threads, **reading
    )
    print_result(report, as_json, print_export)


def compress(
    context: Context,
    model: options.ModelName,
    data: Annotated[str, Argument(metavar="DATA", help="A file of typical inputs, labelled or not.")],
    out: options.OutFolder,
    layers: Annotated[
        int | None, Option(help="How many to keep. Default: half, or all of --student.")
    ] = None,
    student: Annotated[
        str | None,
        Option(help="A smaller model to teach, or `static` for word vectors. Default: a cut copy."),
    ] = None,
    max_drop: Annotated[float | None, Option(help="Warn if more points are lost. Default: 1.")] = None,
    dev: Annotated[str | None, Option(help="A file to score on. Default: rows held out of DATA.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data and its noisy copies.")] = None,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    batch_size: Annotated[int | None, Option(help="Rows in a step. Default: 64, or 256 if static.")] = None,
    lr: options.Rate = None,
    save_every: options.SaveEvery = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    config: options.Config = None,
    assignments: options.Assignments = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    seed: options.Seed = None,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Distil a model into a smaller, faster one."""
    from zhima.cli.printing import print_compression, print_result
    from zhima.storage.folder import summary_of
    from zhima.workflows.distil.main import run_compression

    launch = options.launch(context)
    with options.stoppable():
        run_compression(data, None, config, options.settings(context), launch)
    if is_rank_zero():
        print_result(summary_of(launch.out), as_json, print_compression)


def serve(
    model: options.ModelName,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 is all of them.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    api_key: Annotated[
        str | None, Option(envvar="ZHIMA_API_KEY", help="Require `Authorization: Bearer KEY`.")
    ] = None,
    queue_tokens: Annotated[int, Option(min=1, help="Tokens that may wait, before 503.")] = 16384,
    max_body: Annotated[int, Option(min=1, help="Bytes in a request, before 413.")] = 1 << 20,
    max_error: options.MaxError = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Answer HTTP requests with a model or an export."""
    from zhima.cli.memory import limit_memory_growth
    from zhima.tasks.task import Options

    require("serve", "fastapi", "uvicorn")
    if api_key is None:  # Typer passes over an empty variable
        api_key = os.environ.get("ZHIMA_API_KEY")
    if api_key is not None and not (api_key := api_key.strip()):
        raise SettingsError("--api-key or ZHIMA_API_KEY is empty, which would let everyone in.")
    if max_error is not None:
        validated(Options, {"max_error": max_error})
    limit_memory_growth()

    from zhima.cli.opening import Opening
    from zhima.serve.app import make_app
    from zhima.serve.listening import bind, listen

    with bind(host, port) as socket:
        (opening := Opening(model, device, threads, precision)).check(max_error=max_error)
        app = make_app(
            opening.open(),
            api_key,
            queue_tokens,
            max_body,
            max_error,
        )
        listen(app, socket, guarded=api_key is not None)
