"""The contract of every model in the registry."""

import io
import json
import math

import numpy as np
import pytest

from raysearch.algorithms.space import Space
from raysearch.data.steps import OutliersStep, PearsonStep
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.evaluation.metrics import METRICS
from raysearch.models import get_builtin_model, list_model_names
from raysearch.models.deadline import DeadlineExceeded, enforce_deadline
from raysearch.models.pipeline import EncodingOptions, Pipeline, PreprocessedData, get_model_params
from raysearch.storage.saved_model import Ensemble
from tests.models.tables import get_cv_predictions, make_cv_data, make_synthetic_costs

pytestmark = pytest.mark.parametrize("name", list_model_names("regression"))
LOG_PARAMS = {"log_target": True, "log_inputs": True}


def get_initial_params(name):
    model = get_builtin_model(name)
    return model.get_default_params(4) | model.get_initial_params(4)[0] | LOG_PARAMS


def fit_pipeline(name, frame, y, params):
    model, prepared = (
        get_builtin_model(name),
        PreprocessedData.fit(frame, y, np.arange(len(y)), [], 0),
    )
    return Pipeline.fit(
        name, model, params, prepared, EncodingOptions.from_params(model, params, []), 0
    )


@pytest.mark.parametrize("layout", ["folds", "groups", "forward", "screened"])
def test_model_cross_validation_equals_refitted_folds(name, layout):
    frame, y = make_synthetic_costs(23, messy=True)
    steps = [OutliersStep(), PearsonStep(top=3)] if layout == "screened" else []
    group_ids = np.arange(23) // 3 if layout == "groups" else None
    order = np.arange(23.0) if layout == "forward" else None
    cv_data, splits = make_cv_data(frame, y, 3, steps, group_ids, order)
    model, params = get_builtin_model(name), get_initial_params(name)
    options, expected = EncodingOptions.from_params(model, params, steps), []
    for train, test in splits:
        prepared = PreprocessedData.fit(frame, y, train if steps else np.arange(23), steps, 0)
        dataset = prepared.encode(options)[1]
        train_set = dataset.select_rows(np.intersect1d(train, prepared.train_indices))
        state = model.fit(train_set, get_model_params(params), 0)
        expected.append(
            dataset.target_transformer.inverse_transform(model.predict(state, dataset.x[test]))
        )
    actual = np.hstack(list(cv_data.cross_val_predict(model, params, exactly=True)))[-1]
    np.testing.assert_allclose(
        actual, np.concatenate(expected), rtol=2e-3 if name == "svr" else 1e-5
    )


def test_model_cross_validation_resumes_at_first_fold(name):
    # The supervised step gives each fold its own dataset, so every model yields a chunk per fold.
    cv_data, _ = make_cv_data(*make_synthetic_costs(23), 3, [PearsonStep(top=2)])
    model, params = get_builtin_model(name), get_initial_params(name)
    resumed = list(cv_data.cross_val_predict(model, params, first_fold=1))
    chunks = list(cv_data.cross_val_predict(model, params))
    assert len(chunks) == 3
    np.testing.assert_array_equal(np.hstack(resumed), np.hstack(chunks[1:]))


def test_model_learns_from_categories_and_missing_values(name):
    frame, y = make_synthetic_costs(150, messy=True)
    pipeline = fit_pipeline(name, frame[:100], y[:100], get_initial_params(name))
    estimates = pipeline.predict(frame[100:])
    assert METRICS["mape"].compute_score(y[100:], estimates) < 0.45 * METRICS["mape"].compute_score(
        y[100:], np.median(y)
    )
    by_ground = [pipeline.predict(frame[100:].assign(ground=ground)) for ground in ("rock", "clay")]
    assert np.median(by_ground[0] / by_ground[1]) > 1.2
    assert np.isfinite(pipeline.predict(frame[100:].assign(ground="peat", width=np.nan))).all()


def test_model_round_trips_through_json_and_npz(name):
    frame, y = make_synthetic_costs(messy=True)
    pipeline, file = fit_pipeline(name, frame, y, get_initial_params(name)), io.BytesIO()
    metadata, arrays = Ensemble([pipeline], EnsembleWeights(np.ones(1), False)).serialize()
    np.savez(file, allow_pickle=False, **arrays)
    arrays = dict(np.load(io.BytesIO(file.getvalue())))
    restored = Ensemble.deserialize(json.loads(json.dumps(metadata)), arrays, trust=[])
    np.testing.assert_array_equal(restored.predict(frame), pipeline.predict(frame))


def test_model_evaluates_search_space_bounds(name):
    model = get_builtin_model(name)
    space, (cv_data, _) = (
        Space(model.get_search_space(3)),
        make_cv_data(*make_synthetic_costs(12), folds=2),
    )
    for corner in (0.0, 1.0):
        params = model.get_default_params(3) | space.decode([corner] * len(space.dimensions))
        assert np.isfinite(get_cv_predictions(cv_data, model, params)).all()
        assert model.estimate_cost_ms(1000, 3, params) > model.estimate_cost_ms(30, 3, params) > 0


def test_model_fit_on_large_table_checks_deadline(name):
    frame, y = make_synthetic_costs(3000)
    with enforce_deadline(lambda: -math.inf), pytest.raises(DeadlineExceeded):
        fit_pipeline(name, frame, y, get_initial_params(name))
