"""Bytes to samples: decoding in blocks, channels, resampling and the telephone channel."""

from voxage.audio.channels import ChannelSplitter, Track
from voxage.audio.headerless import HEADERLESS_SUFFIXES
from voxage.audio.options import ENCODINGS, ReadOptions
from voxage.audio.recording import Recording, Source
from voxage.audio.telephone import (
    TELEPHONE_CODECS,
    TELEPHONE_RATE,
    TelephoneRecording,
    through_telephone,
)
from voxage.audio.voices import Voice

__all__ = [
    "ENCODINGS",
    "HEADERLESS_SUFFIXES",
    "TELEPHONE_CODECS",
    "TELEPHONE_RATE",
    "ChannelSplitter",
    "ReadOptions",
    "Recording",
    "Source",
    "TelephoneRecording",
    "Track",
    "Voice",
    "through_telephone",
]
