import pytest

import raysearch
from tests.report.projects import AREA, QUICK_SETTINGS, TARGET, Page, make_projects


@pytest.fixture(scope="session")
def minimal_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("report") / "minimal"
    return raysearch.fit(
        make_projects(), TARGET, model="loglinear", out=output_directory, **QUICK_SETTINGS
    )


@pytest.fixture(scope="session")
def full_run(tmp_path_factory):
    """A comparison that includes every preparation step and model that has a figure."""
    network_space = {"epochs": 3, "decay": 0.1, "log_target": False, "log_inputs": False}
    tree_space = {"n_estimators": 3, "max_depth": 4, "subsample": 1.0, "colsample_bytree": 1.0}
    pso_network_space = network_space | {"hidden": 2, "init": "pso", "init_iterations": 3}
    models = [
        {"name": "xgboost", "space": tree_space},
        {"name": "lssvm", "searchers": "grid", "space": {"log_target": True, "log_inputs": False}},
        {
            "name": "bpnet",
            "label": "bp",
            "space": network_space | {"hidden": {"low": 1, "high": 4}},
        },
        {"name": "bpnet", "label": "pso-bp", "space": pso_network_space},
        {"name": "adaboost", "space": {"rounds": 2}, "evaluations": 1},
    ]
    preparations = {
        "screened": ["pearson", {"step": "importance", "trees": 3}, {"step": "vip", "cut": "cv"}],
        "pca": ["grey", "pca"],
    }
    return raysearch.compare(
        make_projects(),
        TARGET,
        models=models,
        searcher="random",
        preparation=[{"step": "outliers", "column": AREA}],
        preparations=preparations,
        test=0.3,
        repeats=2,
        published=True,
        out=tmp_path_factory.mktemp("report") / "full",
        **{name: value for name, value in QUICK_SETTINGS.items() if name != "outer_folds"},
    )


@pytest.fixture(scope="session")
def full_page(full_run):
    return Page(full_run.report())


@pytest.fixture(scope="session")
def minimal_page(minimal_run):
    return Page(minimal_run.report())
