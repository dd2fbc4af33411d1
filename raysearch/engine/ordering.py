"""When a run tells results in the order asked, and when it takes them as they arrive."""

import math

from raysearch.config.experiment import Experiment

# Ordered searches keep their workers busy only with this many trials in flight for each.
MIN_WINDOW_PER_WORKER = 2


class OrderingPolicy:
    """`window_total` is the sum, over all searches, of the trials in flight when ordered.

    A run is ordered up to `max_ordered_workers`, and stays asynchronous once it has had more.
    One worker finishes trials in order anyway, which keeps such a run repeatable.
    """

    def __init__(self, experiment: Experiment, window_total: int) -> None:
        self.allows_asynchronous = not experiment.is_always_ordered
        self.is_deterministic = True
        self.max_ordered_workers = math.inf
        if not self.allows_asynchronous:
            return
        if experiment.deterministic is None and not experiment.user_code:
            self.max_ordered_workers = max(window_total // MIN_WINDOW_PER_WORKER, 1)
        else:
            self.is_deterministic, self.max_ordered_workers = False, 1
