"""Answering the reports of running trials, within a fraction of the driver's time."""

import pickle
import time
from collections import deque

from raysearch.backends.report_stream import ReportRequest
from raysearch.engine.coordinator import Coordinator

MAX_DRIVER_FRACTION = 0.25
TRANSPORT_SECONDS = 0.001  # the driver's cost of receiving and answering one request
MAX_BURST_SECONDS = 0.02  # an idle worker waits about this long for its next trial
# In an ordered run no rule changes, and reports only show the progress.
ORDERED_WAIT_SECONDS = 1.0


class RuleServer:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._mean_seconds = 0.0

    def answer_requests(self, requests: deque[ReportRequest]) -> None:
        """Remove and answer the oldest `requests`, for up to `MAX_BURST_SECONDS`."""
        coordinator, end_time = self._coordinator, time.monotonic() + MAX_BURST_SECONDS
        while requests and time.monotonic() < end_time:
            request, start_time = requests.popleft(), time.thread_time()
            rule = coordinator.receive_reports(request.trial_id, request.reports)
            pickled_rule = None if rule is None else pickle.dumps(rule)
            self._mean_seconds += 0.1 * (time.thread_time() - start_time - self._mean_seconds)
            round_seconds = (self._mean_seconds + TRANSPORT_SECONDS) * len(coordinator.in_flight)
            min_seconds = ORDERED_WAIT_SECONDS if coordinator.is_ordered else 0.0
            request.send_reply(
                (pickled_rule, max(round_seconds / MAX_DRIVER_FRACTION, min_seconds))
            )
