"""A new model needs one class and one line in the registry."""

from typing import ClassVar

import numpy as np
import pytest

import raysearch
from raysearch import InputError
from raysearch.algorithms.space import Integer, Real
from raysearch.models import (
    AUTOMATIC_MODELS,
    CLASSIC_MODELS,
    MODELS,
    Registration,
    get_builtin_model,
)
from raysearch.models.base import Model
from raysearch.models.constraints import make_integer_constraint
from raysearch.models.diagnostics import DiagnosticTable
from raysearch.models.solvers.kernels import compute_squared_distances
from raysearch.report.model_details import build_model_details_sections
from raysearch.report.report_data import ReportData
from raysearch.report.tables import build_result_tables
from raysearch.storage.directory import RunDirectory
from raysearch.tasks.regression import TargetRequirement
from tests.models.tables import make_synthetic_costs

STORED_ROWS_TABLE = DiagnosticTable(
    name="stored-rows",
    get_columns=lambda state: {"row_count": np.array([len(state["x"])])},
    title="The rows stored by {entry}",
    headings={"row_count": "Rows"},
)


class NearestNeighbours(Model):
    constraints: ClassVar = {"count": make_integer_constraint(1, 9)}
    coupled_params = ("count", "skip")
    target_requirements = (TargetRequirement(lambda y: y < 1e6, "It is for small costs", "Scale."),)
    score_tables: ClassVar = {"count": "neighbour-counts"}

    def get_search_space(self, feature_count):
        return {"count": Integer(1, 8), "power": Real(0.0, 2.0)}

    def get_default_params(self, feature_count):
        return {"count": 3, "power": 1.0, "skip": 0}

    def check_coupled_params(self, params):
        if params["skip"] >= params["count"]:
            raise InputError(f"skip={params['skip']} must be below count={params['count']}.")

    def get_inactive_params(self, specs):
        return ["power"] if specs.get("count") == 1 else []

    def get_diagnostics(self, params):
        return [STORED_ROWS_TABLE]

    def estimate_cost_ms(self, row_count, feature_count, params):
        return 1e-5 * row_count**2

    def fit(self, dataset, params, seed):
        state = {name: np.array(value) for name, value in params.items()}
        return state | {"x": dataset.x, "y": dataset.y_scaled}

    def predict(self, state, x):
        ranks = np.arange(state["skip"], state["count"])
        nearest = compute_squared_distances(x, state["x"]).argsort(axis=1)[:, ranks]
        return np.average(state["y"][nearest], axis=1, weights=(1 + ranks) ** -state["power"])


@pytest.fixture
def fit_neighbours(monkeypatch, tmp_path):
    monkeypatch.setitem(MODELS, "neighbours", Registration(f"{__name__}:NearestNeighbours"))

    def fit(target_scale=1, **space):
        frame, y = make_synthetic_costs()
        table, model = frame.assign(cost=y * target_scale), {"name": "neighbours", "space": space}
        settings = {"evaluations": 12, "outer_folds": 0, "workers": 1, "out": tmp_path}
        return raysearch.fit(table, "cost", model=model, **settings)

    yield fit
    get_builtin_model.cache_clear()


def test_registered_model_is_tuned_saved_and_reported(fit_neighbours, tmp_path):
    run = fit_neighbours(count={"low": 1, "high": 5})
    frame, y = make_synthetic_costs()
    assert np.corrcoef(run.predict(frame)["estimate"], y)[0, 1] > 0.8

    directory, entry = RunDirectory(tmp_path), run.summary["best"]["entry"]
    tables = build_result_tables(directory)
    assert tables[f"stored-rows-{entry}"].to_dict("list") == {"row_count": [len(y)]}
    scores = tables["neighbour-counts"].set_index("count")["cv_mape"]
    assert len(scores) > 1
    assert set(scores.index) <= {1, 2, 3, 4, 5}
    assert scores.idxmin() == run.summary["best"]["params"]["count"]

    (section,) = build_model_details_sections(ReportData(directory, ()))
    (table,) = section.tables
    assert (table.title, table.records) == (f"The rows stored by {entry}", [{"Rows": len(y)}])


def test_registered_model_does_not_search_inactive_params(fit_neighbours, tmp_path):
    fit_neighbours(count=1)
    assert RunDirectory(tmp_path).read_experiment().models[0].space["power"] == 1.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": [2, 10]}, "neighbours's count must be a whole number from 1 to 9, not 10"),
        ({"count": {"low": 1, "high": 4, "integer": False}}, "`integer` cannot be false"),
        ({"power": -1}, "power must be a number, 0 or more, not -1"),
        ({"count": [2, 5], "skip": [0, 2]}, "skip=2 must be below count=2"),
        ({"target_scale": 1e6}, r"It is for small costs, but 'cost' is .* in row \d+\. Scale\."),
    ],
)
def test_registered_model_rejects_invalid_input(fit_neighbours, arguments, message):
    with pytest.raises(InputError, match=message):
        fit_neighbours(**arguments)


@pytest.mark.parametrize("name", MODELS)
def test_model_declarations_name_its_parameters(name):
    model = get_builtin_model(name)
    defaults = model.get_default_params(3)
    assert {*model.constraints, *model.coupled_params, *model.score_tables} <= defaults.keys()
    for param, default in defaults.items():
        assert default is None or model.get_constraint(param, default).is_valid(default)


def test_default_model_lists_keep_their_relative_order():
    # The order decides which model a seeded run evaluates first. New models may be inserted.
    classic = ["xgboost", "forest", "svr", "lssvm", "bpnet"]
    automatic = ["lssvm", "xgboost", "svr", "forest", "bpnet", "lssvm-ard", "loglinear"]
    assert [name for name in CLASSIC_MODELS if name in classic] == classic
    assert [name for name in AUTOMATIC_MODELS if name in automatic] == automatic
    assert "adaboost" not in {*CLASSIC_MODELS, *AUTOMATIC_MODELS}
