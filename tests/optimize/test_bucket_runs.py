"""Every function that takes a run also takes one in a bucket."""

import raysearch
from tests.data.object_store import serve_object_store
from tests.optimize.functions import SPACE, compute_distance


def test_run_in_bucket_is_accepted_as_uri_and_as_run(monkeypatch, tmp_path):
    uri = "s3://bucket/run"
    with serve_object_store(monkeypatch):
        source = raysearch.optimize(compute_distance, SPACE, evaluations=3, out=uri)
        for index, run in enumerate([uri, source]):
            warm = raysearch.optimize(
                compute_distance, SPACE, evaluations=1, warm_start=run, out=tmp_path / str(index)
            )
            assert warm.best_params == source.best_params
        assert raysearch.TrialHistory(uri).best_params == source.best_params
        assert source.best_score == source.get_trials()["score"].min()
        resumed = raysearch.resume(source, objective=compute_distance, evaluations=4)
        assert (resumed.path, len(resumed.get_trials())) == (uri, 4)
