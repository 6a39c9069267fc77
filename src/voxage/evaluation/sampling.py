"""Drawing a balanced subset of a corpus, by whole speakers.

Speakers are put in groups, by their labels or else by estimates, and each group is filled in a
random order. Audio is read only for a missing label, or to measure a speaker who may be drawn.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from voxage.audio import TELEPHONE_RATE, Recording
from voxage.batch.gathering import evidence_of, gather
from voxage.core import ages
from voxage.core.arrays import Floats
from voxage.core.errors import CorpusError, UsageError, counted, option
from voxage.core.labels import AGE_GROUP_OF, GENDER_OF, GENDERS, Labels, Scheme, is_unknown
from voxage.core.parallel import shown_on, track
from voxage.core.records import column_behind
from voxage.corpus.clips import Clip, Corpus, process_clips
from voxage.corpus.columns import name_column, standard_column
from voxage.features.windows import WINDOW_S
from voxage.model.classifier import NO_EVIDENCE, Classifier
from voxage.model.outcomes import Outcomes

MOST_GROUPS = 10_000

_ESTIMATED = {"gender": GENDER_OF, "age_group": AGE_GROUP_OF}  # from a class
_NEAR = 0.02  # of a group's target; whole speakers seldom add up to it exactly
_SHORT = 0.9  # of an equal share
_MOST_PASSED_OVER = 50  # speakers who are too long, while seeking one who fits

Values = tuple[str, ...]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SampleGroup:
    """One combination of the balanced values. `hours` is None unless hours were asked for."""

    values: dict[str, str]
    available: int  # speakers of the corpus
    speakers: int
    estimated: int  # of the drawn speakers, those whom the model put here
    clips: int
    hours: float | None
    short_by: float  # of an equal share, in the unit that was asked for; 0 if it is filled


@dataclass(frozen=True)
class Sample:
    """The drawn clips, in their order in the corpus, and how each group was filled."""

    corpus: Corpus
    groups: list[SampleGroup]
    left_out: int  # speakers who could not be put in a group

    def to_dict(self) -> dict[str, Any]:
        return {"groups": list(map(asdict, self.groups)), "left_out": self.left_out}


def draw_sample(
    corpus: Corpus,
    balance: Sequence[str],
    classifier: Callable[[], Classifier],
    scheme: Scheme,
    *,
    hours: float | None,
    n_speakers: int | None,
    seed: int,
) -> Sample:
    """With no size, every group gets as many speakers as the smallest has.

    `classifier` is called only if a label is missing.
    """
    names = _checked(balance, hours, n_speakers, seed)
    speakers = _Speakers(corpus)
    values, estimated = speakers.values(names, scheme, classifier)
    members: dict[Values, list[int]] = {each: [] for each in _groups(names, values, scheme)}
    for speaker in np.random.default_rng(seed).permutation(len(values)).tolist():
        if all(values[speaker]):
            members[values[speaker]].append(speaker)
    if not (filled := [len(each) for each in members.values() if each]):
        raise CorpusError(f"no speaker of {corpus.source} has a value for {' and '.join(names)}.")

    size_of = speakers.hours if hours else lambda _: 1.0
    target = hours or n_speakers or min(filled) * len(filled)
    drawn = fill_groups(members, size_of, target)
    if not any(drawn.values()):
        raise CorpusError(f"no speaker of {corpus.source} could be read and fits {target:g} hours.")
    share = target / len(members) if hours or n_speakers else min(filled)
    share, groups = share if hours else math.floor(share), []
    for key, chosen in drawn.items():
        size = sum(map(size_of, chosen))
        group = SampleGroup(
            values=dict(zip(names, key, strict=True)),
            available=len(members[key]),
            speakers=len(chosen),
            estimated=len(estimated.intersection(chosen)),
            clips=len(speakers.readable_rows(chosen)),
            hours=round(size, 4) if hours else None,
            short_by=round(share - size, 4) if size < share * (_SHORT if hours else 1) else 0,
        )
        groups.append(group)
    rows = speakers.readable_rows(each for chosen in drawn.values() for each in chosen)
    sample = Sample(speakers.part(rows), groups, len(values) - sum(filled))
    _warn(sample, names, target)
    return sample


def fill_groups(
    members: Mapping[Values, Sequence[int]], size_of: Callable[[int], float], target: float
) -> dict[Values, list[int]]:
    """Take each group's members in order, to equal sizes that add up to `target`.

    A group that runs out gives all that it has, and the others share what is missing.
    """
    drawn: dict[Values, list[int]] = {key: [] for key in members}
    unspent = sorted(members, key=lambda key: len(members[key]))
    while unspent:
        spent, left = [], target
        for done, key in enumerate(track(unspent, "Drawing", len(unspent))):
            level = left / (len(unspent) - done)
            drawn[key] = _fill(members[key], size_of, level)
            size = sum(map(size_of, drawn[key]))
            left -= size
            if size < level and _is_spent(members[key], drawn[key], size_of):
                spent.append(key)
                target -= size
        # If the spent groups came first, the others have already made up for them.
        if spent == unspent[: len(spent)]:
            break
        is_spent = set(spent).__contains__
        unspent = [key for key in unspent if not is_spent(key)]
    return drawn


def _fill(members: Sequence[int], size_of: Callable[[int], float], level: float) -> list[int]:
    """One who would overshoot is passed over, so that a prolific speaker cannot swamp a group."""
    chosen, too_long, total = [], list[int](), 0.0
    for member in members:
        if total >= level or len(too_long) >= _MOST_PASSED_OVER:
            break
        if total + (size := size_of(member)) > level * (1 + _NEAR):
            if total >= level * (1 - _NEAR):
                break
            too_long.append(member)
        elif size:
            chosen.append(member)
            total += size
    if too_long and total + size_of(shortest := min(too_long, key=size_of)) / 2 < level:
        chosen.append(shortest)
    return chosen


def _is_spent(members: Sequence[int], drawn: list[int], size_of: Callable[[int], float]) -> bool:
    taken = set(drawn)
    return all(each in taken or not size_of(each) for each in members)


class _Speakers:
    """A corpus by speaker. A clip that names none is a speaker of its own."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._labels = corpus, list[Labels]()
        rows: dict[object, list[int]] = defaultdict(list)
        for row, clip in enumerate(corpus):
            rows[clip.speaker.casefold() if clip.speaker else row].append(row)
            self._labels.append((clip.age, clip.gender))
        if n_unnamed := sum(isinstance(key, int) for key in rows):
            message = "Clips that name no `speaker`: %d. Each counts as a speaker of its own."
            log.warning(message, n_unnamed)
        self._rows = list(rows.values())
        self._seconds: dict[int, float] = {}  # by row, once measured; 0 if it cannot be read

    def part(self, rows: Sequence[int]) -> Corpus:
        keep = np.zeros(len(self._corpus), bool)
        keep[list(rows)] = True
        return self._corpus.subset(keep)

    def readable_rows(self, speakers: Iterable[int]) -> list[int]:
        """Without those that were found to be unreadable."""
        return [row for each in speakers for row in self._rows[each] if self._seconds.get(row, 1)]

    def hours(self, speaker: int) -> float:
        if unmeasured := [row for row in self._rows[speaker] if row not in self._seconds]:
            clips = Corpus(self._corpus.source, [self._corpus.clips[row] for row in unmeasured])
            with shown_on(lambda items, *_: iter(items)):  # no bar for each speaker
                for at, seconds in process_clips(_duration_s, clips, self._corpus.log_error, ""):
                    self._seconds[unmeasured[at]] = seconds or 0
        return sum(self._seconds[row] for row in self._rows[speaker]) / 3600

    def values(
        self, names: Sequence[str], scheme: Scheme, classifier: Callable[[], Classifier]
    ) -> tuple[list[Values], set[int]]:
        """Each speaker's values, which are empty if unknown; and who has an estimate among them."""
        columns = {name: self._commonest(self._declared(name, scheme)) for name in names}
        wanted = [name for name in names if name in _ESTIMATED]
        others = self._of_other_genders() if "gender" in names else set()
        lacking = [
            speaker
            for speaker in range(len(self._rows))
            if not all(columns[name][speaker] for name in wanted)
            and all(columns[name][speaker] for name in names if name not in wanted)
            and (speaker not in others or columns["gender"][speaker])
        ]
        labels = self._estimate(lacking, classifier(), scheme) if lacking else {}
        for name, (speaker, label) in product(wanted, labels.items()):
            columns[name][speaker] = columns[name][speaker] or _ESTIMATED[name][label]
        return list(zip(*columns.values(), strict=True)), set(labels)

    def _declared(self, name: str, scheme: Scheme) -> Sequence[str | None]:
        if name in _ESTIMATED:
            settle = cache(scheme.gender if name == "gender" else scheme.age_group)
            # Girls and boys keep their declared gender, though a record would say `child`.
            return [(name == "gender" and x[1]) or settle(*x) for x in self._labels]
        return self._column(column_behind(name))

    def _column(self, name: str) -> list[str | None]:
        values = self._corpus.values(name)
        known = {value: None if is_unknown(value) else value for value in set(values)}
        return [known[value] for value in values]

    def _commonest(self, by_row: Sequence[str | None]) -> list[str]:
        counts = (Counter(filter(None, (by_row[row] for row in rows))) for rows in self._rows)
        return [each.most_common(1)[0][0] if each else "" for each in counts]

    def _of_other_genders(self) -> set[int]:
        """No estimate overrules those who gave a gender outside the classes, or withheld it."""
        if "gender" not in self._corpus.clips[0].columns:
            return set()
        written = self._commonest(self._column("gender"))
        return {speaker for speaker, each in enumerate(written) if each not in ("", *GENDERS)}

    def _estimate(
        self, speakers: Sequence[int], classifier: Classifier, scheme: Scheme
    ) -> dict[int, str]:
        """The class of each speaker who has enough speech, within what their labels allow."""
        outcomes = classifier.outcomes.regrouped(scheme.name)
        speaker_of = dict(sorted((row, each) for each in speakers for row in self._rows[each]))
        rows, totals = list(speaker_of), dict.fromkeys(speakers, NO_EVIDENCE)
        for row in rows:
            self._seconds[row] = 0  # unless it can be read
        gathered = gather(evidence_of, [classifier], self.part(rows), "Estimating")
        for at, _, (evidence,), duration_s in gathered:
            self._seconds[rows[at]] = duration_s
            totals[speaker_of[rows[at]]] += evidence or NO_EVIDENCE
        log_prior, labels = outcomes.log_prior("population"), {}
        allowed = cache(lambda declared: _log_allowed(outcomes, declared))
        for speaker, total in totals.items():
            declared = (self._labels[row] for row in self._rows[speaker])
            within = log_prior + allowed(next(filter(any, declared), (None, None)))
            if answer := outcomes.decode(
                outcomes.posterior(classifier.calibrate(total)[0], within)
            ):
                labels[speaker] = answer.label
        return labels


def _log_allowed(outcomes: Outcomes, labels: Labels) -> Floats:
    """0 for the outcomes that partial labels leave open, and minus infinity for the rest."""
    cells = ages.cells_of(*labels, outcomes.scheme)
    if outcomes.cells is not None:
        is_open = cells[outcomes.cells]
    else:
        is_open = np.isin(outcomes.classes, np.array(ages.cell_classes(outcomes.scheme))[cells])
    return np.where(is_open, 0, -np.inf if is_open.any() else np.nan)


def _duration_s(_: Clip, recording: Recording) -> float:
    for _window in recording.windows(TELEPHONE_RATE, WINDOW_S):
        pass
    return recording.duration_s


def _groups(names: Sequence[str], values: Sequence[Values], scheme: Scheme) -> list[Values]:
    """Every combination of the values that occur, if a person could have it."""
    classes = list(dict.fromkeys(filter(None, ages.cell_classes(scheme))))
    placed, by_name = [each for each in values if all(each)], []
    for at, name in enumerate(names):
        present = {each[at] for each in placed}
        usual = [_ESTIMATED[name][x] for x in classes] if name in _ESTIMATED else sorted(present)
        by_name.append([each for each in dict.fromkeys(usual) if each in present])
    if (n_groups := math.prod(map(len, by_name))) > MOST_GROUPS:
        raise UsageError(
            f"balancing by {' and '.join(names)} makes {n_groups:,} groups, and the most is "
            f"{MOST_GROUPS:,}. Name fewer columns, or ones with fewer values."
        )
    kinds = [(at, _ESTIMATED[name]) for at, name in enumerate(names) if name in _ESTIMATED]
    possible = {tuple(value_of[label] for _, value_of in kinds) for label in classes}
    possible |= {tuple(each[at] for at, _ in kinds) for each in placed}  # girls and boys
    return [x for x in product(*by_name) if tuple(x[at] for at, _ in kinds) in possible]


def _checked(
    balance: Sequence[str], hours: float | None, n_speakers: int | None, seed: int
) -> list[str]:
    """The names to balance by, each once."""
    named = (name_column(each) for each in balance if each.strip())
    names = list(dict.fromkeys(x if standard_column(x) != "gender" else "gender" for x in named))
    if not names:
        raise UsageError(f"name what to balance, as in {option('balance', 'gender,age_group')}.")
    if hours is not None and n_speakers is not None:
        raise UsageError(f"give {option('hours')} or {option('speakers')}, but not both.")
    if hours is not None and not 0 < hours < math.inf:
        raise UsageError(f"the hours must be a number above 0, not {hours:g}.")
    if n_speakers is not None and (not isinstance(n_speakers, int) or n_speakers < 1):
        raise UsageError(f"the speakers must be a whole number from 1 up, not {n_speakers!r}.")
    if not isinstance(seed, int) or seed < 0:
        raise UsageError(f"the seed must be a whole number from 0 up, not {seed!r}.")
    return names


def _warn(sample: Sample, names: Sequence[str], target: float) -> None:
    def amount(size: float) -> str:
        return counted(round(size), "speaker") if in_speakers else f"{size:.3g} hours"

    in_speakers = sample.groups[0].hours is None
    if sample.left_out:
        who = counted(sample.left_out, "speaker is", "speakers are")
        log.warning("%s left out, with no value for %s.", who, " or ".join(names))
    if short := [each for each in sample.groups if each.short_by]:
        gaps = [f"{' '.join(x.values.values())} lacks {amount(x.short_by)}" for x in short[:10]]
        more = f"; and {len(short) - 10} more" if len(short) > 10 else ""
        log.warning("Could not fill an equal share: %s%s.", "; ".join(gaps), more)
    total = sum(x.speakers if x.hours is None else x.hours for x in sample.groups)
    if total < target * (1 if in_speakers else _SHORT):
        log.warning("Could fill only %s of the %s.", amount(total), amount(target))
