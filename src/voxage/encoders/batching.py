"""An encoder on a GPU. The inputs that arrive during one run of it make the batch of the next."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from voxage.core.arrays import Floats, NamedArrays
from voxage.features.onnx_session import OnnxNetwork

MOST_PIECES = 32  # of at most a window each, which bounds the GPU's memory
# A graph that has state looks back at most this many rows, and must not see the piece before.
_GAP_ROWS = 128


class BatchingNetwork(OnnxNetwork):
    """No call waits for others to come. `frame_length` is the input that makes one frame."""

    def __init__(self, graph: bytes, weights: NamedArrays | None, frame_length: int) -> None:
        super().__init__(graph, weights, "cuda")
        self._frame_length = frame_length
        self._waiting: deque[tuple[Floats, Future[Floats]]] = deque()
        self._runner = ThreadPoolExecutor(1)

    def __call__(self, features: Floats) -> Floats:
        if not self.takes_batches:
            return super().__call__(features)
        self._waiting.append((features, frames := Future[Floats]()))
        self._runner.submit(self._run_waiting)
        return frames.result()

    def run_batch(self, pieces: list[Floats]) -> list[Floats]:
        """The frames that each would give alone."""
        lengths = [len(each) for each in pieces]
        gap = _GAP_ROWS if self.has_state else 0
        padded = np.zeros((len(pieces), max(lengths) + gap, *pieces[0].shape[1:]), np.float32)
        for row, piece in zip(padded, pieces, strict=True):
            row[: len(piece)] = piece
        frames = self.run_padded(np.concatenate(padded), lengths)
        parts = zip(np.split(frames, len(pieces)), lengths, strict=True)
        return [part[: length // self._frame_length] for part, length in parts]

    def _run_waiting(self) -> None:
        if not (n_taken := min(len(self._waiting), MOST_PIECES)):
            return
        pieces, outcomes = zip(*[self._waiting.popleft() for _ in range(n_taken)], strict=True)
        try:
            results = self.run_batch(list(pieces))
        except Exception as error:
            for outcome in outcomes:
                outcome.set_exception(error)
        else:
            for outcome, frames in zip(outcomes, results, strict=True):
                outcome.set_result(frames)
