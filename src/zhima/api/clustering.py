"""`zhima.cluster`."""

from numbers import Integral
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from zhima.api.arguments import check_positive
from zhima.errors import SettingsError, validated
from zhima.readers.reading import Reading
from zhima.workflows.clustering.files import check_out, read_rows, write_groups
from zhima.workflows.clustering.results import Clustering


def cluster(
    data: Any,
    count: int | None = None,
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    **reading: Any,
) -> Clustering:
    """Sort texts into `count` groups, or into as many as they suggest. `out` is a file to write.

    `data` is a path, a list of texts or dicts, or a DataFrame. `reading` names columns, as for `train`.
    """
    check_positive(count=count, threads=threads)
    if not (isinstance(seed, Integral) and seed >= 0):
        raise SettingsError(f"seed must be a whole number, zero or more, not {seed!r}.")
    path = None if out is None else Path(out).expanduser()
    if path:
        check_out(path, data, overwrite)
    rows, texts = read_rows(data, validated(Reading, reading), count, path)

    from zhima.nn.devices import choose_device
    from zhima.workflows.clustering.main import cluster_rows

    chosen = choose_device(device, threads)
    found = cluster_rows(rows, texts, count, fspath(model) if model else None, seed, chosen)
    if path:
        write_groups(path, data, found)
    return found
