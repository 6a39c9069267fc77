"""One input, of any kind, read as windows of samples."""

import io
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxage.arrays import Floats
from voxage.audio.blocks import Block, check_finite
from voxage.audio.byte_stream import Encoded, open_bytes
from voxage.audio.completeness import is_cut_short
from voxage.audio.container import open_container
from voxage.audio.decoder import Decoder
from voxage.audio.from_array import array_blocks, time_first
from voxage.audio.headerless import looks_headerless, raw_format
from voxage.audio.options import ReadOptions
from voxage.audio.seeking import is_worth_seeking
from voxage.audio.windows import cut_windows, resample
from voxage.errors import AudioError, UsageError

Source: TypeAlias = Encoded | NDArray[Any]

_WHOLE = ReadOptions()


class Recording:
    """A file name, the bytes of a file, a binary file object or an array of samples.

    A `str` is always the name of a local file. Nothing is opened until `windows` is iterated.

    Attributes
    ----------
    options : ReadOptions
    duration_s : float
        The length of what was read, once `windows` is exhausted.
    warning : str or None
        A sentence, if the file was damaged or cut short and the rest of its sound was kept.
    """

    def __init__(self, source: Source, options: ReadOptions = _WHOLE) -> None:
        _check_usage(source, options)
        self._source = time_first(source) if isinstance(source, np.ndarray) else source
        self.options = options
        self._start_s = float(options.start_s or 0)
        self._end_s = None if options.end_s is None else float(options.end_s)
        self.duration_s = 0.0
        self.warning: str | None = None

    def windows(self, sample_rate: int, window_s: float) -> Iterator[Floats]:
        """Yield float32 windows of shape (n_samples, n_channels), with full scale at 1.

        All but the last are `window_s` long. If a stream gains channels midway, so do the windows
        from there on. Raises `AudioError` if there is nothing to read.
        """
        length = round(window_s * sample_rate)
        if length < 1:
            raise UsageError(f"a window of {window_s} s holds no sample at {sample_rate} Hz.")
        self.duration_s, self.warning = 0.0, None
        with closing(self._blocks()) as blocks:
            yield from cut_windows(resample(self._selected(blocks), sample_rate), length)

    def _blocks(self) -> Generator[Block, None, None]:
        if isinstance(self._source, np.ndarray):
            yield from array_blocks(self._source, int(self.options.sample_rate or 0))
        else:
            yield from self._decoded(self._source)

    def _decoded(self, source: Encoded) -> Iterator[Block]:
        extension = _extension(source)
        raw, looks_raw = raw_format(self.options, extension), looks_headerless(extension)
        with open_bytes(source) as stream, open_container(stream, raw, looks_raw) as container:
            decoder = Decoder(container, self._start_s, self._end_s)
            should_seek = is_worth_seeking(stream, container, decoder.sound, self._start_s)
            for block in decoder.blocks(should_seek):
                stream.check()
                self._warn_of_damage(decoder.damaged_at_s)
                yield block
            stream.check()
            self._warn_of_damage(decoder.damaged_at_s)
            if is_cut_short(stream, container, decoder):
                self.warning = (
                    f"the file is cut short or damaged: its sound stops at {decoder.position_s:.2f}"
                    " s, and what came before was used."
                )

    def _warn_of_damage(self, at_s: float | None) -> None:
        if at_s is not None:
            self.warning = (
                f"the file is damaged near {at_s:.2f} s, and the sound that could be read was used."
            )

    def _selected(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The part between the start and the end. Reading stops at the end."""
        start_s, end_s = self._start_s, self._end_s
        read_s = reached_s = Fraction(0)
        for block in blocks:
            part, reached_s = block.between(start_s, end_s), block.end_s
            if len(part.samples):
                check_finite(part)
                read_s += part.end_s - part.start_s
                self.duration_s = float(read_s)
                yield part
            if end_s is not None and reached_s >= end_s:
                return
        if not read_s:
            raise AudioError(_why_nothing(start_s))


def _why_nothing(start_s: float) -> str:
    if start_s:
        return f"there is no sound at {start_s:g} s or after. Choose an earlier start."
    return "the file holds no sound that can be decoded. Copy or export it again."


def _check_usage(source: object, options: ReadOptions) -> None:
    if isinstance(source, np.ndarray):
        if options.sample_rate is None:
            raise UsageError("an array does not state its sample rate. Pass sample_rate= with it.")
    elif isinstance(source, io.TextIOBase):
        raise UsageError('the file is open as text. Open it with mode "rb".')
    elif isinstance(source, io.IOBase) and (source.closed or not source.readable()):
        raise UsageError('the file is not open for reading. Open it with mode "rb".')
    elif not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview) and (
        not hasattr(source, "read")
    ):
        raise UsageError(
            "audio must be a file name, bytes, a binary file object or a NumPy array, "
            f"not {type(source).__name__}."
        )


def _extension(source: Encoded) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
    return PurePath(os.fsdecode(name)).suffix if isinstance(name, str | os.PathLike) else ""
