"""`RunPredictor`: predictions, explanations and cost control from a run's saved model."""

import logging
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from raysearch.config.options import ReadKeywords
from raysearch.config.python_settings import match_user_objects
from raysearch.config.validation import validate_settings
from raysearch.data.options import ReadOptions
from raysearch.data.schema import PredictionInput
from raysearch.errors import InputError
from raysearch.evaluation.control import resolve_tolerance_percent
from raysearch.evaluation.explain import Explanation, explain_predictions
from raysearch.evaluation.intervals import get_min_calibration_size
from raysearch.evaluation.quantiles import name_quantiles
from raysearch.models.user_code import provide_user_objects
from raysearch.report.budget import Budget, append_total_row
from raysearch.report.control_table import ControlInputs
from raysearch.report.prediction_table import append_result_columns, compute_prediction_columns
from raysearch.report.trial_history import TrialHistory
from raysearch.storage.directory import RunDirectory, RunInProgressError
from raysearch.storage.saved_model import SavedModel
from raysearch.tasks.regression import ACCURACY_CLASSES

if TYPE_CHECKING:
    from raysearch.data.readers import Source

DEFAULT_COVERAGE = 0.9

log = logging.getLogger("raysearch")


class RunPredictor(TrialHistory):
    """The base class of `Run`, which documents its parameters."""

    def __init__(
        self,
        path: str | os.PathLike[str] | RunDirectory,
        trust: Collection[str] = (),
        model: object = None,
    ):
        super().__init__(path)
        with suppress(RunInProgressError):  # a live run has trials, and its summary comes later
            _ = self.summary
        self._trust = [trust] if isinstance(trust, str) else list(trust)
        self.user_objects = (
            {} if model is None else match_user_objects(self.experiment, model=model)
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(self.directory.read_summary())

    @cached_property
    def model(self) -> SavedModel:
        if "target" not in self.summary:
            raise InputError("This run searched an objective function, so it has no model.")
        with provide_user_objects(self.user_objects):
            return SavedModel.load(self.directory, [*self._trust, *self.user_objects])

    def predict(
        self,
        table: "Source",
        coverage: float | None = None,
        *,
        explain: bool = False,
        quantiles: float | Sequence[float] | None = None,
        total: bool = False,
        **read_options: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """Predict the target of each row, with a prediction interval or class probabilities.

        Parameters
        ----------
        table : DataFrame or path-like
            The rows to predict, with the feature columns of the training table.
        coverage : float, optional
            The probability that the interval contains the true value, by default 0.9.
            For regression only.
        explain : bool, default=False
            Whether to add the text columns ``drivers`` and ``similar_projects``.
            For regression only.
        quantiles : sequence of float, optional
            Adds ``expected``, the mean, and a column for each quantile: ``p80`` for 0.8.
            For regression only.
        total : bool, default=False
            Whether to add ``expected``, and a last row with the distribution of the rows' total,
            which is also in ``attrs["total"]``. For regression only.
        **read_options
            ``sheet``, ``encoding``, ``decimal``, ``dates`` and ``header``, for an ambiguous file.

        Returns
        -------
        DataFrame
            The input rows with ``estimate``, ``lower`` and ``upper``, or for a classifier
            ``prediction`` and a ``probability_CLASS`` column per class. Notes are in
            ``attrs["notes"]``, and are also logged to the ``raysearch`` logger.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
        >>> list(run.predict("example:nuclear", coverage=0.8).columns[-3:])
        ['estimate', 'lower', 'upper']
        >>> list(run.predict("example:nuclear", quantiles=[0.8]).columns[-2:])
        ['expected', 'p80']
        """
        probabilities = name_quantiles(quantiles)
        for name, value in {"explain": explain, "quantile": probabilities, "total": total}.items():
            if value:
                self._require_regression(name)
        if coverage is None:
            coverage = DEFAULT_COVERAGE
        else:
            self._require_regression("coverage")
        get_min_calibration_size(coverage)
        rows = self.model.schema.parse_prediction_input(
            table, validate_settings(ReadOptions, read_options)
        )
        result_columns, notes = compute_prediction_columns(self.model, self.summary, rows, coverage)
        totals = None
        if probabilities or total:
            budget = Budget(self.directory, self.model, rows, result_columns["estimate"])
            interval_columns = {
                name: result_columns[name] for name in ("estimate", "lower", "upper")
            }
            budget_columns = budget.compute_columns(probabilities, notes)
            result_columns = interval_columns | budget_columns | result_columns
            totals = budget.compute_total(probabilities, coverage, notes) if total else None
        if explain:
            explanations = self._explain_rows(rows)
            result_columns["drivers"] = [
                explanation.attribution_text for explanation in explanations
            ]
            result_columns["similar_projects"] = [
                explanation.similar_text for explanation in explanations
            ]
        result = append_result_columns(rows.input_frame, result_columns, notes)
        return result if totals is None else append_total_row(result, totals)

    def explain(self, table: "Source", **read_options: Unpack[ReadKeywords]) -> list[Explanation]:
        """Attribute each prediction to its features, and find the nearest training rows.

        Parameters
        ----------
        table : DataFrame or path-like
            The rows to predict, with the feature columns of the training table.
        **read_options
            ``sheet``, ``encoding``, ``decimal``, ``dates`` and ``header``, for an ambiguous file.

        Returns
        -------
        list of Explanation
            One per row, with the DataFrames ``effects`` and ``similar``.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
        >>> explanations = run.explain("example:nuclear")
        >>> len(explanations), "effect" in explanations[0].effects
        (32, True)
        """
        self._require_regression("explain")
        rows = self.model.schema.parse_prediction_input(
            table, validate_settings(ReadOptions, read_options)
        )
        for note in rows.notes:
            log.warning(note)
        return self._explain_rows(rows)

    def control(
        self,
        table: "Source",
        actual: str,
        finished: str | None = None,
        previous: str | None = None,
        *,
        progress: str | None = None,
        band: float | None = None,
        coverage: float = DEFAULT_COVERAGE,
        **read_options: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """Compare each project's cost with a tolerance band around its prediction.

        Parameters
        ----------
        table : DataFrame or path-like
            The rows to predict, with the feature columns of the training table.
        actual : str
            The column with the final cost, or the cost to date.
        finished : str, optional
            The yes/no column that marks finished projects.
        previous : str, optional
            The column with the cost to date at the previous review.
        progress : str, optional
            The column with the fraction or percentage complete. An unfinished project is then
            judged by its ``forecast``: its cost to date over its progress.
        band : float, optional
            The tolerance in percent, in each direction. By default the held-out MAPE, rounded up.
        coverage : float, default=0.9
            The coverage of the prediction interval, as in `predict`.
        **read_options
            ``sheet``, ``encoding``, ``decimal``, ``dates`` and ``header``, for an ambiguous file.

        Returns
        -------
        DataFrame
            The columns of `predict`, with ``band_lower``, ``band_upper`` and ``status``.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
        >>> result = run.control("example:nuclear", "cost", band=10)
        >>> sorted(set(result["status"]))
        ['controlled', 'overrun', 'saving']
        """
        self._require_regression("control")
        get_min_calibration_size(coverage)
        schema = self.model.schema
        percent = resolve_tolerance_percent(band, (self.summary["held_out"] or {}).get("mape"))
        inputs = ControlInputs(actual, finished, previous, progress)
        rows = schema.parse_prediction_input(
            table,
            validate_settings(ReadOptions, read_options),
            inputs.numeric_names,
            inputs.boolean_names,
        )
        result_columns, notes = compute_prediction_columns(self.model, self.summary, rows, coverage)
        origin = "as asked" if band else "the held-out MAPE rounded up"
        notes.append(f"The control band is the estimate ±{percent:g}%, {origin}.")
        if band is None and percent > ACCURACY_CLASSES[-1]:
            notes.append("Estimates this rough say little about how well a project is managed.")
        result_columns |= inputs.compute_columns(rows, result_columns["estimate"], percent, notes)
        return append_result_columns(rows.input_frame, result_columns, notes)

    def _require_regression(self, name: str) -> None:
        if self.summary.get("classes"):
            raise InputError(
                f"`{name}` is only for regression, and this run is a classifier of "
                f"{self.summary['target']!r}. `predict` gives each class's probability."
            )

    def _explain_rows(self, rows: PredictionInput) -> list[Explanation]:
        table, model = self.directory.read_table(), self.model
        return explain_predictions(
            model.ensemble.predict,
            rows.features,
            table.frame.set_axis(pd.Index(table.rows, name="row")),
            table.target,
            model.schema.features,
            self.summary["importance"],
            table.get_row_name,
        )
