"""Repeated calls to scikit-learn's `evaluate_candidates`, with the result of a single call."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv

Params = dict[str, Any]

# scikit-learn reports fit failures only as text, in a warning or in a ValueError.
FAILURE_HEADER = re.compile(r"\s*(?:All the )?(\d+) fits failed")
FAILURE_CAUSE = re.compile(r"(\d+) fits failed with the following error:\n(.*?)(?=-{80}|\Z)", re.S)
MAX_REPORTED_CAUSES = 10
SCORING_FAILED_MESSAGE = (
    "scoring failed for every candidate, so there is no best candidate. "
    "Set error_score='raise' to debug the failures."
)


class UnknownMetricsError(Exception):
    """A callable scorer raised before any result showed which metrics it returns."""


class ErrorScore(float):
    """An `error_score` that is valid whether a callable scorer returns a number or a dict.

    scikit-learn reads the metric names from the first result that it stores, and subscripts every
    later result with them. So a scorer failure is subscriptable, and is never stored first.
    """

    is_storable = False

    def __getitem__(self, metric: str) -> float:
        return float(self)

    def item(self) -> Any:
        """Called by scikit-learn, in the worker, only when the scorer has raised."""
        return self if self.is_storable else ProvisionalErrorScore(float(self))


@Number.register
class ProvisionalErrorScore(dict[str, float]):
    """A scorer failure that aborts the batch if scikit-learn reads the metric names from it.

    That happens in the calling process, before the batch is stored. An exception in a worker
    would instead leave queued tasks in the `joblib.Parallel` that the next batch reuses.
    """

    def __init__(self, value: float) -> None:
        self._value = value

    def __float__(self) -> float:
        return self._value

    def __missing__(self, metric: str) -> float:
        return self._value

    def __iter__(self) -> Iterator[str]:
        raise UnknownMetricsError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._value,)


class CachedSplitter:
    """Splits once, so that a shuffling or single-use `cv` gives every batch the same splits."""

    def __init__(self, cv: Any, estimator: Any) -> None:
        self._cv, self._is_classifier = cv, is_classifier(estimator)
        self._splits: list[Any] | None = None

    def split(self, X: Any, y: Any, **params: Any) -> list[Any]:
        if self._splits is None:
            splitter = check_cv(self._cv, y, classifier=self._is_classifier)
            self._splits = list(splitter.split(X, y, **params))
        return self._splits

    def get_n_splits(self) -> int:
        return len(self._splits or ())


class BatchEvaluator:
    """Evaluates batches of candidates for a search, and reports their failures once."""

    def __init__(self, search: Any, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        self._evaluate_candidates = evaluate_candidates
        self._splitter = CachedSplitter(search.cv, search.estimator)
        self._refit, self._error_score = search.refit, search.error_score
        self._results: dict[str, Any] = {}
        self._deferred_candidates: list[Params] = []
        self._failed_candidates: dict[int, Params] = {}  # by row index in `cv_results_`
        self._row_count = 0
        self._failed_fit_count = 0
        self._failure_causes: Counter[str] = Counter()

    def evaluate_batch(self, candidates: list[Params]) -> list[float]:
        """Return each candidate's mean test score, or NaN if it failed."""
        failure_state = self._failed_fit_count, self._failure_causes.copy()
        try:
            with self._capture_warnings(len(candidates)):
                self._results = self._evaluate_candidates(candidates, cv=self._splitter)
        except UnknownMetricsError:
            if self._error_score.is_storable:
                raise
            self._failed_fit_count, self._failure_causes = failure_state  # the fits run again
            if len(candidates) > 1:
                return [self.evaluate_batch([params])[0] for params in candidates]
            self._deferred_candidates += candidates
            return [math.nan]
        except ValueError as error:
            # scikit-learn discards a batch in which every fit failed; its rows are added later.
            if self._error_score == "raise" or not self._record_failures(str(error)):
                raise
            self._failed_candidates.update(enumerate(candidates, self._row_count))
            self._row_count += len(candidates)
            return [math.nan] * len(candidates)
        self._row_count += len(candidates)
        if isinstance(self._error_score, ErrorScore):
            self._error_score.is_storable = True
        return self._get_latest_scores(len(candidates))

    def finalize_results(self) -> None:
        """Complete, in place, the results that become `cv_results_`, and report failures."""
        if self._deferred_candidates:
            self._evaluate_deferred_candidates()
        fit_count = self._row_count * self._splitter.get_n_splits()
        details = "".join(
            f"\n{'-' * 80}\n{count} fits failed with the following error:\n{cause}"
            for cause, count in self._failure_causes.most_common(MAX_REPORTED_CAUSES)
        )
        advice = f"Set error_score='raise' to debug the failures.{details}"
        if not self._results:
            raise ValueError(
                f"All the {fit_count} fits failed, so your model is misconfigured or the data "
                f"is invalid. {advice}"
            )
        if isinstance(self._error_score, ErrorScore) and isinstance(self._refit, str):
            self._check_refit_scores()
        if self._failed_candidates:
            insert_failed_rows(self._results, self._failed_candidates, float(self._error_score))
        if self._failed_fit_count:
            message = (
                f"{self._failed_fit_count} fits failed out of a total of {fit_count}. The score on "
                "these train-test partitions for these parameters will be set to "
                f"{self._error_score}. {advice}"
            )
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        for key, column in self._results.items():
            if key.startswith(("mean_test_", "mean_train_")) and not np.isfinite(column).all():
                message = f"One or more of the {key.split('_')[1]} scores are non-finite: {column}"
                warnings.warn(message, UserWarning, stacklevel=2)

    def _evaluate_deferred_candidates(self) -> None:
        self._error_score.is_storable = True
        try:
            self.evaluate_batch(self._deferred_candidates)
        except (TypeError, UnknownMetricsError) as error:  # the first stored result is a failure
            raise ValueError(SCORING_FAILED_MESSAGE) from error

    def _check_refit_scores(self) -> None:
        if np.isnan(self._results[self._get_objective_key()]).all():
            raise ValueError(SCORING_FAILED_MESSAGE)

    def _get_objective_key(self) -> str:
        """The column of the metric that `refit` names, or else of the first metric."""
        if (key := f"mean_test_{self._refit}") in self._results:
            return key
        return next(name for name in self._results if name.startswith("mean_test_"))

    def _get_latest_scores(self, row_count: int) -> list[float]:
        scores = self._results[self._get_objective_key()][-row_count:]
        if self._error_score == "raise":
            return list(scores)
        # A numeric `error_score` can exceed every real score, and must not attract the search.
        is_unscored = self._results["mean_score_time"][-row_count:] == 0
        is_failed = is_unscored & np.isclose(scores, float(self._error_score))
        return list(np.where(is_failed, math.nan, scores))

    def _record_failures(self, message: str) -> bool:
        """Count the failures in `message`, and return whether it is a fit failure report."""
        if not (header := FAILURE_HEADER.match(message)):
            return False
        self._failed_fit_count += int(header[1])
        for count, cause in FAILURE_CAUSE.findall(message):
            self._failure_causes[cause.strip()] += int(count)
        return True

    @contextmanager
    def _capture_warnings(self, candidate_count: int) -> Iterator[None]:
        """Intercept the warnings that scikit-learn issues per batch, and forward all others."""
        show_warning = warnings.showwarning

        def handle_warning(message: Any, category: type[Warning], *args: Any) -> None:
            # The total distinguishes this batch from a search nested inside the estimator.
            total = f"a total of {candidate_count * self._splitter.get_n_splits()}.\n"
            is_batch_report = category is FitFailedWarning and total in str(message)
            if not (is_batch_report and self._record_failures(str(message))):
                show_warning(message, category, *args)

        with warnings.catch_warnings():
            module = r"sklearn\.model_selection\."
            warnings.filterwarnings("always", category=FitFailedWarning, module=module)
            warnings.filterwarnings("ignore", "One or more of the|invalid value", module=module)
            warnings.showwarning = handle_warning  # type: ignore[assignment]
            yield


def insert_failed_rows(
    results: dict[str, Any], failed_candidates: dict[int, Params], error_score: float
) -> None:
    """Insert a row of `error_score` into `results` at each row index in `failed_candidates`."""
    insert_indices = [index - offset for offset, index in enumerate(failed_candidates)]
    deviation = 0.0 if math.isfinite(error_score) else math.nan
    for key, column in results.items():
        statistic, _, quantity = key.partition("_")
        if quantity in ("fit_time", "score_time"):
            results[key] = np.insert(column, insert_indices, 0.0)
        elif statistic == "rank":
            means = results[f"mean_{quantity}"]  # an earlier key, so it has the new rows
            losses = np.where(np.isnan(means), np.inf, -means)
            results[key] = rankdata(losses, method="min").astype(np.int32)
        elif statistic not in ("param", "params"):
            value = deviation if statistic == "std" else error_score
            results[key] = np.insert(column, insert_indices, value)
    candidates = results["params"]
    for index, params in failed_candidates.items():
        candidates.insert(index, params)
    # The columns are reinserted in scikit-learn's order: times, parameters, "params", scores.
    columns = {key: column for key, column in results.items() if not key.startswith("param_")}
    results.clear()
    for key, column in columns.items():
        if key == "params":
            for name in dict.fromkeys(name for params in candidates for name in params):
                results[f"param_{name}"] = build_param_column(candidates, name)
        results[key] = column


def build_param_column(candidates: list[Params], name: str) -> np.ma.MaskedArray:
    values = {index: params[name] for index, params in enumerate(candidates) if name in params}
    is_numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    dtype = np.array(list(values.values())).dtype if is_numeric else object
    column = np.ma.masked_all(len(candidates), dtype)
    for index, value in values.items():
        column[index] = value
    return column
