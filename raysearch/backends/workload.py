"""How much work is left, for deciding whether starting more workers pays."""

import time

from raysearch.config.experiment import Experiment
from raysearch.engine.snapshots import RunSnapshot


def estimate_remaining_seconds(
    snapshot: RunSnapshot, experiment: Experiment, start_time: float
) -> float:
    if experiment.stop_at is None:
        return snapshot.remaining_work_seconds
    # The run may end at any time, so expect it to last as long again as it has so far.
    return min(snapshot.remaining_work_seconds, time.monotonic() - start_time)
