"""Runs on simulated workers and a virtual clock."""

from raysearch.backends.virtual import VirtualBackend, VirtualClock
from raysearch.config.invocation import Invocation
from raysearch.runner import Runner


def simulate_run(source, worker_count, get_duration, **options):
    """Run the settings in `source`, or resume the run at that path. Return it and its backend."""
    clock, backends = VirtualClock(), []

    def select_backend(request, _):
        backends.append(VirtualBackend(request.context, clock, worker_count, get_duration))
        return backends[-1]

    runner = Runner(Invocation(start_time=0.0), select_backend, clock)
    if isinstance(source, dict):
        run = runner.start_run(source, options)
    else:
        run = runner.resume_run(source, options["evaluations"], options["trust"], {})
    return run, backends[0]
