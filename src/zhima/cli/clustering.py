"""`zhima cluster`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from zhima.cli import options


def cluster(
    context: Context,
    file: options.DataFile,
    out: Annotated[
        Path,
        Option(help="The file to write: .xlsx, to name the groups in, or .csv, .tsv, .jsonl or .parquet."),
    ],
    count: Annotated[int | None, Option(min=1, help="How many groups. Default: by the texts.")] = None,
    model: Annotated[str | None, Option(help="The model that reads the texts. Default: by language.")] = None,
    overwrite: options.Overwrite = False,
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
    """Sort unlabelled texts into groups, to find their categories."""
    import zhima
    from zhima.cli.printing import print_groups, print_result

    flags = options.given(context, *(context.params.keys() - {"file", "out", "count", "as_json"}))
    found = zhima.cluster(file, count, out, **flags)
    print_result({"rows": len(found.rows), "groups": list(map(asdict, found.groups))}, as_json, print_groups)
