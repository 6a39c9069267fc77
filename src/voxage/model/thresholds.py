"""The thresholds that a model file holds, and the values that a newly trained model gets.

No field has a default, so a file can never borrow a value from the release that opens it.
"""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from voxage.core.settings import Milliseconds, Positive, Settings, Share

# Pairs of an age and how common it is, in any unit. Straight lines join them.
AgePrior = tuple[tuple[float, Positive], ...]


class ClusteringSettings(Settings, frozen=True, kw_only=True):
    """How one speaker encoder's embeddings are compared. Thresholds are of `similarity`."""

    noise_s: Positive  # in this much speech, the words move an embedding as much as the voice does
    doubt: Positive  # how far the cosine of one second of speech may be too low
    segment_s: Positive  # the length of the segments that clustering starts from
    repeat_cosine: Positive  # two segments that are this alike are one recording, played twice
    first_threshold: Positive  # for merging those, before any resegmentation
    threshold: Positive  # two voices that are less alike are two people
    one_speaker_threshold: Positive  # the same, in audio that is said to be of one speaker
    known_threshold: Positive
    # A live call must find a new talker in seconds, and can take a false split back.
    running_doubt: Positive
    running_threshold: Positive
    # What a change of voice costs, in cosine times seconds: within speech, and across a pause.
    change_cost: Positive
    paused_change_cost: Positive

    def while_running(self) -> "ClusteringSettings":
        return replace(
            self,
            doubt=self.running_doubt,
            threshold=self.running_threshold,
            first_threshold=self.first_threshold - self.threshold + self.running_threshold,
        )


class DiarisationSettings(Settings, frozen=True, kw_only=True):
    """How speakers are told apart. The values suit the model's own speaker embedding."""

    clustering: ClusteringSettings
    step_ms: Annotated[int, Meta(ge=40, le=20_000)]  # of the Viterbi search
    # Speech is overlapped where this many steps in a row have these log odds.
    overlap_log_odds: float
    overlap_steps: Annotated[int, Meta(ge=1)]
    # A second voice must speak this much, and be this sure of its gender, to make a record `mixed`.
    second_voice_s: Positive
    second_voice_share: Share
    sure_gender: Share
    longest_pause_s: Positive  # within a turn


class StreamSettings(Settings, frozen=True, kw_only=True):
    """How a stream's running estimate is made. They do not change its final record."""

    # The VAD sees the newest audio again, when what follows it is known. It needs more
    # context to tell music from speech than to follow speech once it is found.
    revised_ms: Milliseconds
    context_in_speech_ms: Milliseconds
    context_in_doubt_ms: Milliseconds
    recent_s: Annotated[float, Meta(ge=0.1, le=20)]  # of speech, in which the talker is found
    confident_speech_s: Positive  # the least for `confident`
    doubt_growth: Positive  # once confident, the chance of error may grow this many times


class InferenceSettings(Settings, frozen=True, kw_only=True):
    diarisation: DiarisationSettings
    stream: StreamSettings
    min_speech_s: Annotated[float, Meta(ge=0)]  # less gets no answer
    # The `population` prior, if the model knows ages. With None it has a share for each age group.
    age_prior: AgePrior | None

    def __post_init__(self) -> None:
        if (knots := self.age_prior) is not None and (
            not knots or any(first[0] >= second[0] for first, second in pairwise(knots))
        ):
            raise ValueError("`age_prior` needs one or more knots, in order of age")


# For a user's own speaker encoder. Chosen with 3D-Speaker's CAM++, on spliced conversations.
SPEAKER_ENCODER_CLUSTERING = ClusteringSettings(
    noise_s=0.8,
    doubt=0.36,
    segment_s=1.2,
    repeat_cosine=0.97,
    first_threshold=1.15,
    threshold=0.93,
    one_speaker_threshold=0.82,
    known_threshold=0.86,
    running_doubt=0.36,
    running_threshold=0.93,
    change_cost=0.08,
    paused_change_cost=0.02,
)

DEFAULT_SETTINGS = InferenceSettings(
    # Chosen on `unseen.csv`, and on conversations that were spliced from `dev.csv`.
    diarisation=DiarisationSettings(
        clustering=ClusteringSettings(
            noise_s=1.15,
            doubt=0.95,
            segment_s=1.2,
            repeat_cosine=0.86,
            first_threshold=0.95,
            threshold=0.84,
            one_speaker_threshold=0.7,
            known_threshold=0.61,
            running_doubt=0.45,
            running_threshold=0.65,
            change_cost=0.08,
            paused_change_cost=0.018,
        ),
        step_ms=240,
        overlap_log_odds=0.0,
        overlap_steps=2,
        second_voice_s=1.0,
        second_voice_share=0.05,
        sure_gender=0.85,
        longest_pause_s=1.5,
    ),
    stream=StreamSettings(
        revised_ms=200,
        context_in_speech_ms=800,
        context_in_doubt_ms=3800,
        recent_s=2.0,
        confident_speech_s=0.7,
        doubt_growth=2.0,
    ),
    min_speech_s=0.2,  # the VAD marks 0.1 s as nearly this, and a short word as more
    # In percent a year. Our choice, not a census.
    age_prior=(
        (3, 0.25),
        (8, 0.45),
        (12, 0.85),
        (15, 1.55),
        (18, 2.5),
        (23, 2.9),
        (30, 2),
        (40, 1.6),
        (50, 1.4),
        (60, 1.1),
        (70, 0.6),
        (80, 0.17),
        (90, 0.03),
    ),
)
