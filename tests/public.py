"""All that a program can rely on. `python tests/public.py` adds what is new to the stored list."""

import dataclasses
import inspect
import io
import json
import os
import shutil
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from storing import INPUTS, STORED, TEXTS

import zhima
from zhima.cli import app

LIST = STORED / "public.txt"
_LEGEND = """\
# What is public. Add to it with `python tests/public.py`, and take nothing out.
# Arguments before a * can be given by position, a ! marks what is required, and ** takes other keywords.
# A flag with = takes a value, and with =... it can be repeated. In a key, <label> stands for the user's own.
"""
_NO_RESULTS = {
    "PairTokenizer",
    "Answers",
    "Claim",
    "Context",
    "Gap",
    "Input",
    "Labelled",
    "EncodedInput",
    "Table",
    "Tagging",
    "PartialTagging",
    "Words",
}
_TASKS = "classify", "multilabel", "regress", "tag", "qa", "choice", "translate"
_NOT_CALLED = "Model", "ZhimaError", "Backbone", "Batch", "Layout"
_METHODS = {  # those that the docs show
    "Backbone": "forward layers",
    "Batch": "of layout",
    "Layout": "first filled pad",
    "Transformer": "decode logits",
    "Xlnet": "streams",
    "Masker": "choose",
}


def python():
    from zhima.pages.page import Page
    from zhima.tasks import results
    from zhima.tasks.registry import TASKS
    from zhima.text.passage import Passage

    for module in (zhima, zhima.nn, zhima.recipes):
        yield from _module(module)
    yield from _members("Model", zhima.Model, [x for x in vars(zhima.Model) if not x.startswith("_")])
    yield from _members("Page", Page, ["html", "save", "_repr_html_"])
    yield from _members("the text of Masker.choose", Passage, ["ids", "eligible", "words", "__len__"])
    yield from _results([results, *(inspect.getmodule(task) for task in TASKS.values())])


def _module(module):
    yield f"python {module.__name__}", sorted(module.__all__)
    for name in sorted(module.__all__):
        x, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.isclass(x) and issubclass(x, BaseModel):
            yield from _fields(f"python {path}()", x)
        elif callable(x) and name not in _NOT_CALLED:
            yield f"python {path}()", arguments(x)
        if inspect.isclass(x):
            inherited = (_METHODS.get(base.__name__, "") for base in x.__mro__[::-1])
            yield from _members(path, x, " ".join(inherited).split())


def _results(modules):
    kinds = {name: kind for module in modules for name, kind in vars(module).items()}
    for name in sorted(kinds.keys() - _NO_RESULTS):
        if dataclasses.is_dataclass(kind := kinds[name]):
            yield f"result {name}", [field.name for field in dataclasses.fields(kind)]


def _members(path, kind, names):
    names = [x for x in names if hasattr(kind, x) or x in getattr(kind, "__dataclass_fields__", ())]
    if names:
        yield f"python {path}", names
    for name in names:
        if callable(member := getattr(kind, name, None)) and not name.startswith("_"):
            yield f"python {path}.{name}()", arguments(member)


def arguments(function):
    placed, named = [], []
    for x in inspect.signature(function).parameters.values():
        if x.kind is x.VAR_KEYWORD:
            named.append("**")
        elif x.name != "self" and x.kind is not x.VAR_POSITIONAL:
            (named if x.kind is x.KEYWORD_ONLY else placed).append(x.name + "!" * (x.default is x.empty))
    return [*placed, "*", *named]


def _fields(owner, kind):
    yield owner, [name + "!" * field.is_required() for name, field in kind.model_fields.items()]
    for name, field in kind.model_fields.items():
        if values := _choices(field.annotation):
            yield f"{owner} {name} may be", values


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return [value for part in get_args(annotation) for value in _choices(part)]


def settings():
    from zhima.readers.reading import Reading
    from zhima.tasks.registry import TASKS
    from zhima.tasks.task import Decoding, Options
    from zhima.trainer.settings import OptimizerSettings
    from zhima.workflows.distil.settings import CompressSettings
    from zhima.workflows.pretrain.settings import PretrainSettings
    from zhima.workflows.train.settings import Settings

    kinds = {"train": Settings, "pretrain": PretrainSettings, "compress": CompressSettings}
    kinds |= {"optimizer": OptimizerSettings, "columns": Reading, "predict": Options, "generate": Decoding}
    for name, kind in kinds.items():
        yield from _fields(f"settings {name}", kind)
    yield "settings pretrain recipe may be", list(zhima.recipes.RECIPES)
    for name in ("train", "compress", "columns"):
        yield f"settings {name} task may be", list(TASKS)
    for name, task in TASKS.items():
        yield f"settings train metric of {name} may be", list(task.metrics)


def commands():
    root = typer.main.get_command(app)
    yield "command zhima", [*root.commands, *_flags(root)[1:]]
    for name, command in root.commands.items():
        yield f"command zhima {name}", _flags(command)


def _flags(command):
    placed, named = [], []
    for x in command.params:
        if x.param_type_name == "argument":
            placed.append(x.name.upper() + "!" * x.required)
            named += [f"{x.name.upper()}..."] * (x.nargs < 0)
            continue
        for flag in (*x.opts, *x.secondary_opts):
            named.append(flag + "=" * (not x.is_flag) + "!" * (x.required and flag == x.opts[0]))
            named += [f"{flag}=..."] * x.multiple
        named += [f"${x.envvar}"] * bool(x.envvar)
    return [*placed, "*", *named]


def _keys(value):
    return list(dict.fromkeys(_paths(value, "")))


def _paths(value, path):
    for part in value if isinstance(value, list) else ():
        yield from _paths(part, path)
    for key, part in value.items() if isinstance(value, dict) else ():
        own = f"{path}.{'<label>' if path.endswith(('labels', 'scores')) else key}".lstrip(".")
        yield own
        yield from _paths(part, own)


def _printed(*line):
    with redirect_stdout(io.StringIO()) as out:
        app(list(line), standalone_mode=False)
    return _keys(list(map(json.loads, out.getvalue().splitlines())))


def printed():
    """By running each command, in a copy of the stored examples."""
    base, shape = "--model=inputs/base", ("--length=16", "--set=dev_tokens=32", "--set=batch_size=2")
    for task in _TASKS:
        model, data = f"model-2/{task}", f"inputs/{task}.jsonl"
        start = f"--model={model}" if task == "translate" else base
        yield f"json data, {task}", _printed("data", data, f"--task={task}", "--json")
        yield (
            f"json train, {task}",
            _printed("train", data, f"--task={task}", start, "--steps=1", f"--out=new/{task}", "--json"),
        )
        yield f"json evaluate, {task}", _printed("evaluate", model, data, "--json")
        yield f"json predict, {task}", _printed("predict", model, data)
    data, corpus = "inputs/classify.jsonl", ("inputs/corpus.jsonl", "--recipe=bert", base, *shape, "--json")
    lines = {
        "evaluate": ("model-2/gpt", "inputs/corpus.jsonl", "--json"),
        "embed": ("model-2/gpt", "--text=good"),
        "fill-mask": ("model-2/spanbert", "--text=the [MASK]"),
        "generate": ("model-2/gpt", "--text=good", "--max-new-tokens=1"),
        "preview": corpus,
        "pretrain": (*corpus, "--steps=1", "--out=new/pretrained"),
        "next-sentence": ("new/pretrained", "--text=good", "--text-pair=good"),
        "compare": (
            *(*corpus, "--steps=1", "--seeds=1", "--out=new/compared"),
            *(f"--task-data={data}", "--task-set=epochs=0"),
        ),
        "export": ("model-2/classify", "--int8", f"--data={data}", "--out=new/export", "--json"),
        "compress": ("new/classify", data, "--student=inputs/base", "--steps=1", "--out=new/small", "--json"),
    }
    for command, line in lines.items():
        yield f"json {command}", _printed(command, *line)


def routes():
    """By asking the application, in a copy of the stored examples."""
    from fastapi.testclient import TestClient

    from zhima.serve.app import make_app

    others = {"gpt": ("/generate", "/embed"), "spanbert": ("/fill-mask",), "bert": ("/next-sentence",)}
    zhima.pretrain(
        "inputs/corpus.jsonl",
        "model-2/bert",
        recipe="bert",
        model="inputs/base",
        steps=1,
        length=16,
        dev_tokens=32,
        batch_size=2,
    )
    own_inputs = {"/fill-mask": ["the [MASK]"], "/next-sentence": [{"text": "good", "text_pair": "good"}]}
    for name in (*_TASKS, *others):
        with TestClient(make_app(zhima.load(f"model-2/{name}"), None, 1 << 14, 1 << 20)) as client:
            paths = client.get("/openapi.json").json()["paths"]
            for path in others.get(name, ["/predict"]):
                owner = f"route POST {path}" + f", {name}" * (name in _TASKS)
                schema = paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]
                yield f"{owner} takes", [x + "!" * (x in schema["required"]) for x in schema["properties"]]
                inputs = own_inputs.get(path) or INPUTS.get(name, TEXTS)
                more = {"max_new_tokens": 1} if path == "/generate" else {}
                answer = client.post(path, json={"inputs": [*inputs, None], **more})
                yield f"{owner} gives", _keys(answer.json())
            if name == "classify":
                yield (
                    "route GET",
                    [x for x in ("/health", "/docs", "/openapi.json") if client.get(x).is_success],
                )
                yield "route GET /health gives", _keys(client.get("/health").json())
                yield "route POST, if refused, gives", _keys(client.post("/predict", json={}).json())


PARTS = python, settings, commands, printed, routes


def current(work):
    shutil.copytree(STORED, work, dirs_exist_ok=True)
    with chdir(work):
        return {owner: names for part in PARTS for owner, names in part()}


def stored():
    text = LIST.read_text(encoding="utf-8").replace("\n    ", " ")
    entries = (line.split(":", 1) for line in text.splitlines() if line and not line.startswith("#"))
    return {owner: names.split() for owner, names in entries}


def breaks(before, now):
    """How a program that was written against `before` could fail."""
    found = [f"{owner} is gone" for owner in before if owner not in now]
    for owner in filter(now.__contains__, before):
        old, new = before[owner], now[owner]
        bare = [name.rstrip("!") for name in new]
        found += [f"{owner}: {name} is gone" for name in old if name.rstrip("!") not in bare]
        found += [f"{owner}: {name[:-1]} is now required" for name in new if "!" in name and name not in old]
        if _placed(new)[: len(_placed(old))] != _placed(old):
            found.append(f"{owner}: the positions were {_placed(old)}, and are {_placed(new)}")
    return found


def _placed(names):
    return [name.rstrip("!") for name in names[: names.index("*")]] if "*" in names else []


def _update():
    with tempfile.TemporaryDirectory() as work:
        os.environ["ZHIMA_CACHE"] = str(Path(work, "cache"))
        before, now = stored(), current(work)
    if found := breaks(before, now):
        sys.exit("\n".join(["The list is left as it is, because of these breaks:", *found]))
    how = {"subsequent_indent": "    ", "break_on_hyphens": False, "break_long_words": False}
    lines = [textwrap.fill(f"{owner}: {' '.join(names)}", 110, **how) for owner, names in now.items()]
    LIST.write_text("\n".join([_LEGEND, *lines, ""]), encoding="utf-8", newline="\n")
    for owner, names in now.items():
        if added := [name for name in names if name not in before.get(owner, ())]:
            print(f"Added to {owner}: {' '.join(added)}")


if __name__ == "__main__":
    _update()
