import numpy as np
import pandas as pd
import pytest

from raysearch.data.schema import Feature
from raysearch.evaluation.explain import compute_partial_dependence, explain_predictions
from raysearch.evaluation.importance import predict_with_permuted_columns
from raysearch.evaluation.mixing import BATCH_CELL_COUNT

WEIGHTS = {"x3": 5.0, "x700": 3.0, "x1499": 1.0}
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 1500))).add_prefix("x")


class RecordingModel:
    def __init__(self):
        self.batch_shapes = []

    def predict(self, frame):
        self.batch_shapes.append(frame.shape)
        return sum(weight * frame[name].to_numpy() for name, weight in WEIGHTS.items())

    def assert_bounded(self, max_row_count):
        assert max(rows * columns for rows, columns in self.batch_shapes) <= BATCH_CELL_COUNT
        assert sum(rows for rows, _ in self.batch_shapes) <= max_row_count


def test_importance_finds_the_used_columns_of_a_wide_table_in_bounded_batches():
    model = RecordingModel()
    _, estimates = predict_with_permuted_columns(
        model.predict, FRAME, np.arange(48), np.arange(48, 60), 0
    )
    assert set(FRAME.columns[(estimates[1:] != estimates[0]).any(axis=1)]) == set(WEIGHTS)
    model.assert_bounded(8 * 513)


def test_explain_attributes_a_wide_row_in_bounded_batches():
    model, y = RecordingModel(), RecordingModel().predict(FRAME)
    features = [Feature(name=name, kind="number") for name in FRAME]
    importance = {"x3": 5.0, "x700": 3.0}  # x1499 shares its effect with its group
    (result,) = explain_predictions(
        model.predict, FRAME[:1], FRAME.assign(y=y), "y", features, importance
    )
    assert result.estimate == pytest.approx(y[0])
    assert result.typical + result.effects["effect"].sum() == pytest.approx(y[0])
    assert set(result.effects.index[:2]) == set(importance)
    model.assert_bounded(2100)


def test_effect_curves_of_a_wide_table_use_bounded_batches():
    model, names = RecordingModel(), list(FRAME.columns[:10])
    curves = compute_partial_dependence(
        model.predict, FRAME, RecordingModel().predict(FRAME), names
    )
    assert np.diff(curves["x3"]) == pytest.approx(5 * np.diff(curves["x3"].index))
    assert np.ptp(curves["x9"]) == 0
    model.assert_bounded(10 * 14 * 20)
