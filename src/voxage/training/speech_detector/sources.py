"""The clips that examples are mixed from: decoded, augmented or synthesised once, and then cached.

Corpora lack raised, sung and whispered voices, so those are made from the voices that they have.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, signal

from voxage.audio import Recording
from voxage.audio.frames import FRAMES_PER_S, frame_signal
from voxage.core.arrays import Bools, Floats
from voxage.core.files import written_whole
from voxage.features.pitch import track_pitch
from voxage.features.spectrum import pre_emphasise
from voxage.features.speech import SAMPLE_RATE, find_runs
from voxage.training.psola import change_voice
from voxage.training.speech_detector.synthesis import (
    N_SAMPLES,
    PIECE_S,
    log_uniform,
    render_music,
    synthetic_noise,
)

_N_PIECES = 1500
_N_NOISES = 6000
_N_RAISED, _N_SUNG, _N_WHISPERED, _N_CALLS = 9000, 1500, 1500, 3000
HELD_OUT_ONE_IN = 8  # of the recorded noises, music and effects

Augmentation = Callable[[Generator, Floats], Floats]

_MIN_PAUSE_FRAMES = 12  # Shorter gaps are the closures of stops.
_MIN_WORD_FRAMES = 12  # Shorter bursts are clicks.

_RAISED_HZ = (270, 660)  # The medians of shouting adults and of excited children.
_STRAINED_HZ = 420
_MOST_RAISED = 3.2
_HIGHEST_HZ = 850
_FORMANT_BINS = 8  # Smoothing over so many hides even the harmonics of a shout.
_ENVELOPE_QUEFRENCIES = 18  # Shorter than the period of any speaking voice.


@dataclass(frozen=True)
class ClipPool:
    """Mono clips at `SAMPLE_RATE`, and the probability of drawing each."""

    clips: list[Floats]
    probabilities: Floats | None = None

    def draw(self, rng: Generator) -> Floats:
        return self.clips[rng.choice(len(self.clips), p=self.probabilities)].astype(np.float32)


@dataclass(frozen=True)
class Sources:
    """The first four pools are speech, and the others are not."""

    speech: ClipPool
    raised: ClipPool
    sung: ClipPool
    whispered: ClipPool
    noise: ClipPool
    calls: ClipPool  # The noises that have a pitch, augmented as the voices are.
    music: ClipPool
    effects: ClipPool
    rendered: ClipPool
    synthetic: ClipPool


@dataclass(frozen=True)
class SourceFiles:
    speech: dict[Path, str]  # With the corpus of each.
    noise: dict[Path, str]  # With the kind of noise in each.
    music: list[Path]
    effects: list[Path]


def hold_out(files: SourceFiles, dev_speech: dict[Path, str]) -> tuple[SourceFiles, SourceFiles]:
    """Split the files into those to train on and those to choose thresholds with."""
    kinds = sorted(set(files.noise.values()))
    groups = [[path for path in files.noise if files.noise[path] == kind] for kind in kinds]
    # Neighbouring noise clips are often cuts of one recording, so take a block of each kind.
    spare = {
        path for group in groups for path in group[len(group) - len(group) // HELD_OUT_ONE_IN :]
    }
    spare |= {*files.music[::HELD_OUT_ONE_IN], *files.effects[::HELD_OUT_ONE_IN]}

    def part(speech: dict[Path, str], held_out: bool) -> SourceFiles:
        return SourceFiles(
            speech,
            {path: kind for path, kind in files.noise.items() if (path in spare) == held_out},
            [path for path in files.music if (path in spare) == held_out],
            [path for path in files.effects if (path in spare) == held_out],
        )

    return part(files.speech, False), part(dev_speech, True)


def load_sources(
    files: SourceFiles, soundfont: Path, folder: Path, *, seed: int, scale: float = 1
) -> Sources:
    """Gather every pool, reusing those in `folder`. `scale` multiplies the synthetic ones' size."""
    rng, n_pieces = np.random.default_rng([seed, 0]), ceil(scale * _N_PIECES)
    noises = (synthetic_noise(np.random.default_rng([seed, 1, n])) for n in range(_N_NOISES))
    clips = _cached(folder / "speech.npz", _first_windows(files.speech))
    speech = ClipPool(clips, _speech_probabilities(list(files.speech.values()), clips))
    noise = ClipPool(_cached(folder / "noise.npz", _first_windows(files.noise)))

    def augmented(
        name: str, source: Callable[[], ClipPool], change: Augmentation, n_clips: int
    ) -> ClipPool:
        rng = np.random.default_rng([seed, 4, *name.encode()])
        made = _augmented(rng, source, change, ceil(scale * n_clips))
        return ClipPool(_cached(folder / f"{name}.npz", made))

    return Sources(
        speech=speech,
        raised=augmented("raised", lambda: _favour_high(speech), raise_voice, _N_RAISED),
        sung=augmented("sung", lambda: speech, sing, _N_SUNG),
        whispered=augmented("whispered", lambda: speech, whisper, _N_WHISPERED),
        noise=noise,
        calls=augmented("calls", lambda: _favour_pitched(noise), vary_call, _N_CALLS),
        music=ClipPool(_cached(folder / "music.npz", _pieces(files.music, 10))),
        effects=ClipPool(_cached(folder / "effects.npz", _first_windows(files.effects))),
        rendered=ClipPool(
            _cached(folder / "rendered.npz", _render(rng, n_pieces, soundfont, folder))
        ),
        synthetic=ClipPool(
            _cached(folder / "synthetic.npz", islice(noises, ceil(scale * _N_NOISES)))
        ),
    )


def _cached(path: Path, clips: Iterable[Floats]) -> list[Floats]:
    """The clips stored at `path`; `clips` is consumed only if there are none yet."""
    if not path.exists():
        scaled = [to_peak_of_1(clip).astype(np.float16) for clip in clips]
        with written_whole(path) as file:
            np.savez(file, samples=np.concatenate(scaled), lengths=[len(clip) for clip in scaled])
    with np.load(path) as stored:
        return list(np.split(stored["samples"], np.cumsum(stored["lengths"])[:-1]))


def _first_windows(paths: Iterable[Path]) -> Iterator[Floats]:
    return (next(_pieces([path], 20)) for path in paths)


def _pieces(paths: list[Path], piece_s: float) -> Iterator[Floats]:
    for path in paths:
        for window in Recording(path).windows(SAMPLE_RATE, piece_s):
            yield window.mean(axis=1)


def _render(rng: Generator, n_pieces: int, soundfont: Path, folder: Path) -> Iterator[Floats]:
    with TemporaryDirectory(dir=folder) as scratch:
        wav = Path(scratch, "music.wav")
        render_music(rng, n_pieces, soundfont, wav)
        yield from islice(_pieces([wav], PIECE_S), n_pieces)


def _augmented(
    rng: Generator, source: Callable[[], ClipPool], change: Augmentation, n_clips: int
) -> Iterator[Floats]:
    """Augmented excerpts of a pool's clips. The pool is slow to weight, so it comes lazily."""
    pool = source()
    for _ in range(n_clips):
        clip = pool.draw(rng)
        yield change(rng, clip[rng.integers(max(len(clip) - N_SAMPLES, 0) + 1) :][:N_SAMPLES])


def _favour_high(speech: ClipPool) -> ClipPool:
    """A voice that is high already needs less change, and so stays more natural."""
    pitches_hz = [_median_pitch_hz(clip[:N_SAMPLES].astype(np.float32)) for clip in speech.clips]
    return ClipPool(
        speech.clips, _normalised(np.minimum(pitches_hz, 400) ** 2 * speech.probabilities)
    )


def _favour_pitched(noise: ClipPool) -> ClipPool:
    tracks = [track_pitch(clip.astype(np.float32), SAMPLE_RATE) for clip in noise.clips]
    shares = np.array([np.mean(track.f0_hz > 200) for track in tracks])
    return ClipPool(noise.clips, _normalised(shares + 0.01))


def _speech_probabilities(corpora: list[str], clips: list[Floats]) -> Floats:
    """Favour small corpora, whose voices are the unusual ones. Skip clips with no labels."""
    sizes = Counter(corpora)
    weights = np.array([sizes[corpus] ** -0.5 for corpus in corpora])
    weights *= [label_by_energy(frame_levels_db(clip.astype(np.float32))).any() for clip in clips]
    return _normalised(weights)


def _normalised(weights: Floats) -> Floats:
    probabilities: Floats = weights / weights.sum()
    return probabilities


def to_peak_of_1(samples: Floats) -> Floats:
    return samples / (float(np.abs(samples).max()) + 1e-12)


def frame_levels_db(samples: Floats) -> Floats:
    """Each frame's power, tilted a little so that fricatives count and rumble does not."""
    frames = frame_signal(pre_emphasise(samples, 0.8), SAMPLE_RATE, 0.025)
    levels_db: Floats = 10 * np.log10(frames.var(axis=1) + 1e-12)
    return levels_db


def label_by_energy(levels_db: Floats) -> Bools:
    """Mark the words in a clip that is known to be speech. All False if it is too noisy to tell."""
    floor_db, peak_db = np.quantile(levels_db, [0.03, 0.98])
    words = np.zeros(len(levels_db), bool)
    if peak_db - floor_db < 15:
        return words
    audible = levels_db > np.clip(floor_db + 8, peak_db - 35, peak_db - 10)
    for start, end in find_runs(~audible):
        if end - start < _MIN_PAUSE_FRAMES and start > 0 and end < len(audible):
            audible[start:end] = True
    for start, end in find_runs(audible):
        # Breaths are long enough, but never come near the level of the vowels.
        if end - start >= _MIN_WORD_FRAMES and levels_db[start:end].max() > peak_db - 18:
            words[start:end] = True
    return words


def raise_voice(rng: Generator, speech: Floats) -> Floats:
    """Speech as high as a baby's cry, so that only its articulation tells it from one."""
    f0_hz = track_pitch(speech, SAMPLE_RATE).f0_hz
    if not f0_hz.any():
        return speech
    median_hz = _median_hz(f0_hz)
    wanted_hz = np.clip(log_uniform(rng, *_RAISED_HZ), median_hz, _MOST_RAISED * median_hz)
    # At the top of its range a voice has no room for a melody.
    liveliness = rng.uniform(0.4, 1.4) * (rng.uniform(0.1, 1) if wanted_hz > _STRAINED_HZ else 1)
    melody = np.clip(f0_hz / median_hz, 0.6, 1.6) ** liveliness
    # Effort goes into the vowels, which grow louder than the consonants.
    gains = np.convolve(np.where(f0_hz > 0, 1, log_uniform(rng, 0.12, 1)), np.ones(3) / 3)[1:-1]
    speech = speech * np.interp(np.arange(len(speech)), _centres(len(gains)), gains)
    raised = _follow(rng, speech, f0_hz, wanted_hz * melody, log_uniform(rng, 0.55, 1.7))
    return pre_emphasise(_strained(rng, raised), rng.uniform(-0.4, 0.9))


def _strained(rng: Generator, samples: Floats) -> Floats:
    """Perhaps with the vowels made more alike, as they are when the mouth stays wide open."""
    if rng.random() < 0.5:
        return samples
    spectra = signal.stft(samples, SAMPLE_RATE, nperseg=256)[2]
    power = np.abs(spectra) ** 2
    envelopes = ndimage.gaussian_filter(power, (_FORMANT_BINS, 1)) + 1e-5 * power.mean() + 1e-30
    totals = envelopes.sum(axis=0)
    shapes = envelopes / totals
    usual = np.average(shapes, axis=1, weights=totals)[:, None]
    loudness = np.minimum(totals / totals.mean(), 1) ** 0.25
    gains = (usual / shapes) ** (rng.uniform(0.1, 0.45) * loudness)
    strained: Floats = signal.istft(spectra * gains, SAMPLE_RATE, nperseg=256)[1]
    return strained[: len(samples)]


def sing(rng: Generator, speech: Floats) -> Floats:
    """Speech drawn out over steady notes, perhaps with vibrato."""
    f0_hz = track_pitch(speech, SAMPLE_RATE).f0_hz
    if not f0_hz.any():
        return speech
    stretch, frames = rng.uniform(1.3, 2.8), np.arange(len(f0_hz))
    onsets = (np.diff(f0_hz > 0, prepend=False) & (f0_hz > 0)) | (rng.random(len(f0_hz)) < 0.03)
    notes = rng.choice([-5, -3, 0, 2, 4, 7], len(f0_hz) + 1)[np.cumsum(onsets)]
    cycles = rng.uniform(4.5, 6.5) * stretch * frames / FRAMES_PER_S
    semitones = notes + rng.choice([0, 0.3, 0.7]) * np.sin(2 * np.pi * cycles)
    tonic_hz = _median_hz(f0_hz) * rng.uniform(1, 1.9)
    return _follow(rng, speech, f0_hz, tonic_hz * 2 ** (semitones / 12), stretch)


def whisper(rng: Generator, speech: Floats) -> Floats:
    """Noise under the spectral envelope of speech, without the low band that voicing fills."""
    hz, _, spectra = signal.stft(speech, SAMPLE_RATE, nperseg=256)
    cepstra = fft.irfft(np.log(np.abs(spectra) + 1e-7), axis=0)
    cepstra[_ENVELOPE_QUEFRENCIES : 1 - _ENVELOPE_QUEFRENCIES] = 0
    envelope = np.exp(fft.rfft(cepstra, axis=0).real)
    envelope *= (hz / np.hypot(hz, rng.uniform(400, 1200)))[:, None] ** 2
    breath = signal.stft(rng.standard_normal(len(speech)), SAMPLE_RATE, nperseg=256)[2]
    whispered: Floats = signal.istft(breath * envelope, SAMPLE_RATE, nperseg=256)[1]
    return whispered[: len(speech)]


def vary_call(rng: Generator, call: Floats) -> Floats:
    """Another cry, crow or bark, made as the voices are, so that no artefact means speech."""
    f0_hz = track_pitch(call, SAMPLE_RATE).f0_hz
    if not f0_hz.any() or rng.random() < 0.1:
        return whisper(rng, call)
    median_hz = _median_hz(f0_hz)
    melody = (f0_hz / median_hz) ** rng.uniform(0.6, 1.5)
    wanted_hz = median_hz * log_uniform(rng, 0.75, 1.4) * melody
    stretch = log_uniform(rng, 0.55, 1.4)
    return _strained(rng, _follow(rng, call, f0_hz, wanted_hz, stretch, formants=(0.8, 1.2)))


def _median_pitch_hz(samples: Floats) -> float:
    """0 if no frame is voiced."""
    f0_hz = track_pitch(samples, SAMPLE_RATE).f0_hz
    return _median_hz(f0_hz) if f0_hz.any() else 0.0


def _follow(
    rng: Generator,
    samples: Floats,
    f0_hz: Floats,
    wanted_hz: Floats,
    stretch: float,
    formants: tuple[float, float] = (0.95, 1.35),
) -> Floats:
    """Give each voiced frame its wanted pitch, a little unsteadily."""
    wanted_hz = wanted_hz * (1 + rng.uniform(0, 0.02) * rng.standard_normal(len(f0_hz)))
    pitch = np.clip(wanted_hz, 50, _HIGHEST_HZ) / np.maximum(f0_hz, 1)
    scale = log_uniform(rng, *formants)
    return change_voice(samples, SAMPLE_RATE, f0_hz, pitch=pitch, formants=scale, stretch=stretch)


def _median_hz(f0_hz: Floats) -> float:
    return float(np.median(f0_hz[f0_hz > 0]))


def _centres(n_frames: int) -> Floats:
    return (np.arange(n_frames) + 0.5) * (SAMPLE_RATE / FRAMES_PER_S)
