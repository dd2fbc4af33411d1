"""The columns of `held_out.parquet`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysearch.data.schema import ClassLabel
from raysearch.tasks.base import Predictions


@dataclass(frozen=True)
class HeldOutPredictions:
    """One entry's predictions of one fold's test rows."""

    entry: str
    repeat: int
    fold: int
    is_selected: bool
    row_indices: np.ndarray  # in the stored table
    row_numbers: np.ndarray  # in the user's file
    predictions: Predictions
    baseline_prediction: np.ndarray  # a number, or a probability per class
    feature_count: int  # after the preparation

    @property
    def baseline(self) -> Predictions:
        y_true, y_pred, weights, _ = self.predictions
        return Predictions(y_true, np.broadcast_to(self.baseline_prediction, y_pred.shape), weights)


def format_probability_column(label: ClassLabel) -> str:
    return f"probability_{label}"


def build_held_out_table(
    parts: list[HeldOutPredictions], entries: list[str], classes: Sequence[ClassLabel] = ()
) -> pd.DataFrame:
    sizes = [len(part.row_indices) for part in parts]
    entry_codes = {name: code for code, name in enumerate(entries)}
    codes = np.repeat([entry_codes[part.entry] for part in parts], sizes)
    y_true, y_pred, weights, decision_scores = Predictions.concatenate(
        [part.predictions for part in parts]
    )
    if decision_scores is None:
        naive = np.repeat([part.baseline_prediction for part in parts], sizes)
        values = {"actual": y_true, "estimate": y_pred, "naive": naive}
    else:
        labels = pd.Series(classes).to_numpy()
        values = {
            "actual": labels[y_true.astype(np.intp)],
            "prediction": labels[decision_scores.argmax(axis=1)],
            **dict(zip(map(format_probability_column, classes), y_pred.T, strict=True)),
        }
    return pd.DataFrame(
        {
            "entry": pd.Categorical.from_codes(codes, pd.Index(entries)),
            "repeat": np.repeat([part.repeat for part in parts], sizes),
            "fold": np.repeat([part.fold for part in parts], sizes),
            "chosen": np.repeat([part.is_selected for part in parts], sizes),
            "position": np.concatenate([part.row_indices for part in parts]),
            "row": np.concatenate([part.row_numbers for part in parts]),
            **values,
            **({} if weights is None else {"weight": weights}),
        }
    )
