import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from raysearch import InputError, SwarmSearchCV

X, Y = make_regression(60, 4, noise=20, random_state=0)
FEATURES, LABELS = make_classification(60, 5, random_state=0)
ALPHA = {"alpha": stats.loguniform(1e-3, 1e3)}


class QuadraticEstimator(RegressorMixin, BaseEstimator):
    """Its score depends only on its parameters. `fit` raises if `a` exceeds `limit`."""

    def __init__(self, a=0.0, b=0.0, c=0.0, limit=np.inf):
        self.a, self.b, self.c, self.limit = a, b, c, limit

    def fit(self, x, y):
        if self.a > self.limit:
            raise ArithmeticError("a is too large")
        return self

    def score(self, x, y):
        return -((self.a - 0.2) ** 2 + (self.b - 0.7) ** 2 + (self.c - 0.9) ** 2)


def create_search(estimator, space, **options):
    return SwarmSearchCV(estimator, space, **{"n_iter": 12, "cv": 2, "random_state": 0, **options})


def assert_same_as_scikit_learn(search, *data, **params):
    """Assert that GridSearchCV gives the same `cv_results_` and best candidate."""
    actual = search.fit(*data, **params).cv_results_
    points = [
        {name: [value] for name, value in candidate.items()} for candidate in actual["params"]
    ]
    shared_keys = ("scoring", "cv", "refit", "error_score", "return_train_score")
    grid = GridSearchCV(
        search.estimator, points, **{key: getattr(search, key) for key in shared_keys}
    )
    expected = grid.fit(*data, **params).cv_results_
    assert list(actual) == list(expected)
    for key, column in expected.items():
        if key.startswith("param_"):
            assert (actual[key].tolist(), actual[key].dtype) == (column.tolist(), column.dtype)
        elif key != "params" and not key.endswith("_time"):
            np.testing.assert_allclose(actual[key], column, atol=1e-12, err_msg=key)
    for name in ("best_index_", "best_params_", "best_score_", "n_splits_", "multimetric_"):
        assert getattr(search, name, None) == getattr(grid, name, None)
    if search.refit:
        np.testing.assert_allclose(search.predict(data[0]), grid.predict(data[0]))


def test_search_supports_multiple_scorers_and_train_scores():
    scoring = {"r2": "r2", "mae": "neg_mean_absolute_error"}
    search = create_search(Ridge(), ALPHA, scoring=scoring, refit="mae", return_train_score=True)
    assert_same_as_scikit_learn(search, X, Y)
    assert search.score(X, Y) == -mean_absolute_error(Y, search.predict(X))


def test_search_supports_groups_and_weights():
    search = create_search(Ridge(), ALPHA, cv=GroupKFold(3))
    assert_same_as_scikit_learn(search, X, Y, groups=np.arange(60) % 7, sample_weight=Y**2)


def test_search_supports_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error).set_score_request(sample_weight="importance")
        model = Ridge().set_fit_request(sample_weight=True)
        search = create_search(model, ALPHA, cv=GroupKFold(3), scoring=scorer, n_iter=4)
        params = {"groups": np.arange(60) % 7, "sample_weight": Y**2, "importance": abs(Y)}
        assert_same_as_scikit_learn(search, X, Y, **params)


def test_search_supports_classifier_pipeline_and_list_of_spaces():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    spaces = [
        {"model": [LogisticRegression()], "model__C": stats.expon()},
        {"model": [DecisionTreeClassifier(random_state=0)], "model__max_depth": [1, None, 3]},
    ]
    search = create_search(pipeline, spaces, scoring="roc_auc", n_iter=20)
    assert_same_as_scikit_learn(search, pd.DataFrame(FEATURES, columns=list("abcde")), LABELS)
    assert search.cv_results_["param_model__max_depth"].count() == 3
    assert search.predict_proba(pd.DataFrame(FEATURES, columns=list("abcde"))).shape == (60, 2)
    assert list(search.feature_names_in_) == list("abcde")


def test_search_supports_precomputed_kernel_no_target_and_callable_refit():
    svc = create_search(SVC(kernel="precomputed"), {"C": [0.1, 1.0]}, refit=lambda results: 1)
    assert_same_as_scikit_learn(svc, FEATURES @ FEATURES.T, LABELS)
    clusters = create_search(KMeans(n_init=1, random_state=0), {"n_clusters": range(2, 5)})
    assert_same_as_scikit_learn(clusters, X)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -5.0])
def test_fit_failures_get_error_score_and_warning(error_score):
    search = create_search(
        QuadraticEstimator(limit=0.4), {"a": stats.uniform()}, error_score=error_score, refit=False
    )
    with pytest.warns(FitFailedWarning) as records:
        assert_same_as_scikit_learn(search, X, Y)
    assert "ArithmeticError: a is too large" in str(records[0].message)


def test_fit_raises_on_error_score_raise_or_all_fits_failed():
    with pytest.raises(ArithmeticError):
        create_search(
            QuadraticEstimator(limit=0.4), {"a": stats.uniform()}, error_score="raise"
        ).fit(X, Y)
    with pytest.raises(ValueError, match=r"(?s)All the 24 fits failed.*a is too large"):
        create_search(QuadraticEstimator(limit=-1), {"a": stats.uniform()}).fit(X, Y)


def test_search_outperforms_random_search():
    space = dict.fromkeys("abc", stats.uniform())
    guided_score = create_search(QuadraticEstimator(), space, n_iter=32).fit(X, Y).best_score_
    assert (
        guided_score
        > create_search(QuadraticEstimator(), space, n_iter=96, searcher="random")
        .fit(X, Y)
        .best_score_
    )


def test_search_supports_every_distribution_type():
    from ray import tune

    class SampledDistribution:
        def rvs(self, random_state):
            return random_state.choice([2.5, 3.5])

    for distribution, expected in [
        (stats.randint(2, 5), {2, 3, 4}),
        (stats.binom(2, 0.5), {0, 1, 2}),
        (np.array([3, 1]), {1, 3}),
        (range(9, 0, -4), {1, 5, 9}),
        (SampledDistribution(), {2.5, 3.5}),
        (tune.randint(1, 4), {1, 2, 3}),
    ]:
        values = (
            create_search(QuadraticEstimator(), {"a": distribution})
            .fit(X, Y)
            .cv_results_["param_a"]
        )
        assert sorted(values) == sorted(expected)


def test_shuffled_folds_are_the_same_for_every_candidate():
    search = create_search(Ridge(), {"max_iter": range(100, 200)}, cv=KFold(3, shuffle=True)).fit(
        X, Y
    )
    assert len(set(search.cv_results_["split0_test_score"])) == 1


def test_results_are_independent_of_n_jobs_and_engine(shared_ray):
    expected = create_search(Ridge(), ALPHA).fit(X, Y).cv_results_
    for options in ({"n_jobs": 2}, {"engine": "ray"}):
        results = create_search(Ridge(), ALPHA, **options).fit(X, Y).cv_results_
        assert results["params"] == expected["params"]
        np.testing.assert_allclose(results["split1_test_score"], expected["split1_test_score"])
    with pytest.raises(ValueError, match="alpha"):
        create_search(Ridge(), {"alpha": [-1]}, engine="ray", error_score="raise").fit(X, Y)


def test_search_nests_in_cross_val_score():
    assert cross_val_score(create_search(Ridge(), ALPHA, n_iter=6), X, Y, cv=2).min() > 0.7


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "space"), [(Ridge(), {"alpha": [0.1, 1]}), (LogisticRegression(), {"C": [1, 2]})]
)
def test_search_passes_estimator_checks(estimator, space):
    check_estimator(create_search(estimator, space, n_iter=1, error_score="raise"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"searcher": "sssa"}, "Did you mean 'ssa'"),
        ({"n_iter": 0}, "n_iter must be a whole number"),
        ({"engine": "dask"}, "engine must be one of local, ray"),
        ({"param_distributions": {"alpha": 1}}, "'alpha' needs a list"),
        ({"param_distributions": {"alpha": []}}, "'alpha' cannot be"),
        ({"param_distributions": {"alpha": stats.uniform(0, -1)}}, "'alpha' has a distribution"),
        ({"param_distributions": []}, "a dict or a list"),
    ],
)
def test_fit_rejects_invalid_settings(options, message):
    with pytest.raises(InputError, match=message):
        create_search(Ridge(), ALPHA, n_iter=2).set_params(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"scoring": ["r2", "explained_variance"]}, ValueError, "refit must be set to a scorer"),
        ({"refit": lambda results: 99}, IndexError, "index out of range"),
        ({"cv": []}, ValueError, "No fits were performed"),
        ({"param_distributions": {"alhpa": stats.uniform()}}, ValueError, "Invalid parameter"),
        ({"param_distributions": [ALPHA, {"alhpa": [1]}]}, ValueError, "Invalid parameter 'alhpa'"),
    ],
)
def test_fit_raises_scikit_learn_errors(options, error_type, message):
    with pytest.raises(error_type, match=message):
        create_search(Ridge(), ALPHA, n_iter=2).set_params(**options).fit(X, Y)
