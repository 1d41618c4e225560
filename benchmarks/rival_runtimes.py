"""A published DistilBERT classifier in the dedicated runtimes, in fp32 and int8, each at its best."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import ctranslate2
import nncf
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
import transformers as hf
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from scipy.special import softmax

from benchmarks.measuring import timed

Feed = dict[str, np.ndarray]
Logits = Callable[[list[Feed]], list[np.ndarray]]
Scores = Callable[[], np.ndarray]
INPUTS = ["input_ids", "attention_mask"]
BATCHES, SAMPLE = (8, 16, 32), 64


def convert(name: str, typical: Sequence[str], scratch: Path) -> None:
    """Write each runtime's files. OpenVINO's int8 takes its scales from `typical` texts."""
    model = hf.AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
    tokenizer, graph, fused = (
        hf.AutoTokenizer.from_pretrained(name),
        scratch / "peer.onnx",
        scratch / "fused.onnx",
    )
    to_onnx(model, tokenizer, graph)
    optimize_model(
        str(graph), "bert", model.config.n_heads, model.config.dim, opt_level=0
    ).save_model_to_file(str(fused))
    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(fused, scratch / "int8.onnx", per_channel=True, extra_options=floats)
    rows = nncf.Dataset([padded(tokenizer, [ids]) for ids in tokenizer(list(typical)).input_ids])
    int8 = nncf.quantize(openvino.Core().read_model(graph), rows, model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(int8, scratch / "int8.xml", compress_to_fp16=False)
    ctranslate2.converters.TransformersConverter(name).convert(str(scratch / "ct2"), force=True)


def fastest_forms(name: str, texts: Sequence[str], scratch: Path, int8: bool) -> dict[str, Scores]:
    """Class probabilities of `texts` by each runtime, in the form and batch size that win on a sample."""
    tokenizer, threads = hf.AutoTokenizer.from_pretrained(name), torch.get_num_threads()
    graphs = ["int8.onnx"] if int8 else ["peer.onnx", "fused.onnx"]
    runtimes = {
        "ONNX Runtime": [(onnx_runtime, scratch / graph) for graph in graphs],
        "OpenVINO": [(open_vino, scratch / ("int8.xml" if int8 else "peer.onnx"))],
    } | ({} if int8 else {"CTranslate2": [(partial(c_translate, name), scratch / "ct2")]})
    sample = sorted(texts, key=len)[len(texts) // 2 - SAMPLE // 2 :][:SAMPLE]

    def places(some: Sequence[str], batch: int) -> int:
        lengths = sorted(map(len, tokenizer(list(some)).input_ids))
        return sum(len(x) * x[-1] for x in np.split(lengths, range(batch, len(some), batch)))

    def tried(runtime: str) -> Iterator[tuple[float, str, Scores]]:
        """The seconds are of all the texts, with the padding that they would have."""
        for (start, path), streams in product(runtimes[runtime], {1, threads}):
            logits = start(path, streams, threads // streams)
            for batch in BATCHES:
                run = partial(by_length, logits, tokenizer, batch)
                least = min(timed(partial(run, sample))[0] for _ in range(2))
                form = f"{runtime}, {path.name}, {streams} × {batch} rows"
                yield least * places(texts, batch) / places(sample, batch), form, partial(run, texts)

    return dict(min(tried(runtime))[1:] for runtime in runtimes)


def by_length(
    logits: Logits, tokenizer: hf.PreTrainedTokenizerBase, batch: int, texts: Sequence[str]
) -> np.ndarray:
    ids = tokenizer(list(texts)).input_ids
    order = np.argsort([len(x) for x in ids])
    batches = np.split(order, range(batch, len(ids), batch))
    found = logits([padded(tokenizer, [ids[i] for i in rows]) for rows in batches])
    return softmax(np.concatenate(found), 1)[np.argsort(order)]


def padded(tokenizer: hf.PreTrainedTokenizerBase, ids: list[list[int]]) -> Feed:
    return dict(tokenizer.pad({"input_ids": ids}, return_tensors="np"))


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


def onnx_runtime(graph: Path, streams: int, threads: int) -> Logits:
    """It runs `streams` batches at once, each on `threads` threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, pool = onnxruntime.InferenceSession(graph, options), ThreadPoolExecutor(streams)
    return lambda feeds: list(pool.map(lambda feed: session.run(None, feed)[0], feeds))


def open_vino(graph: Path, streams: int, threads: int) -> Logits:
    how = {
        "INFERENCE_NUM_THREADS": streams * threads,
        "NUM_STREAMS": streams,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(graph, "CPU", how), streams)

    def logits(feeds: list[Feed]) -> list[np.ndarray]:
        found = {}
        queue.set_callback(lambda request, i: found.update({i: request.get_output_tensor().data.copy()}))
        for i, feed in enumerate(feeds):
            queue.start_async(feed, i)
        queue.wait_all()
        return [found[i] for i in range(len(feeds))]

    return logits


def c_translate(name: str, folder: Path, streams: int, threads: int) -> Logits:
    """It runs the encoder alone, so the head is applied here."""
    model, pool = hf.AutoModelForSequenceClassification.from_pretrained(name), ThreadPoolExecutor(streams)
    encoder = ctranslate2.Encoder(
        str(folder), compute_type="float32", inter_threads=streams, intra_threads=threads
    )

    def first_states(feed: Feed) -> np.ndarray:
        rows = [ids[:n].tolist() for ids, n in zip(feed[INPUTS[0]], feed[INPUTS[1]].sum(1), strict=True)]
        return np.array(encoder.forward_batch(rows).last_hidden_state)[:, 0]

    @torch.inference_mode()
    def logits(feeds: list[Feed]) -> list[np.ndarray]:
        first = torch.tensor(np.concatenate(list(pool.map(first_states, feeds))))
        return [model.classifier(model.pre_classifier(first).relu()).numpy()]

    return logits
