"""`SurrogateScheduler` on synthetic curves, alone and in a Tuner."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from ray import tune
from ray.tune.search import BasicVariantGenerator, ConcurrencyLimiter, SearchGenerator

from raysearch import GeneticSearch, InputError
from raysearch.integrations.tune.config_encoder import ConfigEncoder, flatten_config
from raysearch.integrations.tune.scheduler import SurrogateScheduler

MAX_T = 20


def compute_accuracy(config, epoch):
    return 1 - abs(math.log10(config["net"]["rate"]) + 2) / 4 - math.exp(-epoch / 2)


def run_trial(scheduler, trial_id, rate, controller=None, **final_metrics):
    """Make the calls that Tune makes for a function trial, and return its last epoch."""
    config = {"net": {"rate": rate}, "activation": [min, max][trial_id % 2], "name": "fixed"}
    trial = SimpleNamespace(trial_id=str(trial_id), config=config, status="PENDING")
    scheduler.on_trial_add(controller, trial)
    for epoch in range(1, MAX_T + 1):
        result = {"epoch": epoch, "accuracy": compute_accuracy(config, epoch)}
        result |= final_metrics if epoch == MAX_T else {}
        if scheduler.on_trial_result(controller, trial, result) == scheduler.STOP:
            break
    scheduler.on_trial_complete(controller, trial, result)
    return epoch


RATES = [1e-3, 1e-1, 3e-3, 2e-4, 0.5, 2e-2, 1e-4, 1e-2]


def test_scheduler_takes_goals_from_tuner_and_keeps_each_new_best(tmp_path):
    scheduler = SurrogateScheduler(time_attr="epoch")
    assert scheduler.set_search_properties("accuracy", "max")
    epochs = [run_trial(scheduler, index, rate) for index, rate in enumerate(RATES)]
    assert [index for index, epoch in enumerate(epochs) if epoch < MAX_T] == [3, 4, 6]
    scheduler.save(path := str(tmp_path / "state"))
    (restored := SurrogateScheduler()).restore(path)
    assert run_trial(restored, 8, 1.0) < MAX_T


def test_scheduler_takes_several_objectives_from_wrapped_searcher():
    searcher = GeneticSearch(metric=["accuracy", "latency"], mode=["max", "min"])
    controller = SimpleNamespace(search_alg=SearchGenerator(ConcurrencyLimiter(searcher, 2)))
    scheduler = SurrogateScheduler(time_attr="epoch", max_t=MAX_T)
    scheduler.set_search_properties("accuracy", "max")
    # A low rate is inaccurate but fast, so it is on the front. A high rate is neither.
    rates = [1e-2, 1e-1, 3e-3, 0.3, 1e-3, 3e-2, 2e-4, 0.2]
    epochs = [
        run_trial(scheduler, index, rate, controller, latency=math.log(rate))
        for index, rate in enumerate(rates)
    ]
    assert epochs[-2] == MAX_T > epochs[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_t": 0}, "max_t"),
        ({"mode": "least"}, "least"),
        ({"mode": None}, "needs a metric and a mode"),
        ({"time_attr": "epochs"}, "epochs"),
        ({"constraints": {"latancy": {"max": 1}}}, "latancy"),
    ],
)
def test_invalid_settings_are_refused_by_name(options, message):
    options = {"metric": "accuracy", "mode": "max", "time_attr": "epoch"} | options

    def run_trials():
        scheduler = SurrogateScheduler(**options)
        for index in range(4):
            run_trial(scheduler, index, 0.1)

    with pytest.raises(InputError, match=message):
        run_trials()


def test_mode_that_contradicts_tuner_is_refused():
    with pytest.raises(InputError, match="mode"):
        SurrogateScheduler(mode="max").set_search_properties("loss", "min")


def test_encoder_ranks_numbers_and_tolerates_unseen_values():
    configs = [{"a": [rate, 1], "b": name} for rate, name in [(1e-4, "x"), (1e-2, None), (1, 3)]]
    encoder = ConfigEncoder([flatten_config(config) for config in configs])
    assert list(encoder.space.dimensions) == ["a/0", "b"]
    assert [encoder.encode_config(flatten_config(item))[0] for item in configs] == [0, 0.5, 1]
    assert np.all(encoder.encode_config(flatten_config({"b": "y", "c": 1})) == 0.5)


@pytest.mark.usefixtures("shared_ray")
def test_tuner_prunes_with_restored_curves(tmp_path):
    marker = tmp_path / "fail"
    marker.touch()

    def train_model(config):
        if config["floor"] == 5 and marker.exists():
            raise RuntimeError("synthetic failure")
        for epoch in range(1, 20):
            tune.report({"loss": config["floor"] + math.exp(-epoch)})

    points = [{"floor": floor} for floor in (1, 2, 3, 4, 5)]
    results = tune.Tuner(
        train_model,
        param_space={"floor": tune.uniform(0, 5)},
        tune_config=tune.TuneConfig(
            search_alg=BasicVariantGenerator(points_to_evaluate=points, max_concurrent=1),
            scheduler=SurrogateScheduler(max_t=10),
            metric="loss",
            mode="min",
            num_samples=5,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(name="run", storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert results.num_errors == 1
    marker.unlink()
    results = tune.Tuner.restore(str(tmp_path / "run"), train_model, restart_errored=True).fit()
    epochs = {item.config["floor"]: item.metrics["training_iteration"] for item in results}
    assert epochs[1] == 10
    assert max(epochs[4], epochs[5]) <= 4
