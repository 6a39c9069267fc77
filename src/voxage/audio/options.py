"""What is known of an input before it is opened: the user's options, and its extension."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, TypedDict

from msgspec import Struct

from voxage.core.errors import UsageError, option

MIN_SAMPLE_RATE = 2_000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 64
MAX_TRACKS = 256

# Each is the name of the FFmpeg demuxer that reads it.
PCM_ENCODINGS = (
    *("s16le", "s16be", "s24le", "s24be", "s32le", "s32be", "s8", "u8", "u16le", "u16be"),
    *("f32le", "f32be", "f64le", "f64be", "mulaw", "alaw"),
)
# These codecs are mono, and their standards fix the rate.
CODEC_RATES = {"gsm": 8_000, "g722": 16_000, "g729": 8_000}
ENCODINGS = (*PCM_ENCODINGS, *CODEC_RATES)

_SLIN_RATES = {"": 8000, "44": 44100} | {str(k): k * 1000 for k in (12, 16, 24, 32, 48, 96, 192)}
# The extensions of Asterisk's format modules. It also claims .raw and .pcm, as everyone does.
_BY_EXTENSION = {
    **{f".sln{khz}": ("s16le", rate) for khz, rate in _SLIN_RATES.items()},
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw"), ("mulaw", 8000)),
    **dict.fromkeys((".al", ".alaw", ".alw"), ("alaw", 8000)),
    **{f".{codec}": (codec, rate) for codec, rate in CODEC_RATES.items()},
}
# These say that there is no header, but not what the samples are.
_UNSPECIFIED = {".raw", ".pcm", ".snd", ".vox", ".ub", ".sb", ".uw", ".sw", ".s16", ".f32"}
# What a folder is searched for. A file that is named by itself is read whatever it is called.
MEDIA_SUFFIXES = frozenset({*_BY_EXTENSION, *_UNSPECIFIED}) | {
    f".{suffix}"
    for suffix in """
    3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi awb caf dts eac3 flac flv m2ts m4a m4b m4v
    mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf nist oga ogg ogv opus ra rf64 rm sph spx ts tta
    vob voc w64 wav wav49 wave weba webm wma wmv wv
    """.split()  # noqa: SIM905
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read an input. A file with a header of its own ignores the first three fields.

    Attributes
    ----------
    sample_rate : in Hz, of an array or of headerless audio.
    encoding : of headerless audio; one of `ENCODINGS`.
    channels : how many are interleaved in headerless audio; one if not given.
    channel : the only one to analyse, counting from 0.
    start_s, end_s : the part to read, from the start of the recording.
    track : the only audio track to read, counting from 0.
    is_track_optional : whether a file that has one track is read whatever `track` says.
    """

    sample_rate: int | None = None
    encoding: str | None = None
    channels: int | None = None
    channel: int | None = None
    start_s: float | None = None
    end_s: float | None = None
    track: int | None = None
    is_track_optional: bool = False

    def __post_init__(self) -> None:
        rate: object = self.sample_rate
        if isinstance(rate, float) and rate.is_integer():  # 16e3, or a rate read from a table
            object.__setattr__(self, "sample_rate", int(rate))
        _check_whole("the sample rate in Hz", self.sample_rate, MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)
        _check_whole("the number of channels", self.channels, 1, MAX_CHANNELS)
        _check_whole("the channel", self.channel, 0, MAX_CHANNELS - 1)
        _check_whole("the track", self.track, 0, MAX_TRACKS - 1)
        _check_time("start", self.start_s)
        _check_time("end", self.end_s)
        if self.end_s is not None and self.end_s <= (self.start_s or 0):
            raise UsageError(
                f"the end ({self.end_s:g} s) must come after the start ({self.start_s or 0:g} s)."
            )
        if self.encoding is not None:
            self._check_encoding(self.encoding)

    def _check_encoding(self, encoding: str) -> None:
        if encoding not in ENCODINGS:
            raise UsageError(f"{encoding!r} is not an encoding. Use one of {', '.join(ENCODINGS)}.")
        if encoding in PCM_ENCODINGS and self.sample_rate is None:
            raise UsageError(
                f"headerless {encoding} does not state its sample rate. "
                f"Pass {option('sample_rate')} too (8000 for most telephone audio)."
            )
        rate = CODEC_RATES.get(encoding)
        if rate and (self.sample_rate not in (None, rate) or self.channels not in (None, 1)):
            raise UsageError(
                f"{encoding} is always one channel at {rate} Hz. "
                f"Leave out {option('sample_rate')} and {option('channels')}."
            )


class ReadKeywords(TypedDict, total=False):
    """The keywords that every function which reads audio takes. `start` and `end` are seconds."""

    sample_rate: int | None
    encoding: str | None
    channels: int | None
    track: int | None
    channel: int | None
    start: float | None
    end: float | None


def read_options(options: ReadOptions | None, keywords: ReadKeywords) -> ReadOptions:
    """`options`, with each keyword that is set taking the place of its field."""
    if unknown := keywords.keys() - ReadKeywords.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    fields = {"start": "start_s", "end": "end_s"}
    given: dict[str, Any] = {fields.get(k, k): x for k, x in keywords.items() if x is not None}
    return replace(options or ReadOptions(), **given)


def _check_whole(what: str, value: object, low: int, high: int) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{what} must be a whole number from {low} to {high}, not {value!r}.")


def _check_time(what: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise UsageError(f"the {what} must be a number of seconds, 0 or more, not {value!r}.")


class RawFormat(Struct, frozen=True):
    """The format of headerless audio."""

    encoding: str
    sample_rate: int
    channels: int

    def demuxer_options(self) -> dict[str, str]:
        if self.encoding in CODEC_RATES:
            return {}
        return {"sample_rate": str(self.sample_rate), "ch_layout": f"{self.channels}C"}


def looks_headerless(extension: str) -> bool:
    return extension.lower() in _UNSPECIFIED


def raw_format(options: ReadOptions, extension: str) -> RawFormat | None:
    """The format to use if the input turns out to have no header. The user's word comes first."""
    encoding, rate = _BY_EXTENSION.get(extension.lower(), (None, 0))
    encoding = options.encoding or encoding
    if encoding is None:
        return None
    return RawFormat(encoding, options.sample_rate or rate, options.channels or 1)
