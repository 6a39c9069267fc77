"""ONNX Runtime sessions that stay on the thread that calls them."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from voxage.core.arrays import Floats, NamedArrays
from voxage.core.errors import UsageError

Network: TypeAlias = Callable[[Floats], Floats]
Device: TypeAlias = Literal["cpu", "cuda"]

LENGTHS = "lengths"
GPU_PROVIDER = "CUDAExecutionProvider"
# Inputs differ in length, and by default cuDNN would time every algorithm for each new one.
# TF32 would make a clip's scores depend more on the size of its batch.
_GPU_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}


def check_device(device: object) -> None:
    if device not in get_args(Device):
        raise UsageError(f"the device must be {' or '.join(get_args(Device))}, not {device!r}.")


def open_session(graph: bytes, weights: NamedArrays | None = None, device: Device = "cpu") -> Any:
    """An `InferenceSession`. `weights` fill in, by name, the tensors that the graph leaves out."""
    # ONNX Runtime's official builds report to Microsoft unless told not to before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # Slow to import, and not every command runs a network.

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it plans for each length of input, and few recur
    options.log_severity_level = 3  # errors only
    if weights:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in weights.values()]
        options.add_external_initializers(list(weights), values)
    if device == "cuda":
        return _open_on_gpu(onnxruntime, graph, options)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _open_on_gpu(onnxruntime: Any, graph: bytes, options: Any) -> Any:
    """ONNX Runtime would go on with the CPU, and say so on standard output, among the records."""
    if GPU_PROVIDER not in onnxruntime.get_available_providers():
        raise UsageError(
            f"this ONNX Runtime has no {GPU_PROVIDER}. Uninstall onnxruntime, and then: "
            'pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    from voxage.features.gpu_graph import in_batches, in_float  # it needs an extra

    graph = in_batches(in_float(graph), LENGTHS)
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
        providers = [(GPU_PROVIDER, _GPU_OPTIONS)]
        session = onnxruntime.InferenceSession(graph, options, providers=providers)
    if GPU_PROVIDER not in session.get_providers():
        raise UsageError(
            "ONNX Runtime cannot start CUDA. Check that nvidia-smi shows a GPU with free memory, "
            "and that CUDA and cuDNN are the versions that onnxruntime-gpu needs."
        )
    session.disable_fallback()
    return session


class OnnxNetwork:
    """A graph that is called with one input, and gives one output. Threads may share it.

    It may also have state: inputs with defaults, and an output for each, in the same order. And it
    takes batches if it has the input `LENGTHS`.
    """

    def __init__(
        self, graph: bytes, weights: NamedArrays | None = None, device: Device = "cpu"
    ) -> None:
        self._session = session = open_session(graph, weights, device)
        self._input = session.get_inputs()[0].name
        self._outputs = [each.name for each in session.get_outputs()]
        self._states = [each.name for each in session.get_overridable_initializers()]
        self.has_state = 0 < len(self._states) == len(self._outputs) - 1
        self.takes_batches = any(each.name == LENGTHS for each in session.get_inputs())

    def __call__(self, features: Floats) -> Floats:
        return self.run_padded(features, [len(features)])

    def run_padded(self, features: Floats, lengths: list[int]) -> Floats:
        """Pieces of these lengths, each padded to one length and laid end to end."""
        output: Floats = self._session.run(self._outputs[:1], self._inputs(features, lengths))[0]
        return output

    def resume(self, features: Floats, state: list[Floats]) -> tuple[Floats, list[Floats]]:
        """The output, and the state for the next run. The first run has an empty state."""
        inputs = self._inputs(features, [len(features)])
        inputs.update(zip(self._states, state, strict=False))
        output, *state = self._session.run(self._outputs, inputs)
        return output, state

    def _inputs(self, features: Floats, lengths: list[int]) -> NamedArrays:
        if self.takes_batches:
            return {self._input: features, LENGTHS: np.array(lengths, np.int64)}
        return {self._input: features}
