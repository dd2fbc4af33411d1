"""Invalid tables and settings, with the pattern that each error message must match."""

import io

import numpy as np

from tests.engine.runs import make_projects, user_code


def to_csv_bytes(table):
    return table.to_csv(index=False).encode()


def to_parquet_bytes(table):
    table.to_parquet(content := io.BytesIO())
    return content.getvalue()


TABLES = {
    "t.csv": to_csv_bytes(make_projects()),
    "blank.csv": b"",
    "truncated.parquet": to_parquet_bytes(make_projects())[:500],
    "few.csv": to_csv_bytes(make_projects(3)),
    "constant.csv": to_csv_bytes(make_projects().assign(cost=5)),
    "overflow.csv": to_csv_bytes(make_projects().assign(cost=[np.inf, *range(1, 40)])),
    "zero.csv": to_csv_bytes(make_projects().assign(cost=range(40))),
}
INVALID_OPTIONS = [
    ({"data": "absent.csv"}, "no file .*absent.csv"),
    ({"data": "blank.csv"}, "blank.csv is empty"),
    ({"data": "truncated.parquet"}, "truncated.parquet is damaged"),
    ({"data": "few.csv"}, "3 usable rows"),
    ({"data": "constant.csv"}, "'cost' is 5 in every row"),
    ({"data": "overflow.csv"}, "inf in row 2"),
    ({"data": "zero.csv", "metric": "mape"}, "is 0 in row 2"),
    ({"data": "example:nucular"}, "Did you mean 'nuclear'"),
    ({"target": "cots"}, "Did you mean 'cost'"),
    ({"target": "frame", "task": "regression"}, "'frame' holds 'timber'"),
    ({"model": "lsvm"}, "Did you mean 'lssvm'"),
    ({"searcher": "isa"}, "Did you mean 'issa'"),
    ({"metric": "mapee"}, "Did you mean 'mape'"),
    ({"drop": "aera"}, "Did you mean 'area'"),
    ({"group": "fraem"}, "Did you mean 'frame'"),
    ({"evaluations": 0}, "evaluations.*not 0"),
    ({"time": -1}, "time.*not -1"),
    ({"time": float("nan")}, "time.*not nan"),
    ({"folds": 1}, "folds must be"),
    ({"outer_folds": "many"}, "not 'many'"),
    ({"test": 400}, "400.* of 40 rows"),
    ({"seed": -1}, "seed.*not -1"),
    ({"workers": 0}, "workers.*not 0"),
    ({"engine": "spark"}, "engine.*not 'spark'"),
    ({"engine": "local", "address": "auto"}, "--address"),
    ({"out": "t.csv/run"}, "is a file"),
]


def make_model_settings(model, **parameters):
    return {"model": {"name": model, "space": parameters}}


INVALID_SETTINGS = [
    ({"evaluatoins": 5}, "Did you mean 'evaluations'"),
    ({"evaluations": True}, "evaluations takes a value, not true"),
    ({"evaluations": [5]}, r"evaluations.*not \[5\]"),
    ({"data": 5}, "not int"),
    ({"out": 5}, "5 is not a path"),
    ({"models": ["svr"]}, "not both"),
    ({"model": 5}, "models.*not 5"),
    ({"model": {"nmae": "svr"}}, "Did you mean 'name'"),
    ({"model": ["svr", "svr"]}, "named twice"),
    ({"model": {"name": "svr", "label": "../up"}}, "label.*not '../up'"),
    ({"model": {"name": "svr", "starts": [{"C": "big"}]}}, "C must be a number above 0"),
    ({"model": {"estimator": "absent_module:Model"}}, "Cannot import"),
    ({"model": {"estimator": "math:pi"}}, "not a class"),
    ({"model": {"estimator": "builtins:dict"}}, "scikit-learn estimator"),
    (
        {
            "model": {
                "estimator": user_code.get_import_path("ShrunkRegressor"),
                "space": {"shrnk": 1},
            }
        },
        "'shrink'",
    ),
    ({"searcher": {"name": "pso", "population": -1}}, "population must be"),
    ({"searcher": {"name": "pso", "populaton": 5}}, "Did you mean 'population'"),
    ({"preparation": "pac"}, "Did you mean 'pca'"),
    ({"preparation": {"step": "per_unit", "by": "aera"}}, "Did you mean 'area'"),
    (make_model_settings("lssvm", sgima=1), "Did you mean 'sigma'"),
    (make_model_settings("lssvm", C={"low": 9, "high": 1}), "lower bound must not exceed"),
    (make_model_settings("lssvm", C={"low": 1}), "both low and high"),
    (make_model_settings("lssvm", C={"low": 1, "hihg": 2}), "Did you mean 'high'"),
    (make_model_settings("lssvm", C={"min": 1, "max": 2}), "C must be a number"),
    (make_model_settings("lssvm", C={"low": "a", "high": 2}), "not 'a'"),
    (make_model_settings("lssvm", C={"low": 1, "high": float("inf")}), "finite number, not inf"),
    (make_model_settings("lssvm", C={"low": 1, "high": 2, "step": 0}), "step must be"),
    (make_model_settings("lssvm", C={"low": 1, "high": 2, "log": "no"}), "true or false, not 'no'"),
    (make_model_settings("lssvm", linear={"low": 0, "high": 2, "log": True}), "above zero"),
    (make_model_settings("lssvm", C={"low": -5, "high": 2}), "above 0, not -5"),
    (make_model_settings("lssvm", C=[]), "at least one value"),
    (make_model_settings("lssvm", C=[1, None]), "not None"),
    (make_model_settings("lssvm", log_target="no"), "true or false"),
    (make_model_settings("svr", kernel="poly"), "rbf, linear"),
    (make_model_settings("svr", nu=2), "at most 1"),
    (make_model_settings("xgboost", subsample={"low": 0.5, "high": 1.5}), "at most 1, not 1.5"),
    (make_model_settings("xgboost", max_depth=2.5), "whole number"),
    (make_model_settings("forest", n_estimators=10**9), "100,000"),
    (make_model_settings("bpnet", hidden=0), "whole number from 1"),
    (make_model_settings("bpnet", init="sgd"), "one of"),
    (
        make_model_settings("bpnet", init="ga", init_constants={"populaton": 4}),
        "Did you mean 'population'",
    ),
]
