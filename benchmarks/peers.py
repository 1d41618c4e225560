"""transformers, run as its users run it."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf

import zhima
from zhima.workflows.selection.views import MINILM


def our_scores(model: zhima.Model, texts: Sequence[str]) -> np.ndarray:
    return np.array([[result.scores[label] for label in model.labels] for result in model.predict(texts)])


def same_scores(ours: np.ndarray, theirs: np.ndarray) -> None:
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


@torch.inference_mode()
def in_batches(model: Any, tokenizer: Any, texts: Sequence[str], by_length: bool) -> np.ndarray:
    """Class probabilities, from batches of 32."""
    lengths = [len(ids) for ids in tokenizer(texts).input_ids]
    order = np.argsort(lengths) if by_length else np.arange(len(texts))
    scores = np.empty((len(texts), model.config.num_labels))
    for rows in np.split(order, range(32, len(texts), 32)):
        inputs = tokenizer([texts[i] for i in rows], padding=True, return_tensors="pt")
        scores[rows] = model(**inputs).logits.softmax(-1)
    return scores


class StepTimes(hf.TrainerCallback):
    def __init__(self) -> None:
        self.times: dict[int, float] = {}

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.times[state.global_step] = time.perf_counter()


def stock_trainer(
    texts: Sequence[str], labels: Sequence[str], scratch: Path, name: str = MINILM.model, **arguments: Any
) -> hf.Trainer:
    """A new head on a model, with `Trainer`'s defaults but for a batch of 32."""
    hf.set_seed(0)
    names = sorted(set(labels))
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForSequenceClassification.from_pretrained(name, id2label=dict(enumerate(names)))
    rows = [
        {**tokenizer(text), "label": names.index(label)} for text, label in zip(texts, labels, strict=True)
    ]
    quiet = {"disable_tqdm": True, "report_to": [], "save_strategy": "no"}
    settings = hf.TrainingArguments(
        str(scratch), per_device_train_batch_size=32, use_cpu=True, **quiet, **arguments
    )
    trainer = hf.Trainer(model, settings, train_dataset=rows, processing_class=tokenizer)
    trainer.remove_callback(hf.PrinterCallback)
    return trainer
