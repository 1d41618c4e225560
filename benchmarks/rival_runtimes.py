"""A published DistilBERT classifier in the dedicated runtimes, each in fp32 and in its best configuration."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import ctranslate2
import numpy as np
import onnxruntime
import openvino
import torch
import transformers as hf
from onnxruntime.transformers.optimizer import optimize_model
from scipy.special import softmax

from benchmarks.measuring import timed

Logits = Callable[[dict[str, np.ndarray]], np.ndarray]
INPUTS = ["input_ids", "attention_mask"]
BATCHES = 8, 32, 64


def fastest_forms(name: str, texts: Sequence[str], scratch: Path) -> dict[str, Callable[[], np.ndarray]]:
    """Class probabilities of `texts` by each runtime, in the form and batch size that win on a sample."""
    model = hf.AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
    tokenizer, graph, threads = (
        hf.AutoTokenizer.from_pretrained(name),
        scratch / "peer.onnx",
        torch.get_num_threads(),
    )
    to_onnx(model, tokenizer, graph)
    sample, best = sorted(texts, key=len)[len(texts) // 2 - 64 :][:128], {}
    for runtime, forms in {
        "ONNX Runtime": onnx_runtime(graph, model.config, threads),
        "OpenVINO": open_vino(graph, threads),
        "CTranslate2": c_translate(name, model, scratch / "ct2", threads),
    }.items():
        tried = {
            f"{runtime}{form}, batch {batch}": partial(by_length, logits, tokenizer, batch)
            for form, logits in forms.items()
            for batch in BATCHES
        }
        winner = min(tried, key=lambda x: min(timed(partial(tried[x], sample))[0] for _ in range(2)))
        best[winner] = partial(tried[winner], texts)
    return best


def by_length(
    logits: Logits, tokenizer: hf.PreTrainedTokenizerBase, batch: int, texts: Sequence[str]
) -> np.ndarray:
    ids = tokenizer(list(texts)).input_ids
    order, found = np.argsort([len(x) for x in ids]), []
    for rows in np.split(order, range(batch, len(ids), batch)):
        found.append(logits(dict(tokenizer.pad({"input_ids": [ids[i] for i in rows]}, return_tensors="np"))))
    return softmax(np.concatenate(found), 1)[np.argsort(order)]


def to_onnx(model: hf.PreTrainedModel, tokenizer: hf.PreTrainedTokenizerBase, path: Path) -> None:
    example = tokenizer(["a b c", "a"], padding=True, return_tensors="pt")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(example[x] for x in INPUTS),
            path,
            input_names=INPUTS,
            output_names=["logits"],
            dynamic_axes={x: {0: "batch", 1: "length"} for x in INPUTS} | {"logits": {0: "batch"}},
            dynamo=False,
        )


def onnx_runtime(graph: Path, config: hf.PretrainedConfig, threads: int) -> dict[str, Logits]:
    fused = graph.with_stem("fused")
    optimize_model(str(graph), "bert", config.n_heads, config.dim, opt_level=0).save_model_to_file(str(fused))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    def form(path: Path) -> Logits:
        session = onnxruntime.InferenceSession(path, options)
        return lambda feed: session.run(None, feed)[0]

    return {"": form(graph), " after its optimiser": form(fused)}


def open_vino(graph: Path, threads: int) -> dict[str, Logits]:
    how = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(graph, "CPU", how).create_infer_request()
    return {"": lambda feed: request.infer(feed)[0]}


def c_translate(name: str, model: hf.PreTrainedModel, folder: Path, threads: int) -> dict[str, Logits]:
    """It runs the encoder alone, so the head is applied here."""
    ctranslate2.converters.TransformersConverter(name).convert(str(folder), force=True)
    encoder = ctranslate2.Encoder(str(folder), compute_type="float32", intra_threads=threads)

    @torch.inference_mode()
    def logits(feed: dict[str, np.ndarray]) -> np.ndarray:
        rows = [ids[mask > 0].tolist() for ids, mask in zip(*map(feed.get, INPUTS), strict=True)]
        first = torch.tensor(np.asarray(encoder.forward_batch(rows).last_hidden_state)[:, 0])
        return model.classifier(model.pre_classifier(first).relu()).numpy()

    return {"": logits}
