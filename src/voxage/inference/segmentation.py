"""Timelines: finding the turns of a recording, or scoring the turns that a diariser found."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from voxage.audio import ChannelId, Recording
from voxage.audio.frames import FRAMES_PER_S
from voxage.core.arrays import Bools, Floats
from voxage.core.errors import AudioError, option
from voxage.core.labels import AGE_GROUPS, DEFAULT_SCHEME, GENDERS, get_scheme
from voxage.core.records import Record, Speaker, Turn
from voxage.features.windows import Window
from voxage.inference.diarisation import Diariser, Speech, Voice
from voxage.inference.estimates import Estimator, Origin, Result
from voxage.inference.prediction import diarise, voice_records


def segment(estimator: Estimator, recording: Recording, origin: Origin) -> Result:
    """A record for each turn, in order of time, with its voice's estimate. Raises `AudioError`."""
    result = predict_with_turns(estimator, recording, origin)
    return replace(result, records=list(result.turns))


def predict_with_turns(estimator: Estimator, recording: Recording, origin: Origin) -> Result:
    """The records of `predict`, with those of `segment` as their `turns`."""
    voices = voice_records(estimator, recording, origin, diarise(estimator, recording, origin))
    by_channel: dict[object, list[tuple[Turn, Record]]] = defaultdict(list)
    for record, voice in voices:
        runs = voice.turns or [Turn(0, recording.duration_s)]
        if voice.is_mixed:  # its record counts overlap as speech, so its turns do too
            runs = [run._replace(speech_s=run.end_s - run.start_s) for run in runs]
        by_channel[record.track, record.channel] += [(turn, record) for turn in runs]
    longest_pause_s = estimator.classifier.settings.diarisation.longest_pause_s
    rows = [row for runs in by_channel.values() for row in _join_runs(runs, longest_pause_s)]
    offset_s = recording.options.start_s or 0
    records = [
        replace(
            record,
            turn=number,
            start_s=round(offset_s + turn.start_s, 3),
            end_s=round(offset_s + turn.end_s, 3),
            duration_s=round(turn.end_s - turn.start_s, 3),
            speech_s=round(turn.speech_s, 2),
        )
        for number, (turn, record) in enumerate(sorted(rows, key=lambda row: row[0].start_s))
    ]
    return Result([record for record, _ in voices], records, offset_s + recording.duration_s)


def predict_speakers(
    estimator: Estimator, recording: Recording, origin: Origin, turns: Sequence[Turn]
) -> Result:
    """A record for each speaker of the given turns, which count from the start of the file.

    Where two speakers of one channel overlap, neither is counted. Raises `AudioError`.
    """
    options, diariser = recording.options, structs.replace(estimator.diariser, expects_one=True)
    turns = [turn for turn in turns if _agree(turn.speaker.place, (options.track, options.channel))]
    if not turns:
        raise AudioError(
            "its turns are all in other channels or tracks than the one that was chosen."
        )
    offset_s = options.start_s or 0
    times_s = np.array([(turn.start_s, turn.end_s) for turn in turns])
    score = partial(_speech_of_speakers, diariser, recording, turns, times_s - offset_s)
    channels = diariser.classifier.extractor.sum_windows(recording, score)
    end_s, records = offset_s + recording.duration_s, {}
    speakers = dict.fromkeys(turn.speaker for turn in sorted(turns, key=lambda x: x.start_s))
    places = {speaker: _locate(speaker, recording.channel_ids) for speaker in speakers}

    def voice_of(speaker: Speaker) -> Voice:
        parts = [
            voice
            for channel in channels
            if channel.total and any(_agree(places[speaker], x) for x in channel.channel_ids)
            for voice in diariser.voices_of(channel.total.get(speaker))
        ]
        return estimator.as_one(parts)

    voices = diariser.named([voice_of(speaker) for speaker in speakers])
    for voice_number, (speaker, (track, number)) in enumerate(places.items()):
        own_s = times_s[[turn.speaker == speaker for turn in turns]].clip(offset_s, end_s)
        records[speaker] = estimator.record(
            origin,
            voices[voice_number],
            number=voice_number,
            first_speech_s=round(float(own_s.min()), 3),
            damage=recording.warning,
            if_mixed=f"speaker {speaker.name!r} has clearly different voices. "
            f"Try without {option('rttm')}.",
            track=options.track if track is None else track,
            channel=options.channel if number is None else number,
            speaker=speaker.name,
            turns=int(np.count_nonzero(np.diff(own_s))),
            start_s=round(float(own_s.min()), 3),
            end_s=round(float(own_s.max()), 3),
            duration_s=round(float(np.diff(own_s).sum()), 3),
        )
    timeline = [
        replace(records[turn.speaker], start_s=first_s, end_s=last_s)
        for turn in turns
        if (first_s := max(turn.start_s, offset_s)) < (last_s := min(turn.end_s, end_s))
    ]
    return Result([*records.values()], timeline, end_s)


def speaking_time(records: Iterable[Record]) -> dict[str, dict[str, float]]:
    """Seconds of speech, by `gender` and by `age_group`.

    Known voices are left out of those. If there are any, `known_as` has the seconds of each name.
    """
    hundredths: dict[str, Counter[str]] = defaultdict(Counter)
    schemes: dict[str, None] = {}
    for record in records:
        schemes[record.scheme or DEFAULT_SCHEME] = None
        for name in ("known_as",) if record.known_as else ("gender", "age_group"):
            hundredths[name][getattr(record, name)] += round(100 * (record.speech_s or 0))
    groups = tuple(x for name in schemes for x in get_scheme(name).groups) or AGE_GROUPS
    shown = {"gender": GENDERS, "age_group": groups, "known_as": tuple(hundredths["known_as"])}
    return {
        name: {value: hundredths[name][value] / 100 for value in values}
        for name, values in shown.items()
        if values
    }


def _join_runs(
    runs: list[tuple[Turn, Record]], longest_pause_s: float
) -> list[tuple[Turn, Record]]:
    """One channel's turns. A turn goes on through a short pause in which nobody else speaks."""
    turns: list[tuple[Turn, Record]] = []
    for run, record in sorted(runs, key=lambda row: row[0].start_s):
        last, owner = turns[-1] if turns else (Turn(0, 0), None)
        # Runs can overlap if several channels of the file carry the audio, but turns never do.
        if (start_s := max(run.start_s, last.end_s)) >= run.end_s and turns:
            continue
        speech_s = min(run.speech_s, run.end_s - start_s)
        if owner is record and start_s - last.end_s <= longest_pause_s:
            turns[-1] = Turn(last.start_s, run.end_s, last.speech_s + speech_s), record
        else:
            turns.append((Turn(start_s, run.end_s, speech_s), record))
    return turns


class _BySpeaker(dict[Speaker, Speech]):
    """A dictionary that adds up key by key."""

    def __add__(self, other: "_BySpeaker") -> "_BySpeaker":
        return _BySpeaker(self | {k: self[k] + x if k in self else x for k, x in other.items()})


def _speech_of_speakers(
    diariser: Diariser,
    recording: Recording,
    turns: Sequence[Turn],
    times_s: Floats,
    window: Window,
) -> _BySpeaker:
    """Each speaker's speech, from the frames of a window in which they alone speak."""
    classifier = diariser.classifier
    n_frames = len(window.is_speech)
    bounds = np.rint((times_s - window.start_s) * FRAMES_PER_S).clip(0, n_frames).astype(int)
    masks: dict[Speaker, Bools] = defaultdict(lambda: np.zeros(n_frames, bool))
    for i in np.flatnonzero(bounds[:, 1] > bounds[:, 0]).tolist():
        masks[turns[i].speaker][slice(*bounds[i])] = True
    is_mono = len(recording.channel_ids) == 1
    stride = max(spec.stride for spec in classifier.description.encoders.values())
    window, voices = classifier.extractor.encode(window), _BySpeaker()
    for speaker, mask in masks.items():
        near = [x for who, x in masks.items() if is_mono or _agree(who.place, speaker.place)]
        is_alone = mask & (np.sum(near, axis=0) == 1)
        is_alone[n_frames // stride * stride :] = False  # less than a hop is not encoded
        if (part := window.within(is_alone)).speech_s:
            voices[speaker] = diariser.speech_of(part)
    return voices


def _agree(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Whether two pairs of a track and a channel can mean the same place."""
    return all(a is None or b is None or a == b for a, b in zip(first, second, strict=True))


def _locate(speaker: Speaker, channel_ids: list[ChannelId]) -> tuple[int | None, int | None]:
    """A speaker's track and channel. Both are None in a mono mix of what was diarised."""
    if channel_ids == [ChannelId(None, 0)]:
        return None, None
    if not any(_agree(speaker.place, channel_id) for channel_id in channel_ids):
        raise AudioError(
            f"the RTTM file puts speaker {speaker.name!r} in a channel or track that the audio "
            "does not have. Check that it is of this recording."
        )
    return None if channel_ids[0].track is None else speaker.track, speaker.channel
