"""The time limit of a run, and the part of it that is reserved for refitting and shutdown."""

import math
import time
from collections.abc import Callable

Clock = Callable[[], float]


class TimeBudget:
    """`deadline` is a reading of `clock`. Searches must end earlier, by the reserved time."""

    def __init__(self, deadline: float = math.inf, clock: Clock = time.monotonic) -> None:
        self.clock = clock
        self._deadline = deadline
        self._refit_seconds = 0.0

    @property
    def is_limited(self) -> bool:
        return self._deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return self._deadline - self.clock()

    @property
    def search_seconds_left(self) -> float:
        """The time until searches must end; negative once they are overdue."""
        return self.seconds_left - self._refit_seconds

    def set_refit_seconds(self, seconds: float) -> None:
        self._refit_seconds = seconds

    def reserve_shutdown_time(self, seconds: float) -> None:
        self._deadline -= seconds
