"""The first layers of wav2vec2-base as an ONNX graph without weights.

The graph names each weight as the published checkpoint does, and reshapes and quantises it with
nodes that ONNX Runtime folds away at load. Frames have the shape (n_pieces, n_frames, width)
throughout, so every convolution but the positional one is a matrix product.
"""

from collections.abc import Callable
from itertools import pairwise

from onnx import TensorProto

from voxage.encoders.wav2vec2 import HOP_SAMPLES, MARGIN_SAMPLES
from voxage.training.onnx_graph import LARGEST_INT8_WEIGHT, Graph

N_LAYERS = 3
_CHANNELS, WIDTH, _HIDDEN, _N_HEADS = 512, 768, 3072, 12
_KERNELS = (3, 3, 3, 3, 2, 2)  # after the first convolution; all have stride 2
_FIRST_TAPS, _POSITION_TAPS = 10, 128
_N_BENT = 448  # the other channels of the first convolution are too weak for GELU to bend them
_NEAR_TAPS, _TAPS_A_GROUP = 8, 4
_LOWEST_GELU = 0.17
# The first layers run on one part of the audio at a time, so that their frames stay in the cache.
_N_PARTS, _N_IN_PARTS = 8, 3

_Layer = Callable[[str], str]


def add_wav2vec2(graph: Graph) -> str:
    """From `samples` (16 kHz, unit variance) to the third layer's 50 frames a second.

    The pieces of a batch lie end to end in both, with their padding.
    """
    samples = graph(
        "Reshape", "samples", graph("Concat", graph("Shape", graph.lengths()), [-1], axis=0)
    )
    patches, *first = _first_convolution(graph, samples)
    layers = [_second_convolution(graph, *first)]
    layers += [_strided_convolution(graph, i, kernel) for i, kernel in enumerate(_KERNELS[1:], 2)]
    frames = _in_parts(graph, patches, layers[:_N_IN_PARTS])
    for layer in layers[_N_IN_PARTS:]:
        frames = layer(frames)
    frames = _layer_norm(graph, frames, "feature_projection.layer_norm", _CHANNELS)
    frames = _linear(graph, frames, "feature_projection.projection", _CHANNELS, WIDTH)
    present = _present(graph, frames, HOP_SAMPLES + 2 * MARGIN_SAMPLES, HOP_SAMPLES)
    frames = graph("Add", frames, _positions(graph, graph("Mul", frames, present)))
    frames = _layer_norm(graph, frames, "encoder.layer_norm", WIDTH)
    unheard = graph("Reshape", graph("Mul", graph("Sub", present, 1.0), 1e9), [0, 1, 1, -1])
    for index in range(N_LAYERS):
        frames = _transformer_layer(graph, frames, unheard, f"encoder.layers.{index}")
    return graph("Reshape", frames, [-1, WIDTH])


def _present(graph: Graph, frames: str, n_seen: int, hop: int) -> str:
    """Of shape (n_pieces, n_frames, 1): 1 where the samples that a frame sees are no padding."""
    n_frames = graph("Squeeze", graph("Shape", frames, start=1, end=2))
    ends = graph("Add", graph("Mul", graph("Range", 0, n_frames, 1), hop), n_seen)
    is_present = graph("LessOrEqual", ends, graph("Unsqueeze", graph.lengths(), [1]))
    return graph("Unsqueeze", graph("Cast", is_present, to=TensorProto.FLOAT), [2])


def _in_parts(graph: Graph, patches: str, layers: list[_Layer]) -> str:
    """Convolutions with a kernel of 3 and a stride of 2, on parts that overlap by their reach."""
    stride = 2 ** len(layers)
    n_frames = graph(
        "Div", graph("Sub", graph("Shape", patches, start=1, end=2), stride - 1), stride
    )
    edges = [graph("Div", graph("Mul", n_frames, i), _N_PARTS) for i in range(_N_PARTS + 1)]
    parts = []
    for start, end in pairwise(graph("Mul", edge, stride) for edge in edges):
        parts.append(graph("Slice", patches, start, graph("Add", end, stride - 1), [1]))
        for layer in layers:
            parts[-1] = layer(parts[-1])
    return graph("Concat", *parts, axis=1)


def _weight(graph: Graph, name: str, *shape: int) -> str:
    return graph.external(f"wav2vec2.{name}", shape)


def _first_convolution(graph: Graph, samples: str) -> tuple[str, str, str]:
    """Patches and filters, whose product is the layer before its GELU, and each channel's level.

    The layer normalises each channel over time, which is done here on the far smaller input.
    The filters' last row is the bias, and the patches' last column is 1.
    """
    name = "feature_extractor.conv_layers.0"
    filters = _weight(graph, f"{name}.conv.weight", _CHANNELS, 1, _FIRST_TAPS)
    filters = graph("Transpose", graph("Squeeze", filters, [1]))
    patches = graph.patches(samples, _FIRST_TAPS, stride=5, width=1, axis=1)
    present = _present(graph, patches, _FIRST_TAPS, 5)
    weights = graph(
        "Transpose", graph("Div", present, graph("ReduceSum", present, [1])), perm=[0, 2, 1]
    )
    patches = graph("Sub", patches, graph("MatMul", weights, patches))
    weighted = graph("Mul", graph("Transpose", patches, perm=[0, 2, 1]), weights)
    covariance = graph("MatMul", weighted, patches)
    variances = graph("ReduceSum", graph("Mul", filters, graph("MatMul", covariance, filters)), [1])
    levels = _weight(graph, f"{name}.layer_norm.weight", _CHANNELS)
    gains = graph("Div", levels, graph("Sqrt", graph("Add", graph("Relu", variances), 1e-5)))
    bias = graph(
        "Expand", _weight(graph, f"{name}.layer_norm.bias", _CHANNELS), graph("Shape", gains)
    )
    filters = graph("Concat", graph("Mul", filters, gains), bias, axis=1)
    return graph("Pad", patches, [0, 0, 0, 0, 0, 1], 1.0), filters, graph("Abs", levels)


def _second_convolution(graph: Graph, filters: str, levels: str) -> _Layer:
    """From the patches. A third of all the arithmetic, which in plain int8 would triple the error.

    So its inputs are brought to one level first. And since GELU(x) is x / 2 near zero, the
    weights' rounding errors are put back along that line, by a small product with the patches.
    """
    weights, kernel = _convolution_weights(graph, 1, _KERNELS[0]), _KERNELS[0]
    norms = graph("ReduceL2", weights, axes=[0, 2], keepdims=0)
    bends = graph("Mul", graph("Mul", levels, levels), norms)
    bent = graph("Slice", _descending_order(graph, bends), [0], [_N_BENT])
    bent_filters, levels = graph("Gather", filters, bent, axis=2), graph("Gather", levels, bent)
    gains, levels = graph("Reciprocal", levels), graph("Unsqueeze", levels, [1])
    levelled = graph("Mul", graph("Gather", weights, bent, axis=1), levels)
    integers, scales = _quantised(graph, graph("Reshape", levelled, [-1, _CHANNELS]))

    rounded = graph("Mul", graph("Cast", integers, to=TensorProto.FLOAT), scales)
    rounded = graph("Div", graph("Reshape", rounded, [kernel, _N_BENT, _CHANNELS]), levels)
    is_bent = graph("Equal", graph("Unsqueeze", graph("Range", 0, _CHANNELS, 1), [1]), bent)
    rounded = graph("MatMul", graph("Cast", is_bent, to=TensorProto.FLOAT), rounded)
    errors = graph("Mul", graph("Sub", weights, rounded), 0.5)
    lost = graph("MatMul", graph("Unsqueeze", filters, [1]), errors)
    lost = graph("Reshape", lost, [0, -1, _CHANNELS])

    def layer(patches: str) -> str:
        frames = graph("Mul", graph("Gelu", graph("MatMul", patches, bent_filters)), gains)
        rows, peaks = _rows_and_peaks(graph, frames, kernel, _N_BENT, 1e-2)
        product = _product(graph, rows, peaks, integers, scales)
        wide_patches = graph.patches(patches, kernel, stride=2, width=_FIRST_TAPS + 1, axis=1)
        return graph("Gelu", graph("Add", graph("MatMul", wide_patches, lost), product))

    return layer


def _descending_order(graph: Graph, values: str) -> str:
    """Indices, from the largest value. `TopK` has two outputs, which `Graph` does not make."""
    is_larger = graph("Greater", values, graph("Unsqueeze", values, [1]))
    ranks = graph("ReduceSum", graph("Cast", is_larger, to=TensorProto.INT64), [1], keepdims=0)
    has_rank = graph("Equal", graph("Unsqueeze", graph("Range", 0, _CHANNELS, 1), [1]), ranks)
    return graph("ArgMax", graph("Cast", has_rank, to=TensorProto.FLOAT), axis=1, keepdims=0)


def _convolution_weights(graph: Graph, index: int, kernel: int) -> str:
    """Of shape (kernel, n_in, n_out)."""
    name = f"feature_extractor.conv_layers.{index}.conv.weight"
    return graph("Transpose", _weight(graph, name, _CHANNELS, _CHANNELS, kernel), perm=[2, 1, 0])


def _strided_convolution(graph: Graph, index: int, kernel: int) -> _Layer:
    weights = graph("Reshape", _convolution_weights(graph, index, kernel), [-1, _CHANNELS])
    quantised = _quantised(graph, weights)

    def layer(frames: str) -> str:
        rows, peaks = _rows_and_peaks(graph, frames, kernel, _CHANNELS, _LOWEST_GELU)
        return graph("Gelu", _product(graph, rows, peaks, *quantised))

    return layer


def _rows_and_peaks(
    graph: Graph, frames: str, kernel: int, width: int, least: float
) -> tuple[str, str]:
    """The patches of a convolution with a stride of 2, and the largest value in each."""
    peaks = graph.patches(graph("ReduceMax", frames, axes=[2]), kernel, stride=2, width=1, axis=1)
    rows = graph.patches(frames, kernel, stride=2, width=width, axis=1)
    return rows, graph("Max", graph("ReduceMax", peaks, axes=[2]), least)


def _positions(graph: Graph, frames: str) -> str:
    """The taps far from the centre are small, so each group of them shares its mean."""
    name, half = "encoder.pos_conv_embed.conv", _POSITION_TAPS // 2
    shape = WIDTH, WIDTH // 16, _POSITION_TAPS
    directions = _weight(graph, f"{name}.weight_v", *shape)
    lengths = graph("Sqrt", graph("ReduceSumSquare", directions, axes=[0, 1]))
    gains = graph("Div", _weight(graph, f"{name}.weight_g", 1, 1, _POSITION_TAPS), lengths)
    groups = graph("Reshape", graph("Mul", directions, gains), [*shape[:2], -1, _TAPS_A_GROUP])
    detail = graph("Reshape", graph("Sub", groups, graph("ReduceMean", groups, axes=[3])), shape)
    detail = graph("Slice", detail, [half - _NEAR_TAPS], [half + _NEAR_TAPS], [2])

    # As images of height 1, for which ONNX Runtime has a far faster kernel.
    image = graph("Unsqueeze", graph("Transpose", frames, perm=[0, 2, 1]), [2])
    detail, sums = graph("Unsqueeze", detail, [2]), graph("ReduceSum", groups, [3], keepdims=0)
    bias, pads = _weight(graph, f"{name}.bias", WIDTH), [0, _NEAR_TAPS, 0, _NEAR_TAPS - 1]
    near = graph("Conv", image, detail, bias, group=16, pads=pads)
    padded = graph("Pad", image, [0, 0, 0, half, 0, 0, 0, half - 1])
    means = graph("AveragePool", padded, kernel_shape=[1, _TAPS_A_GROUP])
    far = graph(
        "Conv", means, graph("Unsqueeze", sums, [2]), group=16, dilations=[1, _TAPS_A_GROUP]
    )
    both = graph("Squeeze", graph("Add", near, far), [2])
    return graph("Gelu", graph("Transpose", both, perm=[0, 2, 1]))


def _transformer_layer(graph: Graph, frames: str, unheard: str, name: str) -> str:
    frames = graph("Add", frames, _attention(graph, frames, unheard, f"{name}.attention"))
    frames = _layer_norm(graph, frames, f"{name}.layer_norm", WIDTH)
    hidden = _linear(graph, frames, f"{name}.feed_forward.intermediate_dense", WIDTH, _HIDDEN)
    hidden = graph("Gelu", hidden)
    change = _linear(graph, hidden, f"{name}.feed_forward.output_dense", _HIDDEN, WIDTH)
    return _layer_norm(graph, graph("Add", frames, change), f"{name}.final_layer_norm", WIDTH)


def _attention(graph: Graph, frames: str, unheard: str, name: str) -> str:
    """`unheard` is added to the logits, and is far below 0 for padding."""
    head_width = WIDTH // _N_HEADS

    def by_head(projection: str, order: list[int]) -> str:
        projected = _linear(graph, frames, f"{name}.{projection}_proj", WIDTH, WIDTH)
        return graph(
            "Transpose", graph("Reshape", projected, [0, -1, _N_HEADS, head_width]), perm=order
        )

    logits = graph("MatMul", by_head("q", [0, 2, 1, 3]), by_head("k", [0, 2, 3, 1]))
    weights = graph("Softmax", graph("Add", graph("Mul", logits, head_width**-0.5), unheard))
    heads = graph(
        "Transpose", graph("MatMul", weights, by_head("v", [0, 2, 1, 3])), perm=[0, 2, 1, 3]
    )
    return _linear(graph, graph("Reshape", heads, [0, -1, WIDTH]), f"{name}.out_proj", WIDTH, WIDTH)


def _layer_norm(graph: Graph, frames: str, name: str, width: int) -> str:
    gains, bias = (_weight(graph, f"{name}.{part}", width) for part in ("weight", "bias"))
    return graph("LayerNormalization", frames, gains, bias)


def _linear(graph: Graph, rows: str, name: str, n_in: int, n_out: int) -> str:
    weights = graph("Transpose", _weight(graph, f"{name}.weight", n_out, n_in))
    peaks = graph("Max", graph("ReduceMax", graph("Abs", rows), axes=[2]), 1e-12)
    product = _product(graph, rows, peaks, *_quantised(graph, weights))
    return graph("Add", product, _weight(graph, f"{name}.bias", n_out))


def _quantised(graph: Graph, weights: str) -> tuple[str, str]:
    """Integers, and a scale for each column."""
    peaks = graph("ReduceMax", graph("Abs", weights), axes=[0], keepdims=0)
    scales = graph("Div", graph("Max", peaks, 1e-12), float(LARGEST_INT8_WEIGHT))
    return graph("Cast", graph("Round", graph("Div", weights, scales)), to=TensorProto.INT8), scales


def _product(graph: Graph, rows: str, peaks: str, integers: str, scales: str) -> str:
    """rows @ weights in int8. Each row is divided by its peak, so quiet ones keep their detail."""
    levelled = graph("Mul", rows, graph("Reciprocal", peaks))
    return graph("Mul", graph.int8_linear(levelled, integers, scales), peaks)
