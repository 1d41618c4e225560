"""A simulated user of `zhima label`, who answers from Banking77's labels through the page's routes."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

import zhima
from benchmarks.few_label_sets import read
from benchmarks.few_labels import accuracy
from benchmarks.measuring import timed

ANSWERS = 770
PAUSE = float(os.environ.get("PAUSE", "0.3"))  # seconds for each answer, which no person could keep up


@contextmanager
def labelling(inbox: Path, out: Path) -> Iterator[httpx.Client]:
    line = [sys.executable, "-m", "zhima", "label", inbox, "--out", out, "--no-browser"]
    environment = os.environ | {"ZHIMA_CACHE": str(out.with_name("cache"))}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address, _, token = process.stdout.readline().strip().partition("?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def report(title: str, seconds: list[float]) -> None:
    median, most = 1000 * np.percentile(seconds, [50, 95])
    print(f"  {title}: {median:.0f} ms, {most:.0f} at the 95th percentile, {1000 * max(seconds):.0f} at most")


def run(data: Path, scratch: Path) -> None:
    train, test = (read(data / f"banking77/{name}.csv") for name in ("train", "test"))
    truth = {row["text"].strip(): row["label"] for row in train}
    inbox, out = scratch / "inbox.csv", scratch / "labels.jsonl"
    with inbox.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["text"], *([text] for text in truth)])

    began, waits, lags, unlearned, all_read = time.perf_counter(), [], [], {}, None
    with labelling(inbox, out) as client:
        shown = client.get("/api/next").json()["next"]
        print(f"  The first of {len(truth):,} texts shows after {time.perf_counter() - began:.1f} s")
        for _ in range(ANSWERS):
            body = {"id": shown["id"], "label": truth[shown["text"].strip()]}
            seconds, reply = timed(lambda x=body: client.post("/api/answer", json=x).json())
            waits.append(seconds)
            shown, state, answered = reply["next"], reply["state"], time.perf_counter()
            if state["learned"] >= 0:  # the model is open
                unlearned[state["version"]] = answered
            while time.perf_counter() < answered + PAUSE:
                time.sleep(PAUSE / 3)
                state, now = client.get("/api/state").json(), time.perf_counter()
                lags += [now - unlearned.pop(x) for x in list(unlearned) if x <= state["learned"]]
            if not all_read and state["read"] == state["to_read"]:
                all_read = time.perf_counter() - began
    print(f"  All are read after {all_read:.0f} s")
    report("The next text shows in", waits)
    report("A label reaches the guesses in", lags)

    zhima.train([inbox, out], scratch / "model")
    point = state["curve"][-1]
    print(
        f"  After {ANSWERS} answers the page says {point['value']:.1%} ({point['low']:.1%} to "
        f"{point['high']:.1%}), and train's model scores {accuracy(scratch / 'model', test):.1f}%"
    )
