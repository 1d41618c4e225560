"""DistilBERT on SST-2 dev, fp32."""

from pathlib import Path

import numpy as np
import transformers as hf

import zhima
from benchmarks.measuring import labelled, race, report_share
from benchmarks.peers import in_batches, our_scores, same_scores

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run(data: Path, scratch: Path) -> None:
    texts, _ = labelled(data / "sst2_glue/dev.tsv")
    model, pipeline = zhima.load(MODEL, device="cpu"), hf.pipeline("text-classification", MODEL, device="cpu")

    def piped() -> np.ndarray:
        positive = np.array(
            [r["score"] if r["label"] == "POSITIVE" else 1 - r["score"] for r in pipeline(texts)]
        )
        return np.stack([1 - positive, positive], 1)

    contenders = {
        "zhima": lambda: our_scores(model, texts),
        "pipeline at its defaults": piped,
        "length-sorted batches of 32": lambda: in_batches(pipeline.model, pipeline.tokenizer, texts, True),
    }
    seconds = race(contenders, len(texts), "rows", same_scores)
    tokens, config = sum(map(len, pipeline.tokenizer(texts).input_ids)), pipeline.model.config
    skipped = (tokens - len(texts)) * 2 * config.dim * (config.dim + config.hidden_dim)  # in the last block
    report_share(2 * (tokens * model.backbone.cost - skipped), seconds)
