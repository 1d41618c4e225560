"""A published model in transformers and in the dedicated runtimes, each at its best."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path

import nncf
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
import transformers as hf
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from benchmarks.measuring import timed

Feed = dict[str, np.ndarray]
Runtime = Callable[[list[Feed]], list[np.ndarray]]
Work = Callable[[Sequence[str]], np.ndarray]
INPUTS = ["input_ids", "attention_mask"]
BATCHES, SAMPLE = (16, 32), 64


class Outputs(torch.nn.Module):
    """A classifier's probabilities, or else the mean of the states."""

    def __init__(self, model: hf.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        output = self.model(input_ids, attention_mask)
        if "logits" in output:
            return output.logits.float().softmax(-1)
        return (output.last_hidden_state * attention_mask[..., None]).sum(1) / attention_mask.sum(
            1, keepdim=True
        )


class Rivals:
    """Each runtime's files are written when first needed. OpenVINO's int8 takes its scales from `typical`."""

    def __init__(self, name: str, classifies: bool, typical: Sequence[str], scratch: Path) -> None:
        kind = hf.AutoModelForSequenceClassification if classifies else hf.AutoModel
        self.model, self.tokenizer = kind.from_pretrained(name), hf.AutoTokenizer.from_pretrained(name)
        self.typical, self.scratch, self.threads = typical, scratch, torch.get_num_threads()

    @cached_property
    def graph(self) -> Path:
        model = deepcopy(self.model)
        model.set_attn_implementation("eager")
        example = self.tokenizer(["a b c", "a"], padding=True, return_tensors="pt")
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                Outputs(model).eval(),
                tuple(example[x] for x in INPUTS),
                path := self.scratch / "peer.onnx",
                input_names=INPUTS,
                output_names=["outputs"],
                dynamic_axes={x: {0: "batch", 1: "length"} for x in INPUTS} | {"outputs": {0: "batch"}},
                dynamo=False,
            )
        return path

    @cached_property
    def fused(self) -> Path:
        shape = self.model.config.num_attention_heads, self.model.config.hidden_size
        optimized = optimize_model(str(self.graph), "bert", *shape, opt_level=0)
        optimized.save_model_to_file(str(path := self.scratch / "fused.onnx"))
        return path

    @cached_property
    def onnx_int8(self) -> Path:
        floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(
            self.fused, path := self.scratch / "int8.onnx", per_channel=True, extra_options=floats
        )
        return path

    @cached_property
    def openvino_int8(self) -> Path:
        rows = nncf.Dataset([self.padded([ids]) for ids in self.tokenizer(list(self.typical)).input_ids])
        int8 = nncf.quantize(
            openvino.Core().read_model(self.graph), rows, model_type=nncf.ModelType.TRANSFORMER
        )
        openvino.save_model(int8, path := self.scratch / "int8.xml", compress_to_fp16=False)
        return path

    def forms(self, runtime: str, precision: str, streams: set[int]) -> Iterator[Runtime]:
        if runtime == "transformers":
            yield in_transformers(self.model, torch.bfloat16 if precision == "bf16" else torch.float32)
            return
        for count in streams:
            if runtime == "OpenVINO":
                path = self.openvino_int8 if precision == "int8" else self.graph
                yield in_openvino(path, count, self.threads // count, exact=precision == "fp32")
            else:
                for path in [self.onnx_int8] if precision == "int8" else [self.graph, self.fused]:
                    yield in_onnx_runtime(path, count, self.threads // count)

    def fastest(
        self, runtime: str, precision: str, texts: Sequence[str], one_at_a_time: bool = False
    ) -> Work:
        """The runtime in the form, and with the batch size, that win on a sample."""
        sample = sorted(texts, key=len)[len(texts) // 2 - SAMPLE // 2 :][: 8 if one_at_a_time else SAMPLE]
        forms = self.forms(runtime, precision, {1} if one_at_a_time else {1, self.threads})
        sizes = (1,) if one_at_a_time else BATCHES
        works = [partial(self.by_length, form, size) for form in forms for size in sizes]
        return min(works, key=lambda work: min(timed(partial(work, sample))[0] for _ in range(2)))

    def by_length(self, runtime: Runtime, batch: int, texts: Sequence[str]) -> np.ndarray:
        ids = self.tokenizer(list(texts)).input_ids
        order = np.argsort([len(x) for x in ids])
        batches = np.split(order, range(batch, len(ids), batch))
        found = runtime([self.padded([ids[i] for i in rows]) for rows in batches])
        return np.concatenate(found)[np.argsort(order)]

    def padded(self, ids: list[list[int]]) -> Feed:
        real = np.arange(max(map(len, ids))) < np.array([[len(x)] for x in ids])
        padded = np.full(real.shape, self.tokenizer.pad_token_id)
        padded[real] = np.concatenate(ids)
        return {"input_ids": padded, "attention_mask": real.astype(np.int64)}


def in_transformers(model: hf.PreTrainedModel, dtype: torch.dtype) -> Runtime:
    outputs = Outputs(deepcopy(model).to(dtype))

    @torch.inference_mode()
    def run(feeds: list[Feed]) -> list[np.ndarray]:
        return [outputs(*(torch.from_numpy(feed[x]) for x in INPUTS)).float().numpy() for feed in feeds]

    return run


def in_onnx_runtime(graph: Path, streams: int, threads: int) -> Runtime:
    """It runs `streams` batches at once, each on `threads` threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options)
    each = ThreadPoolExecutor(streams).map if streams > 1 else map
    return lambda feeds: list(each(lambda feed: session.run(None, feed)[0], feeds))


def in_openvino(graph: Path, streams: int, threads: int, exact: bool) -> Runtime:
    """Unless told to be `exact`, it uses bf16 wherever the CPU has it."""
    how = {"INFERENCE_NUM_THREADS": streams * threads, "NUM_STREAMS": streams}
    compiled = openvino.Core().compile_model(
        graph, "CPU", how | ({"INFERENCE_PRECISION_HINT": "f32"} if exact else {})
    )
    if streams == 1:
        request = compiled.create_infer_request()
        return lambda feeds: [request.infer(feed)[0] for feed in feeds]
    queue = openvino.AsyncInferQueue(compiled, streams)

    def run(feeds: list[Feed]) -> list[np.ndarray]:
        found = {}
        queue.set_callback(lambda request, i: found.update({i: request.get_output_tensor().data.copy()}))
        for i, feed in enumerate(feeds):
            queue.start_async(feed, i)
        queue.wait_all()
        return [found[i] for i in range(len(feeds))]

    return run
