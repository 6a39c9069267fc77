"""Keeping the clips that tune or test a model apart from those that train it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from voxage.audio import ReadOptions
from voxage.corpus import Corpus
from voxage.corpus.speakers import hold_out
from voxage.errors import UsageError
from voxage.labels import CLASSES, SCHEMES
from voxage.model.hearing import HeardClip
from voxage.model.recipe import Recipe
from voxage.model.trainer import label_clips, speakers_of


def hold_out_speakers(
    clips: list[HeardClip], recipe: Recipe
) -> tuple[list[HeardClip], list[HeardClip]]:
    """Clips to train on, and clips of a share of each class's speakers to tune on."""
    labels, speakers = label_clips(clips, SCHEMES[recipe.scheme], CLASSES), speakers_of(clips)
    if not (usable := labels >= 0).any():
        return clips, []
    is_held = hold_out(labels[usable], speakers[usable], recipe.fusion.held_out_share, recipe.seed)
    held = speakers[usable][is_held]
    # One recording under two names is one speaker, so neither name can be held out.
    twinned = [speakers[[i, j]] for i, j in _twins(clips, clips) if speakers[i] != speakers[j]]
    is_held = np.isin(speakers, held) & ~np.isin(speakers, twinned)
    return [clips[i] for i in np.flatnonzero(~is_held)], [clips[i] for i in np.flatnonzero(is_held)]


def check_no_shared_audio(
    known: Sequence[HeardClip], other: Corpus, heard: Sequence[HeardClip]
) -> None:
    """Refuse a corpus that repeats a recording of the `known` clips."""
    for i, j in _twins(known, heard):
        raise UsageError(
            f"{other.locate(heard[j].clip)} is the same recording as {known[i].clip.path}, which "
            f"is listed under another speaker's name. Keep each speaker in one corpus."
        )


def _twins(first: Sequence[HeardClip], second: Sequence[HeardClip]) -> Iterator[tuple[int, int]]:
    """The indices of clips that are mostly the same part of files with the same content."""
    rows_of = defaultdict(list)
    for i, each in enumerate(first):
        if each.windows:
            rows_of[each.content].append(i)
    for j, each in enumerate(second):
        for i in rows_of.get(each.content, ()):
            twin = first[i].clip
            if twin.speaker != each.clip.speaker and _overlap(twin.options, each.clip.options):
                yield i, j


def _overlap(a: ReadOptions, b: ReadOptions) -> bool:
    if None not in (a.channel, b.channel) and a.channel != b.channel:
        return False
    spans = [(each.start_s or 0, each.end_s or math.inf) for each in (a, b)]
    shared_s = min(end for _, end in spans) - max(start for start, _ in spans)
    return shared_s >= min(end - start for start, end in spans) / 2
