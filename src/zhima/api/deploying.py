"""`zhima.export` and `zhima.compress`."""

import math
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from zhima.api.model import Model, load, model_name
from zhima.checkpoints.source import find
from zhima.console import note
from zhima.errors import DataError, SettingsError, require, validated
from zhima.readers.reading import Reading
from zhima.storage.folder import check_destination, check_out_is_not_source, writing
from zhima.storage.runs import copy_record
from zhima.tasks.examples import read_inputs
from zhima.trainer.settings import Callback, Launch
from zhima.workflows.distil.main import run_compression

_ROWS_TRIED = 2000


def export(
    model: str | PathLike[str],
    out: str | PathLike[str],
    *,
    int8: bool = False,
    data: Any = None,
    embedding: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Write a model as ONNX in `out`, which `load` opens without torch, and return a report.

    `int8` is tried against fp32 on `data`, whose columns `reading` may name. Its new labelled rows give
    the thresholds of `max_error`. `embedding` leaves out the head.
    """
    out = Path(out).expanduser()
    if int8 != (data is not None):
        raise SettingsError("--int8 and --data go together: int8 is tried against fp32 on your own texts.")
    asked = validated(Reading, reading)
    check_out_is_not_source(out, model)
    check_destination(out, False, overwrite)
    require("onnx", "onnx", "onnxruntime")

    from zhima.checkpoints.opening import open_checkpoint
    from zhima.exporting import writing as export
    from zhima.exporting.thresholds import measured_coverage
    from zhima.nn.devices import choose_device

    choose_device("cpu", threads)
    checkpoint, inputs = (
        export.exportable(open_checkpoint(source := find(model_name(model))), embedding),
        None,
    )
    if int8:
        data = list(data) if isinstance(data, Iterator) else data  # it is read twice
        manifest = checkpoint.manifest
        inputs = list(read_inputs(data, asked.model_copy(update={"task": manifest.task}), manifest.columns))
        if len(inputs) < 2:
            raise DataError("--data needs several rows to try int8 on.")
        inputs = inputs[:: math.ceil(len(inputs) / _ROWS_TRIED)]
    with writing(out):
        check_destination(out, False, overwrite)
        copy_record(out, checkpoint.manifest.run, record := source.record())
        report = export.export(
            checkpoint, out, inputs, threads, lambda x: measured_coverage(x, record, data, asked)
        )
    note(f"Saved in {out}.")
    return {"out": str(out), **report}


def compress(
    model: str | PathLike[str],
    data: Any,
    out: str | PathLike[str],
    *,
    dev: Any = None,
    config: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Model:
    """Distil a model into a smaller one on labelled or unlabelled `data`, save that in `out` and return it.

    `settings` are the flags of `zhima compress` and the keys of its config, such as `layers` or `student`.
    """
    out = Path(out).expanduser()
    launch = Launch(out, resume, overwrite, device, threads, callback)
    run_compression(data, dev, config, {**settings, "model": model}, launch)
    return load(out, device=device, threads=threads)
