"""The first three layers of `facebook/wav2vec2-base-960h` (Apache-2.0), frozen.

A model holds the graph and our head. The weights come from the hub, or from a user's folder.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors import safe_open

from voxage.arrays import Floats
from voxage.errors import ModelError
from voxage.features.onnx_session import open_network

REPOSITORY, WEIGHTS_FILE = "facebook/wav2vec2-base-960h", "model.safetensors"
WEIGHTS_SHA256 = "8aa76ab2243c81747a1f832954586bc566090c83a0ac167df6f31f0fa917d74a"
FOLDER_VARIABLE = "VOXAGE_WAV2VEC2"

HOP_SAMPLES = 320  # 20 ms at 16 kHz
_MARGIN_SAMPLES = 40  # a frame sees this far beyond each end of its hop
_PIECE_FRAMES = 300  # attention grows with the square of this

log = logging.getLogger(__name__)


def open_wav2vec2(graph: bytes) -> Callable[[Floats], Floats]:
    """Fill a graph with the weights that it names. Its function gives a row for every 20 ms.

    Sound is encoded in equal pieces of at most 6 s, each brought to unit variance.
    """
    with safe_open(_checked(_find_weights()), "np") as checkpoint:
        names = [name for name in checkpoint.keys() if name.encode() in graph]  # noqa: SIM118
        network = open_network(graph, {name: checkpoint.get_tensor(name) for name in names})

    def encode(samples: Floats) -> Floats:
        n_frames = len(samples) // HOP_SAMPLES
        padded = np.pad(samples.astype(np.float32), _MARGIN_SAMPLES)
        edges = (
            np.linspace(0, n_frames, -(-n_frames // _PIECE_FRAMES) + 1).astype(int) * HOP_SAMPLES
        )
        pieces = (padded[start : end + 2 * _MARGIN_SAMPLES] for start, end in pairwise(edges))
        return np.concatenate([network((x - x.mean()) / (x.std() + 1e-12)) for x in pieces])

    return encode


def _checked(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}. {_advice()}") from None
    if checksum != WEIGHTS_SHA256:
        raise ModelError(f"{path} does not have the checksum of {REPOSITORY}. {_advice()}")
    return path


def _find_weights() -> Path:
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder) / WEIGHTS_FILE
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(REPOSITORY, WEIGHTS_FILE), str):
        return Path(cached)
    log.warning("Downloading %s (378 MB) from huggingface.co. This happens once.", REPOSITORY)
    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_FILE))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise ModelError(f"{REPOSITORY} could not be downloaded. {_advice()}") from error


def _advice() -> str:
    return (
        f"Put {WEIGHTS_FILE} from https://huggingface.co/{REPOSITORY} in a folder and name it "
        f"in {FOLDER_VARIABLE}, or use the default model, which needs no download."
    )
