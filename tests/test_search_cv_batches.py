"""SwarmSearchCV calls `evaluate_candidates` once per batch, with the result of a single call."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, ShuffleSplit

from raysearch import SwarmSearchCV
from tests.test_search_cv import (
    QuadraticEstimator,
    X,
    Y,
    assert_same_as_scikit_learn,
    create_search,
)

UNIT_SPACE = {"a": stats.uniform()}


def fit_recording_warnings(search):
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        search.fit(X, Y)
    return [str(record.message) for record in records]


def make_dict_scorer(max_valid_a):
    def compute_scores(estimator, x, y):
        if estimator.a > max_valid_a:
            raise ArithmeticError("a is too large")
        return {"negated": -estimator.a, "value": estimator.a}

    return compute_scores


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15)
@given(
    seed=st.integers(0, 99),
    batch_size=st.integers(1, 3),
    error_score=st.sampled_from([np.nan, -5.0, 0]),
    scoring=st.sampled_from([None, make_dict_scorer(1)]),
)
def test_results_include_failed_batches(seed, batch_size, error_score, scoring):
    spaces = [{"a": stats.uniform(0.5), "b": [1, 2]}, {"a": stats.uniform(0, 0.45), "c": [0.5]}]
    options = {"error_score": error_score, "scoring": scoring, "return_train_score": True}
    search = create_search(
        QuadraticEstimator(limit=0.4), spaces, batch_size=batch_size, refit=False, **options
    )
    assert_same_as_scikit_learn(search.set_params(random_state=seed), X, Y)
    assert len(search.cv_results_["params"]) == 12


def test_failures_are_fitted_once_and_reported_once():
    fitted_values = []

    class RecordingEstimator(QuadraticEstimator):
        def fit(self, x, y):
            fitted_values.append(self.a)
            warnings.warn("from fit", stacklevel=1)
            return super().fit(x, y)

    search = create_search(RecordingEstimator(limit=0.3), UNIT_SPACE, batch_size=2, refit=False)
    messages = fit_recording_warnings(search)
    assert fitted_values == np.repeat(search.cv_results_["param_a"], 2).tolist()
    *fit_messages, failure_message, non_finite_message = messages
    failed_count = sum(value > 0.3 for value in fitted_values)
    assert fit_messages == ["from fit"] * 24
    assert failure_message.startswith(f"{failed_count} fits failed out of a total of 24.")
    assert "non-finite" in non_finite_message


def test_high_error_score_does_not_change_candidates():
    candidates = []
    for error_score in (np.nan, 7.0):
        search = create_search(
            QuadraticEstimator(limit=0.4),
            UNIT_SPACE,
            n_iter=24,
            error_score=error_score,
            refit=False,
        )
        fit_recording_warnings(search)
        candidates.append(search.cv_results_["params"])
    assert candidates[0] == candidates[1]


def test_error_filter_raises_fit_failed_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(FitFailedWarning, match="total of 24"):
            create_search(QuadraticEstimator(limit=0.4), UNIT_SPACE).fit(X, Y)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15)
@given(values=st.permutations([0.1, 0.2, 0.5, 0.6, 0.9]), seed=st.integers(0, 99))
def test_dict_scorer_failure_is_never_best(values, seed):
    # Above 0.3 the scorer raises, and above 0.8 the fit does.
    options = {"scoring": make_dict_scorer(0.3), "refit": "value", "random_state": seed}
    for domain in (values, stats.uniform()):
        search = create_search(
            QuadraticEstimator(limit=0.8), {"a": domain}, batch_size=1 + seed % 4, **options
        )
        results = search.fit(X, Y).cv_results_
        evaluated = results["param_a"].data
        assert len(evaluated) == (5 if domain is values else 12)
        expected = np.where(evaluated > 0.3, np.nan, evaluated)
        np.testing.assert_allclose(results["mean_test_value"], expected)
        assert search.best_estimator_.a == np.nanmax(expected)
        assert search.error_score is np.nan


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("failing_split", [0, 1, None])
def test_dict_scorer_failing_for_every_candidate_raises(failing_split):
    def compute_scores(estimator, x, y):
        if failing_split is None or y[0] == Y[30 * failing_split]:
            raise ArithmeticError
        return {"value": estimator.a}

    with pytest.raises(ValueError, match="for every candidate"):
        create_search(QuadraticEstimator(), UNIT_SPACE, scoring=compute_scores, refit="value").fit(
            X, Y
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_dict", [False, True])
@pytest.mark.parametrize("first_value", [0.1, 0.9])
def test_scorer_failure_keeps_parallel_results_aligned(is_dict, first_value):
    dict_scorer = make_dict_scorer(0.3)
    scoring = dict_scorer if is_dict else lambda *args: dict_scorer(*args)["negated"]
    space = {"a": [first_value, 0.8, 0.2, 0.7, 0.15]}
    with parallel_config(backend="threading"):
        search = create_search(
            QuadraticEstimator(), space, scoring=scoring, refit=False, n_jobs=3, cv=5
        ).fit(X, Y)
    values = search.cv_results_["param_a"].data
    assert sorted(values) == sorted(space["a"])
    scores = search.cv_results_["mean_test_negated" if is_dict else "mean_test_score"]
    np.testing.assert_allclose(scores, np.where(values > 0.3, np.nan, -values))


@pytest.mark.parametrize("is_generator", [False, True])
def test_batches_share_splits(is_generator):
    cv = ShuffleSplit(2, random_state=np.random.RandomState(0))
    search = create_search(
        QuadraticEstimator(), UNIT_SPACE, scoring=lambda estimator, x, y: y.sum()
    )
    search.set_params(cv=cv.split(X) if is_generator else cv).fit(X, Y)
    assert len(set(search.cv_results_["split1_test_score"])) == 1


def test_batch_size_grows_with_row_count(capsys):
    options = {"searcher": "random", "batch_size": 1, "cv": [(np.arange(2), np.arange(2))]}
    create_search(QuadraticEstimator(), UNIT_SPACE, n_iter=220, verbose=1, **options).fit(X, Y)
    output = capsys.readouterr().out
    assert (output.count("of 1 candidates"), output.count("of 2 candidates")) == (200, 10)


@pytest.mark.parametrize("base_class", [stats.rv_continuous, stats.rv_discrete])
def test_scipy_distribution_with_only_rvs_is_sampled(base_class):
    class SampledDistribution(base_class):
        def _rvs(self, size=None, random_state=None):
            return random_state.randint(2, 5, size=size)

    search = create_search(QuadraticEstimator(), {"a": SampledDistribution()()}).fit(X, Y)
    assert sorted(search.cv_results_["param_a"]) == [2, 3, 4]


@pytest.mark.skipif(not hasattr(SwarmSearchCV, "set_callbacks"), reason="needs scikit-learn 1.9")
def test_callbacks_receive_every_fit():
    task_ids = []

    class RecordingCallback:
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            if context.task_name == "candidate-split-evaluation":
                task_ids.append(context.task_id)

    create_search(QuadraticEstimator(), UNIT_SPACE).set_callbacks(RecordingCallback()).fit(X, Y)
    assert task_ids == list(range(24))


@pytest.mark.filterwarnings("ignore")
def test_ray_engine_matches_local_engine_after_failures(shared_ray):
    class FailingEstimator(BaseEstimator):  # local, so that workers receive it by value
        def __init__(self, a=0.0):
            self.a = a

        def fit(self, x, y):
            if self.a > 0.6:
                raise ArithmeticError
            return self

    tables = []
    for engine in ("local", "ray"):
        options = {"scoring": make_dict_scorer(0.3), "refit": "value", "cv": KFold(2).split(X)}
        search = create_search(FailingEstimator(), UNIT_SPACE, engine=engine, **options).fit(X, Y)
        tables.append([search.cv_results_[key] for key in ("params", "mean_test_value")])
        assert search.n_jobs is None
    np.testing.assert_equal(*tables)
