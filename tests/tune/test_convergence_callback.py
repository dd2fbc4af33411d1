from types import SimpleNamespace

import pytest
from ray import tune
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from raysearch import ConvergenceCallback, GeneticSearch, InputError


def read_points(directory, tag):
    return [(p.step, p.value) for p in EventAccumulator(str(directory)).Reload().Scalars(tag)]


def create_tuner(trainable, values, tmp_path, callbacks, **options):
    return tune.Tuner(
        trainable,
        param_space={"x": tune.grid_search(values) if values else tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(max_concurrent_trials=1, reuse_actors=True, **options),
        run_config=tune.RunConfig(
            name="search", storage_path=str(tmp_path), verbose=0, callbacks=callbacks
        ),
    )


@pytest.mark.usefixtures("shared_ray")
def test_callback_follows_tuner_mode_and_preserves_other_logs(tmp_path):
    def train_model(config):
        if config["x"] == 9:
            raise ArithmeticError("simulated failure")
        tune.report({"valid": {"gain": config["x"]}})

    other_log = tmp_path / "logs/search/events.out.tfevents.1.raysearch"
    other_log.parent.mkdir(parents=True)
    other_log.write_bytes(b"other")
    callbacks = [ConvergenceCallback(tmp_path / "logs")]
    values = [2, float("nan"), 3, 1, 9]
    create_tuner(train_model, values, tmp_path, callbacks, metric="valid/gain", mode="max").fit()
    directory = tmp_path / "logs/search-2"
    assert read_points(directory, "valid/gain/score") == [(0, 2), (2, 3), (3, 1)]
    assert read_points(directory, "valid/gain/best") == list(enumerate([2, 2, 3, 3, 3]))
    assert read_points(directory, "result/valid/gain") == [(0, 3)]
    assert other_log.read_bytes() == b"other"


@pytest.mark.usefixtures("shared_ray")
def test_callback_continues_curves_after_tuner_restore(tmp_path, monkeypatch):
    def train_model(config):
        tune.report({"loss": config["x"]})

    class DriverCrashCallback(tune.Callback):
        def on_step_begin(self, iteration, trials, **info):
            if len(trials) >= 4 and not (tmp_path / "crashed").exists():
                (tmp_path / "crashed").touch()
                raise ConnectionError("simulated driver crash")

    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "0")
    callbacks = [ConvergenceCallback(tmp_path / "logs"), DriverCrashCallback()]
    searcher = GeneticSearch(metric="loss", mode="min", seed=0)
    tuner = create_tuner(train_model, None, tmp_path, callbacks, search_alg=searcher, num_samples=7)
    with pytest.raises(ConnectionError):
        tuner.fit()
    results = tune.Tuner.restore(str(tmp_path / "search"), train_model).fit()
    (directory,) = (tmp_path / "logs").iterdir()
    steps, scores = zip(*read_points(directory, "loss/score"), strict=True)
    assert steps == tuple(range(7))
    assert sorted(scores) == pytest.approx(sorted(result.config["x"] for result in results))
    assert read_points(directory, "loss/best")[-1] == (6, min(scores))


@pytest.mark.usefixtures("shared_ray")
@pytest.mark.parametrize(
    ("metric", "options"), [(None, {}), ("gain", {"metric": "loss", "mode": "min"})]
)
def test_callback_without_mode_raises_before_any_trial(metric, options, tmp_path):
    callbacks = [ConvergenceCallback(tmp_path / "logs", metric)]
    with pytest.raises(InputError, match=f"metric={metric!r} and mode=None"):
        create_tuner(lambda config: None, [1], tmp_path, callbacks, **options).fit()


def test_callback_raises_for_unwritable_directory_before_any_trial(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot (list|write) .*file/logs"):
        ConvergenceCallback(tmp_path / "file/logs", "loss", "min").setup()


def test_callback_logs_later_storage_error_without_raising(tmp_path, caplog):
    callback = ConvergenceCallback(tmp_path / "logs", "loss", "min")
    callback.setup()
    (tmp_path / "logs").rename(tmp_path / "moved")
    (tmp_path / "logs").touch()
    trial = SimpleNamespace(trial_id="a", config={}, last_result={"loss": 1})
    callback.on_trial_complete(0, [], trial)
    callback.on_experiment_end([])
    assert caplog.text.count("stopped writing its curves. Cannot write") == 1
