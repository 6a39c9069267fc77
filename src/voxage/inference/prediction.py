"""One record for each person in a recording, or for each speaker of a corpus."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import structs

from voxage.audio import Recording
from voxage.core.records import Record
from voxage.features.windows import Channel, single_total
from voxage.inference.diarisation import Voice
from voxage.inference.estimates import Estimator, Origin, Result, too_short_warning

_ROW_LABELS = ("speaker", "declared_age", "declared_gender")


def predict(estimator: Estimator, recording: Recording, origin: Origin) -> Result:
    """A record for each voice, and for each channel that has none. Raises `AudioError`."""
    channels = diarise(estimator, recording, origin)
    return Result([record for record, _ in voice_records(estimator, recording, origin, channels)])


def diarise(
    estimator: Estimator, recording: Recording, origin: Origin
) -> list[Channel[list[Voice]]]:
    """A corpus row that describes a speaker is expected to hold only them, or known voices too."""
    expects_one = any(origin.get(name) for name in _ROW_LABELS) and not estimator.diariser.known
    return structs.replace(estimator.diariser, expects_one=expects_one)(recording)


def voice_records(
    estimator: Estimator, recording: Recording, origin: Origin, channels: list[Channel[list[Voice]]]
) -> list[tuple[Record, Voice]]:
    """Each voice with its record, by channel. Voices are numbered in order of first speaking."""
    placed = [(each, voice) for each in channels for voice in each.total or [Voice()]]
    speaking = [i for i, (_, voice) in enumerate(placed) if voice.turns]
    numbers = {i: n for n, i in enumerate(sorted(speaking, key=lambda i: placed[i][1].start_s))}
    return [
        (
            estimator.record(
                origin,
                voice,
                number=numbers.get(i),
                offset_s=recording.options.start_s or 0,
                damage=recording.warning,
                track=channel.track,
                channel=channel.number,
                duration_s=round(recording.duration_s, 3),
            ),
            voice,
        )
        for i, (channel, voice) in enumerate(placed)
    ]


def predict_for_pooling(estimator: Estimator, recording: Recording, origin: Origin) -> Result:
    """As `predict`, of a clip with one speaker. It keeps the unknown voices for `pool_speakers`."""
    channels = diarise(estimator, recording, origin)
    # A clip that is too short by itself still counts towards its speaker, and needs no warning.
    damage = recording.warning and f"{origin['source']}: {recording.warning}"
    record, _ = voice_records(estimator, recording, origin, channels)[0]
    unknown = [
        structs.replace(each, total=[x for x in each.total or [] if not x.known_as] or None)
        for each in channels
    ]
    # A clip in which people talk at once does not spoil the speaker's other clips.
    voices = [structs.replace(x, turns=(), is_mixed=False) for x in single_total(unknown) or []]
    return Result([replace(record, warning=damage)], voices=voices)


def pool_speakers(estimator: Estimator, results: Iterable[Result]) -> Iterator[Result]:
    """Each clip that failed, and then each speaker, in the order in which they appeared."""
    speakers: dict[object, tuple[Record, list[Voice]]] = {}
    for result in results:
        clip = result.records[0]
        if clip.error or clip.speaker is None:
            yield result
            continue
        pooled, earlier = speakers.get(clip.speaker_in_corpus, (None, []))
        speakers[clip.speaker_in_corpus] = (
            _add_clip(pooled, clip) if pooled else replace(clip, clips=1),
            estimator.by_gender([*earlier, *result.voices]),
        )
    for pooled, voices in speakers.values():
        yield Result([_speaker_record(estimator, pooled, estimator.as_one(voices))])


def _add_clip(pooled: Record, clip: Record) -> Record:
    """A speaker keeps the labels and columns that all their clips share, and the first warning."""
    columns = pooled.columns and {
        name: value if (clip.columns or {}).get(name) == value else ""
        for name, value in pooled.columns.items()
    }
    age, gender = pooled.declared_age, pooled.declared_gender
    return replace(
        pooled,
        clips=(pooled.clips or 0) + 1,
        duration_s=(pooled.duration_s or 0.0) + (clip.duration_s or 0.0),
        declared_age=age if age == clip.declared_age else None,
        declared_gender=gender if gender == clip.declared_gender else None,
        warning=pooled.warning or clip.warning,
        columns=columns,
    )


def _speaker_record(estimator: Estimator, pooled: Record, voice: Voice) -> Record:
    kept = ("source", "speaker", "declared_age", "declared_gender", "clips", "listed_in", "columns")
    origin = {name: getattr(pooled, name) for name in kept}
    record = estimator.record(origin, voice, duration_s=round(pooled.duration_s or 0.0, 3))
    # The source is only the first of their clips, so a warning names the speaker.
    who = f"speaker {pooled.speaker!r}"
    if record.status == "mixed":
        return replace(record, warning=f"{who} has clearly different voices. Predict clip by clip.")
    note = too_short_warning(estimator.classifier, voice.evidence)
    warning = " ".join(filter(None, [pooled.warning, note and f"{who}: {note}"]))
    return replace(record, warning=warning or None)
