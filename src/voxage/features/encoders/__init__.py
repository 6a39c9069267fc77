"""Frozen networks that describe a voice: our compact one, and wav2vec2 with our head."""

from voxage.features.encoders.encoder import NAMES, WIDTH, Encoder, mean_frame, speech_weights
from voxage.features.encoders.log_mel import SAMPLE_RATE

__all__ = ["NAMES", "SAMPLE_RATE", "WIDTH", "Encoder", "mean_frame", "speech_weights"]
