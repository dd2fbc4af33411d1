"""The driver's event loop, which moves batches between a coordinator and a backend."""

from collections.abc import Callable

from raysearch.backends.base import Backend
from raysearch.backends.rule_server import RuleServer
from raysearch.engine.coordinator import Coordinator
from raysearch.engine.snapshots import RunSnapshot

TICK_SECONDS = 0.1


def run_event_loop(
    coordinator: Coordinator, backend: Backend, on_tick: Callable[[RunSnapshot], None]
) -> None:
    """Run batches until the run finishes or `backend.should_replace` returns True.

    `on_tick` is called every `TICK_SECONDS`, and ends the run if it raises.
    """
    in_flight = coordinator.in_flight
    clock = coordinator.time_budget.clock
    next_tick_time = clock()
    coordinator.core_count = backend.core_count
    rule_server = RuleServer(coordinator)

    def submit_batches() -> None:
        coordinator.set_worker_count(backend.worker_count)
        while len(in_flight) < backend.capacity and (batch := coordinator.pop_batch()):
            backend.submit(batch)

    while True:
        coordinator.set_worker_count(backend.worker_count)
        is_tick = clock() >= next_tick_time
        if is_tick:
            next_tick_time = clock() + TICK_SECONDS
            on_tick(snapshot := coordinator.get_snapshot())
            backend.on_snapshot(snapshot)
            coordinator.reserve_refit_time()
        coordinator.enforce_deadline()
        if coordinator.is_finished:
            break
        should_replace = backend.should_replace if is_tick or backend.is_provisional else None
        if should_replace and should_replace(coordinator.get_snapshot()):
            break
        submit_batches()
        if backend.report_requests:
            rule_server.answer_requests(backend.report_requests)
        for result in backend.poll(0 if backend.report_requests else TICK_SECONDS):
            if result.results is None:
                coordinator.retry_batch(result.batch, result.worker_failure)
            else:
                coordinator.complete_batch(result.batch, result.results, result.continuation)
    for batch in reversed(list(in_flight)):
        backend.cancel(batch)
        coordinator.requeue_batch(batch)
