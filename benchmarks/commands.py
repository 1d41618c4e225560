"""Every command, each way of calling it, beside its matrix products alone. ROWS=regex chooses rows by name.

A row's gap is its time over an allowance of three times its products, plus start-up. Start-up is the time
to embed one word in the same way, including the opening of the model wherever the row has to open one.
The models are barely trained, since only their shapes matter.
"""

import compileall
import contextlib
import csv
import io
import json
import math
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import torch
from torch.utils.flop_counter import FlopCounterMode

import zhima
from benchmarks.measuring import peak, timed

CHOSEN = re.compile(os.environ.get("ROWS", ""))
_ROW_COUNTS = {("small", "short"): 24, ("small", "long"): 12, ("large", "short"): 256, ("large", "long"): 32}
_JOINED = 8  # short texts in a long one
_KINDS = list(product(("small", "large"), ("en", "zh"), ("short", "long")))
# These four hold every pair of values. A new process or a run of training is too slow for all eight.
_FEWER_KINDS = [_KINDS[i] for i in (0, 3, 5, 6)]
_fresh = count()


@dataclass(frozen=True)
class Case:
    """A command, with its flags as Python's keywords."""

    name: str
    model: str | None  # which of the prepared ones
    data: str  # which form of the input
    flags: dict[str, Any] = field(default_factory=dict)
    out: str | None = None  # the suffix of what it writes
    method: bool = False  # Python calls it on an open model
    served: bool = False


CASES = (
    Case("predict", "classifier", "texts", method=True, served=True),
    Case("embed", "bert", "texts", method=True, served=True),
    Case("fill-mask", "bert", "masked", method=True, served=True),
    Case("next-sentence", "bert", "pairs", {"truncate": 128}, method=True, served=True),
    Case("generate", "gpt", "texts", {"max_new_tokens": 4, "truncate": 100}, method=True, served=True),
    Case("evaluate", "classifier", "labelled", method=True),
    Case("inspect", "classifier", "text", {"truncate": 64}, ".html", method=True),
    Case("data", None, "labelled"),
    Case("suggest", "bert", "texts", {"count": 8}, ".csv"),
    Case("cluster", "bert", "texts", {"count": 3}, ".csv"),
    Case("label", "bert", "texts", out=".jsonl"),
    Case("train", "bert", "labelled", {"epochs": 1}, ""),
    Case("compress", "classifier", "texts", {"epochs": 1, "copies": 0}, ""),
    Case("export", "classifier", "", out=""),
    Case("preview", None, "corpus", {"recipe": "bert"}),
    Case("pretrain", None, "corpus", {"recipe": "bert", "size": "tiny", "steps": 4}, ""),
    Case(
        "compare",
        None,
        "corpus",
        {"recipe": ["bert", "spanbert"], "size": "tiny", "steps": 2, "seeds": 1},
        "",
    ),
)


def run(data: Path, scratch: Path) -> None:
    compileall.compile_dir(Path(zhima.__file__).parent, quiet=2)  # as pip would have
    bench, gaps = Bench(data, scratch), {}
    print(f"  {'':42} {'seconds':>8} {'products':>9} {'start-up':>9} {'gap':>6}")
    for case in CASES:
        with contextlib.ExitStack() as servers:
            for name, seconds, floor, start_up in bench.rows(case, servers):
                gaps[name] = seconds / (3 * floor + start_up)
                print(
                    f"  {name:42} {seconds:8.3f} {floor:9.3f} {start_up:9.3f} {gaps[name]:6.2f}", flush=True
                )
    worst = sorted(gaps, key=gaps.__getitem__, reverse=True)[:10]
    print(f"  {sum(gap > 1 for gap in gaps.values())} of {len(gaps)} rows are over. The worst:")
    print("\n".join(f"    {gaps[name]:5.2f}  {name}" for name in worst))


class Bench:
    def __init__(self, data: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.inputs = {kind: _write_inputs(_rows(data, "test", *kind), self._new("")) for kind in _KINDS}
        learned = [row for language in ("en", "zh") for row in _rows(data, "dev", "large", language, "short")]
        corpus = _write_inputs(learned, self._new(""))["corpus"]
        with _quietly(self._new("")):
            self.models = {
                name: zhima.pretrain(
                    corpus, recipe=name, size="mini", steps=1, out=scratch / name, device="cpu"
                )
                for name in ("bert", "gpt")
            }
            some = [{"text": text, "label": label} for text, label in learned[::11]]
            self.models["classifier"] = zhima.train(
                some, scratch / "classifier", model=scratch / "bert", epochs=0, device="cpu"
            )
        self.cold = _least(partial(self._process, ["embed", scratch / "bert", "--text=hi"]))
        self.opening = _least(lambda: zhima.load(scratch / "bert", device="cpu").embed("hi"))
        self.warm = _least(lambda: self.models["bert"].embed("hi"))

    def rows(self, case: Case, servers: contextlib.ExitStack) -> Iterator[tuple[str, float, float, float]]:
        """Each row's name, and its seconds: in all, of its products, and of start-up."""
        client = None
        for kind in _KINDS if case.data else _KINDS[:1]:
            ways = {
                "cli": kind in _FEWER_KINDS,
                "python": case.name not in ("data", "label") and (case.method or kind in _FEWER_KINDS),
                "server": case.served,
            }
            names = {way: " ".join((case.name, way, *kind)) for way, offered in ways.items() if offered}
            if not (names := {way: name for way, name in names.items() if CHOSEN.search(name)}):
                continue
            inputs = self.inputs[kind]
            floor = self._operations(case, inputs) / peak()  # which also warms this process up
            if "python" in names:
                with _quietly(self._new("")):
                    seconds = timed(partial(self._python, case, inputs))[0]
                yield names["python"], seconds, floor, self.warm if case.method else self.opening
            if "cli" in names:
                work = self._labelling if case.name == "label" else self._process
                yield names["cli"], timed(partial(work, self._line(case, inputs)))[0], floor, self.cold
            if "server" in names:
                client = client or servers.enter_context(self._server(case))
                body = {"inputs": _items(inputs[case.data]), **case.flags}
                start_up = _least(partial(_post, client, "embed", {"inputs": ["hi"]}))
                yield names["server"], _least(partial(_post, client, case.name, body)), floor, start_up

    def _operations(self, case: Case, inputs: dict[str, Any]) -> int:
        with _quietly(self._new("")), FlopCounterMode(display=False, custom_mapping=_UNCOUNTED) as counter:
            if case.name == "label":  # its first guesses need each text read once
                self.models["bert"].embed(inputs["texts"])
            elif case.name != "data":
                self._python(case, inputs)
        return counter.get_total_flops()

    def _python(self, case: Case, inputs: dict[str, Any]) -> None:
        given, flags = inputs.get(case.data), dict(case.flags)
        if case.method:
            items = given if case.data in ("labelled", "text") else _items(given)
            getattr(self.models[str(case.model)], case.name.replace("-", "_"))(items, **flags)
            return
        flags |= {} if case.out is None else {"out": self._new(case.out)}
        flags |= {"model": self.scratch / case.model} if case.model else {}
        if case.name == "compare":
            flags.update(
                recipes=flags.pop("recipe"), task_data=inputs["labelled"], task_settings={"steps": 2}
            )
        flags |= {"corpus" if case.data == "corpus" else "data": given} if given else {}
        getattr(zhima, case.name)(**flags)

    def _line(self, case: Case, inputs: dict[str, Any]) -> list[object]:
        line: list[object] = [case.name]
        if case.model:
            placed = case.method or case.name in ("compress", "export")
            line.append(self.scratch / case.model if placed else f"--model={self.scratch / case.model}")
        if case.data:
            line.append(f"--text={inputs['text']}" if case.data == "text" else inputs[case.data])
        for name, value in case.flags.items():
            flag = "--set=copies" if name == "copies" else f"--{name.replace('_', '-')}"
            line += [f"{flag}={x}" for x in (value if isinstance(value, list) else [value])]
        line += [f"--task-data={inputs['labelled']}", "--task-set=steps=2"] if case.name == "compare" else []
        return line if case.out is None else [*line, f"--out={self._new(case.out)}"]

    def _start(self, line: list[object], **streams: Any) -> subprocess.Popen[str]:
        environment = os.environ | {"ZHIMA_CACHE": str(self._new("")), "CUDA_VISIBLE_DEVICES": ""}
        line = [sys.executable, "-m", "zhima", *map(str, line)]
        return subprocess.Popen(line, env=environment, encoding="utf-8", **streams)

    def _process(self, line: list[object]) -> None:
        process = self._start(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        if (said := process.communicate()[1]) and process.returncode:
            sys.exit(said)

    @contextlib.contextmanager
    def _running(self, line: list[object]) -> Iterator[subprocess.Popen[str]]:
        with self._start(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()

    def _labelling(self, line: list[object]) -> None:
        """From the start until the model has read the texts."""
        with self._running([*line, "--no-browser"]) as process:
            assert process.stdout
            address, _, token = process.stdout.readline().strip().partition("?token=")
            with httpx.Client(
                base_url=address, headers={"Authorization": f"Bearer {token}"}, trust_env=False
            ) as client:
                _wait(process, lambda: _has_read(client.get("/api/state").json()))

    @contextlib.contextmanager
    def _server(self, case: Case) -> Iterator[httpx.Client]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        line = ["serve", self.scratch / str(case.model), f"--port={port}", "--queue-tokens=1000000"]
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        with self._running(line) as process, client:
            _wait(process, lambda: client.get("/health").is_success)
            yield client

    def _new(self, suffix: str) -> Path:
        return self.scratch / f"{next(_fresh)}{suffix}"


def _linear(x: torch.Size, *_: Any, out_shape: torch.Size, **__: Any) -> int:
    return 2 * math.prod(out_shape) * x[-1]


def _attention(queries: torch.Size, keys: torch.Size, *_: Any, **__: Any) -> int:
    return 4 * math.prod(queries) * keys[-2]


# The operators that FlopCounterMode has no formula for.
_UNCOUNTED = {
    torch.ops.mkldnn._linear_pointwise: _linear,
    torch.ops.aten.addmm_: lambda _, x, y, **__: 2 * math.prod(x) * y[-1],
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, *x, **__: (
        2 * _attention(*x)
    ),
}


def _rows(data: Path, split: str, size: str, language: str, length: str) -> list[tuple[str, str]]:
    """Film reviews, or the openings of hotel and book reviews. A long text joins several of one label."""
    file = f"sst2_sentences/stsa.binary.{split}" if language == "en" else f"chnsenticorp/{split}.txt"
    lines = (data / file).read_text(encoding="utf-8").splitlines()
    rows = [(x[2:], x[0]) if language == "en" else (x[:-2][:30], x[-1]) for x in lines]
    wanted, step = _ROW_COUNTS[size, length], _JOINED if length == "long" else 1
    texts = [[text for text, own in rows if own == label] for label in "01"]
    return [
        (" ".join(texts[i % 2][i // 2 * step :][:step]), ("negative", "positive")[i % 2])
        for i in range(wanted)
    ]


def _write_inputs(rows: list[tuple[str, str]], folder: Path) -> dict[str, Any]:
    """Each form that a command takes them in."""
    folder.mkdir()
    texts = [text for text, _ in rows]
    items = {
        "texts": [{"text": x} for x in texts],
        "masked": [{"text": f"[MASK] {x}"} for x in texts],
        "pairs": [{"text": x[: len(x) // 2], "text_pair": x[len(x) // 2 :]} for x in texts],
    }
    forms: dict[str, Any] = {name: folder / f"{name}.jsonl" for name in items}
    for name, path in forms.items():
        path.write_text("".join(f"{json.dumps(x)}\n" for x in items[name]), encoding="utf-8")
    forms |= {"text": texts[0], "labelled": folder / "labelled.csv", "corpus": folder / "corpus.txt"}
    with forms["labelled"].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    documents = ("\n".join(texts[i : i + 2]) for i in range(0, len(texts), 2))
    forms["corpus"].write_text("\n\n".join(documents), encoding="utf-8")
    return forms


def _items(path: Path) -> list[Any]:
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [row if "text_pair" in row else row["text"] for row in rows]


@contextlib.contextmanager
def _quietly(cache: Path) -> Iterator[None]:
    """With an empty cache too, or a run would find the vectors of the one before."""
    with mock.patch.dict(os.environ, ZHIMA_CACHE=str(cache)), contextlib.redirect_stderr(io.StringIO()):
        yield


def _least(work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(2))


def _post(client: httpx.Client, route: str, body: dict[str, Any]) -> None:
    client.post(f"/{route}", json=body).raise_for_status()


def _has_read(state: dict[str, Any]) -> bool:
    return state["read"] == state["to_read"]


def _wait(process: subprocess.Popen[str], ready: Callable[[], bool]) -> None:
    while process.poll() is None:
        with contextlib.suppress(httpx.TransportError):
            if ready():
                return
        time.sleep(0.05)
    sys.exit(f"{process.args} ended before it was ready.")
