"""Running a job over many items: in worker processes or on Ray, into files that can be resumed."""

from voxage.analysis.batch.running import DEFAULT_TIMEOUT_S, run_batch

__all__ = ["DEFAULT_TIMEOUT_S", "run_batch"]
