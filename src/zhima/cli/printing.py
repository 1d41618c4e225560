"""Tables and coloured text for a terminal. The user's text is never read as markup or terminal codes."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from zhima.tasks.results import shown

_MASKED, _RANDOM, _KEPT = "bold black on yellow", "bold white on red", "bold black on green"
_TYPICAL_CHARACTERS = 100
_RATES = {
    "targets": "{:.1%} of tokens are targets",
    "masked": "{:.1%} of those masked",
    "random": "{:.1%} replaced",
    "kept": "{:.1%} left as they are",
    "words_in_a_run": "{:.2f} words in a run of targets",
    "pair_label_1": "{:.1%} of pairs are {names[1]}",
}


def print_result(result: Mapping[str, Any], as_json: bool, show: Callable[[Mapping[str, Any]], None]) -> None:
    if as_json:
        print(json.dumps(result, ensure_ascii=False))
    else:
        show(result)


def print_table(names: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in names), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    _console().print(table)


def print_evaluation(result: Mapping[str, Any]) -> None:
    for key, title in (("labels", "label"), ("questions", "questions")):
        if parts := result.get(key):
            print_table(
                (title, *next(iter(parts.values()))),
                (
                    (name, *(f"{x:,}" if column == "rows" else f"{x:.1%}" for column, x in scores.items()))
                    for name, scores in parts.items()
                ),
            )
    for name, value in result.items():
        if isinstance(value, float):
            print(shown(name, value, result.get("intervals", {}).get(name), digits=2))
    if seen := result["seen_rows"]:
        new = result["rows"] - seen
        print(
            f"The model was trained on {seen:,} of the {result['rows']:,} rows, which are set apart. "
            + (f"The scores are of the other {new:,}." if new else "So there is no score: give it new rows.")
        )
    if "signature" in result:
        print(f"sacreBLEU {result['signature']}")


def print_perplexity(result: Mapping[str, Any]) -> None:
    print(f"loss {result['loss']:.4f}")
    for name in ("perplexity", "word_perplexity"):
        if result[name] is not None:
            print(f"{name} {result[name]:{',.2f' if result[name] < 1e9 else '.3g'}}")
    print(
        "On {tokens:,} tokens of {words:,} words, in windows of {window:,} that are {stride:,} apart.".format(
            **result
        )
    )
    if result["unknown"]:
        print(f"{result['unknown']:.2%} of the tokens are unknown, and are all predicted as one class.")
    if result["task"] == "masked-lm":
        print("This is the loss on masked tokens. It cannot be compared with that of a left-to-right model.")


def print_preview(preview: Mapping[str, Any]) -> None:
    """Print a recipe's examples and rates.

    Targets get brackets as well as colours, since a pipe loses colours.
    """
    console, rates, names = _console(), preview["rates"], preview["pair_labels"]
    for number, example in enumerate(preview["examples"], 1):
        about = [f"Example {number}", f"{len(example['targets'])} targets"]
        about += [] if example["pair_label"] is None else [names[example["pair_label"]]]
        about += ["read backwards"] if example.get("backward") else []
        console.print(Text(", ".join(about), "bold"))
        console.print(_marked(example, every="words_in_a_run" not in rates), end="\n\n")
    if "masked" in rates:
        key = (
            "Targets are ⟦fed→label⟧: ",
            ("masked", _MASKED),
            " ",
            ("replaced", _RANDOM),
            " ",
            ("kept", _KEPT),
        )
        console.print(Text.assemble(*key))
    elif "words_in_a_run" in rates:
        console.print(Text("Targets are ⟦token#turn⟧. Each is fed as it is, and seen only from later turns."))
    else:
        console.print(Text("Each green token is predicted from those before it; for ELMo, also those after."))
    stage = f" of the {preview['stage']} stage" if preview["stage"] else ""
    measured = ", ".join(_RATES[name].format(rate, names=names) for name, rate in rates.items())
    console.print(Text(f"Over {preview['measured_on']:,} examples{stage}: {measured}."))


def print_comparison(result: Mapping[str, Any]) -> None:
    def spread(score: Mapping[str, Any]) -> str:
        return f"{score['mean']:.1%}" + ("" if score["sd"] is None else f" ± {100 * score['sd']:.1f}")

    def gain(own: Mapping[str, Any]) -> str:
        return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in (own["mean"], *own["interval"])))

    rows = [
        (
            *(row["name"], spread(row["accuracy"]), spread(row["control"]["accuracy"])),
            *(gain(row["gain"]), gain(row["over_tfidf"]), spread(row["macro_f1"]), f"{row['steps']:,}"),
        )
        for row in result["results"]
    ]
    tfidf = "TF-IDF", spread(result["tfidf"]["accuracy"]), "", "", "", spread(result["tfidf"]["macro_f1"]), ""
    print_table(("", "accuracy", "control", "gain", "over TF-IDF", "macro_f1", "steps"), [*rows, tfidf])
    seeds = result["seeds"]
    deviation = f" ± is the standard deviation over {seeds} fine-tuning seeds." if seeds > 1 else ""
    print(
        f"Scored on {result['scored_by']} ({result['scored_rows']:,}).{deviation}\n"
        "A control is the same model before pretraining. "
        "Gains are in points of accuracy, with 95% intervals over the rows."
    )


def print_groups(result: Mapping[str, Any]) -> None:
    for group in result["groups"]:
        size, keywords = group["size"], ", ".join(group["keywords"])
        print(f"Group {group['group']}, {size:,} row{'s' * (size > 1)}: {_printable(keywords)}")
        for text in group["typical"]:
            print(f"  {_printable(text[:_TYPICAL_CHARACTERS])}{'…' * (len(text) > _TYPICAL_CHARACTERS)}")


def print_export(report: Mapping[str, Any]) -> None:
    print(f"The fp32 graph matches its source to {report['difference']:.1e}.")
    if not report["int8"]:
        print(f"{report['megabytes']:,.1f} MB")
        return
    print_table(("", "MB", "rows/s"), (("fp32", *_costs(report["fp32"])), ("int8", *_costs(report))))
    agreement = shown(report["agreement_metric"], report["agreement"], digits=2)
    print(f"Agreement with fp32 on {report['rows']:,} rows: {agreement}.")


def print_compression(report: Mapping[str, Any]) -> None:
    teacher, student = report["teacher"], report["student"]
    over = ", which is over --max-drop" if report["within_max_drop"] is False else ""
    print_table(
        ("", "MB", "rows/s", report["scored_by"]),
        (
            (x, *_costs(report[x]), shown(report["metric"], report[x]["score"]))
            for x in ("teacher", "student")
        ),
    )
    print(
        f"The student runs at {student['rows_per_second'] / teacher['rows_per_second']:.1f}× the speed, and "
        f"{'loses' if report['drop'] >= 0 else 'gains'} {abs(report['drop']):.1f} points on "
        f"{report['scored_rows']:,} rows{over}."
    )


def _costs(model: Mapping[str, Any]) -> tuple[str, str]:
    return f"{model['megabytes']:,.1f}", f"{model['rows_per_second']:,.1f}"


def _marked(example: Mapping[str, Any], every: bool) -> Text:
    targets, ranks = example["targets"], example.get("ranks")
    turns = {i: turn for turn, i in enumerate(sorted(targets, key=ranks.__getitem__), 1)} if ranks else {}
    pieces = []
    for i, (token, fed) in enumerate(zip(example["tokens"], example["inputs"], strict=True)):
        if i not in targets:
            text, style = fed, ""
        elif every:
            text, style = fed, "green"
        elif fed == token:
            text, style = f"⟦{fed}#{turns[i]}⟧" if turns else f"⟦{fed}⟧", _KEPT
        else:
            text, style = f"⟦{fed}→{token}⟧", _MASKED if fed.lower() in ("[mask]", "<mask>") else _RANDOM
        pieces.append(Text(_printable(text), style))
    return Text(" ").join(pieces)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _console() -> Console:
    console = Console()
    console.width = console.width if console.is_terminal else 200
    return console
