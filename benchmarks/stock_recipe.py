"""`zhima train` with no flags on 9,000 short rows, and a tuned Trainer until it is as accurate."""

import os
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import transformers as hf

import zhima
from benchmarks.few_label_sets import Rows, read, snips
from benchmarks.measuring import timed
from benchmarks.peers import in_batches, stock_trainer
from zhima.nn.devices import choose_device, fast_at_bf16

ROWS, LONGEST = 9000, 3  # the Trainer is stopped once it has had this many times our seconds
TUNED = {"train_sampling_strategy": "group_by_length", "optim": "adamw_torch_fused", "learning_rate": 3e-4}


class UntilAsAccurate(hf.TrainerCallback):
    """Scores the test rows after each epoch, off the clock."""

    def __init__(self, trainer: hf.Trainer, test: Rows, accuracy: float, limit: float) -> None:
        self.trainer, self.test, self.wanted, self.limit = trainer, test, accuracy, limit
        self.seconds = self.best = 0.0

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.perf_counter()

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.seconds += time.perf_counter() - self.began
        model, texts = self.trainer.model.eval(), [row["text"] for row in self.test]
        said = in_batches(model, self.trainer.processing_class, texts, by_length=True).argmax(1)
        right = [model.config.id2label[i] == row["label"] for i, row in zip(said, self.test, strict=True)]
        self.best = max(self.best, float(np.mean(right)))
        control.should_training_stop = self.best >= self.wanted or self.seconds > self.limit


def compare(name: str, train: Rows, test: Rows, epochs: int, scratch: Path) -> None:
    train = random.Random(0).sample(train, ROWS)
    ours, model = timed(lambda: zhima.train(train, scratch / name, device="cpu"))
    results = model.predict([row["text"] for row in test])
    accuracy = float(np.mean([x.label == row["label"] for x, row in zip(results, test, strict=True)]))
    print(f"  {name}: zhima reaches {accuracy:.2%} in {ours:.0f} s", flush=True)
    schedule = {"num_train_epochs": epochs, "warmup_steps": 0.1, "bf16": fast_at_bf16(choose_device("cpu"))}
    trainer = stock_trainer(
        *([row[key] for row in train] for key in ("text", "label")), scratch, **TUNED, **schedule
    )
    trainer.add_callback(peer := UntilAsAccurate(trainer, test, accuracy, LONGEST * ours))
    trainer.train()
    ratio = f"{'' if peer.best >= accuracy else 'over '}{peer.seconds / ours:.2f}x"
    print(f"  The Trainer reaches {peer.best:.2%} in {peer.seconds:.0f} s; zhima {ratio}", flush=True)


def run(data: Path, scratch: Path) -> None:
    os.environ["ZHIMA_CACHE"] = str(scratch / "cache")
    compare("Banking77", *(read(data / f"banking77/{x}.csv") for x in ("train", "test")), 5, scratch)
    intents = (
        [{"text": " ".join(row["tokens"]), "label": row["intent"]} for row in snips(data / f"snips/{part}")]
        for part in ("train", "test")
    )
    compare("SNIPS", *intents, 2, scratch)
