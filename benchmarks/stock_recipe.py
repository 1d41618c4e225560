"""Time to 92.5% on Banking77 test, against the whole stock recipe (new head, 5e-5, batch 32, 3 epochs)."""

import statistics
from pathlib import Path

import numpy as np

from benchmarks.measuring import command, labelled, timed
from benchmarks.peers import in_batches, stock_trainer


def run(data: Path, scratch: Path) -> None:
    train, test, out = data / "banking77/train.csv", data / "banking77/test.csv", scratch / "ours"

    def ours() -> float:
        return command("train", train, "--out", out, "--epochs=0", "--overwrite")[0]

    # The peer takes so long that it runs once, between our runs. Only our time includes starting Python.
    runs = [ours(), ours()]
    trainer = stock_trainer(*labelled(train), scratch)
    theirs, _ = timed(trainer.train)
    seconds = statistics.median([*runs, ours()])

    texts, labels = labelled(test)
    said = in_batches(trainer.model.eval(), trainer.processing_class, texts, by_length=True).argmax(1)
    their_accuracy = np.mean(
        [trainer.model.config.id2label[i] == y for i, y in zip(said, labels, strict=True)]
    )
    accuracy = command("evaluate", out, test)[1]["accuracy"]
    print(f"  zhima train --epochs 0: {accuracy:.2%} after {seconds:.0f} s")
    print(f"  Trainer: {their_accuracy:.2%} after {theirs:.0f} s; zhima {theirs / seconds:.1f}x")
