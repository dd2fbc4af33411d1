import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.folds import make_folds
from raysearch.data.preparation.rankings import encode_numeric
from raysearch.data.schema import Schema
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model, list_model_names
from raysearch.models.custom import SklearnEstimatorModel
from raysearch.models.cv_data import CrossValidationData, select_extra_rows
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData
from raysearch.report.plotting import use_plot_style
from raysearch.report.tree import draw_tree
from raysearch.storage.saved_model import Ensemble

LOG_OPTIONS = EncodingOptions(
    log_target=True, log_inputs=True, scales_target=True, scales_inputs=True
)
RIDGE = get_builtin_model("loglinear")
RIDGE_PARAMS = RIDGE.get_default_params(3)
compute_mape = METRICS["mape"].compute_score


def generate_table(row_count, label_count, *, effect_size=0.4, skew=0.0, names=("supplier",)):
    """A power law times each label's price level. Noise alone gives a MAPE of 8%."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(0, 0.7, (row_count, 2)), columns=["area", "height"])
    log_cost = 4 + np.log(frame.to_numpy()) @ [0.9, 0.4] + rng.normal(0, 0.1, row_count)
    frequencies = np.arange(1.0, label_count + 1) ** -skew
    for name in names:
        codes = rng.choice(label_count, row_count, p=frequencies / frequencies.sum())
        frame[name] = pd.Categorical.from_codes(codes, [f"s{i}" for i in range(label_count)])
        log_cost += rng.normal(0, effect_size, label_count)[codes]
    return frame, np.exp(log_cost)


def fit_pipeline(frame, y, model=RIDGE, params=RIDGE_PARAMS, name="model"):
    prepared = PreprocessedData.fit(frame, y, np.arange(len(y)), [], 0)
    return Pipeline.fit(
        name, model, params, prepared, EncodingOptions.from_params(model, params, []), 0
    )


def compute_held_out_mape(frame, y, *model_and_params):
    pipeline = fit_pipeline(frame[:-500], y[:-500], *model_and_params)
    return compute_mape(y[-500:], pipeline.predict(frame[-500:]))


def cross_validate(data):
    return np.hstack(list(data.cross_val_predict(RIDGE, RIDGE_PARAMS)))[0]


@pytest.mark.parametrize("name", list_model_names("regression"))
def test_builtin_model_learns_label_effects(name):
    model = get_builtin_model(name)
    params = (
        model.get_default_params(3)
        | model.get_initial_params(3)[0]
        | ({"rounds": 2} if name == "adaboost" else {})
    )
    assert compute_held_out_mape(*generate_table(1700, 150), model, params) < 11.5


def test_custom_estimator_learns_label_effects_from_positive_target():
    model = SklearnEstimatorModel("sklearn.ensemble:HistGradientBoostingRegressor")
    params = {"loss": "poisson", "max_iter": 50}
    assert compute_held_out_mape(*generate_table(2500, 200), model, params) < 12


def test_target_encoding_is_additive_for_an_additive_target():
    frame, _ = generate_table(2500, 200)
    rng = np.random.default_rng(1)
    levels = rng.normal(0, 15, 200)[frame["supplier"].cat.codes]
    y = 100 + 30 * frame["area"].to_numpy() + levels + rng.normal(0, 1, 2500)
    assert compute_held_out_mape(frame, y, RIDGE, {"alpha": 0.01}) < 0.8


@pytest.mark.parametrize(
    "options", [{}, {"skew": 1.1}, {"names": ("supplier", "town")}], ids=["even", "skewed", "two"]
)
def test_target_encoding_matches_one_hot_ridge(options):
    from sklearn.linear_model import Ridge

    frame, y = generate_table(2500, 200, **options)
    x = np.c_[np.log(frame.iloc[:, :2]), pd.get_dummies(frame.iloc[:, 2:])].astype(float)
    reference = np.exp(Ridge(0.1).fit(x[:-500], np.log(y[:-500])).predict(x[-500:]))
    assert compute_held_out_mape(frame, y) < 1.03 * compute_mape(y[-500:], reference)


def test_target_encoding_of_10000_labels_needs_linear_memory():
    frame, y = generate_table(60_000, 10_000)
    tracemalloc.start()
    try:
        mape = compute_held_out_mape(frame, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert mape < 10
    assert peak_bytes < 1000 * len(y)  # one-hot columns need 80,000 bytes per row


def test_target_encoding_ignores_uninformative_labels():
    frame, y = generate_table(1000, 400, effect_size=0)
    units = np.arange(1000)
    with_labels, without_labels = (
        cross_validate(CrossValidationData(features, y, units, make_folds(units, 5, 0)))
        for features in (frame, frame.drop(columns="supplier"))
    )
    np.testing.assert_allclose(with_labels, without_labels, rtol=1e-3)


def test_target_encoding_gives_unseen_and_missing_labels_zero_effect():
    frame, y = generate_table(2000, 200)
    pipeline = fit_pipeline(frame, y)
    unseen = pipeline.predict(frame.assign(supplier="new"))
    np.testing.assert_array_equal(unseen, pipeline.predict(frame.assign(supplier=None)))
    assert abs(np.log(unseen / y).mean()) < 0.03


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 399), st.booleans())
def test_training_row_encoding_excludes_the_targets_of_its_unit(unit, is_ordered):
    frame, y = generate_table(1200, 100, names=("supplier", "town"))
    rows = np.arange(1200)
    units, order = rows // 3, rows if is_ordered else None
    frame["supplier"] = frame["supplier"].array[units]
    encodings = []
    for target in (y, np.where(units == unit, 1.05 * y, y)):
        encoder, dataset = PreprocessedData.fit(frame, target, rows, [], 0, units, order).encode(
            LOG_OPTIONS
        )
        encodings.append(dataset.x[:, encoder.effect_indices] * dataset.target_transformer.spread)
    differences = np.abs(encodings[0] - encodings[1])
    assert differences[units == unit].max() < 1e-4 < 1e-3 < differences.max()


@pytest.mark.parametrize("is_ordered", [False, True])
def test_fold_estimates_exclude_validation_units_and_later_rows(is_ordered):
    frame, y = generate_table(1500, 100)
    units = np.arange(1500) % 700
    order = units.astype(float) if is_ordered else None
    train, test = make_folds(units[:500], 5, 0, None if order is None else order[:500])[2]
    is_excluded = order >= order[test].min() if is_ordered else np.isin(units, units[test])
    original, altered = (
        cross_validate(
            CrossValidationData(frame, target, units, [(train, test)], (), 0, order, 1000)
        )
        for target in (y, np.where(is_excluded, 10 * y, y))
    )
    np.testing.assert_array_equal(original, altered)


def test_search_sample_learns_effects_from_extra_rows():
    frame, y = generate_table(10_000, 1000)
    rows = np.arange(10_000)
    extra = select_extra_rows(frame, rows, rows[:1000], 0)
    splits = make_folds(rows[:1000], 5, 0)
    data = CrossValidationData(frame, y, rows, splits, extra_row_count=len(extra))
    assert compute_mape(data.y_true, cross_validate(data)) < 9.5
    assert not len(select_extra_rows(generate_table(10_000, 64)[0], rows, rows[:1000], 0))


def test_encoder_one_hot_encodes_64_labels():
    encoder = fit_pipeline(*generate_table(1000, 64)).encoder
    assert (len(encoder.names), encoder.effect_indices) == (66, [])


@pytest.mark.parametrize("log_target", [False, True])
def test_pipeline_round_trips_through_json(log_target):
    frame, y = generate_table(600, 100)
    pipeline = fit_pipeline(frame, y, RIDGE, RIDGE_PARAMS | {"log_target": log_target}, "loglinear")
    stored, arrays = Ensemble([pipeline], EnsembleWeights(np.ones(1), False)).serialize()
    restored = Ensemble.deserialize(json.loads(json.dumps(stored, allow_nan=False)), arrays, [])
    np.testing.assert_array_equal(restored.predict(frame), pipeline.predict(frame))


@pytest.mark.parametrize("case", ["only labels", "empty", "unique", "one unit", "zeros"])
def test_target_encoding_accepts_degenerate_tables(case):
    frame, y = generate_table(100, 100)
    rows = np.arange(100)
    if case == "only labels":
        frame = frame[["supplier"]]
    elif case in ("empty", "unique"):
        codes = rows if case == "unique" else np.full(100, -1)
        frame["supplier"] = pd.Categorical.from_codes(codes, dtype=frame["supplier"].dtype)
    elif case == "zeros":
        y = np.zeros(100)
    units = np.zeros(100, int) if case == "one unit" else rows
    dataset = PreprocessedData.fit(frame, y, rows, [], 0, units).encode(LOG_OPTIONS)[1]
    assert np.isfinite(np.c_[dataset.x, dataset.y_scaled]).all()


def test_tree_figure_names_the_effect_column():
    frame, y = generate_table(600, 100)
    model = get_builtin_model("forest")
    params = model.get_default_params(1) | {"n_estimators": 1, "log_target": True}
    pipeline = fit_pipeline(frame[["supplier"]], y, model, params, "forest")
    with use_plot_style(""):
        assert "supplier effect ≤" in draw_tree(pipeline, Schema(features=[]))


def test_screening_scores_labels_that_repeat_periodically():
    codes = np.arange(2000) % 200
    y = np.random.default_rng(0).normal(size=200)[codes]
    scores = encode_numeric(pd.DataFrame({"supplier": pd.Categorical(codes.astype(str))}), y)
    assert np.corrcoef(scores[:, 0], y)[0, 1] > 0.9
