"""The `n_jobs` of a user's estimator, on synthetic rows."""

import numpy as np
import pytest
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neighbors import KNeighborsClassifier

from raysearch.models.base import Dataset
from raysearch.models.custom import SklearnEstimatorModel, _set_seed_and_threads


@pytest.mark.filterwarnings("error")
def test_logistic_regression_fits_without_warning():
    x, y = np.arange(8.0)[:, None], np.repeat([0.0, 1.0], 4)
    model = SklearnEstimatorModel("sklearn.linear_model:LogisticRegression")
    state = model.fit(Dataset(x, y, feature_indices=np.arange(1), class_count=2), {}, seed=0)
    assert model.predict(state, x).argmax(axis=1).tolist() == y.tolist()


def test_other_nested_estimators_get_the_thread_count():
    members = [LogisticRegression(), LogisticRegressionCV(), KNeighborsClassifier(n_jobs=-1)]
    ensemble = VotingClassifier(list(zip("abc", members, strict=True)))
    _set_seed_and_threads(ensemble, seed=7, thread_count=3)
    assert [estimator.n_jobs for estimator in [ensemble, *members]] == [3, None, 3, 3]
    assert members[0].random_state == 7
