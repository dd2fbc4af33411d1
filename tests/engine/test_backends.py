"""The contract that every backend meets, and the histories that follow from it."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune

import raysearch
from raysearch.backends.inline import InlineBackend
from raysearch.backends.pool import ProcessPoolBackend, ThreadPoolBackend
from raysearch.backends.virtual import VirtualBackend, VirtualClock
from raysearch.engine.model_search import derive_search_seed
from raysearch.engine.task_queue import Batch, QueuedTask
from raysearch.engine.task_types import EvaluationTask, Split
from raysearch.engine.worker_context import WorkerContext
from tests.engine.runs import get_comparable_results, make_objective_settings, user_code
from tests.engine.simulation import simulate_run

BACKENDS = {
    "inline": lambda context: InlineBackend(context),
    "threads": lambda context: ThreadPoolBackend(context.plan, 2),
    "processes": lambda context: ProcessPoolBackend(context.plan, 1),
    "virtual": lambda context: VirtualBackend(context, VirtualClock(), 2, lambda _: 1.0),
}
SEARCHERS = {
    "ssa": raysearch.SparrowSearch,
    "issa": raysearch.ImprovedSparrowSearch,
    "pso": raysearch.ParticleSwarmSearch,
    "abc": raysearch.BeeColonySearch,
    "ga": raysearch.GeneticSearch,
}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return raysearch.run(
        make_objective_settings("quadratic_objective", searcher="issa"),
        out=tmp_path_factory.mktemp("run"),
    )


@pytest.mark.parametrize("name", BACKENDS)
def test_backend_returns_submitted_batches_except_cancelled_ones(name, reference_run):
    context = WorkerContext.from_directory(reference_run.directory)
    tasks = [
        EvaluationTask(Split("all"), "", "objective", {"x": x, "n": 4, "kind": "a"})
        for x in (2, 3, 4)
    ]
    first, cancelled, last = (Batch([QueuedTask(task, print)], math.inf) for task in tasks)
    scores = {}
    with BACKENDS[name](context) as backend:
        for batch in (first, cancelled, last):
            backend.submit(batch)
        backend.cancel(cancelled)
        while len(scores) < 2:
            scores |= {result.batch: result.results[0].score for result in backend.poll(1.0)}
        assert backend.poll(0.01) == []
    assert scores == {first: 1, last: 9}


@settings(max_examples=8)
@given(worker_count=st.integers(1, 9), seed=st.integers(0, 99))
def test_history_is_independent_of_worker_count_and_durations(
    reference_run, tmp_path_factory, worker_count, seed
):
    rng, output_directory = np.random.default_rng(seed), tmp_path_factory.mktemp("simulated")
    experiment = make_objective_settings(
        "quadratic_objective", searcher="issa", out=output_directory
    )
    run, _ = simulate_run(experiment, worker_count, lambda _: rng.lognormal())
    assert get_comparable_results(run) == get_comparable_results(reference_run)


@pytest.mark.parametrize("in_flight", [1, 4])
@pytest.mark.parametrize("name", SEARCHERS)
def test_run_and_searcher_suggest_same_configurations(name, in_flight, tmp_path):
    # Quantised, since a continuous Tune domain excludes its upper bound and a range does not.
    space = user_code.SPACE | {"x": {"low": -3.0, "high": 3.0, "step": 0.001}}
    experiment = make_objective_settings(
        "quadratic_objective", space=space, searcher=name, in_flight=in_flight, seed=7
    )
    trials = raysearch.run(experiment, out=tmp_path).trials
    domains = {
        "x": tune.quniform(-3, 3, 0.001),
        "n": tune.randint(1, 10),
        "kind": tune.choice(["a", "b"]),
    }
    seed = derive_search_seed(7, Split("all", repeat=1), "objective")
    searcher, configs = SEARCHERS[name](domains, "loss", "min", seed=seed), []
    for index in range(len(trials)):
        if (oldest := index - in_flight) >= 0:
            searcher.on_trial_complete(
                str(oldest), {"loss": user_code.quadratic_objective(configs[oldest])}
            )
        configs.append(searcher.suggest(str(index)))
    assert configs == list(map(json.loads, trials["params"]))
