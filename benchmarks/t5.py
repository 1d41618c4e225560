"""t5-small on half of the Multi30k test file, English to German, beside transformers and CTranslate2."""

import gzip
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import ctranslate2
import torch
import transformers as hf

import zhima
from benchmarks.measuring import race

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "
ROWS, LONGEST = int(os.environ.get("ROWS", "500")), 100


def by_transformers(model: Any, tokenizer: Any, texts: Sequence[str], beams: int) -> list[str]:
    order = sorted(range(len(texts)), key=[len(ids) for ids in tokenizer(texts).input_ids].__getitem__)
    written, size = {}, 64 if beams == 1 else 32
    for rows in (order[i : i + size] for i in range(0, len(order), size)):
        inputs = tokenizer([texts[i] for i in rows], padding=True, return_tensors="pt")
        ids = model.generate(**inputs, num_beams=beams, max_new_tokens=LONGEST)
        written |= zip(rows, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
    return [written[i].strip() for i in range(len(texts))]


def by_ctranslate2(translator: Any, tokenizer: Any, texts: Sequence[str], beams: int) -> list[str]:
    tokens = list(map(tokenizer.convert_ids_to_tokens, tokenizer(texts).input_ids))
    results = translator.translate_batch(
        tokens, beam_size=beams, max_batch_size=64, max_decoding_length=LONGEST
    )
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    return [text.strip() for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]


def by_zhima(model: zhima.Model, texts: Sequence[str], beams: int) -> list[str]:
    return [x.translation for x in model.predict(texts, beams=beams, max_new_tokens=LONGEST)]


def mostly_equal(ours: list[str], theirs: list[str]) -> None:
    """CTranslate2 ends its beam search by a rule of its own."""
    share = fmean(a == b for a, b in zip(ours, theirs, strict=True))
    print(f"  The same text: {share:.1%}")
    assert share > 0.9


def run(data: Path, scratch: Path) -> None:
    lines = gzip.decompress((data / "multi30k/test_2016_flickr.en.gz").read_bytes()).decode().splitlines()
    texts = [PREFIX + line for line in lines[:ROWS]]
    tokenizer, theirs = (
        hf.AutoTokenizer.from_pretrained(MODEL),
        hf.AutoModelForSeq2SeqLM.from_pretrained(MODEL),
    )
    ctranslate2.converters.TransformersConverter(MODEL).convert(converted := str(scratch / "converted"))
    translator = ctranslate2.Translator(
        converted, compute_type="float32", intra_threads=torch.get_num_threads()
    )
    ours = zhima.load(MODEL, device="cpu")
    for beams in (1, 4):
        contenders = {
            f"zhima, {beams} beams": partial(by_zhima, ours, texts, beams),
            "transformers, sorted batches": partial(by_transformers, theirs, tokenizer, texts, beams),
            "CTranslate2": partial(by_ctranslate2, translator, tokenizer, texts, beams),
        }
        race(contenders, len(texts), "sentences", mostly_equal, repeats=1)
