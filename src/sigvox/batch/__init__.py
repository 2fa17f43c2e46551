"""Many files through one job, on local processes or a cluster, with resume."""

from sigvox.batch.inputs import find
from sigvox.batch.running import Job, Outcome, run

__all__ = ["Job", "Outcome", "find", "run"]
