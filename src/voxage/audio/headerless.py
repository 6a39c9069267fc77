"""Audio with no header: the format that the user states, or that a file's extension fixes."""

from dataclasses import dataclass

from voxage.audio.options import CODEC_RATES, ReadOptions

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
HEADERLESS_SUFFIXES = frozenset({*_BY_EXTENSION, *_UNSPECIFIED})


@dataclass(frozen=True)
class RawFormat:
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
