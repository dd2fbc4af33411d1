"""Each model against a reference: a library estimator, a worked example or a formula."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn import svm
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from xgboost import XGBRegressor

from raysearch import AdaBoostRTRegressor, BPRegressor, LSSVMRegressor
from raysearch.models import adaboost, ard, bpnet, get_builtin_model, lssvm, svr
from raysearch.models.base import Dataset, Fold, Folds
from raysearch.models.solvers import kernels
from raysearch.models.solvers.interior_point import solve_svr
from raysearch.models.trees import Tree, pack_trees, predict_trees
from tests.models.tables import get_cv_predictions, make_cv_data, make_synthetic_costs

X, Y = np.arange(4.0)[:, None], np.array([1.0, 3, 2, 5])


def make_sine_dataset(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    y = np.sin(x[:, 0]) + 0.5 * x[:, 1] + random.normal(0, 0.1, rows)
    return Dataset(x, y, np.arange(3))


def make_explicit_folds(dataset, test_sets):
    rows = np.arange(len(dataset.y_scaled))
    return Folds(
        [Fold(dataset, np.setdiff1d(rows, test), np.array(test)) for test in test_sets], rows
    )


def cross_validate(name, dataset, test_sets, **params):
    model = get_builtin_model(name)
    return np.hstack(
        list(
            model.cross_val_predict(
                make_explicit_folds(dataset, test_sets), model.get_default_params(3) | params, 0
            )
        )
    )


@parametrize_with_checks([LSSVMRegressor(sigma=3.0), BPRegressor(), AdaBoostRTRegressor(rounds=2)])
def test_estimators_pass_sklearn_checks(estimator, check):
    check(estimator)


def test_lssvm_matches_worked_example():
    model = LSSVMRegressor(C=10, sigma=1).fit(X, Y)
    assert model.intercept_ == pytest.approx(2.861593, abs=1e-5)
    assert model.dual_coef_ == pytest.approx([-3.502423, 4.340647, -5.090324, 4.252100], abs=1e-5)
    assert model.predict([[1.5]]) == pytest.approx([2.443390], abs=1e-5)
    dataset = Dataset(X, Y, np.arange(1))
    for test_sets, residuals in [
        ([[0], [1], [2], [3]], [-3.026231, 2.065458, -2.422186, 3.673981]),
        ([[0, 1], [2, 3]], [-2.122389, 0.932294, -0.954863, 2.748259]),
    ]:
        estimates = cross_validate("lssvm", dataset, test_sets, C=10, sigma=1)
        assert Y - estimates == pytest.approx(residuals, abs=1e-5)


@given(st.integers(6, 30), st.integers(2, 6), st.floats(-1, 5), st.floats(-0.5, 2), st.booleans())
def test_lssvm_closed_form_folds_equal_refitting(rows, count, log_c, log_sigma, linear):
    dataset = make_sine_dataset(rows)
    test_sets = np.array_split(np.random.default_rng(rows).permutation(rows), count)
    params = {"C": 10**log_c, "sigma": 10**log_sigma, "linear": 0.5 * linear}
    splits = [
        (fold.train_indices, fold.test_indices) for fold in make_explicit_folds(dataset, test_sets)
    ]
    reference = cross_val_predict(LSSVMRegressor(**params), dataset.x, dataset.y_scaled, cv=splits)
    assert cross_validate("lssvm", dataset, test_sets, **params) == pytest.approx(
        reference[np.concatenate(test_sets)], abs=1e-6
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("nu", [None, 0.4])
def test_svr_equals_scikit_learn(kernel, nu):
    dataset, shared = make_sine_dataset(60), {"C": 3.0, "gamma": 0.2, "kernel": kernel}
    expected = svm.SVR(tol=0.01, **shared) if nu is None else svm.NuSVR(nu=nu, **shared)
    actual = cross_validate("svr", dataset, np.split(np.arange(60), 3), nu=nu, **shared)
    assert actual == pytest.approx(
        cross_val_predict(expected, dataset.x, dataset.y_scaled, cv=3), abs=2e-2
    )


@given(st.integers(4, 50), st.floats(1.5, 3), st.floats(0.01, 0.3), st.booleans())
def test_interior_point_svr_is_feasible_and_closes_the_duality_gap(rows, log_c, epsilon, linear):
    dataset, c = make_sine_dataset(rows, seed=rows), 10**log_c
    x, y = dataset.x, dataset.y_scaled
    kernel = (
        x @ x.T
        if linear
        else kernels.compute_rbf_kernel(kernels.compute_squared_distances(x, x), 0.2)
    )
    alpha, bias = solve_svr(kernel, y, c, epsilon)
    assert abs(alpha.sum()) < 1e-6 * c
    assert abs(alpha).max() <= c
    size = alpha @ kernel @ alpha / 2
    primal = size + c * np.maximum(abs(kernel @ alpha + bias - y) - epsilon, 0).sum()
    assert y @ alpha - epsilon * abs(alpha).sum() - size == pytest.approx(
        primal, rel=5e-3, abs=1e-5
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svr_with_large_c_equals_scikit_learn_at_tight_tolerance(kernel):
    dataset, shared = make_sine_dataset(60), {"C": 200.0, "gamma": 0.2, "kernel": kernel}
    expected = cross_val_predict(svm.SVR(tol=1e-6, **shared), dataset.x, dataset.y_scaled, cv=3)
    actual = cross_validate("svr", dataset, np.split(np.arange(60), 3), **shared)
    assert actual == pytest.approx(expected, abs=1e-2)


@pytest.mark.timeout(30)
def test_svr_with_huge_c_terminates():
    estimates = cross_validate(
        "svr", make_sine_dataset(200), np.split(np.arange(200), 2), C=1e12, kernel="linear"
    )
    assert np.isfinite(estimates).all()


def test_xgboost_stage_equals_fit_with_that_tree_count():
    dataset, params = make_sine_dataset(60), {"n_estimators": 20, "max_depth": 3, "subsample": 0.8}
    model, folds = (
        get_builtin_model("xgboost"),
        make_explicit_folds(dataset, np.split(np.arange(60), 3)),
    )
    staged = np.hstack(
        list(model.cross_val_predict_stages(folds, model.get_default_params(3) | params, 0))
    )
    for stage, actual in zip(model.get_stages(params), staged, strict=True):
        expected = XGBRegressor(**params | stage, random_state=0, n_jobs=1)
        assert actual == pytest.approx(
            cross_val_predict(expected, dataset.x, dataset.y_scaled, cv=3), abs=1e-6
        )


def test_xgboost_adaptive_bins_are_as_accurate_as_256_bins():
    dataset = make_sine_dataset(600)
    adaptive, reference = (
        cross_validate("xgboost", dataset, np.split(np.arange(600), 3), max_depth=3, max_bin=bins)
        for bins in (None, 256)
    )
    assert not np.allclose(adaptive, reference)
    assert np.std(adaptive - dataset.y_scaled) < 1.05 * np.std(reference - dataset.y_scaled)


@given(st.integers(0, 1000))
def test_predict_trees_equals_scikit_learn_including_at_thresholds(seed):
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 5, (30, 3)) * 2.0, random.normal(size=30)
    estimators = [DecisionTreeRegressor(max_depth=depth).fit(x, y) for depth in (1, 3, 9)]
    trees = [
        Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value.ravel())
        for t in (item.tree_ for item in estimators)
    ]
    new = random.integers(-1, 10, (50, 3)).astype(float)
    expected = 1 + sum(item.predict(new) for item in estimators)
    assert predict_trees(pack_trees(trees, offset=1), new) == pytest.approx(expected)


def test_forest_out_of_bag_error_matches_scikit_learn():
    dataset = make_sine_dataset(200)
    actual = cross_validate("forest", dataset, np.split(np.arange(200), 5), n_estimators=300)
    expected = RandomForestRegressor(300, oob_score=True, random_state=0).fit(
        dataset.x, dataset.y_scaled
    )
    errors = [np.std(item - dataset.y_scaled) for item in (actual, expected.oob_prediction_)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_forest_out_of_bag_predictions_exclude_duplicate_rows():
    random = np.random.default_rng(0)
    frame, y = pd.DataFrame(random.normal(size=(30, 2)), columns=["a", "b"]), random.normal(size=30)
    group_ids = np.tile(np.arange(30), 4)
    cv_data, _ = make_cv_data(frame.iloc[group_ids], y[group_ids], group_ids=group_ids)
    estimates = get_cv_predictions(
        cv_data, get_builtin_model("forest"), get_builtin_model("forest").get_default_params(2)
    )
    assert np.std(estimates - cv_data.y_true) > 0.9 * y.std()


def test_forest_refits_folds_if_a_row_is_never_out_of_bag():
    cv_data, _ = make_cv_data(*make_synthetic_costs())
    params = get_builtin_model("forest").get_default_params(3) | {"n_estimators": 2}
    model = get_builtin_model("forest")
    refitted = np.hstack(list(cv_data.cross_val_predict(model, params, exactly=True)))
    assert np.isfinite(refitted).all()
    np.testing.assert_array_equal(get_cv_predictions(cv_data, model, params), refitted)


@pytest.mark.parametrize("rows", [12, 80], ids=["more weights than rows", "more rows"])
def test_bpnet_step_equals_levenberg_marquardt_step(rows):
    dataset = make_sine_dataset(rows)
    x = np.column_stack([dataset.x, np.ones(rows)])
    weights = np.random.default_rng(1).uniform(-1, 1, 4 * 5 + 1)
    outputs, activations = bpnet.run_forward_pass(x, weights)
    jacobian = approx_fprime(weights, lambda item: bpnet.run_forward_pass(x, item)[0], 1e-7)
    negative_gradient = jacobian.T @ (dataset.y_scaled - outputs) - 0.02 * weights
    expected = np.linalg.solve(jacobian.T @ jacobian + 0.1 * np.eye(21), negative_gradient)
    gram = x @ x.T if rows < 21 else None
    net = bpnet.GaussNewtonSystem(
        x, gram, weights, activations, dataset.y_scaled - outputs, decay=0.02
    )
    assert net.solve_step(0.08) == pytest.approx(expected, abs=2e-3)


def test_bpnet_stops_at_goal():
    dataset = make_sine_dataset(80)
    half_range = np.ptp(dataset.y_scaled) / 2
    loose, tight = (
        np.mean(
            (
                BPRegressor(goal=goal).fit(dataset.x, dataset.y_scaled).predict(dataset.x)
                - dataset.y_scaled
            )
            ** 2
        )
        for goal in (0.01, 0.0)
    )
    assert tight < loose <= 0.01 * half_range**2


@pytest.mark.parametrize("searcher", ["ga", "pso"])
def test_bpnet_weight_search_improves_initial_weights(searcher):
    dataset = make_sine_dataset(40)
    net = BPRegressor(init=searcher, init_iterations=40).fit(dataset.x, dataset.y_scaled)
    curve = net.state_["init_curve"]
    assert curve[-1] < 0.6 * curve[0]
    assert net.score(dataset.x, dataset.y_scaled) > 0.9


def test_adaboost_matches_worked_example():
    rate, vote, weights = adaboost.update_sample_weights(
        np.full(4, 0.25), np.array([False, False, False, True])
    )
    assert (rate**2, vote) == pytest.approx((0.0625, 2.772589), abs=1e-5)
    assert weights == pytest.approx(np.array([1, 1, 1, 16]) / 19)


def test_adaboost_learner_params_minimise_leave_one_out_error():
    dataset, weights = make_sine_dataset(9), np.linspace(0.2, 2, 9)
    distances = kernels.compute_squared_distances(dataset.x, dataset.x)

    def compute_error(c, sigma):
        system = kernels.compute_rbf_kernel(distances, 0.5 / sigma**2) + np.diag(1 / (c * weights))
        blocks = lssvm.group_folds_by_size(np.arange(9)[:, None])
        return weights @ lssvm.compute_cv_residuals(system, dataset.y_scaled, blocks) ** 2

    sigmas = adaboost.SIGMA_GRID * np.sqrt(distances.mean() / 2)
    min_error = min(compute_error(c, sigma) for c in adaboost.C_GRID for sigma in sigmas)
    assert compute_error(
        *adaboost.select_learner_params(distances, dataset.y_scaled, weights)
    ) == pytest.approx(min_error)


def test_adaboost_stops_early_and_rejects_zero_target():
    dataset = make_sine_dataset(40)
    assert (
        len(AdaBoostRTRegressor(0.5).fit(dataset.x, dataset.y_scaled + 100).estimator_weights_) == 1
    )
    assert (
        len(AdaBoostRTRegressor(0.01).fit(dataset.x, dataset.y_scaled + 5).estimator_weights_) > 1
    )
    with pytest.raises(ValueError, match="no target value may be zero"):
        AdaBoostRTRegressor().fit(X, Y - 1)


@pytest.mark.parametrize("kernel", kernels.KERNELS)
def test_ard_gradient_matches_finite_differences(kernel):
    dataset = make_sine_dataset(25)
    objective = ard.NegativeLogPosterior(
        Dataset(dataset.x, dataset.y_scaled, np.array([0, 1, 1])), kernel, 0.7
    )
    vector = np.random.default_rng(0).normal(0, 0.5, objective.parameter_count)
    slope = approx_fprime(vector, lambda item: objective(item)[0], 1e-5)
    assert objective(vector)[1] == pytest.approx(slope, abs=2e-3)


def test_ard_length_scale_is_shorter_for_nonlinear_feature():
    model = get_builtin_model("lssvm-ard")
    nonlinear, _, irrelevant = model.fit(make_sine_dataset(120), model.get_default_params(3), 0)[
        "sigma"
    ]
    assert irrelevant > 3 * nonlinear


@pytest.mark.parametrize(
    ("name", "params"),
    [("lssvm", {"C": 50.0}), ("svr", {}), ("svr", {"nu": 0.5}), ("svr", {"kernel": "linear"})],
)
def test_low_rank_fit_approximates_exact_fit(name, params, monkeypatch):
    model, dataset, new = (
        get_builtin_model(name),
        make_sine_dataset(900),
        make_sine_dataset(200, seed=1).x,
    )
    exact = model.fit(dataset, model.get_default_params(3) | params, 0)
    for module in (lssvm, svr):
        monkeypatch.setattr(module, "MAX_EXACT_ROWS", 100)
    low_rank = model.fit(dataset, model.get_default_params(3) | params, 0)
    assert len(low_rank["alpha"]) <= 400
    assert np.abs(model.predict(exact, new) - model.predict(low_rank, new)).mean() < 0.02
