"""The public Trainables, called directly and in a stock Tuner."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, HyperBandScheduler
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import raysearch
from raysearch import (
    BPNetTrainable,
    ConvergenceCallback,
    ImprovedSparrowSearch,
    InputError,
    LSSVMTrainable,
    RandomForestTrainable,
    SVRTrainable,
    XGBoostTrainable,
)
from raysearch.models.bpnet import BPNet

CONFIGS = {
    XGBoostTrainable: {"n_estimators": 10, "subsample": 0.7},
    RandomForestTrainable: {"n_estimators": 30, "log_target": True},
    SVRTrainable: {"C": 5.0, "log_inputs": True},
    LSSVMTrainable: {"C": 20.0, "log_target": True},
    BPNetTrainable: {"hidden": 2},
}
TABLE_OPTIONS = {"drop": "noise", "group": "site", "metric": "r2", "folds": 3, "seed": 7}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.uniform(1, 9, 60), "noise": rng.normal(size=60)})
    frame["roof"], frame["site"] = rng.choice(["flat", "tiled"], 60), rng.integers(12, size=60)
    frame["cost"] = frame["area"] * (2 + (frame["roof"] == "flat")) * rng.lognormal(0, 0.2, 60)
    return frame


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ray.train.constants.DEFAULT_STORAGE_PATH", str(tmp_path))
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    monkeypatch.setenv("RAY_CHDIR_TO_TRIAL_DIR", "0")


def create_trainable(trainable_class, config, data, **options):
    """Instantiate a Trainable in this process. `tune.with_parameters` would need a cluster."""

    class BoundTrainable(trainable_class):
        def setup(self, config):
            super().setup(config, data=data, target="cost", **options)

    return BoundTrainable(dict(config))


def train_until_done(trainable):
    results = [trainable.train()]
    while not results[-1]["done"]:
        results.append(trainable.train())
    return results


def list_scores(results):
    return [result["score"] for result in results]


@pytest.mark.parametrize("options", [{}, TABLE_OPTIONS], ids=["defaults", "options"])
@pytest.mark.parametrize("trainable_class", CONFIGS)
def test_trainable_matches_run_score_and_predictions(trainable_class, options, table):
    config = CONFIGS[trainable_class]
    space = dict.fromkeys(trainable_class.get_default_space(table, "cost"), "default") | config
    model = {"name": trainable_class.model_name, "space": space}
    run = raysearch.fit(table, "cost", model=model, outer_folds=0, workers=1, out="run", **options)

    results = train_until_done(create_trainable(trainable_class, config, table, **options))
    assert [result["fold"] for result in results] == [1, 2, 3, 4, 5][: options.get("folds")]
    assert results[-1]["score"] == results[-1][run.summary["metric"]] == run.trials["score"].item()

    fitted = pickle.loads(pickle.dumps(trainable_class.fit_model(config, table, "cost", **options)))
    rows = table.drop(columns="cost").astype(str)
    np.testing.assert_array_equal(fitted.predict(rows), run.predict(rows)["estimate"])


@pytest.mark.parametrize("metric", ["mape", "rmse", "r2"])
def test_intermediate_score_is_worse_than_final_score(metric, table):
    trainable = create_trainable(LSSVMTrainable, {"C": 20}, table, metric=metric, folds=10)
    *intermediate, final = np.array(list_scores(train_until_done(trainable)))
    assert max(intermediate) < final if metric == "r2" else min(intermediate) > final


def test_reset_reuses_table_and_discards_previous_trial(table, tmp_path):
    table.to_parquet("table.parquet")
    trainable = create_trainable(SVRTrainable, {"C": 0.1}, "table.parquet")
    trainable.train()
    (tmp_path / "table.parquet").unlink()
    assert trainable.reset({"C": np.float64(5), "__trial_index__": 1})
    expected = train_until_done(create_trainable(SVRTrainable, {"C": 5}, table))
    assert list_scores(train_until_done(trainable)) == list_scores(expected)


@pytest.mark.parametrize("has_same_config", [True, False])
@pytest.mark.parametrize("trainable_class", CONFIGS)
def test_restore_continues_at_next_fold(trainable_class, has_same_config, table, tmp_path):
    config = CONFIGS[trainable_class]
    expected = train_until_done(create_trainable(trainable_class, config, table))
    saved_config = (
        config if has_same_config else config | {"log_target": "log_target" not in config}
    )
    paused = create_trainable(trainable_class, saved_config, table)
    for _ in range(2):
        paused.train()
    restored = create_trainable(trainable_class, config, table)
    restored.restore(paused.save(str(tmp_path / "checkpoint")))
    assert list_scores(train_until_done(restored)) == list_scores(expected[2:])


def test_restore_does_not_refit_completed_folds(table, tmp_path, monkeypatch):
    fit_calls, fit = [], BPNet.fit
    monkeypatch.setattr(BPNet, "fit", lambda *args: fit_calls.append(args) or fit(*args))
    paused, restored = (create_trainable(BPNetTrainable, {"hidden": 2.0}, table) for _ in range(2))
    paused.train()
    assert len(fit_calls) == 1
    restored.restore(paused.save(str(tmp_path / "checkpoint")))
    train_until_done(restored)
    assert len(fit_calls) == 5


def test_numerical_failure_ends_trial_with_nan(table):
    trainable = create_trainable(LSSVMTrainable, {"C": 1e300, "sigma": 1e9}, table)
    (result,) = train_until_done(trainable)
    assert math.isnan(result["mape"])
    assert "singular" in result["error"]


def test_negative_target_disables_log_target(table):
    shifted = table.assign(cost=table["cost"] - table["cost"][0])
    assert "log_target" not in SVRTrainable.get_default_space(shifted, "cost")
    result = train_until_done(create_trainable(SVRTrainable, {"log_target": True}, shifted))[-1]
    assert result["score"] == result["rmse"] > 0
    assert "mape" not in result


def test_default_space_has_inclusive_integer_bounds(table):
    domain = XGBoostTrainable.get_default_space(table, "cost")["max_depth"]
    assert set(domain.sample(size=300, random_state=0)) == set(range(2, 11))


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"gama": 1}, {}, "Did you mean 'gamma'"),
        ({"C": -1}, {}, "C must be .*, not -1"),
        ({}, {"fold": 3}, "Did you mean 'folds'"),
        ({}, {"metric": "rsme"}, "Did you mean 'rmse'"),
        ({}, {"drop": "nosie"}, "'noise'"),
    ],
)
def test_trainable_rejects_invalid_input(config, options, message, table):
    with pytest.raises(InputError, match=message):
        create_trainable(SVRTrainable, config, table, **options).train()


def test_trainable_without_data_names_with_parameters():
    with pytest.raises(InputError, match=r"tune\.with_parameters"):
        SVRTrainable({})


@pytest.mark.usefixtures("shared_ray")
@pytest.mark.parametrize(
    "scheduler",
    [ASHAScheduler(reduction_factor=2), HyperBandScheduler(max_t=9)],
    ids=["asha", "hyperband"],
)
def test_tuner_stops_trials_and_selects_a_complete_one(scheduler, table, tmp_path):
    table.to_parquet(data := "relative.parquet")
    trainable = tune.with_parameters(SVRTrainable, data=data, target="cost")
    results = tune.Tuner(
        tune.with_resources(trainable, {"cpu": 4}),  # one actor, so the order of results is fixed
        param_space=SVRTrainable.get_default_space(data, "cost"),
        tune_config=tune.TuneConfig(
            search_alg=ImprovedSparrowSearch(seed=0),
            scheduler=scheduler,
            metric="mape",
            mode="min",
            num_samples=9,
            max_concurrent_trials=9,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(name="svr", verbose=0, callbacks=[ConvergenceCallback("logs")]),
    ).fit()
    assert (len(results), results.num_errors) == (9, 0)
    assert min(result.metrics["fold"] for result in results) < 5
    for result in results:
        expected = train_until_done(create_trainable(SVRTrainable, result.config, table))
        assert result.metrics["mape"] == expected[result.metrics["training_iteration"] - 1]["mape"]
    best = results.get_best_result()
    assert best.metrics["fold"] == 5
    assert SVRTrainable.fit_model(best, data, "cost").predict(data).shape == (60,)
    events = EventAccumulator(str(tmp_path / "logs/svr")).Reload()
    assert events.Scalars("mape/best")[8].value == pytest.approx(best.metrics["mape"])
    assert events.Scalars("population/spread")[-1].value > 0
