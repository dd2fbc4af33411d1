"""`Run`: the results and the saved model of a finished run."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from raysearch.errors import InputError
from raysearch.models.user_code import provide_user_objects
from raysearch.report.run_predictor import RunPredictor
from raysearch.storage.directory import HELD_OUT, SUMMARY, TRIALS

if TYPE_CHECKING:
    from raysearch.integrations.sklearn.run_estimator import RunClassifier, RunRegressor


class Run(RunPredictor):
    """A finished run, as returned by `optimize`, `fit`, `compare`, `run`, `resume` and `load`.

    A run that is still going can be loaded too, for `get_trials` and `best_params`.

    Parameters
    ----------
    path : path-like
        The run's directory or URI.
    trust : collection of str, optional
        The import paths that the run may load, if its model is a custom estimator.
    model : estimator, dict or list, optional
        The estimator instances that `fit` was given, which predicting needs.

    Attributes
    ----------
    summary : dict
        The content of ``summary.json``.
    trials : DataFrame
        One row per evaluation.
    held_out : DataFrame
        Each entry's prediction for each held-out row.
    experiment : Experiment
        The run's settings, with the defaults resolved.
    path : str
        The run's directory or URI.

    Examples
    --------
    >>> import raysearch
    >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
    >>> len(run.trials) == run.summary["evaluations"]
    True
    """

    def __repr__(self) -> str:
        if not (self.directory / SUMMARY).exists():
            return f"<Run {self.path}: not finished>"
        best, metric = self.summary["best"], self.summary["metric"]
        if best is None:
            count = len(self.summary.get("pareto_front", []))
            result = f"{count} trials on the Pareto front" if count else "no feasible trial"
            return f"<Run {self.path}: {result}>"
        if "target" not in self.summary:
            return f"<Run {self.path}: best {metric} {best['cv_score']:.4g}>"
        score = (self.summary["held_out"] or {}).get(metric)
        held_out = "" if score is None else f", held-out {metric} {score:.4g}"
        return f"<Run {self.path}: {best['entry']}{held_out}>"

    def _repr_html_(self) -> str | None:
        from raysearch.report.page import render_summary_html

        if not (self.directory / SUMMARY).exists():
            return None
        return render_summary_html(self.directory, self._trust)

    @property
    def path(self) -> str:
        return str(self.directory)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per evaluation."""
        frame = self.directory.read_frame(TRIALS)
        if len(frame) != self.summary["evaluations"]:
            raise InputError(
                f"The results at {self.path} were changed by an extension. "
                "Run `raysearch resume` on it, or load it again."
            )
        return frame

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Each entry's prediction for each held-out row. `chosen` marks a fold's selected entry."""
        if self.summary["held_out"] is None:
            raise InputError("This run has no held-out estimates.")
        return self.directory.read_frame(HELD_OUT)

    def report(self, pdf: bool | None = None) -> str:
        """Write ``report.html``, ``figures/`` and ``tables/`` in the run's directory.

        Parameters
        ----------
        pdf : bool, optional
            Whether to write each figure as PDF as well as SVG. By default, if the run is published.

        Returns
        -------
        str
            The path of ``report.html``.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
        >>> run.report().endswith("report.html")
        True
        """
        from raysearch.report.page import write_report

        with provide_user_objects(self.user_objects):
            return write_report(self.directory, [*self._trust, *self.user_objects], pdf)

    def to_sklearn(self) -> "RunRegressor | RunClassifier":
        """Return the model as a fitted scikit-learn estimator over the raw columns.

        It can be pickled, and does not read the run's directory. Its ``fit`` trains the same
        configuration on other rows, without a search.

        Returns
        -------
        estimator
            A regressor, or a classifier with ``predict_proba`` and sorted ``classes_``.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="lssvm", evaluations=5)
        >>> run.to_sklearn().predict(run.predict("example:nuclear")).shape
        (32,)
        """
        from raysearch.integrations.sklearn.run_estimator import build_estimator

        return build_estimator(self.model, self.experiment.seed)

    def export_model(self, path: str | os.PathLike[str]) -> tuple[str, str]:
        """Write an XGBoost model in its native format, which loads without raysearch.

        Parameters
        ----------
        path : path-like
            A path or URI that ends in ``.json`` or ``.ubj``. Only an earlier export is replaced.

        Returns
        -------
        tuple of str
            The paths of the model and of ``PATH.transforms.json``, which states the transforms
            that the model's inputs and output need.

        Examples
        --------
        >>> import raysearch
        >>> run = raysearch.fit("example:nuclear", "cost", model="xgboost", evaluations=1)
        >>> run.export_model(f"{run.path}/export.json")[1].endswith("export.json.transforms.json")
        True
        """
        from raysearch.integrations.xgboost.export import export_model

        return export_model(self.model, path)
