"""The Searchers in a stock Tuner, on an embedded Ray cluster."""

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler, HyperBandForBOHB
from ray.tune.search import ConcurrencyLimiter, Repeater

import raysearch

pytestmark = pytest.mark.usefixtures("shared_ray")


def create_tuner(trainable, space, storage_path, searcher, callbacks=(), **options):
    options = {"metric": "loss", "mode": "min", "reuse_actors": True, **options}
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(search_alg=searcher, **options),
        run_config=tune.RunConfig(
            name="run",
            storage_path=str(storage_path),
            verbose=0,
            callbacks=list(callbacks),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )


def test_tuner_runs_function_trainable_over_every_parameter_type(tmp_path):
    def train_model(config):
        tune.report({"loss": -config["reduce"](config["net"]["sizes"]) * config["rate"]})

    space = {
        "rate": tune.loguniform(1e-3, 1),
        "drop": tune.quniform(0, 0.5, 0.25),
        "net": {"sizes": [tune.randint(1, 4), 2], "name": "fixed"},
        "reduce": tune.choice([min, max]),
        "twice": tune.sample_from(lambda config: 2 * config["net"]["sizes"][0]),
    }
    initial_point = {"rate": 0.5, "drop": 0.25, "net": {"sizes": [3, 2]}, "reduce": max}
    searcher = raysearch.ImprovedSparrowSearch(space, seed=0, points_to_evaluate=[initial_point])
    results = create_tuner(
        train_model, space, tmp_path, searcher, num_samples=12, max_concurrent_trials=1
    ).fit()
    assert (len(results), results.num_errors) == (12, 0)
    assert results[0].metrics["loss"] == -1.5
    for config in (result.config for result in results):
        assert config["twice"] == 2 * config["net"]["sizes"][0]
        assert config["drop"] in (0, 0.25, 0.5)
        assert config["net"]["name"] == "fixed"


def test_tuner_runs_class_trainable_with_asha_and_limiter(tmp_path):
    class LinearGainTrainable(tune.Trainable):
        def step(self):
            return {"gain": self.config["x"] * (self.iteration + 1)}

        def reset_config(self, config):
            return True

    searcher = raysearch.ParticleSwarmSearch(seed=0, population=4, published=True)
    options = {"metric": "gain", "mode": "max", "scheduler": ASHAScheduler(max_t=4)}
    limiter = ConcurrencyLimiter(searcher, 2)
    space = {"x": tune.uniform(0, 1)}
    trainable = tune.with_resources(LinearGainTrainable, {"cpu": 2})  # no surplus actors
    results = create_tuner(trainable, space, tmp_path, limiter, num_samples=10, **options).fit()
    assert {result.metrics["training_iteration"] for result in results} == {1, 4}
    losses = [event["score"] for event in searcher.get_state()["log"] if "tell" in event]
    assert sorted(losses) == sorted(-result.metrics["gain"] for result in results)


def test_tuner_stops_on_exhausted_space_despite_failures(tmp_path):
    def train_model(config):
        if config["n"] == 2:
            raise ArithmeticError("two")
        tune.report({"loss": config["n"] or float("nan")})

    searcher = raysearch.BeeColonySearch({"n": tune.randint(0, 4)}, "loss", "min", published=True)
    results = create_tuner(
        train_model, {}, tmp_path, searcher, num_samples=-1, max_concurrent_trials=1
    ).fit()
    assert sorted(result.config["n"] for result in results) == [0, 1, 2, 3]
    assert results.num_errors == 1


def test_tuner_rejects_unsupported_domain_before_any_trial(tmp_path):
    space = {"supported": tune.uniform(0, 1), "unsupported": tune.randn()}
    with pytest.raises(raysearch.InputError, match="'unsupported'"):
        create_tuner(lambda config: None, space, tmp_path, raysearch.SparrowSearch()).fit()
    assert not list(tmp_path.glob("run/*/result.json"))


@pytest.mark.parametrize("pass_param_space", [True, False])
def test_tuner_restore_continues_interrupted_search(tmp_path, monkeypatch, pass_param_space):
    def train_model(config):
        tune.report({"loss": (config["x"] - 0.3) ** 2})

    class DriverCrashCallback(tune.Callback):
        def on_step_begin(self, iteration, trials, **info):
            if len(trials) == 10 and not (tmp_path / "crashed").exists():
                (tmp_path / "crashed").touch()
                raise ConnectionError("simulated driver crash")

    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "0")
    space = {"x": tune.uniform(0, 1), "use_y": tune.choice([False, True]), "y": tune.uniform(0, 1)}
    options = {"num_samples": 14, "max_concurrent_trials": 1}
    settings = {"seed": 0, "conditions": {"y": {"use_y": True}}, "evaluated_rewards": [0.5]}
    settings["points_to_evaluate"] = [{"x": 0.9, "use_y": False}]
    with pytest.raises(ConnectionError):
        create_tuner(
            train_model,
            space,
            tmp_path,
            raysearch.GeneticSearch(**settings),
            [DriverCrashCallback()],
            **options,
        ).fit()
    param_space = space if pass_param_space else None
    results = tune.Tuner.restore(str(tmp_path / "run"), train_model, param_space=param_space).fit()

    reference, expected = raysearch.GeneticSearch(space, "loss", "min", **settings), []
    for _ in range(14):
        expected.append(reference.suggest("trial")["x"])
        reference.on_trial_complete("trial", {"loss": (expected[-1] - 0.3) ** 2})
    assert sorted(result.config["x"] for result in results) == sorted(expected)
    assert all(("y" in result.config) == result.config["use_y"] for result in results)


def test_repeater_passes_the_mean_when_the_last_repeat_fails(tmp_path):
    def train_model(config):
        if config["__trial_index__"] == 2:
            raise ArithmeticError("the last repeat fails")
        tune.report({"loss": config["x"] + config["__trial_index__"]})

    searcher = raysearch.GeneticSearch(points_to_evaluate=[{"x": 0.25}])
    options = {"num_samples": 3, "max_concurrent_trials": 1}
    create_tuner(
        train_model, {"x": tune.uniform(0, 1)}, tmp_path, Repeater(searcher, 3), **options
    ).fit()
    assert searcher.get_state()["log"][-1] == {"tell": 0, "score": 0.75}


def test_bohb_scheduler_pauses_and_completes_every_trial(tmp_path):
    class CheckpointedTrainable(tune.Trainable):
        def step(self):
            return {"loss": self.config["x"] / (self.iteration + 1)}

        def save_checkpoint(self, checkpoint_dir):
            return {"saved": True}

        def load_checkpoint(self, checkpoint):
            pass

        def reset_config(self, config):
            return True

    searcher = raysearch.GeneticSearch(seed=0)
    scheduler = HyperBandForBOHB(max_t=4, reduction_factor=2)
    options = {"num_samples": 4, "max_concurrent_trials": 2, "scheduler": scheduler}
    trainable = tune.with_resources(CheckpointedTrainable, {"cpu": 4})  # one actor at a time
    results = create_tuner(
        trainable, {"x": tune.uniform(0, 1)}, tmp_path, searcher, **options
    ).fit()
    assert (len(results), results.num_errors) == (4, 0)
    assert len({result.metrics["training_iteration"] for result in results}) > 1
    scores = [event["score"] for event in searcher.get_state()["log"] if "tell" in event]
    assert sorted(scores) == sorted(result.metrics["loss"] for result in results)
