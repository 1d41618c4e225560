"""The commands that write one line of JSON for each input."""

import sys
from dataclasses import asdict, fields
from typing import Annotated, Any

from typer import Context, Option

from zhima.cli import options


def predict(
    context: Context,
    model: options.ModelName,
    file: options.InputFile = None,
    texts: options.Texts = None,
    pairs: options.Pairs = None,
    out: options.OutFile = None,
    overwrite: options.Overwrite = False,
    top_k: Annotated[
        int | None,
        Option(min=1, help="List this many labels' scores (default: all) or answers (default: 1)."),
    ] = None,
    questions: Annotated[
        list[str] | None, Option("--question", help="qa: a question, in place of --text. Repeatable.")
    ] = None,
    contexts: Annotated[
        list[str] | None, Option("--context", help="qa: one context for all questions, or one for each.")
    ] = None,
    choices: Annotated[
        list[str] | None, Option("--choice", help="choice: one for --text. Repeat it.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with an unfinished --out.")] = False,
    threshold: options.Threshold = None,
    max_error: options.MaxError = None,
    no_answer: options.NoAnswer = None,
    beams: options.Beams = None,
    length_penalty: options.LengthPenalty = None,
    max_new_tokens: options.MaxNewTokens = None,
    prefix: options.Prefix = None,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    truncate: options.Truncate = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Run a model's task: label, tag, answer, choose, score or translate."""
    from zhima.cli.opening import Opening
    from zhima.cli.streaming import InferenceJob
    from zhima.tasks.registry import TASKS

    texts = [*(texts or ()), *(questions or ())]
    pairs = [*(pairs or ()), *(contexts * len(texts) if contexts and len(contexts) == 1 else contexts or ())]
    job = InferenceJob(
        file, texts, pairs, out, options.reading(context), choices, resume, overwrite=overwrite
    )
    names = "top_k", "truncate", "threshold", "no_answer", "beams", "length_penalty"
    asked = {name: context.params[name] for name in names}  # None too: --resume compares them all
    asked |= options.given(context, "max_error", "max_new_tokens", "prefix")
    (opening := Opening(model, device, threads, precision)).check(**asked)
    if known := opening.manifest():
        job.begin(known)
    loaded = opening.open(job.brief)
    loaded.predict([], **asked)  # refuses a model with no task, before any reading
    manifest = loaded._manifest
    keys = [field.name for field in fields(TASKS[manifest.task or ""].returns)]
    rounded = {} if loaded._backend.precision == "fp32" else {"precision": precision}
    job.run(lambda x: map(vars, loaded.predict(x, **asked)), keys, manifest, model, **asked, **rounded)


def embed(
    context: Context,
    model: options.ModelName,
    file: options.InputFile = None,
    texts: options.Texts = None,
    out: options.OutFile = None,
    overwrite: options.Overwrite = False,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    truncate: options.Truncate = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Turn each text into a vector."""
    from zhima.cli.opening import Opening
    from zhima.cli.streaming import InferenceJob

    job = InferenceJob(file, texts, None, out, options.reading(context), vectors=True, overwrite=overwrite)
    loaded = Opening(model, device, threads, precision).open_for(job)
    job.run(
        lambda x: ({"embedding": row} for row in loaded.embed(x, truncate=truncate).tolist()), ["embedding"]
    )


def fill_mask(
    context: Context,
    model: options.ModelName,
    file: options.InputFile = None,
    texts: options.Texts = None,
    out: options.OutFile = None,
    overwrite: options.Overwrite = False,
    top_k: Annotated[int, Option(min=1, help="Candidates for each mask.")] = 5,
    text_column: options.TextColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Suggest tokens for each [MASK]."""
    from zhima.cli.opening import Opening
    from zhima.cli.streaming import InferenceJob

    job = InferenceJob(file, texts, None, out, options.reading(context), overwrite=overwrite)
    loaded = Opening(model, device, threads, precision).open_for(job)
    job.run(lambda chunk: map(asdict, loaded.fill_mask(chunk, top_k=top_k)), ["masks"])


def next_sentence(
    context: Context,
    model: options.ModelName,
    file: options.InputFile = None,
    texts: options.Texts = None,
    pairs: options.Pairs = None,
    out: options.OutFile = None,
    overwrite: options.Overwrite = False,
    text_column: options.TextColumn = None,
    pair_column: options.PairColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    truncate: Annotated[
        int | None, Option(min=1, help="Cut each pair to N tokens, around the place where its texts meet.")
    ] = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Give the chance that one text follows another."""
    from zhima.api.arguments import ANY_PAIR
    from zhima.cli.opening import Opening
    from zhima.cli.streaming import InferenceJob

    job = InferenceJob(file, texts, pairs, out, options.reading(context), overwrite=overwrite)
    loaded = Opening(model, device, threads, precision).open_for(job, ANY_PAIR)
    loaded.next_sentence([])  # refuses a model without the head
    job.run(lambda chunk: map(asdict, loaded.next_sentence(chunk, truncate=truncate)), ["score"], ANY_PAIR)


def generate(
    context: Context,
    model: options.ModelName,
    file: options.InputFile = None,
    texts: options.Texts = None,
    out: options.OutFile = None,
    overwrite: options.Overwrite = False,
    max_new_tokens: Annotated[int, Option(min=1, help="The most tokens to write.")] = 40,
    beams: Annotated[int, Option(min=1, help="Search with this many beams.")] = 1,
    temperature: Annotated[float | None, Option(help="Sample, at this temperature.")] = None,
    top_k: Annotated[int | None, Option(help="Sample from this many of the likeliest tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Sample from the likeliest tokens with this total.")] = None,
    seed: options.Seed = None,
    truncate: Annotated[int | None, Option(min=1, help="Keep only a prompt's last N tokens.")] = None,
    int8: Annotated[bool, Option("--int8", help="The same as --precision int8.")] = False,
    stream: Annotated[
        bool | None,
        Option(
            "--stream/--no-stream", help="Print plain text as it comes. Default: for --text on a terminal."
        ),
    ] = None,
    text_column: options.TextColumn = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    precision: options.Precision = None,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Continue prompts with a GPT."""
    from zhima.cli.opening import Opening
    from zhima.cli.streaming import InferenceJob
    from zhima.errors import SettingsError, validated
    from zhima.tasks.task import Decoding
    from zhima.text.inputs import Input

    if stream and out:
        raise SettingsError("--stream prints as it goes, so it takes no --out.")
    job = InferenceJob(file, texts, None, out, options.reading(context), overwrite=overwrite)
    names = "max_new_tokens", "beams", "temperature", "top_k", "top_p", "seed", "truncate", "int8"
    asked = {x: context.params[x] for x in names if context.params[x] is not None}
    validated(Decoding, asked)
    opening = Opening(model, device, threads, precision)
    job.begin()
    writer = opening.open()._writer(asked)
    if stream is None:
        stream = bool(texts) and not out and sys.stdout.isatty()
    if not stream:
        job.run(lambda chunk: ({"text": result.text} for result in writer.write(chunk)), ["text"])
        return

    def show(item: Input) -> dict[str, Any]:
        pieces = iter(writer.stream(item))
        print(item.text + next(pieces, ""), end="", flush=True)  # a refused prompt prints nothing
        for piece in pieces:
            print(piece, end="", flush=True)
        print()
        return {}

    job.each(show)
