"""An experiment's preparation steps, fitted in sequence on training rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from raysearch.data.steps import FeatureSelectionSpec, OutliersStep, PerUnitStep, RebaseStep, Step

if TYPE_CHECKING:
    from raysearch.data.preparation.base import Transformer


class Preparation:
    """A sequence of preparation steps.

    A model learns `y / target_factor(frame)` from `transform(frame)`, on the rows in `kept`.

    Parameters
    ----------
    steps : sequence of Step
        The steps from `raysearch.data.steps`, in the order in which they run.
    seed : int
        The seed of the randomized steps, `importance` and `vip`.

    Attributes
    ----------
    kept : numpy.ndarray of bool
        After `fit`, a mask of the rows that may train a model.
    transformers : list
        A scikit-learn transformer for each step.

    Examples
    --------
    >>> import pandas as pd
    >>> from raysearch.data.steps import PerUnitStep
    >>> frame = pd.DataFrame({"length": [2.0, 4.0], "land": [10.0, 12.0]})
    >>> step = PerUnitStep(by="length", columns=["land"])
    >>> preparation = Preparation([step], seed=0).fit(frame, [100.0, 180.0])
    >>> preparation.transform(frame)["land"].tolist()
    [5.0, 3.0]
    """

    kept: np.ndarray

    def __init__(self, steps: Sequence[Step], seed: int) -> None:
        self.steps, self.seed = list(steps), seed
        self.transformers = [_create_transformer(step, seed) for step in steps]

    @property
    def is_supervised(self) -> bool:
        """Whether `fit` uses the target, and so must be repeated in every fold."""
        return any(
            isinstance(step, FeatureSelectionSpec)
            or (isinstance(step, OutliersStep) and not step.column)
            for step in self.steps
        )

    def fit(self, frame: pd.DataFrame, y: np.ndarray) -> Self:
        """Fit each step on the features, target and rows that the previous step outputs."""
        y, rows = np.asarray(y, dtype=float), np.arange(len(frame))
        self.kept = np.zeros(len(frame), dtype=bool)
        for transformer in self.transformers:
            transformer.fit(frame, y)
            training_mask = transformer.get_training_mask(frame, y)
            y = y / transformer.compute_target_factor(frame)
            if transformer is not self.transformers[-1]:
                frame = transformer.transform(frame)
            if not training_mask.all():
                frame, y, rows = frame[training_mask], y[training_mask], rows[training_mask]
        self.kept[rows] = True
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        for transformer in self.transformers:
            frame = transformer.transform(frame)
        return frame

    def target_factor(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's factor, which converts a model's output to the target's units."""
        return np.prod(
            [np.ones(len(frame)), *self._iterate_target_factors(frame, PerUnitStep, RebaseStep)], 0
        )

    def get_unit_size(self, frame: pd.DataFrame) -> np.ndarray | None:
        """Return each row's size, or None unless the target is modelled per unit."""
        factors = list(self._iterate_target_factors(frame, PerUnitStep))
        return np.prod(factors, axis=0) if factors else None

    def _iterate_target_factors(
        self, frame: pd.DataFrame, *step_types: type
    ) -> Iterator[np.ndarray]:
        applied_count = 0
        for index, step in enumerate(self.steps):
            if (
                isinstance(step, PerUnitStep | RebaseStep)
                and step.target
                and type(step) in step_types
            ):
                for transformer in self.transformers[applied_count:index]:
                    frame = transformer.transform(frame)
                applied_count = index
                yield self.transformers[index].compute_target_factor(frame)

    def findings(self) -> list[dict[str, Any]]:
        """Return each step's name, one-sentence summary, and tables as lists of records."""
        return [
            {
                "step": step.step,
                "summary": transformer.format_summary(),
                "tables": transformer.build_tables(),
            }
            for step, transformer in zip(self.steps, self.transformers, strict=True)
        ]


def _create_transformer(step: Step, seed: int) -> "Transformer":
    from raysearch.data.preparation import columns, components, feature_selection, outliers

    transformer_types: dict[str, type[Transformer]] = {
        "per_unit": columns.PerUnitTransformer,
        "rebase": columns.PriceRebaser,
        "ordinal": columns.OrdinalEncoder,
        "scale": columns.Scaler,
        "outliers": outliers.BoxPlotOutliers,
        "pca": components.PrincipalComponents,
        "pearson": feature_selection.PearsonSelector,
        "importance": feature_selection.ImportanceSelector,
        "grey": feature_selection.GreyRelationalSelector,
        "vip": feature_selection.VipSelector,
    }
    seed_params = {"random_state": seed} if step.step in ("importance", "vip") else {}
    return transformer_types[step.step](**step.model_dump(exclude={"step"}), **seed_params)
