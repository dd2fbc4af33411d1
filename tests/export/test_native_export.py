"""Native XGBoost exports of runs on synthetic tables."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

import raysearch
from raysearch import InputError
from raysearch.cli import main
from raysearch.evaluation.ensemble import EnsembleWeights
from raysearch.integrations.xgboost import splits
from raysearch.integrations.xgboost.inputs import Column
from raysearch.storage.directory import RunDirectory
from raysearch.storage.saved_model import Ensemble, SavedModel
from tests.export.synthetic import fit_xgboost, make_new_rows, make_synthetic_table
from tests.test_docs import ROOT, read_examples

STORED_RUNS = ROOT / "tests" / "runs"
EVERY_MODEL = STORED_RUNS / "format-1" / "every-model"
PREDICT_WITHOUT_RAYSEARCH = """
import pickle, sys
sys.modules["raysearch"] = sys.modules["sklearn"] = None
{recipe}
cases = pickle.load(sys.stdin.buffer)
pickle.dump([load_predictor(path)(rows) for path, rows in cases], sys.stdout.buffer)
"""
GRADES = {"step": "ordinal", "columns": {"grade": ["low", "mid", "high"], "floors": [3, 1, 2]}}
RATIOS = [
    {"step": "rebase", "index": "index", "columns": ["area [m2]"]},
    {"step": "per_unit", "by": "length", "columns": ["area [m2]", "grade"]},
]
LEAFWISE = {"max_leaves": 12}
# By name: the target, XGBoost's parameters and the preparation steps.
CASES = {
    "plain": ("cost", {"log_target": False}, []),
    "log": ("cost", {"log_target": True, "log_inputs": True}, []),
    "log-with-zeros": ("claims", {"log_target": True}, []),
    "minimum": ("claims", {"log_target": False, "learning_rate": 1.0}, []),
    "negative": ("profit", {}, []),
    "scale": ("cost", {"log_inputs": True}, [GRADES, "scale", "outliers"]),
    "ratios": ("cost", {"log_target": True}, [GRADES, *RATIOS]),
    "pca": ("cost", {}, [GRADES, {"step": "scale", "method": "minmax"}, "pca"]),
    "selection": ("cost", {}, [{"step": "pearson", "top": 3}]),
    "target-codes": ("cost", LEAFWISE | {"category_encoding": "target"}, []),
    "ordinal-codes": ("profit", LEAFWISE | {"category_encoding": "ordinal"}, []),
    "offset-codes": ("profit", LEAFWISE | {"category_encoding": "offset"}, []),
    "binary": ("is_late", {}, []),
    "multiclass": ("tier", {}, []),
    "multiclass-codes": ("tier", LEAFWISE | {"category_encoding": "target"}, ["scale"]),
}


def select_members(run, indices, combiner):
    """Make `run` predict with only these members."""
    members = [run.model.ensemble.members[index] for index in indices]
    run.model = replace(run.model, ensemble=Ensemble(members, combiner))
    return run


def load_stored_xgboost_member():
    run = raysearch.load(STORED_RUNS / "format-1" / "finished")
    run.model = SavedModel.load(RunDirectory(EVERY_MODEL), trust=[])
    index = [member.name for member in run.model.ensemble.members].index("xgboost")
    return select_members(run, [index], EnsembleWeights(np.ones(1), True, 0.9))


def blend_classifiers(first, second):
    combiner = first.model.ensemble.combiner
    calibration = combiner.calibration._replace(
        scales=np.array([0.7, 0.4]), decision_weights=np.array([0.6, 0.3, 0.1])
    )
    members = [first.model.ensemble.members[0], second.model.ensemble.members[0]]
    run = raysearch.load(first.path)
    ensemble = Ensemble(members, EnsembleWeights(np.full(2, 0.5), False, 1.0, calibration))
    run.model = replace(run.model, ensemble=ensemble)
    return run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory, table = tmp_path_factory.mktemp("runs"), make_synthetic_table()
    return {name: fit_xgboost(table, *case, directory / name) for name, case in CASES.items()}


@pytest.fixture(scope="module")
def comparisons(runs, tmp_path_factory):
    """By case: the result of `run.predict`, that of the documented recipe, and the transforms."""
    directory = tmp_path_factory.mktemp("exports")
    rows = pd.concat([make_synthetic_table(), make_new_rows()], ignore_index=True)
    cases = {name: (run, rows) for name, run in runs.items()}
    cases["blend"] = blend_classifiers(runs["multiclass"], runs["multiclass-codes"]), rows
    stored = load_stored_xgboost_member()
    cases["format-1"] = stored, pd.read_csv(EVERY_MODEL / "estimates.csv")
    cases["lookup"] = runs["target-codes"], rows
    paths = {}
    for index, (name, (run, _)) in enumerate(cases.items()):
        with pytest.MonkeyPatch.context() as patch:
            if name == "lookup":
                patch.setattr(splits, "MAX_LISTED_CATEGORIES", 0)
            paths[name] = run.export_model(directory / f"{name}.{('json', 'ubj')[index % 2]}")
    recipe = next(e for e in read_examples(ROOT / "docs/export.md") if "def load_predictor" in e)
    process = subprocess.run(
        [sys.executable, "-c", PREDICT_WITHOUT_RAYSEARCH.format(recipe=recipe)],
        input=pickle.dumps([(paths[name][0], rows) for name, (_, rows) in cases.items()]),
        capture_output=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr.decode()
    return {
        name: (run.predict(rows), actual, json.loads(Path(paths[name][1]).read_bytes()))
        for (name, (run, rows)), actual in zip(
            cases.items(), pickle.loads(process.stdout), strict=True
        )
    }


@pytest.mark.parametrize("name", [*CASES, "blend", "format-1", "lookup"])
def test_recipe_equals_run_predict_without_raysearch(comparisons, name):
    expected, actual, transforms = comparisons[name]
    if transforms["task"] == "regression":
        estimates = expected["estimate"].to_numpy()
        assert estimates.std() > 0
        np.testing.assert_allclose(actual, estimates, rtol=1e-5, atol=1e-5 * estimates.std())
    else:
        probabilities = expected.filter(like="probability_").to_numpy()
        assert probabilities.std(axis=0).min() > 0.05
        np.testing.assert_allclose(actual[1], probabilities, atol=1e-5)
        assert actual[0].tolist() == expected["prediction"].tolist()


@pytest.mark.parametrize("name", ["scale", "ratios", "pca", "selection", "multiclass-codes"])
def test_to_sklearn_applies_steps_to_few_rows(runs, comparisons, name):
    expected, estimator = comparisons[name][0][-200:], runs[name].to_sklearn()
    predict = getattr(estimator, "predict_proba", estimator.predict)
    for rows in (expected[:1], expected[:30]):
        values = rows.filter(regex="^estimate$|^probability_").to_numpy()
        np.testing.assert_allclose(predict(rows).reshape(values.shape), values)


def test_only_unfoldable_transforms_are_stated(comparisons):
    def list_operations(name):
        return {step["operation"] for step in comparisons[name][2]["steps"]}

    for name in ("log", "negative", "offset-codes", "target-codes", "binary", "multiclass"):
        assert not list_operations(name)
    assert list_operations("lookup") == {"lookup"}
    assert list_operations("ratios") >= {"divide", "fill"}
    assert comparisons["plain"][2]["output"]["multipliers"] == ["lookup(vendor)"]
    assert (comparisons["minimum"][0]["estimate"] == 0).any()


@pytest.mark.parametrize("target", ["cost", "is_late", "tier"])
def test_sklearn_wrappers_predict_from_raw_columns(tmp_path, target):
    table = make_synthetic_table().drop(columns=["start", "area [m2]", "area (m2)", "city"])
    table["is_urban"] = table["is_urban"].astype(str)
    params = {"log_target": True} if target == "cost" else {}
    run = fit_xgboost(table, target, params, [], tmp_path / "run")
    model = xgboost.XGBRegressor() if target == "cost" else xgboost.XGBClassifier()
    model.load_model(run.export_model(tmp_path / "model.json")[0])
    # These rows lack some labels, so their category codes differ from the model's.
    rows = table.loc[table["grade"] != "High", model.feature_names_in_]
    expected = run.predict(rows)
    rows = rows.astype(dict.fromkeys(["grade", "vendor", "is_urban"], "category"))
    if target == "cost":
        np.testing.assert_allclose(model.predict(rows), expected["estimate"], rtol=1e-5)
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        contributions = model.get_booster().predict(matrix, pred_contribs=True)
        np.testing.assert_allclose(np.exp(contributions.sum(1)), expected["estimate"], rtol=1e-4)
    else:
        probabilities = expected.filter(like="probability_")
        np.testing.assert_allclose(model.predict_proba(rows), probabilities, atol=1e-5)


@given(
    st.floats(-1e6, 1e6),
    st.floats(1e-3, 1e6),
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5),
)
def test_inverted_threshold_keeps_its_training_value_on_the_right(centre, scale, values):
    column = Column("x", scalings=({"centre": centre, "scale": scale, "offset": 0.0},))
    cuts = column.compute_values(np.array(values)).astype(np.float32)
    thresholds = splits.invert_thresholds(column, cuts)
    assert (np.float32(values) >= thresholds).all()
    below = np.nextafter(thresholds, np.float32(-np.inf)).astype(float)
    assert (column.compute_values(below).astype(np.float32) < cuts).all()


def test_export_replaces_only_an_earlier_export(runs, tmp_path):
    path = tmp_path / "new" / "model.ubj"
    runs["plain"].export_model(path)
    earlier = path.read_bytes()
    runs["log"].export_model(path.as_uri())
    assert path.read_bytes() != earlier
    for name in ("other.json", "other.json.transforms.json"):
        (tmp_path / name).write_text("{}")
        with pytest.raises(InputError, match=f"{name} exists and is not an earlier export"):
            runs["log"].export_model(tmp_path / "other.json")
        assert [file.read_text() for file in tmp_path.glob("other*")] == ["{}"]
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match=r"ends in \.json or \.ubj"):
        runs["log"].export_model(tmp_path / "model.pkl")


def test_export_command_prints_paths_or_alternatives(runs, tmp_path, capfd):
    path = tmp_path / "model.json"
    with pytest.raises(SystemExit, match="2"):
        main(["export", str(STORED_RUNS / "format-1" / "finished"), "--out", str(path)])
    error = capfd.readouterr().err
    assert all(text in error for text in ("an ensemble of", "to_sklearn()", "--model xgboost"))
    assert not path.exists()
    with pytest.raises(SystemExit, match="0"):
        main(["export", runs["log"].path, "--out", str(path)])
    assert capfd.readouterr().out.split() == [str(path), f"{path}.transforms.json"]
