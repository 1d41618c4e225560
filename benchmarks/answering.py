"""A published reader on XQuAD's English, where transformers' logits give EM 70.0 and F1 81.5."""

from pathlib import Path

from benchmarks.measuring import command
from benchmarks.tasks import scores

MODEL = "distilbert/distilbert-base-cased-distilled-squad"


def run(data: Path, scratch: Path) -> None:
    print(f"  {MODEL}: {scores(command('evaluate', MODEL, data / 'xquad/xquad.en.json')[1])}")
