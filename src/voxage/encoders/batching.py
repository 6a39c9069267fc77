"""An encoder on a GPU. The inputs that arrive during one run of it make the batch of the next."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from voxage.core.arrays import Floats, NamedArrays
from voxage.features.onnx_session import OnnxNetwork

MOST_PIECES = 32  # of at most a window each, which bounds the GPU's memory
# A graph that has state looks back at most this many rows, and must not see the piece before.
_GAP_ROWS = 128

_Call = tuple[Floats, Future[Floats]]


class BatchingNetwork(OnnxNetwork):
    """No call waits for others to come. `frame_length` is the input that makes one frame."""

    def __init__(self, graph: bytes, weights: NamedArrays | None, frame_length: int) -> None:
        super().__init__(graph, weights, "cuda")
        self._frame_length = frame_length
        self._waiting: deque[_Call] = deque()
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
        if n_taken := min(len(self._waiting), MOST_PIECES):
            self._settle([self._waiting.popleft() for _ in range(n_taken)])

    def _settle(self, calls: list[_Call]) -> None:
        """A batch that fails is run again in halves, since it may only have been too large."""
        try:
            results = self.run_batch([piece for piece, _ in calls])
        except Exception as error:
            if len(calls) == 1:
                calls[0][1].set_exception(error)
            else:
                self._settle(calls[::2])
                self._settle(calls[1::2])
        else:
            for (_, outcome), frames in zip(calls, results, strict=True):
                outcome.set_result(frames)
