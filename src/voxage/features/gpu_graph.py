"""Rewrite an encoder's graph for a GPU: in float32, and for batches."""

from collections.abc import Callable
from functools import partial
from typing import Any

from voxage.core.errors import UsageError

try:
    from onnx import ModelProto, NodeProto, TensorProto, helper
except ImportError:
    raise UsageError('running on a GPU needs its extra. In a clone: pip install ".[gpu]"') from None

_AddNode = Callable[..., str]


class _Rewriter:
    """Collects the nodes that take the place of a graph's own."""

    def __init__(self, graph: bytes, prefix: str) -> None:
        self.model, self._prefix = ModelProto.FromString(graph), prefix
        self.nodes: list[NodeProto] = []

    def add(self, operator: str, *inputs: str | list[int], output: str = "", **named: Any) -> str:
        names = [x if isinstance(x, str) else self.add("Constant", value_ints=x) for x in inputs]
        output = output or f"{self._prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **named))
        return output

    def serialise(self) -> bytes:
        rewritten = ModelProto()
        rewritten.CopyFrom(self.model)
        rewritten.graph.ClearField("node")
        rewritten.graph.node.extend(self.nodes)
        return bytes(rewritten.SerializeToString())


def in_float(graph: bytes) -> bytes:
    """ONNX Runtime has int8 products only for the CPU. The weights keep their rounding."""
    rewriter = _Rewriter(graph, "in_float")
    for node in rewriter.model.graph.node:
        if node.op_type in _REWRITES and not node.attribute:
            product = _REWRITES[node.op_type](rewriter.add, *node.input)
            rewriter.add("Identity", product, output=node.output[0])
        else:
            rewriter.nodes.append(node)
    return rewriter.serialise()


def in_batches(graph: bytes, lengths: str) -> bytes:
    """Add the input `lengths` to a graph whose state is past rows. It would only slow a CPU.

    Such a graph mixes rows only after it has joined them to their past. So the padding is zeroed
    there, and each piece is then among the zeros that it would be among alone.
    """
    rewriter = _Rewriter(graph, "in_batches")
    add, old = rewriter.add, rewriter.model.graph
    states = {x.name for x in old.input} & {x.name for x in old.initializer}
    joins = [node for node in old.node if states.intersection(node.input)]
    if not joins or not all(x.op_type == "Concat" and x.input[0] in states for x in joins):
        return graph
    old.input.append(helper.make_tensor_value_info(lengths, TensorProto.INT64, ["n_pieces"]))
    n_rows = add("Shape", old.input[0].name, end=1)
    n_each = add("Squeeze", add("Div", n_rows, add("Shape", lengths)))
    positions = add("Range", add("Squeeze", [0]), n_each, add("Squeeze", [1]))
    is_present = add("Less", positions, add("Unsqueeze", lengths, [1]))
    present = add("Reshape", add("Cast", is_present, to=TensorProto.FLOAT), [-1, 1])
    for node in old.node:
        if node in joins:
            stride = add("Div", n_rows, add("Shape", node.input[1], end=1))
            mask = add("Slice", present, [0], n_rows, [0], stride)
            node.input[1] = add("Mul", node.input[1], mask)
        rewriter.nodes.append(node)
    return rewriter.serialise()


def _floats(add: _AddNode, integers: str, scales: str, zeros: str = "") -> str:
    cast = partial(add, "Cast", to=TensorProto.FLOAT)
    return add("Mul", add("Sub", cast(integers), cast(zeros)) if zeros else cast(integers), scales)


def _dynamic_product(
    add: _AddNode, rows: str, weights: str, scales: str, zeros: str = "", bias: str = ""
) -> str:
    product = add("MatMul", rows, _floats(add, weights, scales, zeros))
    return add("Add", product, bias) if bias else product


def _static_product(
    add: _AddNode,
    rows: str,
    row_scale: str,
    row_zero: str,
    weights: str,
    scales: str,
    zeros: str,
    bias: str = "",
    *output_scale_and_zero: str,
) -> str:
    """The rows stay quantised between layers, because clipping them is part of the network."""
    bias = bias and _floats(add, bias, add("Mul", row_scale, scales))
    rows = add("DequantizeLinear", rows, row_scale, row_zero)
    product = _dynamic_product(add, rows, weights, scales, zeros, bias)
    if not any(output_scale_and_zero):
        return product
    return add("QuantizeLinear", product, *output_scale_and_zero)


_REWRITES: dict[str, Callable[..., str]] = {
    "DynamicQuantizeMatMul": _dynamic_product,
    "QGemm": _static_product,
}
