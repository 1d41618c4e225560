"""The commands that report on a labelled file."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from zhima.cli import options


def evaluate(
    context: Context,
    model: options.ModelName,
    file: options.DataFile,
    report: Annotated[
        Path | None, Option(help="An HTML page to write, with calibration and mistakes.")
    ] = None,
    stride: Annotated[
        int | None,
        Option(min=1, help="A language model's tokens from one window to the next. Default: by the window."),
    ] = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    max_error: options.MaxError = None,
    no_answer: options.NoAnswer = None,
    beams: options.Beams = None,
    length_penalty: options.LengthPenalty = None,
    max_new_tokens: options.MaxNewTokens = None,
    prefix: options.Prefix = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    truncate: options.Truncate = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a model on a labelled file, or a language model on text."""
    from zhima.api.model import stride_refused
    from zhima.cli.opening import Opening
    from zhima.cli.printing import print_evaluation, print_perplexity, print_result
    from zhima.pages.page import check_page_path

    asked = options.given(
        context, "target", "truncate", "threshold", "max_error", "no_answer", "beams", "length_penalty"
    )
    asked |= options.given(context, "max_new_tokens", "prefix")
    if report:
        check_page_path(report)
    (opening := Opening(model, device, threads, precision)).check_evaluation(
        file, options.reading(context), **asked
    )
    if stride and (known := opening.manifest()):
        raise stride_refused(known.task)
    loaded = opening.open()
    result = loaded.evaluate(file, report=report, stride=stride, **options.reading(context), **asked)
    print_result(asdict(result), as_json, print_evaluation if loaded.task else print_perplexity)


def data(
    context: Context,
    file: options.DataFile,
    task: options.TaskName = None,
    minus_one: options.MinusOne = None,
    target: options.Target = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how a file is read, before any training."""
    from zhima.cli.printing import print_table
    from zhima.console import warn
    from zhima.readers.reading import Reading
    from zhima.workflows.labelling.overview import read_for_overview

    reading = options.reading(context)
    rows = read_for_overview(file, Reading(task=task, target=target, minus_one=minus_one, **reading))
    for warning in rows.warnings:
        warn(warning)
    if as_json:
        print(json.dumps(rows.summary, ensure_ascii=False))
        return
    print(rows.sentence)
    print_table(rows.overview[0], rows.overview[1:])
    if not rows.labels:
        source = shlex.join([file, *_flags({"task": task, **reading})])
        print(f"To pick the rows that are most worth labelling:\n  zhima suggest {source} --out next.xlsx")
        print("To train from the labels' names alone, with one on each line of labels.txt:")
        print(f"  zhima train {source} --labels labels.txt --out runs/model")


def _flags(given: dict[str, Any]) -> Iterator[str]:
    """Write the settings for reading a file as they are typed."""
    for name, value in given.items():
        if name == "header":
            yield "--header" if value else "--no-header"
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield from (f"--{name.replace('_', '-')}", each)
