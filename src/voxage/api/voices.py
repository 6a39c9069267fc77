"""From the arguments `voices`, `known` and `speaker_encoder` to a `Diariser`."""

import hashlib
import io
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Literal, NamedTuple, NoReturn, cast

import numpy as np
from msgspec import structs

from voxage.audio import TELEPHONE_RATE, ReadOptions, Recording
from voxage.audio.options import raw_format
from voxage.batch.input_keys import place_of, state_of
from voxage.core.cache import digest
from voxage.core.errors import AudioError, TooLongError, UsageError, option
from voxage.core.files import PathLike
from voxage.core.watchdog import map_guarded
from voxage.corpus import is_corpus
from voxage.corpus.clips import Clip, process_clip
from voxage.corpus.inputs import ClipLister, Input, snapshot
from voxage.encoders.speaker import SpeakerEncoder
from voxage.inference.clustering import Embeddings
from voxage.inference.diarisation import MOST_VOICES, Diariser, Voice
from voxage.inference.known import known_voices, sample_voices
from voxage.model.classifier import Classifier

Voices = Literal["auto"] | int
Known = Mapping[str, Input | Iterable[Input]]

_MOST_REMEMBERED = 1024  # names, of a few kilobytes each
_DEFAULT_OPTIONS = ReadOptions()


class _Found(NamedTuple):
    """A name's voices, and a digest of their audio."""

    voices: list[Voice]
    key: str


# In memory only, so that a program which names the same samples for every call decodes them once.
_remembered: OrderedDict[object, _Found] = OrderedDict()
_remembering = threading.Lock()


def make_diariser(
    classifier: Classifier,
    voices: Voices = "auto",
    known: Known | None = None,
    options: ReadOptions = _DEFAULT_OPTIONS,
    speaker_encoder: PathLike | None = None,
) -> Diariser:
    """`options` describe samples that do not state their own format, such as arrays."""
    if not isinstance(speaker_encoder, str | os.PathLike | None):
        raise UsageError("speaker_encoder= takes the path of an ONNX file.")
    encoder = None if speaker_encoder is None else SpeakerEncoder.read(speaker_encoder)
    plain = Diariser(classifier, speaker_encoder=encoder)
    if known is not None and not isinstance(known, Mapping):
        raise UsageError('known= takes names with their samples, such as {"agent": "agent.wav"}.')
    n_voices = number_of_voices(voices)
    found = {name: _recall(plain, name, each, options) for name, each in (known or {}).items()}
    return _with_known(structs.replace(plain, n_voices=n_voices), found)


def add_samples(
    diariser: Diariser, known: Mapping[str, Iterable[BinaryIO]], options: ReadOptions, most_s: float
) -> Diariser:
    """More known voices, from a stranger's samples, of which nothing is remembered.

    Raises `TooLongError` if they hold over `most_s` of audio in all, before any is analysed.
    """
    clips, found, left_s = {}, {}, most_s
    for name, samples in known.items():
        with _naming(name):
            clips[name] = _sample_clips(samples, options)
            for clip in clips[name]:
                first = replace(_held(clip), options=replace(clip.options, end_s=left_s + 0.1))
                if (left_s := left_s - process_clip(_duration_s, _refuse, first)) < 0:
                    raise TooLongError(f"the samples are over the limit of {most_s:g} s in all.")
    for name, own in clips.items():
        with _naming(name):
            found[name] = _known(diariser, name, own, map(partial(_voices_in, diariser), own))
    return _with_known(diariser, found)


def number_of_voices(voices: object) -> int | None:
    """None for `auto`. The number may be text, as a command or a query gives it."""
    if isinstance(voices, str) and voices == "auto":
        return None
    is_text = isinstance(voices, str) and voices.isdecimal() and len(voices) < 9
    number = int(str(voices)) if is_text else voices
    is_whole = not isinstance(number, bool)
    if isinstance(number, Integral) and is_whole and 1 <= int(number) <= MOST_VOICES:
        return int(number)
    raise UsageError(
        f"{option('voices')} must be `auto` or a whole number from 1 to {MOST_VOICES}, "
        f"not {voices!r}."
    )


def refuse_voices_with_rttm(n_voices: int | None) -> None:
    if n_voices:
        raise UsageError(f"an RTTM file says who speaks. Leave out {option('voices')}.")


def listed(sources: Any) -> Iterable[Any]:
    """One source or any number of them, as any number."""
    is_one = isinstance(sources, str | bytes | bytearray | memoryview | np.ndarray | io.IOBase)
    return (
        [sources] if is_one or is_corpus(sources) or not hasattr(sources, "__iter__") else sources
    )


def _with_known(diariser: Diariser, found: Mapping[str, _Found]) -> Diariser:
    if not (names := sorted(found)):
        return diariser
    keys = [(name, found[name].key) for name in names]
    return structs.replace(
        diariser,
        known=(*diariser.known, *(voice for name in names for voice in found[name].voices)),
        known_key=digest([diariser.known_key, *keys] if diariser.known else keys)[:8],
    )


def _recall(
    diariser: Diariser, name: str, samples: Input | Iterable[Input], options: ReadOptions
) -> _Found:
    """Samples that have changed are read again."""
    with _naming(name):
        clips = _sample_clips(samples, options)
        key = diariser.identity, name, digest([_version(clip) for clip in clips])
        with _remembering:
            if key in _remembered:
                _remembered.move_to_end(key)
                return _remembered[key]
        sampled = map_guarded(partial(_voices_in, diariser), clips, _refuse)
        found = _known(diariser, name, clips, sampled)
    with _remembering:
        _remembered[key] = found
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)
    return found


@contextmanager
def _naming(name: object) -> Iterator[None]:
    """Check a known voice's name, and put it in any error about its samples."""
    if not isinstance(name, str) or not name.strip():
        raise UsageError(f"a known voice needs a name, and {name!r} is none.")
    try:
        yield
    except (AudioError, UsageError, OSError) as error:
        raise UsageError(f"the known voice {name!r}: {error}") from None


def _known(
    diariser: Diariser, name: str, clips: list[Clip], sampled: Iterable[list[Embeddings]]
) -> _Found:
    voices = known_voices(diariser, name, (voice for each in sampled for voice in each))
    return _Found(voices, digest(sorted(map(_content, clips))))


def _sample_clips(samples: Input | Iterable[Input], options: ReadOptions) -> list[Clip]:
    return [_held(clip) for each in listed(samples) for clip in _clips(each, options)]


def _clips(given: Input, options: ReadOptions) -> Iterable[Clip]:
    """A sample is read whole. Its extension says more of its format than the options do."""
    stated = ReadOptions(options.sample_rate, options.encoding, options.channels)
    for clip in ClipLister(_DEFAULT_OPTIONS).clips(given):
        if clip.error:
            raise AudioError(clip.error)
        is_stated = clip.options != _DEFAULT_OPTIONS
        is_stated |= bool(raw_format(_DEFAULT_OPTIONS, PurePath(clip.name).suffix))
        yield clip if is_stated else replace(clip, options=stated)


def _held(clip: Clip) -> Clip:
    """An open file or a pipe is copied, so that it can be both decoded and digested."""
    source: Any = clip.source
    if isinstance(source, str | os.PathLike) and not clip.is_remote and Path(source).is_fifo():
        source = io.BytesIO(Path(source).read_bytes())
        source.name = clip.name
    if not isinstance(source, io.IOBase):
        return clip
    at = source.tell() if not source.closed and source.seekable() else None
    copied: Any = snapshot(cast(BinaryIO, source))
    if at is not None:
        source.seek(at)  # the next call may give the same file
    return replace(clip, source=copied)


def _voices_in(diariser: Diariser, clip: Clip) -> list[Embeddings]:
    def work(_: Clip, recording: Recording) -> list[Embeddings]:
        return sample_voices(diariser, recording)

    return process_clip(work, _refuse, clip)


def _duration_s(_: Clip, recording: Recording) -> float:
    for _window in recording.windows(TELEPHONE_RATE, 10):
        pass
    return round(recording.duration_s, 3)


def _refuse(clip: Clip, cause: str) -> NoReturn:
    raise UsageError(f"{clip.name}: {cause}")


def _version(clip: Clip) -> str:
    """It changes when the sample does. A file is not read for this."""
    if isinstance(clip.source, str | os.PathLike):
        return f"{place_of(clip)} {state_of(clip)}"
    return _content(clip)


def _content(clip: Clip) -> str:
    """It stays the same when the sample is moved or copied, so that the run can be resumed."""
    source, content = clip.source, hashlib.sha256()
    if isinstance(source, np.ndarray):
        content.update(f"{source.dtype}{source.shape}".encode() + source.tobytes())
    elif isinstance(source, bytes | bytearray | memoryview | io.BytesIO):
        content.update(source.getvalue() if isinstance(source, io.BytesIO) else source)
    elif not isinstance(source, str | os.PathLike):
        raise UsageError("a sample must be a file name, bytes, an open binary file or an array.")
    elif clip.is_remote:
        content.update(_version(clip).encode())
    else:
        with clip.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256")
    part = clip.options.track, clip.options.channel, clip.options.start_s, clip.options.end_s
    return (
        f"{content.hexdigest()} {part if isinstance(source, str | os.PathLike) else clip.options}"
    )
