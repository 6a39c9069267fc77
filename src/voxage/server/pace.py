"""How fast a connection is read. A frame costs the event loop much the same, however small."""

import time

FRAMES_PER_S = 5000  # a hundred times a call's
READ_BYTES = 4096  # in one turn of the event loop


class Pace:
    def __init__(self) -> None:
        self._paid_at = 0.0

    def delay_s(self, n_frames: int) -> float:
        """How long to wait after reading these. A tenth of a second's worth may come at once."""
        now = time.monotonic()
        self._paid_at = max(self._paid_at, now - 0.1) + n_frames / FRAMES_PER_S
        return max(self._paid_at - now, 0)
