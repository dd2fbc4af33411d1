"""The Trainables on a synthetic classification table."""

import numpy as np
import pandas as pd
import pytest

import raysearch

NAMES = ["XGBoost", "RandomForest", "SVR", "LSSVM", "BPNet"]


def generate_table(class_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    y = pd.qcut(2 * frame["a"] + rng.normal(size=90), class_count, labels=False)
    return frame.assign(w=rng.uniform(0.2, 3, 90), y=y)


@pytest.mark.parametrize(
    ("name", "class_count", "metric"),
    list(zip(NAMES, [2, 3, 3, 2, 2], ["roc_auc", "log_loss", "accuracy", "f1", "f1"], strict=True)),
)
def test_trainable_scores_and_predicts_as_a_run_does(name, class_count, metric, tmp_path):
    trainable_class, frame = getattr(raysearch, f"{name}Trainable"), generate_table(class_count)
    options = {"weight": "w", "task": "classification", "metric": metric, "folds": 3}
    space = trainable_class.get_default_space(frame, "y", **options)
    assert "log_target" not in space
    model = trainable_class.model_name
    run_options = {"evaluations": 1, "outer_folds": 0, "engine": "local", "out": tmp_path / "run"}
    run = raysearch.fit(frame, "y", model=model, **options, **run_options)

    class BoundTrainable(trainable_class):
        def setup(self, config):
            super().setup(config, data=frame, target="y", **options)

    trainable = BoundTrainable(run.best_params)
    results = [trainable.train()]
    trainable.save_checkpoint(str(tmp_path))
    trainable.load_checkpoint(str(tmp_path))
    results += [trainable.train(), trainable.train()]
    assert results[-1]["done"]
    assert all(np.isfinite([result["log_loss"], result["f1"]]).all() for result in results)
    assert results[-1]["score"] == pytest.approx(run.trials["score"][0])
    fitted, expected = (
        trainable_class.fit_model(run.best_params, frame, "y", **options),
        run.predict(frame),
    )
    assert fitted.predict(frame).tolist() == expected["prediction"].tolist()
    probabilities = expected.filter(like="probability_")
    np.testing.assert_allclose(fitted.predict_proba(frame), probabilities, atol=1e-6)
