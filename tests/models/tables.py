import numpy as np
import pandas as pd

from raysearch.data.folds import make_folds
from raysearch.models.cv_data import CrossValidationData


def make_synthetic_costs(rows=40, seed=0, messy=False):
    """A power law with noise; `messy` adds a text column and missing values."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.lognormal(size=(rows, 3)), columns=["length", "width", "depth"])
    y = 50 * frame["length"] ** 0.8 * frame["width"] ** 0.3 * random.lognormal(0, 0.05, rows)
    if messy:
        frame["ground"] = pd.Categorical(random.choice(["clay", "rock", "sand"], rows))
        y = y * np.where(frame["ground"] == "rock", 2.0, 1.0)
        frame.loc[::9, "depth"] = np.nan
        frame.loc[4, "ground"] = np.nan
    return frame, y.to_numpy()


def make_cv_data(frame, y, folds=5, steps=(), group_ids=None, order=None):
    group_ids = np.arange(len(y)) if group_ids is None else group_ids
    splits = make_folds(group_ids, folds, 0, order)
    return CrossValidationData(frame, y, group_ids, splits, steps), splits


def get_cv_predictions(cv_data, model, params):
    return np.hstack(list(cv_data.cross_val_predict(model, params)))
