"""From the windows of a recording to its voices, each with its own evidence and turns.

Windows are cut into short steps. A few minutes of them are clustered at a time, together with the
voices found before, and are then dropped. So time grows linearly, and memory hardly at all.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import islice, pairwise
from operator import add

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from voxage.audio import Recording
from voxage.audio.frames import HOP_S, frames_in
from voxage.core.arrays import Bools, Floats, Ints, NamedArrays
from voxage.core.parallel import map_over_cores, one_blas_thread
from voxage.core.records import Turn
from voxage.encoders import NAMES, EncoderSpec
from voxage.encoders.speaker import SpeakerEncoder, StretchCache
from voxage.features.speech import find_runs
from voxage.features.windows import Channel, Window
from voxage.inference.clustering import Embeddings, agglomerate, label_steps, similarity
from voxage.model.classifier import NO_EVIDENCE, Classifier, Evidence
from voxage.model.thresholds import SPEAKER_ENCODER_CLUSTERING, ClusteringSettings
from voxage.subsystems.base import WindowFeatures

MOST_VOICES = 32  # that a user may ask for
_BLOCK_WINDOWS = 15
_MANY_KNOWN_MARGIN = 0.07  # how the best similarity of strangers grows with their log number
_OVERLAP_WEIGHT = 0.02  # enough to say whose turn it is, but not to make a voice


class Voice(Struct, frozen=True):
    """All that is kept of one person's speech. Voices add up, and `Voice()` has no speech.

    Attributes
    ----------
    evidence
        The subsystems' scores, which the estimates come from. It leaves overlapped speech out.
    turns
        Its runs of speech, from where the reading began.
    is_mixed
        Whether it is several people who could not be told apart.
    """

    evidence: Evidence = NO_EVIDENCE
    embedding: Embeddings | None = None
    turns: tuple[Turn, ...] = ()
    overlap_s: float = 0.0
    is_mixed: bool = False
    known_as: str | None = None

    def __add__(self, other: "Voice") -> "Voice":
        embeddings = [each.embedding for each in (self, other) if each.embedding]
        rows = np.zeros(len(embeddings), int)
        return Voice(
            self.evidence + other.evidence,
            Embeddings.join(embeddings).pooled(rows) if embeddings else None,
            self.turns + other.turns,
            self.overlap_s + other.overlap_s,
            self.is_mixed or other.is_mixed,
        )

    @property
    def speech_s(self) -> float:
        return self.evidence.speech_s

    @property
    def start_s(self) -> float:
        return min(self.turns).start_s if self.turns else 0.0


class Steps(Struct, frozen=True):
    """A window's speech in short steps, with what is needed to score any choice of them.

    Attributes
    ----------
    frames : ndarray of shape (n_steps, 2)
        Where each starts and ends, in the window's frames of 10 ms.
    evidence
        Of all the steps.
    sums
        Each encoder's frames, summed over each step, with their number in a last column.
    window
        Kept only for the papers' features, which do not add up.
    """

    start_s: float
    frames: Ints
    embeddings: Embeddings
    is_overlap: Bools
    evidence: Evidence
    sums: NamedArrays
    window: Window | None

    @property
    def times_s(self) -> Floats:
        times_s: Floats = self.start_s + HOP_S * self.frames
        return times_s


class Speech(Struct, frozen=True):
    """The speech of one channel so far: voices, and the windows that are yet to be clustered."""

    diariser: "Diariser"
    voices: tuple[Voice, ...] = ()
    block: tuple[Steps, ...] = ()

    def __add__(self, other: "Speech") -> "Speech":
        joined = Speech(self.diariser, self.voices + other.voices, self.block + other.block)
        return joined.clustered() if len(joined.block) >= _BLOCK_WINDOWS else joined

    def clustered(self) -> "Speech":
        return Speech(self.diariser, tuple(self.diariser.cluster(self.voices, self.block)))


class Diariser(Struct, frozen=True):
    """How the voices of a recording are found.

    Attributes
    ----------
    n_voices
        How many people speak in a recording. With None, they are counted.
    known
        Voices with a `known_as` and an `embedding`, whose names are given to those like them.
        An embedding has a row for each way in which the voice may sound.
    known_key
        A digest of the audio that they came from.
    expects_one
        Whether the audio is said to be of one speaker, so that a second needs strong evidence.
    is_running
        Whether more audio is to come, so that a second voice needs less.
    speaker_encoder
        A user's own, whose embeddings take the place of the model's.
    """

    classifier: Classifier
    n_voices: int | None = None
    known: tuple[Voice, ...] = ()
    known_key: str = ""
    expects_one: bool = False
    is_running: bool = False
    speaker_encoder: SpeakerEncoder | None = None

    @property
    def clustering(self) -> ClusteringSettings:
        own = self.classifier.settings.diarisation.clustering
        settings = SPEAKER_ENCODER_CLUSTERING if self.speaker_encoder else own
        return settings.while_running() if self.is_running else settings

    @property
    def identity(self) -> str:
        """Stands for all that an embedding depends on, apart from the audio."""
        encoder = self.speaker_encoder
        return self.classifier.fingerprint + (encoder.checksum if encoder else "")

    @property
    def description(self) -> str | None:
        """What was asked for beyond the defaults. Records carry it, and resuming compares it."""
        names = ",".join(dict.fromkeys(str(voice.known_as) for voice in self.known))
        asked = {
            "voices": self.n_voices,
            "known": names and f"{names}@{self.known_key}",
            "speaker_encoder": self.speaker_encoder and self.speaker_encoder.checksum[:12],
        }
        return " ".join(f"{name}={value}" for name, value in asked.items() if value) or None

    @one_blas_thread
    def __call__(self, recording: Recording) -> list[Channel[list[Voice]]]:
        """The voices of each channel, in order of first speaking. Raises `AudioError`."""
        channels = self.classifier.extractor.sum_windows(recording, self.speech_of)
        found = self._within_number([self.voices_of(each.total) for each in channels])
        named = iter(self.named([voice for voices in found for voice in voices]))
        found = [list(islice(named, len(voices))) for voices in found]
        return [
            Channel(each.number, each.track, each.channel_ids, each.speech_s, voices or None)
            for each, voices in zip(channels, found, strict=True)
        ]

    @one_blas_thread
    def speech_of(self, window: Window, cache: StretchCache | None = None) -> Speech:
        """Encode a window that holds speech, and cut it into steps. `cache` is a stream's."""
        classifier, settings = self.classifier, self.classifier.settings.diarisation
        window, names = classifier.extractor.encode(window), classifier.extractor.names
        frames = _cut(window.is_speech, frames_in(settings.step_ms))
        sums = {
            name: _sum_by_step(classifier.description.encoders[name], rows, window, frames)
            for name, rows in window.encoded.items()
        }
        spec, tracked = classifier.tracker, sums[classifier.extractor.tracker]
        is_overlap = np.zeros(len(frames), bool)
        if "overlap" in spec.columns and self.n_voices != 1:
            log_odds = spec.select("overlap", tracked)[:, 0] / np.maximum(tracked[:, -1], 1)
            is_overlap = _lasting(log_odds > settings.overlap_log_odds, settings.overlap_steps)
        weights = np.where(is_overlap, _OVERLAP_WEIGHT * HOP_S, HOP_S).astype(np.float32)
        vectors = spec.select("embedding", tracked)
        if self.speaker_encoder:
            vectors = self.speaker_encoder.embed_steps(window, frames, cache) * tracked[:, -1:]
        embeddings = Embeddings(vectors * weights[:, None], tracked[:, -1] * weights)
        steps = Steps(
            window.start_s,
            frames,
            embeddings,
            is_overlap,
            classifier.score_window(window),
            {name: sums[name] for name in names & NAMES},
            window if names - NAMES else None,
        )
        return Speech(self, block=(steps,))

    def voices_of(self, speech: Speech | None) -> list[Voice]:
        """A channel's final voices, in order of first speaking. They are not yet `named`."""
        voices = self.cluster(speech.voices, speech.block) if speech else []
        least_s = self.classifier.settings.diarisation.second_voice_s

        def is_mixed(voice: Voice) -> bool:
            has_answer = voice.speech_s and not self.classifier.is_too_short(voice.evidence)
            is_separated = has_answer and len(voices) > 1
            return not is_separated and voice.overlap_s > max(least_s, voice.speech_s)

        ordered = sorted(voices, key=lambda voice: voice.start_s)
        return [replace(voice, is_mixed=is_mixed(voice)) for voice in ordered]

    def voices_so_far(self, speech: Speech) -> list[Voice]:
        """As `voices_of`, while some of the `n_voices` may be yet to speak."""
        n_voices = 1 if self.n_voices == 1 else None
        voices = replace(self, n_voices=n_voices, is_running=True).voices_of(speech)
        return self._within_number([voices])[0]

    @one_blas_thread
    def cluster(self, earlier: Sequence[Voice], block: Sequence[Steps]) -> list[Voice]:
        """The earlier voices, joined by the speech of some more windows."""
        block, embeddings = sorted(block, key=lambda x: x.start_s), _embeddings_of(earlier)
        settings = self.clustering
        threshold = settings.one_speaker_threshold if self.expects_one else settings.threshold
        sizes = [len(earlier), *(len(each.frames) for each in block)]
        if self.n_voices == 1 or sum(sizes) < 2:
            labels = np.zeros(sum(sizes), int)
        elif not block:
            bounds = self.n_voices or 1, self.n_voices
            labels = agglomerate(Embeddings.join(embeddings), settings, threshold, *bounds)
        else:
            steps = Embeddings.join([each.embeddings for each in block])
            starts_s, ends_s = np.vstack([each.times_s for each in block]).T
            pauses_s = starts_s - np.concatenate([starts_s[:1], ends_s[:-1]])
            labels = label_steps(embeddings, steps, pauses_s, settings, threshold, self.n_voices)

        of_earlier, *of_windows = np.split(labels, np.cumsum(sizes)[:-1])
        parts: dict[int, list[Voice]] = {}
        pairs = list(zip(block, of_windows, strict=True))
        # Only the papers' features are slow enough to be worth threads.
        is_slow = any(each.window for each in block)
        for found in (
            zip(of_earlier.tolist(), earlier, strict=True),
            *(map_over_cores if is_slow else map)(self._split, pairs),
        ):
            for label, voice in found:
                parts.setdefault(label, []).append(voice)
        # Earlier voices are added last, so that their many turns are copied only once.
        return [reduce(add, reversed(each)) for each in parts.values()]

    def as_one_voice(self, steps: Steps) -> Voice:
        return self._split((steps, np.zeros(len(steps.frames), int)))[0][1]

    def _split(self, labelled: tuple[Steps, Ints]) -> list[tuple[int, Voice]]:
        """A window's voices, by their labels."""
        steps, labels = labelled
        embeddings, voices = steps.embeddings.pooled(labels), []
        for label in dict.fromkeys(labels.tolist()):
            is_own = labels == label
            is_alone = is_own & ~steps.is_overlap
            voice = Voice(
                self._score(steps, is_alone),
                embeddings[label : label + 1],
                _turns(steps, is_own),
                HOP_S * int(np.diff(steps.frames[is_own & ~is_alone]).sum()),
            )
            voices.append((label, voice))
        return voices

    def _score(self, steps: Steps, chosen: Bools) -> Evidence:
        if chosen.all():
            return steps.evidence
        totals = {name: chosen @ sums for name, sums in steps.sums.items()}
        if not chosen.any() or not all(each[-1] for each in totals.values()):
            return NO_EVIDENCE
        if steps.window:
            is_chosen = np.zeros(len(steps.window.is_speech), bool)
            for start, end in steps.frames[chosen].tolist():
                is_chosen[start:end] = True
            return self.classifier.score_window(steps.window.within(is_chosen))
        means = {name: each[:-1] / each[-1] for name, each in totals.items()}
        speech_s = np.array(HOP_S * np.diff(steps.frames[chosen]).sum())
        return self.classifier.score_features(WindowFeatures(means | {"speech_s": speech_s}))

    def named(self, voices: Sequence[Voice]) -> list[Voice]:
        """Each known voice names the voice that is most like it, if that is like enough.

        It names others only if they surely are, as when one person was split into two voices. So
        give all the voices of a recording at once, or each would be the most like it.
        """
        named, spoken = list(voices), [i for i, each in enumerate(voices) if each.embedding]
        if not (self.known and spoken):
            return named
        # A name needs evidence as a split does, so it never gets the benefit of the doubt.
        likely, least = (self._similarity_to_known(voices, doubt) for doubt in (0, -1))
        scores = np.where(likely == likely.max(axis=0), likely, least)
        for i, row in zip(spoken, scores, strict=True):
            is_like = row.max() >= self.clustering.known_threshold
            name = self.known[row.argmax()].known_as if is_like else None
            named[i] = replace(voices[i], known_as=name)
        return named

    def may_be_known(self, voice: Voice, doubt: float) -> bool:
        """Whether it may yet get a name, when it has said more. `doubt` is as in `similarity`."""
        if not (self.known and voice.embedding):
            return False
        scores = self._similarity_to_known([voice], doubt)
        return bool(scores.max() >= self.clustering.known_threshold)

    def _similarity_to_known(self, voices: Sequence[Voice], doubt: float) -> Floats:
        """Of shape (n_voices, n_known). The best of a known voice's rows counts.

        Each known voice is another chance of a false match, so many need a higher similarity.
        """
        found, known = Embeddings.join(_embeddings_of(voices)), _embeddings_of(self.known)
        scores = similarity(found, Embeddings.join(known), self.clustering, doubt)
        scores -= _MANY_KNOWN_MARGIN * np.log(len(known))
        return np.maximum.reduceat(scores, np.cumsum([0, *map(len, known[:-1])]), axis=1)

    def _within_number(self, channels: list[list[Voice]]) -> list[list[Voice]]:
        """Merge the most similar voices of any one channel, until there are `n_voices` in all."""
        settings = self.clustering

        def closest(voices: list[Voice]) -> float:
            embeddings = Embeddings.join(_embeddings_of(voices))
            scores = similarity(embeddings, embeddings, settings)
            return float(scores[np.triu_indices(len(voices), 1)].max())

        while self.n_voices and sum(map(len, channels)) > self.n_voices:
            if not (shared := [voices for voices in channels if len(voices) > 1]):
                break
            voices = max(shared, key=closest)
            fewer = replace(self, n_voices=len(voices) - 1)
            voices[:] = fewer.voices_of(Speech(fewer, tuple(voices)))
        return channels


def _cut(is_speech: Bools, step_frames: int) -> Ints:
    """Each run of speech in about equal steps, as starts and ends of shape (n_steps, 2)."""
    steps: list[tuple[int, int]] = []
    for start, end in find_runs(is_speech).tolist():
        n_steps = max(round((end - start) / step_frames), 1)
        steps += pairwise(start + (end - start) * i // n_steps for i in range(n_steps + 1))
    return np.array(steps)


def _sum_by_step(spec: EncoderSpec, encoded: Floats, window: Window, frames: Ints) -> Floats:
    """As `Steps.sums`. An encoder's frame counts once for each 10 ms of speech in it."""
    weights = spec.speech_weights(window.is_speech)
    starts = frames[:, :1] // spec.stride
    is_begun = np.arange(len(weights)) >= starts
    is_begun[:-1] &= ~is_begun[1:]
    members = is_begun * weights
    return np.column_stack([members @ encoded, members.sum(axis=1)])


def _lasting(is_on: Bools, least: int) -> Bools:
    """The same marks, without the runs that are shorter than `least`."""
    for start, end in find_runs(is_on).tolist():
        is_on[start:end] = end - start >= least
    return is_on


def _turns(steps: Steps, is_own: Bools) -> tuple[Turn, ...]:
    """The runs of the chosen steps. Overlap lengthens a turn, but is not counted as its speech."""
    runs: list[list[int]] = []
    for (start, end), is_overlap in zip(
        steps.frames[is_own].tolist(), steps.is_overlap[is_own].tolist(), strict=True
    ):
        if not runs or runs[-1][1] < start:
            runs.append([start, end, 0])
        runs[-1][1:] = end, runs[-1][2] + (0 if is_overlap else end - start)
    return tuple(
        Turn(steps.start_s + HOP_S * start, steps.start_s + HOP_S * end, HOP_S * n_spoken)
        for start, end, n_spoken in runs
    )


def _embeddings_of(voices: Sequence[Voice]) -> list[Embeddings]:
    return [voice.embedding for voice in voices if voice.embedding]
