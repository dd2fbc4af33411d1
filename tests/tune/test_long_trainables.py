"""Trainables on a long table, where each training iteration uses more rows."""

import numpy as np
import pandas as pd
import pytest

from raysearch import LSSVMTrainable, XGBoostTrainable
from raysearch.integrations.tune.table_loading import load_problem
from raysearch.integrations.tune.table_problem import TrialProgress
from tests.tune.test_trainables import (
    create_trainable,
    isolate_directories,  # noqa: F401
    list_scores,
    train_until_done,
)

CONFIG = {"n_estimators": 8, "learning_rate": 0.6}


@pytest.fixture(scope="module")
def table():
    """Synthetic: each of the 1,000 values of `x` has its own cost, which a sample cannot learn."""
    rng = np.random.default_rng(0)
    x = rng.integers(1000, size=42_000)
    return pd.DataFrame({"x": x, "cost": rng.normal(size=1000)[x] + rng.normal(0, 2, len(x))})


def test_large_model_wins_where_only_all_rows_support_it(table):
    scores = []
    for leaf_count in (8, 400):
        config = CONFIG | {"max_leaves": leaf_count, "max_bin": 2048, "max_depth": 30}
        results = train_until_done(create_trainable(XGBoostTrainable, config, table))
        assert [result["fold"] for result in results] == [1, 2, 3, 4, 5]
        assert [result["rows"] for result in results] == [680, 1808, 4808, 12786, 34000]
        scores.append(list_scores(results))
    small, large = scores
    assert small[1] < large[1]
    assert large[-1] < small[-1]


def test_restore_continues_with_derived_parameters(table, tmp_path):
    config = {"max_leaves": 4, "n_estimators": 10}
    paused, restored = (create_trainable(XGBoostTrainable, config, table) for _ in range(2))
    paused.train()
    restored.restore(paused.save(str(tmp_path / "checkpoint")))
    assert list_scores(train_until_done(restored)) == list_scores(train_until_done(paused))


def test_fit_model_uses_tree_count_of_last_step(table):
    frame = table[:11_000].assign(cost=lambda rows: rows["x"] + 200 * rows["cost"] > 500)
    problem = load_problem("xgboost", frame, "cost", {"folds": 2})
    assert "max_leaves" in problem.space.dimensions
    config, progress = {"max_leaves": 4, "learning_rate": 0.3}, TrialProgress()
    result = problem.evaluate_step(problem.resolve_params(config), 2, progress)
    for last_result in ({}, result, result | {"rows": 10, "n_estimators": 1}):
        model = problem.fit_model(config, last_result)
        assert model.ensemble.members[0].params == progress.fitted_params[-1]
    assert model.predict(pd.DataFrame({"x": [0, 999]})).tolist() == [False, True]


def test_complete_trial_has_small_checkpoint_that_restores(table, tmp_path):
    complete, restored = (
        create_trainable(XGBoostTrainable, CONFIG, table, folds=2) for _ in range(2)
    )
    expected = train_until_done(complete)[-1]["score"]
    restored.restore(complete.save(str(tmp_path / "checkpoint")))
    assert (tmp_path / "checkpoint/folds.json").stat().st_size < 1000
    assert restored.train()["score"] == expected


def test_table_that_needs_no_sample_keeps_its_folds(table):
    assert "max_depth" in XGBoostTrainable.get_default_space(table[:10_000], "cost")


def test_model_without_long_table_space_starts_on_a_sample(table):
    result = create_trainable(LSSVMTrainable, {"C": 1}, table).train()
    assert (result["rows"], result["done"]) == (850, False)
