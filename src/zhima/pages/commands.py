"""The commands that reports give for repeating their work."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

IN_MEMORY = "<in memory>"  # what a run's settings record of data that was not in a file
_OTHER_DATA = "dev", "unlabelled", "labels"
_OUT = "NEW"


@dataclass(frozen=True)
class Invocation:
    """What it takes to repeat a run, besides its settings."""

    files: tuple[str, ...] = ()  # that its rows were read from, in order
    comparison: str | None = None  # the command of the comparison that it is a part of
    own_recipe: bool = False  # which the command line does not know by name
    control: bool = False  # a comparison's, which is left untrained


def files_of(source: object) -> tuple[str, ...]:
    """Return the paths that `source` names, or none if it cannot be read again, like a pipe or rows."""
    paths = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(item, str | os.PathLike):
            return ()
        path = os.path.expanduser(os.fsdecode(item))  # noqa: PTH111 (it may be a text, and Path may raise)
        if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
            return ()
        paths.append(f"./{path}" if path.startswith("-") else path)
    return tuple(paths)


def run_command(
    words: Sequence[str], invocation: Invocation, config: Path, settings: Mapping[str, Any]
) -> str:
    """Build the command that repeats a run, from `words` on. Capitals stand for what was not in a file."""
    if invocation.comparison and (invocation.control or not invocation.files):
        return invocation.comparison
    data = list(invocation.files or ["DATA"])
    missing = {name: name.upper() for name in _OTHER_DATA if settings.get(name) == IN_MEMORY}
    options = {**missing, "config": str(config), "out": _OUT}
    if invocation.own_recipe:
        keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
        return f"zhima.pretrain({data!r}, recipe=RECIPE, {keywords})"
    flags = (word for name, value in options.items() for word in (f"--{name}", value))
    return shlex.join(["zhima", *words, *data, *flags])


def comparison_command(
    corpus: object,
    options: Sequence[tuple[str, object]],
    settings: Mapping[str, Any],
    task_settings: Mapping[str, Any],
) -> str:
    """Build the command that repeats a comparison. `options` are flags with their values."""
    flags = [
        *options,
        *(("--set", x) for x in _assignments(settings)),
        *(("--task-set", x) for x in _assignments(task_settings)),
        ("--out", _OUT),
    ]
    words = (str(word) for flag in flags for word in flag)
    return shlex.join(["zhima", "compare", *(files_of(corpus) or ["CORPUS"]), *words])


def _assignments(settings: Mapping[str, Any], table: str = "") -> Iterator[str]:
    """Write settings as `--set` takes them. JSON writes strings, numbers and lists as TOML does."""
    for name, value in settings.items():
        if name in _OTHER_DATA and not isinstance(value, str | os.PathLike | None):
            yield f"{name}={name.upper()}"
        elif isinstance(value, Mapping):
            yield from _assignments(value, f"{table}{name}.")
        elif value is not None:
            yield f"{table}{name}={json.dumps(value, ensure_ascii=False, default=str)}"
