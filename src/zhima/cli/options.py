"""Arguments and flags that several commands share. They are read from Typer's context."""

import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from zhima.console import is_rank_zero
from zhima.errors import Interrupted, SettingsError
from zhima.errors.wording import flag_wording

if TYPE_CHECKING:
    from zhima.trainer.settings import Launch


def _word_with_flags(context: Context, value: Any) -> Any:
    """Make messages name flags until the command ends. Every command has an option that calls this."""
    context.find_root().with_resource(flag_wording())
    return value


ModelName = Annotated[str, Argument(metavar="MODEL", help="A model folder or a hub name.")]
DataFile = Annotated[str, Argument(metavar="FILE", help="A table, JSON or CoNLL; - for standard input.")]
InputFile = Annotated[
    str | None, Argument(metavar="[FILE]", help="A table, JSON Lines or a text a line; - for standard input.")
]
Texts = Annotated[list[str] | None, Option("--text", help="One input, in place of FILE. Repeatable.")]
Pairs = Annotated[list[str] | None, Option("--text-pair", help="The second text of each --text.")]
OutFile = Annotated[
    Path | None, Option("--out", help="A .jsonl, .csv, .xlsx or .parquet file; for embed, also .npy.")
]

TaskName = Annotated[str | None, Option(help="What to learn, such as classify or tag. Default: by the file.")]
Target = Annotated[str | None, Option(help="A file whose lines translate those of FILE.")]
Threshold = Annotated[
    float | None, Option(help="multilabel, tag: the score that a label or an entity must pass.")
]
MaxError = Annotated[
    float | None, Option(help="classify: decline enough rows to be wrong on at most this share.")
]
LabelNames = Annotated[
    str | None, Option(help="A file with a label on each line: name, or name: description.")
]
DataFiles = Annotated[
    list[str], Argument(metavar="FILE...", help="Tables, JSON or CoNLL; - for standard input.")
]
NoAnswer = Annotated[
    bool | None,
    Option(
        "--allow-no-answer/--always-answer", help="qa: whether it may decline. Default: as it was trained."
    ),
]
Beams = Annotated[int | None, Option(min=1, help="translate: beams to search with. Default: by the model.")]
LengthPenalty = Annotated[
    float | None, Option(min=0, help="translate: higher is longer. Default: by the model.")
]
MaxNewTokens = Annotated[int | None, Option(min=1, help="translate: the most tokens to write.")]
Prefix = Annotated[str | None, Option(help="translate: an instruction to put before each text, as T5 needs.")]
TextColumn = Annotated[
    list[str] | None,
    Option(callback=_word_with_flags, help="The text's column, or whole-line. Repeat it to join several."),
]
PairColumn = Annotated[str | None, Option(help="The column of a pair's second text.")]
LabelColumn = Annotated[str | None, Option(help="The label's column.")]
MinusOne = Annotated[
    Literal["class", "unlabelled"] | None,
    Option(help="What the label -1 means. Default: by the other labels."),
]
Encoding = Annotated[str | None, Option(help="The file's encoding, if the guess is wrong.")]
Sheet = Annotated[str | None, Option(help="A workbook's sheet, by name or number, if it has several.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
]

OutFolder = Annotated[Path, Option("--out", help="The folder to save the model in.")]
Steps = Annotated[int | None, Option(help="Optimiser steps, in place of --epochs.")]
Minutes = Annotated[float | None, Option(help="Time for the whole command, in place of --epochs.")]
Rate = Annotated[float | None, Option(help="The peak learning rate. Default: by the model's width.")]
SaveEvery = Annotated[int | None, Option(help="Steps between resumable states. Default: at each score.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the run in --out, if there is one.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out holds.")]
Shard = Annotated[bool, Option("--shard", help="Under torchrun, divide the model among the processes.")]
Recompute = Annotated[bool, Option("--recompute", help="Activation checkpointing: less memory, more time.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings, such as a run's run.toml.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting, such as optimizer.warmup=0.2.")
]

Truncate = Annotated[int | None, Option(min=1, help="Cut each input to N tokens, and do not window it.")]
Precision = Annotated[
    Literal["fp32", "bf16", "int8"] | None,
    Option(help="bf16 and int8 are faster, and round more. Default: fp32."),
]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. Default: cuda if present, else cpu.")]
Threads = Annotated[
    int | None,
    Option(min=1, callback=_word_with_flags, help="CPU threads. Default: all that this process may use."),
]
Seed = Annotated[int | None, Option(min=0, help="The seed of all random choices. Default: 0.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]

_READING = "text_column", "pair_column", "label_column", "encoding", "header", "sheet"
_LAUNCH = "resume", "overwrite", "device", "threads"
_NOT_SETTINGS = *_LAUNCH, "file", "data", "corpus", "out", "config", "assignments", "as_json"


def given(context: Context, *names: str) -> dict[str, Any]:
    """Return those of `names` that are on the command line, with their values."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name in names and (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }


def reading(context: Context) -> dict[str, Any]:
    return given(context, *_READING)


def launch(context: Context) -> "Launch":
    from zhima.trainer.settings import Launch

    return Launch(Path(context.params["out"]).expanduser(), **given(context, *_LAUNCH))


def settings(context: Context, *own: str) -> dict[str, Any]:
    """Collect a run's settings.

    Each flag is the setting of its name, unless it is one of the command's `own`. `--set` wins.
    """
    from zhima.trainer.settings import BUDGETS

    flags = given(context, *(context.params.keys() - {*_NOT_SETTINGS, *own}))
    overrides, budgets = assigned(context.params["assignments"]), flags.keys() & BUDGETS
    if len(budgets) == 1 and overrides.keys() & BUDGETS:  # two budget flags are left, to be refused
        del flags[budgets.pop()]
    return flags | overrides


def assigned(assignments: list[str] | None) -> dict[str, Any]:
    """Parse the KEY=VALUE pairs of `--set`."""
    values = {}
    for text in assignments or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, not '{text}'.")
        key = key.strip().replace("-", "_")
        try:
            values[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:  # a string needs no quotes
            values[key] = value
    return values


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn an interrupted run into its message and the signal's exit code."""
    try:
        yield
    except Interrupted as stop:
        if is_rank_zero():
            print(stop, file=sys.stderr)
        raise Exit(128 + stop.signal) from None
