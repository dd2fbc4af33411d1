"""Both ends of the exchange of reports and stopping rules through the queue actor."""

import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from raysearch.backends.report_stream import ReportRequest, RuleReply
from raysearch.engine.task_types import Report, TrialId

STOP_CHECK_SECONDS = 0.1


def send_reports(queue_actor: Any, trial_id: TrialId, reports: list[Report]) -> Future[RuleReply]:
    return queue_actor.exchange_reports.remote(pickle.dumps((trial_id, reports))).future()


@contextmanager
def receive_reports(
    queue_actor: Any, on_request: Callable[[ReportRequest], None]
) -> Iterator[None]:
    """For a block, call `on_request` from a thread with the request of each worker."""
    is_stopped = threading.Event()

    def forward_requests() -> None:
        with suppress(RayError):  # the workers report a dead actor
            while not is_stopped.is_set():
                pending = queue_actor.get_reports.remote()
                while not ray.wait([pending], timeout=STOP_CHECK_SECONDS)[0]:
                    if is_stopped.is_set():
                        return
                for request_id, message in ray.get(pending):
                    trial_id, reports = pickle.loads(message)
                    send_reply = partial(queue_actor.put_reply.remote, request_id)
                    on_request(ReportRequest(trial_id, reports, send_reply))

    thread = threading.Thread(target=forward_requests, name="raysearch-reports", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_stopped.set()
        thread.join()
