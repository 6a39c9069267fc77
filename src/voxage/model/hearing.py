"""The features of every clip of a corpus, through the cache."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import add
from pathlib import Path

import numpy as np

from voxage.arrays import NamedArrays, nest, unnest
from voxage.audio import Recording
from voxage.cache import Cache, code_digest, digest
from voxage.corpus import Clip, Corpus
from voxage.errors import AudioError
from voxage.features.extraction import FeatureName, extract
from voxage.features.listening import listen, sole_voice
from voxage.model.recipe import Recipe
from voxage.parallel import map_over_cores
from voxage.progress import track
from voxage.subsystems.utterance import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeardClip:
    """A clip and the windows of its speech, of which there may be none."""

    clip: Clip
    windows: Sequence[Window]
    error: str | None = None

    @property
    def speech_s(self) -> float:
        return sum(window.speech_s for window in self.windows)


def hear_corpus(corpus: Corpus, recipe: Recipe, store: Cache) -> list[HeardClip]:
    """Every clip, in order. Those that cannot be read are logged as errors."""
    hear = partial(_hear_clip, recipe, store, cache(_file_digest))
    heard = []
    for each in track(map_over_cores(hear, corpus), f"Features, {corpus.source.name}", len(corpus)):
        if each.error:
            log.error("%s: %s: %s", corpus.locate(each.clip), each.clip.path, each.error)
        heard.append(each)
    if n_silent := sum(not each.windows and not each.error for each in heard):
        log.warning("%s: no speech was found in %d of its clips.", corpus.source, n_silent)
    return heard


def _hear_clip(
    recipe: Recipe, store: Cache, file_digest: Callable[[Path], str], clip: Clip
) -> HeardClip:
    # The extension is in the key because it can decide how a headerless file is read.
    audio = (file_digest(clip.path), clip.path.suffix, clip.options, recipe.sample_rate)
    key = digest(audio, code_digest("audio", "features"))
    extract_all = cache(partial(_extract_windows, clip, recipe))
    arrays: NamedArrays = {}
    try:
        for name in sorted(recipe.features):
            feature_key = digest(key, name, recipe.mfcc if name == "mfcc" else None)
            arrays |= store.fetch(feature_key, partial(_one_feature, extract_all, name))
    except AudioError as error:
        return HeardClip(clip, [], str(error))
    if arrays["warning"].size:
        log.warning("%s: %s", clip.path, arrays["warning"].tobytes().decode())
    windows = [
        Window(unnest(str(i), arrays), digest(key, recipe.mfcc, i))
        for i in range(int(arrays["n_windows"]))
    ]
    return HeardClip(clip, windows)


def _extract_windows(clip: Clip, recipe: Recipe) -> tuple[list[NamedArrays], str]:
    recording = Recording(clip.path, clip.options)
    voices = listen(
        recording,
        recipe.sample_rate,
        lambda window: [extract(window, recipe.features, recipe.mfcc)],
        add,
    )
    return sole_voice(voices) or [], recording.warning or ""


def _one_feature(
    extract_all: Callable[[], tuple[list[NamedArrays], str]], name: FeatureName
) -> NamedArrays:
    """Each feature has its own entry, so that a recipe with other subsystems still finds it."""
    windows, warning = extract_all()
    arrays: NamedArrays = {
        "n_windows": np.array(len(windows)),
        "warning": np.frombuffer(warning.encode(), np.uint8),
    }
    for i, features in enumerate(windows):
        arrays |= nest(str(i), {name: features[name], "speech_s": features["speech_s"]})
    return arrays


def _file_digest(path: Path) -> str:
    """A key for a file's content. What is not a readable file gets one that matches nothing."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass  # the decoder will name the cause
    return secrets.token_hex()
