"""One call of the program, from whose start `--time` counts."""

import math
import time
from dataclasses import dataclass, field

RESULT_WRITE_SECONDS, MAX_RESERVED_FRACTION = 0.2, 0.4


@dataclass(frozen=True)
class Invocation:
    start_time: float = field(default_factory=time.monotonic)
    owns_process: bool = False  # and may therefore host an embedded Ray
    reserved_seconds: float = 0.0  # what the caller needs after the run is written

    def compute_deadline(self, time_limit: float | None) -> float:
        if time_limit is None:
            return math.inf
        reserved = RESULT_WRITE_SECONDS + self.reserved_seconds
        return self.start_time + time_limit - min(reserved, MAX_RESERVED_FRACTION * time_limit)
