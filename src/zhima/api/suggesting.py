"""`zhima.suggest`."""

from os import PathLike, fspath
from pathlib import Path
from typing import Any

from zhima.api.arguments import check_positive
from zhima.api.model import model_name
from zhima.checkpoints.source import find
from zhima.errors import SettingsError, validated
from zhima.readers.reading import Reading
from zhima.workflows.labelling.descriptions import read_descriptions
from zhima.workflows.labelling.files import read_files
from zhima.workflows.labelling.sampling import check_task

_SUFFIXES = ".xlsx", ".csv", ".tsv"


def suggest(
    data: Any,
    count: int = 50,
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    labels: Any = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    **reading: Any,
) -> list[dict[str, Any]]:
    """Pick the unlabelled rows that are most worth labelling.

    Returns each with its `row` and a `guess`. `out` is a sheet to write. `data` and `labels` are as for
    `train`. Rows that the `model` has learned count as labelled.
    """
    check_positive(count=count)
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in _SUFFIXES:
        raise SettingsError(f"--out is a sheet to fill in, so it ends in {', '.join(_SUFFIXES)}.")
    if path and path.exists():
        sources = data if isinstance(data, list | tuple) else [data]
        if any(
            isinstance(x, str | PathLike) and Path(x).expanduser().resolve() == path.resolve()
            for x in sources
        ):
            raise SettingsError("--out is an input file, which would be lost. Choose another name.")
        if not overwrite:
            raise SettingsError(
                f"{path} exists, and may hold labels. Choose another --out, or add --overwrite."
            )
    descriptions = {} if labels is None else read_descriptions(labels)
    asked = validated(Reading, reading)
    trained = find(model_name(model)).manifest() if model and not asked.task else None
    if trained and trained.task == "tag":  # raw texts do not show that they are to be tagged
        asked = asked.model_copy(update={"task": trained.task})
    rows = read_files(data, asked, descriptions, may_lack_labels=True)
    check_task(rows.task, "suggest")

    from zhima.nn.devices import choose_device
    from zhima.workflows import suggest as workflow

    chosen = choose_device(device, threads)
    sheet, names = workflow.suggest(rows, count, fspath(model) if model else None, descriptions, seed, chosen)
    if path:
        workflow.write_suggestions(path, rows, sheet, names)
    return sheet
