"""A small builder of ONNX graphs, with the layers that transformers are made of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

from babelens.models.encoders.compiler.layers import Layer, factorise
from babelens.vectors import Array

Precision = Literal["int8", "int7", "float32"]
"""`int7` halves the weights' range, for x86 CPUs without VNNI, where 8-bit products saturate."""

Value = str
"""The name of a tensor in the graph."""

_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "FastGelu", "FusedMatMul", "Gelu", "MatMulIntegerToFloat"}
_GELU_FLOOR = 0.17


class Graph:
    """Takes one input, `x`. Weights go straight to disk, so that building takes little memory."""

    def __init__(self, folder: Path, precision: Precision, samples: Mapping[str, Array] = {}) -> None:
        self.folder = folder
        self.precision = precision
        self.samples = samples
        """For each of `normed`, its rows on sample input."""
        self.normed: dict[str, Value] = {}
        """The output of each layer norm that `normed_linear` could not smooth, by its name."""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. An input that is no `Value` becomes a constant."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add a node with that many outputs."""
        outputs = [f"v{len(self._nodes)}.{number}" for number in range(count)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def save(self, input_type: type, *outputs: Value) -> Path:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(input_type))
        graph = helper.make_graph(
            self._nodes,
            "babelens",
            [helper.make_tensor_value_info("x", element, ["rows", "columns"])],
            [helper.make_empty_tensor_value_info(output) for output in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        file = self.folder / "graph.onnx"
        file.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
        return file

    def norm(self, x: Value, layer: Layer, epsilon: float) -> Value:
        return self("LayerNormalization", x, *layer, epsilon=epsilon)

    def exact(self, x: Value, layer: Layer) -> Value:
        return self("Gemm", x, layer.weight.T, layer.bias)

    def linear(self, x: Value, layer: Layer, *, after_gelu: bool = False) -> Value:
        """One activation scale per token: a single scale for all would be set by a few huge tokens."""
        if self.precision == "float32":
            return self.exact(x, layer)
        if after_gelu:  # Hardly below zero, so nearly all of the 256 levels can go to the positive side.
            zero = np.uint8(16)
            scale = self("Max", self("Div", self("ReduceMax", x, [1]), 239.0), _GELU_FLOOR / 16)
        else:
            zero = np.uint8(128)
            scale = self("Max", self("Div", self("ReduceMax", self("Abs", x), [1]), 127.0), 1e-12)
        zeros = self("Expand", zero, self("Shape", x, end=1))
        levels = self("QuantizeLinear", x, self("Reshape", scale, [-1]), zeros, axis=0)
        weight, weight_scale = self._quantise(layer.weight)
        product = self("MatMulIntegerToFloat", levels, weight, 1.0, weight_scale, zero)
        return self("Add", self("Mul", product, scale), layer.bias)

    def byte_linear(self, x: Value, layer: Layer, channels: int) -> Value:
        """For rows of pixels, which are bytes already, with `channels` to a pixel.

        Plain rounding of these weights would do half as much harm as that of all the others. Here each one's
        error is carried to the next pixel's, which is mostly of the same colour, so that the two cancel.
        """
        if self.precision == "float32":
            return self.exact(self("Cast", x, to=onnx.TensorProto.FLOAT), layer)
        scale = np.abs(layer.weight).max(1) / (self._top_level - 1) + 1e-12
        sums = (layer.weight / scale[:, None]).reshape(len(scale), -1, channels).cumsum(1)
        weight = np.diff(sums.round(), axis=1, prepend=0).reshape(layer.weight.shape).astype(np.int8)
        return self("MatMulIntegerToFloat", x, weight.T, 1.0, scale, "", "", layer.bias)

    def normed_linear(
        self, name: str, x: Value, norm: Layer, layer: Layer, epsilon: float, rank: int | None = None
    ) -> Value:
        """The layer norm of that name, and a linear layer behind it.

        Where there are samples, the channels are centred and evened out (SmoothQuant), at no cost at run
        time. That makes one activation scale enough, which is faster than one per token. With a `rank`, the
        layer is then approximated by two thin ones.
        """
        samples = self.samples.get(name)
        if samples is None:
            self.normed[name] = self.norm(x, norm, epsilon)
            return self.linear(self.normed[name], layer)
        first, *others = factorise(layer, samples, rank) if rank else [layer]
        low, high = samples.min(0), samples.max(0)
        middle = (low + high) / 2
        spread = np.sqrt(((high - low) / 2 + 1e-5) / (np.sqrt(np.square(first.weight).mean(0)) + 1e-6))
        x = self.norm(x, Layer(norm.weight / spread, (norm.bias - middle) / spread), epsilon)
        for weight, bias in [Layer(first.weight * spread, first.bias + first.weight @ middle), *others]:
            x = self("DynamicQuantizeMatMul", x, *self._quantise(weight), "", bias)
        return x

    def split(self, x: Value, count: int) -> list[Value]:
        """Its columns, in equal parts."""
        return self.several(count, "Split", x, axis=1, num_outputs=count)

    def attention(
        self, queries: Value, keys: Value, values: Value, heads: int, width: int, bias: Value | None = None
    ) -> tuple[Value, Value]:
        """A row for each query, and the weights that mixed it."""
        # Tokens stay the first axis. `transBatch` steps through the heads in place, with no copy.
        queries, keys, values = (self("Reshape", x, [0, heads, -1]) for x in (queries, keys, values))
        scale = (width // heads) ** -0.5
        scores = self("FusedMatMul", queries, keys, transBatchA=1, transBatchB=1, transB=1, alpha=scale)
        weights = self("Softmax", self("Add", scores, bias) if bias else scores)
        mixed = self("Transpose", self("FusedMatMul", weights, values, transBatchB=1), perm=[1, 0, 2])
        return self("Reshape", mixed, [-1, width]), weights

    @property
    def _top_level(self) -> int:
        return 127 if self.precision == "int8" else 63

    def _quantise(self, weight: Array) -> tuple[Array, Array]:
        scale = np.abs(weight).max(1) / self._top_level + 1e-12
        return np.round(weight / scale[:, None]).astype(np.int8).T, scale

    def constant(self, value: Any) -> Value:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        tensor = numpy_helper.from_array(array, f"c{len(self._constants)}")
        if array.nbytes > 65536:
            with (self.folder / "weights").open("ab") as weights:
                weights.write(bytes(-weights.tell() % 65536))  # Aligned, so that the runtime can map it.
                onnx.external_data_helper.set_external_data(tensor, "weights", weights.tell(), array.nbytes)
                weights.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            tensor = onnx.TensorProto.FromString(tensor.SerializeToString())  # Only a copy frees the bytes.
        self._constants.append(tensor)
        return tensor.name
