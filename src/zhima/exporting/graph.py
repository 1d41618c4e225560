"""Writing an ONNX graph as expressions: `x @ w + b` adds two nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from zhima import __version__

_OPSET, _IR_VERSION = 20, 9
_PAGE = 1 << 16  # a runtime maps a tensor into memory if it starts at a multiple of this
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. Its operators add nodes."""

    graph: Graph
    name: str

    def __add__(self, other: object) -> Value:
        return self.graph.Add(self, other)

    def __sub__(self, other: object) -> Value:
        return self.graph.Sub(self, other)

    def __mul__(self, other: object) -> Value:
        return self.graph.Mul(self, other)

    def __truediv__(self, other: object) -> Value:
        return self.graph.Div(self, other)

    def __matmul__(self, other: object) -> Value:
        return self.graph.MatMul(self, other)

    def __getitem__(self, rows: object) -> Value:
        return self.graph.Gather(self, rows)

    def reshape(self, *shape: int) -> Value:
        """Reshape, where a size of 0 keeps that axis as it is."""
        return self.graph.Reshape(self, shape)

    def unsqueeze(self, *axes: int) -> Value:
        return self.graph.Unsqueeze(self, axes)

    def permute(self, *axes: int) -> Value:
        return self.graph.Transpose(self, perm=axes)

    def to(self, kind: int) -> Value:
        return self.graph.Cast(self, to=kind)


class Graph:
    """An ONNX graph under construction.

    Each operator is a method. Its inputs are values or constants, and its keywords are attributes.
    """

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._numbers, self._used = count(), set[str]()
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self._node, operator)

    def _node(self, operator: str, *inputs: object, **attributes: Any) -> Value:
        names = [(x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        name = f"{operator}_{next(self._numbers)}"
        self._used.update(names)
        self._nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return Value(self, name)

    def each(self, body: Callable[..., Value], *inputs: Value, axis: int) -> Value:
        """Apply `body` to the inputs' slices along an axis, one at a time, and stack the results on it."""
        outer, self._nodes = self._nodes, []
        slices = [Value(self, f"slice_{next(self._numbers)}") for _ in inputs]
        *body_inputs, body_output = (
            helper.make_tensor_value_info(x.name, FLOAT, None) for x in (*slices, body(*slices))
        )
        inner, self._nodes = helper.make_graph(self._nodes, "each", body_inputs, [body_output]), outer
        axes = {"scan_input_axes": [axis] * len(inputs), "scan_output_axes": [axis]}
        return self.Scan(*inputs, body=inner, num_scan_inputs=len(inputs), **axes)

    def constant(self, value: Any) -> Value:
        array, name = np.asarray(value), f"constant_{len(self._constants)}"
        self._constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return Value(self, name)

    def input(self, name: str) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, INT64, ["batch", "length"]))
        return Value(self, name)

    def output(self, name: str, value: Value, shape: Sequence[str | int]) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name], name))
        self._outputs.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def save(self, path: Path, metadata: Mapping[str, str]) -> None:
        """Write the graph to `path`.

        Large tensors go beside the graph, where only the pages that are read take up memory.
        """
        tensors, used = [], self._used
        with path.with_name(f"{path.name}.data").open("wb") as file:
            for name, x in self._constants.items():
                if name in used and x.nbytes < _PAGE:
                    tensors.append(numpy_helper.from_array(x, name))
                elif name in used:
                    file.write(bytes(-file.tell() % _PAGE))
                    tensors.append(_external(name, x, f"{path.name}.data", file.tell()))
                    file.write(np.ascontiguousarray(x).data)
        model = helper.make_model(
            helper.make_graph(self._nodes, "zhima", self._inputs, self._outputs, tensors),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="zhima",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        path.write_bytes(model.SerializeToString())


def _external(name: str, x: NDArray[Any], file: str, offset: int) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=x.shape, data_type=helper.np_dtype_to_tensor_dtype(x.dtype))
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": file, "offset": offset, "length": x.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
