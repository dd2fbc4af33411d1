"""An objective's failures are logged while the run continues."""

import raysearch


def test_failure_cause_is_logged_once(tmp_path, caplog):
    run = raysearch.optimize(
        lambda p: p["x"] if p["x"] < 2 else p["y"], {"x": [0, 1, 2, 3, 4]}, out=tmp_path / "run"
    )
    assert run.best_params == {"x": 0}
    assert caplog.messages == ["A trial failed, and the search continues: KeyError: 'y'"]
