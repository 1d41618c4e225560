"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import re
import sys

import typer

from zhima import __version__
from zhima.cli import clustering, deploying, inference, inspecting, labelling, pretraining, reports, training
from zhima.cli.memory import collect_garbage_less_often
from zhima.errors import ZhimaError

app = typer.Typer(
    add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True
)
for command in (
    training.train,
    training.suggest,
    clustering.cluster,
    labelling.label,
    reports.evaluate,
    inference.predict,
    reports.data,
    pretraining.pretrain,
    pretraining.preview,
    pretraining.compare,
    inference.embed,
    inference.fill_mask,
    inference.next_sentence,
    inference.generate,
    inspecting.inspect,
    deploying.export,
    deploying.compress,
    deploying.serve,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _zhima(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    """Train and use the Transformer, ELMo, GPT, BERT and their kin."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if arguments is None:  # the process is ours
        collect_garbage_less_often()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(arguments, prog_name="zhima")
    except ZhimaError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # one that no command explains, such as a full disk under stdout
        print(
            f"error: {error.filename or 'Input or output failed'}: {error.strerror or error}.",
            file=sys.stderr,
        )
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch reports a lack of memory as a plain RuntimeError.
        if isinstance(error, RuntimeError) and not re.search(
            "can't allocate memory|out of memory", str(error)
        ):
            raise
        print(
            "error: Out of memory. Use a smaller model or fewer rows, or lower micro_batch_tokens to train.",
            file=sys.stderr,
        )
        sys.exit(2)
    except ModuleNotFoundError as error:  # as in an install for serving
        print(
            f"error: This command needs {error.name}. To get all of zhima, run this in its clone: "
            "pip install '.[all]'",
            file=sys.stderr,
        )
        sys.exit(2)
