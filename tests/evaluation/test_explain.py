import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.schema import Feature
from raysearch.errors import InputError
from raysearch.evaluation.explain import (
    MAX_EXPLAINED_ROWS,
    compute_partial_dependence,
    compute_shapley_values,
    explain_predictions,
    find_nearest_rows,
)

FEATURES = [
    Feature(name="area", kind="number"),
    Feature(name="noise", kind="number"),
    Feature(name="soil", kind="category", levels=["rock", "clay"]),
]
NAMES = [feature.name for feature in FEATURES]


def predict_cost(frame):
    return 3 * frame["area"].to_numpy() * np.where(frame["soil"] == "clay", 2, 1)


def generate_training_frame(rows=30):
    rng = np.random.default_rng(0)
    soil = pd.Categorical.from_codes(np.arange(rows) % 2, ["rock", "clay"])
    frame = pd.DataFrame({"area": rng.uniform(10, 100, rows), "noise": rng.random(rows)})
    frame = frame.assign(soil=soil).set_axis(np.arange(rows) + 2)
    return frame.assign(cost=predict_cost(frame))


def test_effects_recover_a_known_power_law():
    training_frame = generate_training_frame()
    query = training_frame[NAMES][1:2].assign(area=200.0)
    (explanation,) = explain_predictions(predict_cost, query, training_frame, "cost", FEATURES, {})
    typical_area = np.exp(np.log(training_frame["area"]).mean())
    assert explanation.effects["effect"].to_dict() == pytest.approx(
        {"area": 100 * (200 / typical_area - 1), "soil": 100 * (2**0.5 - 1), "noise": 0}
    )
    assert list(explanation.effects.index) == ["area", "soil", "noise"]
    assert explanation.estimate == pytest.approx(1200)
    assert "area = 200 adds" in str(explanation)
    assert "soil = clay adds 41%" in explanation.attribution_text
    assert "noise" not in explanation.attribution_text


def test_attribution_text_aggregates_small_effects():
    training_frame = pd.DataFrame(np.ones((4, 6)), columns=list("abcdef")).assign(cost=1.0)
    features = [Feature(name=name, kind="number") for name in "abcdef"]
    query = pd.DataFrame([[2030, 4, 3, 2, 1.5, 0.8]], columns=list("abcdef"))
    (explanation,) = explain_predictions(
        lambda f: f.to_numpy().prod(axis=1), query, training_frame, "cost", features, {}
    )
    assert "a = 2030 adds" in explanation.attribution_text
    assert explanation.attribution_text.endswith("d = 2 adds 100%; everything else adds 20%.")


def test_partial_dependence_includes_the_mode():
    frame = pd.DataFrame({"ash": np.concatenate([np.zeros(200), np.arange(1.0, 101)])})
    curve = compute_partial_dependence(
        lambda f: f["ash"].to_numpy(), frame, np.zeros(300), ["ash"]
    )["ash"]
    assert curve.index[0] == 0
    assert curve.index[-1] > 95


def test_effects_are_additive_for_a_signed_target():
    training_frame = generate_training_frame().assign(cost=lambda frame: frame["area"] - 50)
    query = training_frame[NAMES][:1].assign(area=training_frame["area"].mean() - 20)
    (explanation,) = explain_predictions(
        lambda f: f["area"].to_numpy() - 50, query, training_frame, "cost", FEATURES, {}
    )
    assert not explanation.relative
    assert explanation.attribution_text.endswith("takes off 20.")


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 5))
def test_shapley_values_are_additive_and_independent_of_the_batch(seed, width, count):
    rng = np.random.default_rng(seed)
    rows, references = (pd.DataFrame(rng.normal(size=(n, width))) for n in (count, 7))

    def predict_with_interactions(frame):
        return np.sin(frame.to_numpy()).prod(axis=1) + frame.to_numpy().max(axis=1)

    attributions = compute_shapley_values(predict_with_interactions, rows, references)
    np.testing.assert_allclose(
        attributions.sum(axis=1),
        predict_with_interactions(rows) - predict_with_interactions(references).mean(),
        atol=1e-9,
    )
    np.testing.assert_allclose(
        compute_shapley_values(predict_with_interactions, rows[-1:], references)[0],
        attributions[-1],
    )


def test_nearest_row_of_a_training_row_is_itself():
    training_frame = generate_training_frame()
    explanations = explain_predictions(
        predict_cost,
        training_frame[NAMES],
        training_frame,
        "cost",
        FEATURES,
        {"area": 5, "soil": 2},
    )
    assert [explanation.similar.index[0] for explanation in explanations] == list(
        training_frame.index
    )
    assert explanations[0].similar_text.startswith("row 2 (cost ")


def test_nearest_rows_weight_features_by_importance():
    training_frame = pd.DataFrame({"a": [1.0, 9, 5, 4], "b": [9e6, 1e6, 5e6, np.nan]})
    query = pd.DataFrame({"a": [1.0, np.nan], "b": [1e6, np.nan]})
    assert find_nearest_rows(query, training_frame, {"a": 10, "b": -1})[0][0] == 0
    assert [
        indices[0] for indices in find_nearest_rows(query, training_frame, {"a": 0, "b": 10})
    ] == [1, 3]


def test_partial_dependence_recovers_the_true_function():
    training_frame = generate_training_frame()
    curves = compute_partial_dependence(
        predict_cost, training_frame[NAMES], training_frame["cost"].to_numpy(), NAMES
    )
    slopes = curves["area"] / curves["area"].index
    np.testing.assert_allclose(slopes, slopes.iloc[0])
    assert curves["area"].index.is_monotonic_increasing
    assert curves["soil"]["clay"] == pytest.approx(2 * curves["soil"]["rock"])
    assert np.ptp(curves["noise"].to_numpy()) == pytest.approx(0)


def test_explain_predictions_accepts_zero_rows_and_rejects_too_many():
    training_frame = generate_training_frame()
    assert (
        explain_predictions(
            predict_cost, training_frame[NAMES][:0], training_frame, "cost", FEATURES, {}
        )
        == []
    )
    excess_rows = training_frame[NAMES].sample(MAX_EXPLAINED_ROWS + 1, replace=True, random_state=0)
    with pytest.raises(InputError, match="10,001"):
        explain_predictions(predict_cost, excess_rows, training_frame, "cost", FEATURES, {})
