"""Time and peak memory of `zhima predict` on one document, with MiniLM, as it grows tenfold (Linux)."""

import json
import logging
from pathlib import Path

import zhima
from benchmarks.measuring import peak_megabytes, timed
from benchmarks.pretraining import wikitext
from zhima.workflows.selection.views import MINILM


def run(data: Path, scratch: Path) -> None:
    logging.getLogger("zhima").setLevel(logging.ERROR)
    words = wikitext(data)[0].read_text(encoding="utf-8").split()
    files = {"tag": data / "wnut17/emerging.dev.conll", "qa": data / "xquad/xquad.en.json"}
    for task, file in files.items():
        zhima.train(file, scratch / task, model=MINILM.model, epochs=0, held_out=0.01, device="cpu")
        for count in (10, 10_000, 100_000):
            text = " ".join(words[:count])
            row = (
                {"text": text} if task == "tag" else {"question": "Where do lobsters live?", "context": text}
            )
            (scratch / "one.jsonl").write_text(json.dumps(row), encoding="utf-8")
            arguments = "predict", scratch / task, scratch / "one.jsonl", "--out", scratch / "out.jsonl"
            seconds, peak = timed(lambda: peak_megabytes(*arguments, "--overwrite", "--device=cpu"))  # noqa: B023
            print(f"  {task}, {count:,} words: {seconds:.1f} s, {peak:.0f} MB", flush=True)
