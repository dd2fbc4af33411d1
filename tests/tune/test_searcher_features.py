"""Conditions, constraints, pruning and warm starts of the Searchers, on synthetic objectives."""

import json
import pickle

import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from scipy import stats

import raysearch
from raysearch import GeneticSearch, ImprovedSparrowSearch, InputError
from raysearch.algorithms.space_objects import list_object_placeholders, restore_objects
from raysearch.config.spaces import convert_space, get_parameter_paths, nest_params, split_space
from tests.tune.test_searcher_contract import SEARCHER_CLASSES, run_trials, set_param_space
from tests.tune.test_searchers_in_tuner import create_tuner

LINE = {"x": tune.uniform(0, 1)}
LEVELS = {"x": tune.randint(0, 4)}
SOLVERS = {
    "solver": tune.choice(
        [{"type": "sgd", "momentum": tune.choice([0, tune.randint(8, 10)])}, {"type": "adam"}]
    ),
    "net": {"kind": tune.choice([min, max]), "size": tune.randint(1, 3), "cache": 5},
}
CONDITIONS = {"net/size": {"net/kind": [max]}, "net/cache": {"net/size": [2]}}


def restore_copy(searcher):
    restored = type(searcher)()
    restored.set_state(json.loads(json.dumps(searcher.get_state(), allow_nan=False)))
    return restored


def list_events(searcher, kind):
    return [event for event in searcher.get_state()["log"] if kind in event]


def run_curve(searcher, trial_id, last_step, is_stopped):
    """Call `searcher` as Tune does, which withholds the result at which a trial is stopped."""
    x = searcher.suggest(trial_id)["x"]
    results = [
        {"loss": x + 1 / step, "training_iteration": step} for step in range(1, last_step + 1)
    ]
    for result in results[: -1 if is_stopped else None]:
        searcher.on_trial_result(trial_id, result)
    searcher.on_trial_complete(trial_id, results[-1] | {"done": True})


@pytest.mark.parametrize("searcher_class", SEARCHER_CLASSES)
def test_conditional_space_is_exhausted_across_a_restore(searcher_class):
    point = {"solver": {"type": "sgd", "momentum": 9}, "net": {"kind": min}}
    searcher = searcher_class(
        SOLVERS, "loss", "min", conditions=CONDITIONS, points_to_evaluate=[point]
    )
    configs = run_trials(searcher, 4, lambda config: len(repr(config)))
    configs += run_trials(restore_copy(searcher), 99, lambda config: len(repr(config)))
    solvers = [{"type": "sgd", "momentum": value} for value in (0, 8, 9)] + [{"type": "adam"}]
    nets = [{"kind": min}, {"kind": max, "size": 1}, {"kind": max, "size": 2, "cache": 5}]
    assert configs[0] == point
    assert len(configs) == 12
    assert all({"solver": solver, "net": net} in configs for solver in solvers for net in nets)


def test_condition_on_an_object_needs_the_searchers_own_space():
    with pytest.raises(InputError, match=r"'net/kind'.*also pass space"):
        set_param_space(GeneticSearch(conditions=CONDITIONS), SOLVERS)
    searcher = set_param_space(GeneticSearch(SOLVERS, conditions=CONDITIONS), SOLVERS)
    assert len(run_trials(searcher, 99, lambda _: 0)) == 12


@pytest.mark.parametrize(
    ("curves", "options", "expected"),
    [
        ([(9, True), (3, True), (9, True)], {}, [False, True, False]),
        ([(9, False), (3, False)], {"max_steps": 9}, [False, False]),
        ([(3, True), (9, True)], {"max_steps": 9}, [True, False]),
        ([(1, False), (1, True), (1, False)], {}, [False, False, False]),
    ],
    ids=["scheduler", "returns early", "first trial", "single report"],
)
def test_pruned_trials_are_recognised(curves, options, expected):
    searcher = GeneticSearch(LINE, "loss", "min", seed=0, **options)
    for index, curve in enumerate(curves):
        run_curve(searcher, str(index), *curve)
        searcher = restore_copy(searcher)
    assert ["pruned" in event for event in list_events(searcher, "tell")] == expected
    assert len(list_events(searcher, "report")) == sum(step for step, _ in curves)


def test_trial_stopped_at_the_first_rung_is_pruned_while_another_continues():
    searcher = GeneticSearch(LINE, "loss", "min", seed=0)
    searcher.suggest("running")
    searcher.on_trial_result("running", {"loss": 0, "training_iteration": 1})
    run_curve(searcher, "stopped", 1, True)
    assert list_events(searcher, "tell")[0]["pruned"]


def test_objectives_and_constraints_survive_a_restore():
    searcher = ImprovedSparrowSearch(
        LINE, ["gain", "cost"], ["max", "min"], constraints={"size": {"max": 0.3}}, seed=0
    )
    values = []
    for index in range(20):
        searcher = restore_copy(searcher) if index == 10 else searcher
        values.append(x := searcher.suggest("id")["x"])
        searcher.on_trial_complete("id", {"gain": x, "cost": x**2, "size": x})
    assert list_events(searcher, "tell")[-1]["losses"] == [-x, x**2]
    assert sum(value <= 0.3 for value in values[10:]) >= 7
    with pytest.raises(InputError, match="mode='min' and the Tuner mode='max'"):
        searcher.set_search_properties("cost", "max", LINE)


@pytest.mark.parametrize("options", [{"constraints": {"sise": {"max": 1}}}, {"time_attr": "sise"}])
def test_name_that_no_trial_reports_is_refused(options):
    with pytest.raises(InputError, match="'sise', which no trial has reported"):
        run_curve(GeneticSearch(LINE, "loss", "min", **options), "id", 2, False)


def test_evaluated_points_wait_for_the_space_and_are_not_suggested():
    searcher = GeneticSearch(points_to_evaluate=[{"x": 0}, {"x": 7}], evaluated_rewards=[1, -9])
    searcher.add_evaluated_point({"x": 1}, None, error=True)
    searcher.add_evaluated_point({"x": 2}, 5, pruned=True)
    searcher = restore_copy(set_param_space(restore_copy(searcher), LEVELS))
    assert [config["x"] for config in run_trials(searcher, 9)] == [3, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points_to_evaluate": [{"x": 0}], "evaluated_rewards": [1, 2]}, "each of the 1 points"),
        ({"points_to_evaluate": [{"x": 0}], "evaluated_rewards": ["low"]}, "one number for each"),
        ({"points_to_evaluate": [{"y": 0}], "evaluated_rewards": [1]}, "has none of them: x"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"constraints": {"size": 5}}, "constraint on 'size'"),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        GeneticSearch(LEVELS, "loss", "min", **options)


def test_warm_start_reads_a_run_with_another_range(tmp_path):
    space = {"x": {"low": -2, "high": 2}, "shape": (1, 2, 3), "reduce": [min, max]}
    run = raysearch.optimize(lambda params: params["x"], space, metric="loss", out=tmp_path / "run")
    space = LEVELS | {"shape": (1, 2, 3), "reduce": tune.choice([max, min])}
    configs = run_trials(GeneticSearch(space, "loss", "min", warm_start=run), 9)
    assert [config["x"] for config in configs] == [3, 3]
    with pytest.raises(InputError, match=r"the metric 'gain'. They have: loss"):
        GeneticSearch(LEVELS, "gain", "max", warm_start=run.path)


def test_convert_space_gives_json_that_builds_the_original_values():
    space = SOLVERS | {"x": stats.norm(5, 2), "rate": stats.loguniform(1e-3, 1), "u": LINE}
    space |= {"shape": [(1, 2), (3,)], "weights": {0: 1.5}, "sizes": [tune.randint(1, 3), 7]}
    user_objects = {}
    specs, conditions = json.loads(json.dumps(convert_space(space, CONDITIONS, user_objects)))
    assert list_object_placeholders(specs) == [
        "<function min>",
        "<function max>",
        "<object {0: 1.5}>",
    ]
    searched, fixed = split_space(specs, conditions)
    params = nest_params(
        fixed | searched.decode([1] * len(searched.dimensions)), get_parameter_paths(specs)
    )
    assert restore_objects(params, user_objects) == {
        "solver": {"type": "adam"},
        "net": {"kind": max, "size": 2, "cache": 5},
        "x": stats.norm(5, 2).ppf(0.999),
        "rate": 1,
        "u": {"x": 1 - 2**-53},
        "shape": (3,),
        "weights": {0: 1.5},
        "sizes": [2, 7],
    }
    assert searched.decode([0.3] * len(searched.dimensions))["x"] == pytest.approx(3.951, abs=0.01)


@pytest.mark.usefixtures("shared_ray")
def test_tuner_omits_inactive_parameters_and_its_pruned_trials_are_recognised(tmp_path):
    def train_model(config):
        for step in range(1, 5):
            tune.report({"loss": config.get("x", -1) + 1 / step, "size": 1})

    space = {"kind": tune.choice(["plain", "tuned"]), "x": tune.randint(0, 3)}
    options = {"conditions": {"x": {"kind": "tuned"}}, "constraints": {"size": {"max": 2}}}
    searcher = GeneticSearch(points_to_evaluate=[{"kind": "plain"}], **options)
    searcher = pickle.loads(pickle.dumps(searcher))
    scheduler = ASHAScheduler(max_t=4, grace_period=2)
    results = create_tuner(
        train_model,
        space,
        tmp_path,
        searcher,
        num_samples=3,
        max_concurrent_trials=1,
        scheduler=scheduler,
    ).fit()
    assert results[0].config == {"kind": "plain"}
    assert [result.metrics["training_iteration"] for result in results] == [4, 2, 2]
    successor = GeneticSearch()
    successor.restore_from_dir(str(tmp_path / "run"))
    assert ["pruned" in event for event in list_events(successor, "tell")] == [False, True, True]
    assert len(run_trials(successor, 9)) == 1
    for source in (results, list(results), tune.ExperimentAnalysis(results.experiment_path)):
        successor = GeneticSearch(space, "error", "min", **options)
        successor.add_evaluated_trials(source, "loss")
        assert [config["kind"] for config in run_trials(successor, 9)] == ["tuned"] * 3
