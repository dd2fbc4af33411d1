"""Fits AutoGluon in its own environment: TARGET raw|log TRAIN.parquet TEST.parquet ...

Prints the CPU seconds and the predictions of each pair of files, as JSON.
"""

import json
import sys
import tempfile
import time

import catboost  # noqa: F401  (imported before timing starts)
import lightgbm  # noqa: F401
import numpy as np
import pandas as pd
import xgboost  # noqa: F401
from autogluon.tabular import TabularPredictor


def fit_and_predict(train, test, target, uses_log):
    metric = "mean_absolute_error" if uses_log else "mean_absolute_percentage_error"
    with tempfile.TemporaryDirectory() as directory:
        predictor = TabularPredictor(target, "regression", metric, directory, verbosity=0)
        started = time.process_time()
        predictor.fit(
            train.assign(**{target: np.log(train[target])}) if uses_log else train,
            time_limit=15,
            num_cpus=1,
            num_bag_folds=5,
            num_stack_levels=0,
            excluded_model_types=["NN_TORCH", "FASTAI"],
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        seconds, predictions = time.process_time() - started, predictor.predict(test)
    return seconds, (np.exp(predictions) if uses_log else predictions).tolist()


target, scale, *paths = sys.argv[1:]
frames = list(map(pd.read_parquet, paths))
pairs = zip(frames[::2], frames[1::2], strict=True)
print(json.dumps([fit_and_predict(*pair, target, scale == "log") for pair in pairs]))
