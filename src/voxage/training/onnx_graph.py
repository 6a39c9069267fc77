"""A small builder of ONNX graphs, with the int8 layers that both networks use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from voxage.core.arrays import Floats
from voxage.features.onnx_session import LENGTHS

_OPSET, _IR_VERSION = 17, 9
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "Gelu", "QGemm"}
# Seven bits, because processors without VNNI add pairs of products in 16 bits, and would saturate.
LARGEST_INT8_WEIGHT = 63

Value = str | float | int | Sequence[int] | np.ndarray[Any, Any]


class Quantised(NamedTuple):
    """Rows of uint8, which stand for (value - zero) * scale."""

    rows: str
    scale: float
    zero: np.uint8


class Graph:
    """Values are named by strings; anything else that is passed as one becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._states: list[tuple[str, str, list[int]]] = []  # input, output and shape
        self._takes_batches = False

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"v{len(self._nodes)}"
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else None
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def external(self, name: str, shape: Sequence[int]) -> str:
        """A float32 weight that is left out of the file, for the run time to fill in by name."""
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        self._constants.append(tensor)
        return name

    def lengths(self) -> str:
        """An input that says how long each piece of a batch is, without its padding."""
        self._takes_batches = True
        return LENGTHS

    def int8_linear(self, rows: str, weights: Value, scales: Value, bias: Value = "") -> str:
        """rows @ (weights * scales) + bias, with the rows quantised as they arrive."""
        return self("DynamicQuantizeMatMul", rows, weights, scales, "", bias)

    def quantise(self, rows: str, low: float, high: float) -> Quantised:
        """On a fixed scale, so that a row's result does not depend on the rows beside it."""
        scale = (high - low) / 255
        zero = np.uint8(round(-low / scale))
        return Quantised(self("QuantizeLinear", rows, scale, np.asarray(zero)), scale, zero)

    def quantised_linear(self, rows: Quantised, weights: Floats, bias: Floats, *out: Value) -> str:
        """A layer with weights of shape (n_out, n_in), stored as int8.

        It gives floats, or uint8 if `out` is their scale and their zero.
        """
        # The floor keeps the bias of a dead unit within 32 bits.
        scales = np.maximum(np.abs(weights).max(axis=1), 1e-4) / LARGEST_INT8_WEIGHT
        integers = np.rint(weights.T / scales).astype(np.int8)
        offsets = np.rint(bias / scales / rows.scale).astype(np.int32)
        left = rows.rows, rows.scale, np.asarray(rows.zero)
        return self("QGemm", *left, integers, scales, np.zeros(len(scales), np.int8), offsets, *out)

    def quantised_relu(
        self, rows: Quantised, weights: Floats, bias: Floats, high: float
    ) -> Quantised:
        """A layer and its ReLU, which is only the clipping of its output at a zero of 0."""
        scale, zero = high / 255, np.uint8(0)
        output = self.quantised_linear(rows, weights, bias, scale, np.asarray(zero))
        return Quantised(output, scale, zero)

    def after_past(self, rows: str, shape: list[int], n_revised: int) -> str:
        """The rows, after those of `shape` that came before them: zeros, or a stream's state.

        The graph also gives the state for a next run, which begins `n_revised` rows before the end.
        """
        past = self._constant(np.zeros(shape, np.float32))
        joined = self("Concat", past, rows, axis=0)
        following = self("Slice", joined, [-n_revised - shape[0]], [-n_revised], [0])
        self._states.append((past, following, shape))
        return joined

    def patches(self, rows: str, kernel: int, stride: int, width: int, axis: int = 0) -> str:
        """Each output step's `kernel` input rows side by side: a convolution is then a product."""
        n_rows = self("Squeeze", self("Shape", rows, start=axis, end=axis + 1))
        starts = self("Range", 0, self("Sub", n_rows, kernel - 1), stride)
        indices = self("Add", self("Unsqueeze", starts, [1]), list(range(kernel)))
        shape = [0] * axis + [-1, kernel * width]
        return self("Reshape", self("Gather", rows, indices, axis=axis), shape)

    def serialise(
        self,
        inputs: dict[str, list[int | str]],
        output: str,
        width: int | str,
        height: int | str = "n_frames",
    ) -> bytes:
        """The model, whose first output is `frames`, of shape (height, width)."""
        inputs = inputs | {past: [*shape] for past, _, shape in self._states}
        outputs = {"frames": [height, width]}
        outputs |= {
            following: [f"n_{following}", *shape[1:]] for _, following, shape in self._states
        }
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], ["frames"])],
            "encoder",
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()],
            self._constants,
        )
        if self._takes_batches:
            graph.input.append(
                helper.make_tensor_value_info(LENGTHS, TensorProto.INT64, ["n_pieces"])
            )
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, value: Value) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)
