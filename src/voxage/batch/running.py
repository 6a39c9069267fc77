"""The loop over a batch's clips. It guards each against crashes and hangs, wherever it runs."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NoReturn, TypeVar

from voxage.audio import Source
from voxage.batch.groups import grouped, only_small_together
from voxage.batch.jobs import Job, Result
from voxage.batch.pool import WorkerPool
from voxage.core.errors import AudioError, UsageError, option
from voxage.core.parallel import map_over_cores, n_cores
from voxage.core.watchdog import DEFAULT_TIMEOUT_S, Watchdog, checked_timeout, timeout
from voxage.corpus.clips import Clip

Outcome = TypeVar("Outcome")

# These mean something else in another process.
_OWN_FILES = ("/dev/fd/", "/dev/stdin", "/proc/self/")
_GROUP_CLIPS, _GROUP_S, _GROUP_BYTES = 8, 0.06, 1 << 22
# Groups grow with the batch, so that its last one keeps no core waiting for long.
_GROWTH_CLIPS_PER_CORE = 8


def run_batch(
    job: Job,
    clips: Iterable[Clip],
    *,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    ray: str | None = None,
    in_groups: bool = False,
) -> Iterator[Result]:
    """Each clip's result, in order. Only a few clips, or a few groups of them, are taken ahead.

    A clip that gives no audio for `timeout_s` costs only its own record. So does one that crashes
    the decoder, if it is in a worker process. A lone clip is worked on here, which starts faster.
    """
    timeout_s = checked_timeout(timeout_s)
    clips = map(_anchored, _taken(iter(clips), timeout_s))
    guarded = Watchdog(job, job.unreadable, timeout_s)

    def here(clip: Clip) -> Result:
        return guarded(clip) if _can_be_left(clip.source) else job(clip)

    if ray is None:
        return _run_locally(job, clips, timeout_s, here, in_groups)
    if job.device != "cpu":
        raise UsageError(f"Ray's tasks run on CPUs. Leave out {option('device')}.")
    from voxage.batch.cluster import run_on_ray  # Ray is an extra

    return run_on_ray(job, clips, timeout_s, ray, _can_travel, here)


def run_one(work: Callable[[Source], Outcome], source: Source, timeout_s: float) -> Outcome:
    """Work on one source in this process. Raises `AudioError` if it gives no audio for too long."""

    def give_up(_: Source, cause: str) -> NoReturn:
        raise AudioError(cause)

    guarded = Watchdog(work, give_up, checked_timeout(timeout_s))
    return guarded(source) if _can_be_left(source) else work(source)


def _taken(clips: Iterator[Clip], timeout_s: float) -> Iterator[Clip]:
    """Taking a clip may read a shard, which can stall too."""
    while True:
        with timeout(timeout_s):
            clip = next(clips, None)
        if clip is None:
            return
        yield clip


def _run_locally(
    job: Job,
    clips: Iterator[Clip],
    timeout_s: float,
    here: Callable[[Clip], Result],
    in_groups: bool,
) -> Iterator[Result]:
    first = list(islice(clips, max(n_cores(), 2)))
    if len(first) < 2:
        yield from map(here, first)
        return
    with WorkerPool(job, timeout_s, cores_each=max(n_cores() // len(first), 1)) as pool:

        def run_group(group: list[Clip]) -> list[Result]:
            if all(map(_can_travel, group)):
                return pool.run_all(group)
            return [pool.run(clip) if _can_travel(clip) else here(clip) for clip in group]

        def most_clips(n_taken: int) -> int:
            n_quick = int(_GROUP_S / pool.seconds_a_clip) if in_groups else 1
            return min(n_quick, n_taken // step, _GROUP_CLIPS)

        step = _GROWTH_CLIPS_PER_CORE * n_cores()
        groups = grouped(chain(first, clips), most_clips, _GROUP_BYTES)
        groups = only_small_together(groups, timeout_s)
        yield from chain.from_iterable(map_over_cores(run_group, groups))


def _can_travel(clip: Clip) -> bool:
    """Arrays need no decoder, and open files cannot be sent."""
    if isinstance(clip.source, str | os.PathLike):
        return not clip.error and not os.fspath(clip.source).startswith(_OWN_FILES)
    return isinstance(clip.source, bytes | io.BytesIO)


def _can_be_left(source: Source) -> bool:
    """A thread left inside a caller's buffered file holds its lock, and it could never close."""
    return isinstance(source, str | os.PathLike | bytes | io.BytesIO | io.RawIOBase)


def _anchored(clip: Clip) -> Clip:
    """Workers have their own working folder."""
    if isinstance(clip.source, str | os.PathLike) and clip.source and not clip.is_remote:
        return replace(clip, source=str(Path(clip.source).absolute()))
    return clip
