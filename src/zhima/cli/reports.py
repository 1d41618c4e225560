"""The commands that report on a labelled file."""

import json
from dataclasses import asdict

from zhima.cli import options


def evaluate(
    model: options.ModelName,
    file: options.DataFile,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    truncate: options.Truncate = None,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a model on a labelled file."""
    from zhima.api import load
    from zhima.cli.printing import print_table

    reading = options.reading(text_column, pair_column, label_column, encoding, header)
    result = load(model, device=device, threads=threads).evaluate(file, truncate=truncate, **reading)
    if as_json:
        print(json.dumps(asdict(result), ensure_ascii=False))
        return
    print_table(
        ("label", "precision", "recall", "f1", "rows"),
        (
            (name, f"{s.precision:.1%}", f"{s.recall:.1%}", f"{s.f1:.1%}", f"{s.rows:,}")
            for name, s in result.labels.items()
        ),
    )
    for name, (low, high) in result.intervals.items():
        print(f"{name} {getattr(result, name):.2%} (95% interval {low:.1%} to {high:.1%})")


def data(
    file: options.DataFile,
    task: options.Task = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how a labelled file is read, before any training."""
    from zhima.cli.printing import print_table
    from zhima.console import warn
    from zhima.data.columns import Reading
    from zhima.data.examples import read_labelled
    from zhima.data.summary import sentence, summary

    rows = read_labelled(
        file, Reading(**options.reading(text_column, pair_column, label_column, encoding, header))
    )
    for warning in rows.warnings:
        warn(warning)
    if as_json:
        print(json.dumps(summary(rows), ensure_ascii=False))
        return
    print(sentence(rows))
    example = dict(zip(reversed(rows.labels), reversed(rows.inputs), strict=True))
    print_table(
        ("label", "rows", "first text"),
        (
            (name, f"{count:,}", " ".join(example[name].text.split())[:60])
            for name, count in summary(rows)["labels"].items()
        ),
    )
