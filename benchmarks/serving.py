"""DistilBERT's export behind `zhima serve`, with clients on the same cores, on SST-2 dev (Linux)."""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import zhima
from benchmarks.measuring import CLASSIFIER as MODEL
from benchmarks.measuring import command, labelled, timed

CLIENTS, ROUNDS, OVERLOAD, OVERLOAD_SECONDS = 32, 5, 10, 15


@dataclass
class Clients:
    """Bare HTTP on connections that stay open: a client library would take much of the server's cores."""

    port: int
    right: dict[str, float]

    def __post_init__(self) -> None:
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(self, text: str) -> float | None:
        """The seconds to a right answer, or None for a 503. Anything else is a failure."""
        began, body = time.perf_counter(), json.dumps({"inputs": [text]}).encode()
        reader, writer = (
            self.idle.pop(0) if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        )
        writer.write(
            b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        said = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self.idle.append((reader, writer))
        if head.startswith(b"http/1.1 503") and b"retry-after" in head:
            return None
        assert abs(json.loads(said)["predictions"][0]["scores"]["POSITIVE"] - self.right[text]) < 1e-4
        return time.perf_counter() - began

    async def in_turn(self, texts: Iterator[str]) -> list[float]:
        async def client() -> list[float]:
            return [await self.ask(text) for text in texts]

        return self._end(
            [x for own in await asyncio.gather(*(client() for _ in range(CLIENTS))) for x in own]
        )

    async def at_rate(self, rate: float) -> list[float | None]:
        """Requests are sent on time, whether or not the earlier ones have been answered."""
        asked, began = [], time.perf_counter()
        for i, text in enumerate(islice(cycle(self.right), int(rate * OVERLOAD_SECONDS))):
            await asyncio.sleep(began + i / rate - time.perf_counter())
            asked.append(asyncio.create_task(self.ask(text)))
        return self._end(await asyncio.gather(*asked))

    def _end(self, found: list) -> list:
        while self.idle:
            self.idle.pop()[1].close()
        return found


def run(data: Path, scratch: Path) -> None:
    command("export", MODEL, "--out", scratch / "export")
    texts, model = labelled(data / "sst2_glue/dev.tsv")[0], zhima.load(scratch / "export")
    right = {text: x.scores["POSITIVE"] for text, x in zip(texts, model.predict(texts), strict=True)}
    line = [sys.executable, "-m", "zhima", "serve", scratch / "export", "--port=0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            clients = Clients(int(re.search(r":(\d+);", server.stderr.readline())[1]), right)
            rate = throughput(clients, model, texts)
            for _ in range(6):
                found = asyncio.run(clients.at_rate(OVERLOAD * rate))
                refused = found.count(None)
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
                print(
                    f"  {OVERLOAD}x the load for {OVERLOAD_SECONDS} s: {len(found) - refused:,} right "
                    f"answers and {refused:,} 503s; peak memory so far {int(peak) / 1024:.0f} MB",
                    flush=True,
                )
        finally:
            server.terminate()


def throughput(clients: Clients, model: zhima.Model, texts: list[str]) -> float:
    offline, served, waits = [], [], []
    for _ in range(ROUNDS):
        offline.append(len(texts) / timed(lambda: model.predict(texts))[0])
        seconds, found = timed(lambda: asyncio.run(clients.in_turn(iter(texts))))
        served.append(len(texts) / seconds)
        waits += found
    rate, (p50, p99) = statistics.median(served), np.percentile(waits, [50, 99]) * 1000
    print(
        f"  {CLIENTS} clients: {rate:.1f} rows/s, {rate / statistics.median(offline):.0%} of offline; "
        f"p50 {p50:.0f} ms, p99 {p99:.0f} ms",
        flush=True,
    )
    return rate
