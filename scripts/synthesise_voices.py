"""Make the bundled example and the tests' voices. All of them are synthetic.

pip install piper-tts huggingface_hub soundfile soxr
python scripts/synthesise_voices.py
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

ROOT = Path(__file__).parent.parent
SAMPLE_RATE = 16000
WOMAN = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
MAN = "en/en_US/john/medium/en_US-john-medium"
CLIPS = {
    "src/voxage/example.flac": (
        MAN,
        "Good morning. I am calling about the parcel that should have reached us on Tuesday. "
        "Could you tell me where it is now?",
    ),
    "tests/data/woman.flac": (
        WOMAN,
        "Thank you for waiting. I have found your order, and it left our warehouse late last "
        "night. The driver should be with you before five, and will ring the bell twice.",
    ),
    "tests/data/man.flac": (
        MAN,
        "That is good to hear. Nobody will be at home until noon, so please leave the box with "
        "the baker across the road. She knows that it is coming, and has room for it.",
    ),
}


def synthesise(voice_name: str, text: str) -> np.ndarray:
    voice = PiperVoice.load(
        hf_hub_download("rhasspy/piper-voices", f"{voice_name}.onnx"),
        hf_hub_download("rhasspy/piper-voices", f"{voice_name}.onnx.json"),
    )
    samples = np.concatenate([sentence.audio_float_array for sentence in voice.synthesize(text)])
    return 0.7 * soxr.resample(samples, voice.config.sample_rate, SAMPLE_RATE)


if __name__ == "__main__":
    for path, (voice_name, text) in CLIPS.items():
        soundfile.write(ROOT / path, synthesise(voice_name, text), SAMPLE_RATE)
