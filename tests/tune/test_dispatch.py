import pandas as pd

import raysearch


def test_worker_rotation_reuses_actor_and_preserves_history(shared_ray, tmp_path, monkeypatch):
    from raysearch.backends.ray import worker_pool

    (tmp_path / "quadratic.py").write_text(
        "import os, pathlib\n"
        "def evaluate(params):\n"
        "    pathlib.Path(__file__).with_name(f'{os.getpid()}.pid').touch()\n"
        "    return (params['x'] - 0.3) ** 2\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(worker_pool, "MAX_STEPS_PER_WORKER", 3)
    worker_ids, add_worker = set(), worker_pool.WorkerPool.add_worker
    monkeypatch.setattr(
        worker_pool.WorkerPool,
        "add_worker",
        lambda self, *a: worker_ids.add(a[0]) or add_worker(self, *a),
    )
    settings = {"objective": "quadratic:evaluate", "space": {"x": {"low": 0.0, "high": 1.0}}}
    histories = []
    for engine in ("ray", "local"):
        out = tmp_path / engine
        raysearch.run(settings, evaluations=20, in_flight=1, engine=engine, workers=1, out=out)
        histories.append(pd.read_parquet(out / "trials.parquet")[["params", "score"]])
    assert histories[0].equals(histories[1])
    assert len(worker_ids) >= 5
    assert len(list(tmp_path.glob("*.pid"))) == 2  # the Ray worker, and the local one
