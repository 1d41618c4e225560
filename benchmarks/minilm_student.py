"""DistilBERT compressed into MiniLM on SST-2's training texts, and scored on dev."""

from pathlib import Path

from benchmarks.measuring import command, labelled
from benchmarks.predict import MODEL
from benchmarks.runtimes import export, ours, raced, report
from zhima.workflows.selection.views import MINILM


def run(data: Path, scratch: Path) -> None:
    flags = "--student", MINILM.model, "--epochs=3", "--out", scratch / "student"
    seconds, run = command("compress", MODEL, data / "sst2_glue/train.tsv", *flags)
    print(f"  Compressing: {seconds / 60:.1f} min, {run['steps']:,} steps", flush=True)
    export(scratch / "student", data, scratch)
    texts, labels = labelled(data / "sst2_glue/dev.tsv")
    models = {name: scratch / name for name in ("int8", "export", "student")} | {"teacher": MODEL}
    scores = raced(ours(texts, models), len(texts))
    report(scores, scores["teacher"], labels)
