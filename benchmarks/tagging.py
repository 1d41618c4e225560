"""dslim/bert-base-NER on the raw sentences of WNUT 2017 test, fp32."""

from functools import partial
from pathlib import Path

import numpy as np
import transformers as hf

import zhima
from benchmarks.measuring import labelled, race

MODEL = "dslim/bert-base-NER"


def run(data: Path, scratch: Path) -> None:
    texts, _ = labelled(data / "wnut17/emerging.test.annotated")
    model, pipeline = zhima.load(MODEL, device="cpu"), hf.pipeline("ner", MODEL, device="cpu")

    def ours() -> list[set[tuple[int, str]]]:
        """Each entity's characters, with its label."""
        return [
            {(i, x.label) for x in r.entities for i in range(x.start, x.end)} for r in model.predict(texts)
        ]

    def piped(batch_size: int | None) -> list[list[dict]]:
        if batch_size is None:
            return pipeline(texts)
        order = np.argsort([len(ids) for ids in pipeline.tokenizer(texts).input_ids])
        found = dict(zip(order, pipeline([texts[i] for i in order], batch_size=batch_size), strict=True))
        return [found[i] for i in range(len(texts))]

    def agree(ours: list[set[tuple[int, str]]], theirs: list[list[dict]]) -> None:
        for text, own, tokens in zip(texts, ours, theirs, strict=True):
            offsets = pipeline.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
            pieces = zip(offsets.tokens(), offsets.offset_mapping, strict=True)
            starts = {start for piece, (start, _) in pieces if not piece.startswith("##")}
            expected = {(x["start"], x["entity"][2:]) for x in tokens if x["start"] in starts}
            assert {x for x in own if x[0] in starts} == expected, text

    contenders = {
        "zhima": ours,
        "pipeline at its defaults": partial(piped, None),
        "pipeline, length-sorted batches of 32": partial(piped, 32),
    }
    race(contenders, len(texts), "sentences", agree)
