"""`zhima train`."""

import json
import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from zhima.cli import options
from zhima.errors import Interrupted, SettingsError


def train(
    file: options.DataFile,
    out: Annotated[Path, Option(help="The folder to save the model in.")],
    task: options.Task = None,
    model: Annotated[
        str | None, Option(help="A folder or hub name to start from. Default: by language.")
    ] = None,
    dev: Annotated[str | None, Option(help="A file to score on. Default: rows held out of FILE.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the data; 0 fits the head alone.")] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps, in place of --epochs.")] = None,
    minutes: Annotated[float | None, Option(help="Time for the whole command, in place of --epochs.")] = None,
    batch_size: Annotated[int | None, Option(help="Rows in a step. Default: 32.")] = None,
    lr: Annotated[float | None, Option(help="The peak learning rate. Default: by the model's width.")] = None,
    class_weights: Annotated[
        bool, Option("--class-weights", help="Give every label the same weight.")
    ] = False,
    save_every: Annotated[
        int | None, Option(help="Steps between resumable states. Default: an epoch.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, if there is one.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what --out holds.")] = False,
    config: Annotated[Path | None, Option(help="A TOML file of settings, such as a run's run.toml.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting, such as optimizer.warmup=0.2."),
    ] = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    label_column: options.LabelColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    truncate: options.Truncate = None,
    seed: options.Seed = None,
    device: options.Device = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a classifier on a labelled file."""
    from zhima.api.training import run_training
    from zhima.data.folder import MANIFEST, Manifest

    out = out.expanduser()
    settings = {
        **{"task": task, "model": model, "epochs": epochs, "steps": steps, "minutes": minutes},
        **{"batch_size": batch_size, "lr": lr, "class_weights": class_weights or None},
        **{"save_every": save_every, "truncate": truncate, "seed": seed},
        **options.reading(text_column, pair_column, label_column, encoding, header),
        **dict(map(_assignment, assignments or ())),
    }
    try:
        run_training(file, out, dev, config, resume, overwrite, device, threads, settings)
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        raise Exit(128 + stop.signal) from None
    if as_json:
        manifest = Manifest.read(out / MANIFEST)
        print(
            json.dumps(
                {"task": manifest.task, "out": str(out), **(manifest.training or {})}, ensure_ascii=False
            )
        )


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"--set takes KEY=VALUE, not '{text}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a string needs no quotes
        return key.strip(), value
