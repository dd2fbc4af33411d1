import re
from pathlib import Path

import raysearch

SPACE = {"rate": {"low": 0.001, "high": 1.0, "log": True}, "kind": ["<b>a</b>", "b"]}


def train(params, trial):
    for step in (1, 2, 3):
        trial.report({"loss": params["rate"] + 1 / step}, step=step)
    return {"loss": params["rate"] + 1 / 3, "latency": 1 / params["rate"]}


def render_page(tmp_path, **settings):
    run = raysearch.optimize(train, SPACE, evaluations=12, out=tmp_path / "run", **settings)
    page = Path(run.report()).read_text()
    return run, page, set(re.findall(r'id="figure-([^"]+)"', page))


def test_report_plots_parameters_learning_curves_and_workers(tmp_path):
    _, page, figures = render_page(tmp_path, metric="loss", max_steps=3)
    expected = {"param-importance-1", "param-1", "param-2", "learning-curves-1", "worker-timeline"}
    assert figures == expected | {"convergence"}
    assert page.index("loss against rate") < page.index("loss against kind")
    assert "<b>a" not in page


def test_report_leads_with_pareto_front(tmp_path):
    run, page, figures = render_page(tmp_path, metric=["loss", "latency"])
    assert f"The Pareto front has {len(run.get_pareto_front())} of 12 trials." in page
    assert {"pareto-1", "param-importance-2"} <= figures


def test_report_names_no_best_if_no_trial_is_feasible(tmp_path):
    _, page, _ = render_page(tmp_path, metric="loss", constraints={"latency": {"max": 0.5}})
    assert "No trial is feasible." in page
    assert "The best" not in page
