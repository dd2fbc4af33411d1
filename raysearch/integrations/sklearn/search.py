"""SwarmSearchCV: scikit-learn's randomised search, with a guided swarm choosing the candidates."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from numbers import Real
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from sklearn.model_selection import ParameterGrid, RandomizedSearchCV
from sklearn.utils import check_random_state, get_tags, indexable

from raysearch.algorithms import DEFAULT_SEARCHER
from raysearch.algorithms.constants import OptionsConstraint, RangeConstraint
from raysearch.algorithms.distributions import DistributionSpace
from raysearch.algorithms.search import Candidate, Search
from raysearch.errors import InputError
from raysearch.integrations.sklearn.batches import BatchEvaluator, ErrorScore

# scikit-learn rebuilds `cv_results_` after every batch. A batch size proportional to the row
# count keeps the total cost of that linear in `n_iter`.
MAX_ROWS_PER_BATCH_CANDIDATE = 100
ROUND_ROBIN_CANDIDATES_PER_SUBSPACE = 8


class _SubspaceSearch:
    """The search over one dict of `param_distributions`."""

    def __init__(
        self, distributions: Any, searcher: str, n_iter: int, rng: np.random.RandomState
    ) -> None:
        if not isinstance(distributions, Mapping):
            raise InputError(
                f"param_distributions must be a dict or a list of dicts, not {distributions!r}."
            )
        if "ray.tune" in sys.modules:  # Tune domains cannot exist otherwise, and Ray loads slowly
            from raysearch.integrations.tune.domains import convert_domains

            distributions = convert_domains(distributions)
        self.distributions = DistributionSpace(distributions, rng, n_iter)
        # A thorough suggestion can cost as much as cross-validating a cheap estimator.
        seed = int(rng.randint(2**31 - 1))
        self.search = Search(self.distributions.space, searcher, seed=seed, thorough=False)
        self.best_loss = math.inf


class _SequentialTaskContext:
    """Numbers callback tasks across batches, since scikit-learn restarts `task_id` in each."""

    def __init__(self, context: Any) -> None:
        self._context, self._task_ids = context, count()

    def subcontext(self, *, task_id: int, **options: Any) -> Any:
        return self._context.subcontext(task_id=next(self._task_ids), **options)


class _ProcessLocalList(list[Any]):
    """A list that is pickled as empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ()


class SwarmSearchCV(RandomizedSearchCV):
    """A `RandomizedSearchCV` that chooses each batch of candidates from the previous scores.

    All candidates are scored on the same splits. The fitted attributes and the methods are those
    of `RandomizedSearchCV`.

    Parameters
    ----------
    estimator : estimator object
        The scikit-learn estimator to tune.
    param_distributions : dict or list of dicts
        Maps parameter names to lists, SciPy distributions, objects with an `rvs` method, or Ray
        Tune domains. With several dicts, the one with the best score receives half of the
        candidates, and all share the other half.
    searcher : {"ssa", "issa", "pso", "abc", "ga", "grid", "random"}, default="issa"
        The search algorithm.
    n_iter : int, default=100
        The number of candidates, or fewer if the space is exhausted first. A grid of lists with
        at most `n_iter` points is evaluated in one batch, in the order of `GridSearchCV`.
    scoring : str, callable, list, tuple or dict, default=None
        As in `RandomizedSearchCV`. With several metrics, the search maximises the one that
        `refit` names, or else the first.
    n_jobs : int, default=None
        The number of joblib workers for `engine="local"`.
    refit : bool, str or callable, default=True
        Whether to refit the best candidate on all the data, the metric that selects it, or a
        function from `cv_results_` to its index.
    cv : int, splitter or iterable, default=None
        As in `RandomizedSearchCV`. The data is split once per `fit`.
    verbose : int, default=0
        The verbosity level.
    pre_dispatch : int or str, default="2*n_jobs"
        The maximum number of fits dispatched ahead of the workers for `engine="local"`.
    random_state : int, RandomState instance or None, default=None
        An int gives the same candidates for any `n_jobs` and `engine`.
    error_score : "raise" or float, default=np.nan
        The score recorded when a fit or a scorer raises an exception.
    return_train_score : bool, default=False
        Whether `cv_results_` includes training scores.
    batch_size : int, default=4
        The number of candidates per batch, raised to 1% of the candidates already scored when
        that is larger. All fits of a batch can run in parallel.
    engine : {"local", "ray"}, default="local"
        Run the fits through joblib with `n_jobs`, or on the cluster that `ray.init` connected to.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> search = SwarmSearchCV(Ridge(), {"alpha": loguniform(1e-4, 10)}, n_iter=20, random_state=0)
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_["alpha"] < 1
    True
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        searcher: str = DEFAULT_SEARCHER,
        n_iter: int = 100,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        batch_size: int = 4,
        engine: str = "local",
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.searcher = searcher
        self.batch_size = batch_size
        self.engine = engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, then refit the best candidate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The target, or None for unsupervised learning.
        **params : dict
            Passed to the estimator, the scorer and the splitter, as in `RandomizedSearchCV`.

        Returns
        -------
        self : SwarmSearchCV
            The fitted search.
        """
        for name in ("n_iter", "batch_size"):
            RangeConstraint(1, 1, 10**7).validate_value(name, getattr(self, name))
        with ExitStack() as stack:
            # The base class reads these settings from attributes, so they are replaced until exit.
            def override_attribute(name: str, value: Any) -> None:
                stack.callback(setattr, self, name, getattr(self, name))
                setattr(self, name, value)

            if isinstance(self.cv, Iterator):  # can be neither read twice nor pickled
                override_attribute("cv", list(self.cv))
            if not self._has_callbacks():
                # Each parallel fit pickles `self` for callbacks, and distributions unpickle slowly.
                distributions = _ProcessLocalList(self._get_distribution_dicts())
                override_attribute("param_distributions", distributions)
            if callable(self.scoring) and isinstance(self.error_score, Real):
                override_attribute("error_score", ErrorScore(self.error_score))
            if OptionsConstraint("local", ("ray",)).validate_value("engine", self.engine) == "ray":
                from raysearch.integrations.sklearn.ray_backend import RayTaskBackend

                X, y = indexable(X, y)  # the backend recognises the data by identity
                backend = RayTaskBackend(shared_objects=[X, y, *params.values()])
                stack.enter_context(parallel_config(backend=backend))
                override_attribute("n_jobs", -1)
                override_attribute("pre_dispatch", "all")  # Ray queues tasks, and scales to them
            return super().fit(X, y, **params)

    def _run_search(self, evaluate_candidates: Any, *, callback_ctx: Any = None) -> None:
        """scikit-learn's subclass hook. It passes `callback_ctx` from version 1.9."""
        if callback_ctx is None or not self._has_callbacks():
            self._evaluate_batches(evaluate_candidates)
            return
        # A batch is dispatched again if a callable scorer raises before its metrics are known.
        is_count_known = not isinstance(self.error_score, ErrorScore)
        context = callback_ctx.subcontext(
            task_name="search",
            max_subtasks=self.n_iter * self.n_splits_ if is_count_known else None,
            sequential_subtasks=False,
        )
        context.call_on_fit_task_begin(estimator=self)
        task_context = _SequentialTaskContext(context)
        self._evaluate_batches(partial(evaluate_candidates, callback_ctx=task_context))
        context.call_on_fit_task_end(estimator=self)

    def _has_callbacks(self) -> bool:
        # Each parallel fit pickles the contexts of all earlier fits, so create none needlessly.
        lists = (value for value in vars(self).values() if isinstance(value, list))
        return any(hasattr(item, "on_fit_task_begin") for items in lists for item in items)

    def _get_distribution_dicts(self) -> list[Any]:
        value = self.param_distributions
        return list(value) if isinstance(value, list | tuple) and value else [value]

    def _evaluate_batches(self, evaluate_candidates: Any) -> None:
        rng, distributions = check_random_state(self.random_state), self._get_distribution_dicts()
        subspaces = [
            _SubspaceSearch(item, self.searcher, self.n_iter, rng) for item in distributions
        ]
        evaluator = BatchEvaluator(self, evaluate_candidates)
        if _count_grid_points(distributions) <= self.n_iter:
            # Every point is evaluated, so scores cannot guide the search: one batch is fastest.
            evaluator.evaluate_batch(list(ParameterGrid(distributions)))
        else:
            self._run_subspace_searches(subspaces, evaluator)
        evaluator.finalize_results()

    def _run_subspace_searches(
        self, subspaces: list[_SubspaceSearch], evaluator: BatchEvaluator
    ) -> None:
        candidate_count = 0
        while batch := list(_ask_candidates(subspaces, self._get_batch_indices(candidate_count))):
            scores = evaluator.evaluate_batch(
                [subspace.distributions.to_params(item.params) for subspace, item in batch]
            )
            for (subspace, candidate), score in zip(batch, scores, strict=True):
                subspace.search.tell(candidate.index, -score)
                subspace.best_loss = min(subspace.best_loss, -score)
            candidate_count += len(batch)

    def _get_batch_indices(self, start: int) -> range:
        size = max(int(self.batch_size), start // MAX_ROWS_PER_BATCH_CANDIDATE)
        return range(start, min(start + size, self.n_iter))


def _count_grid_points(distributions: list[dict[str, Any]]) -> float:
    """Return the size of the `ParameterGrid`, or infinity unless every domain is a list."""

    def count_values(domain: Any) -> float:
        is_list = isinstance(domain, Sequence) or getattr(domain, "ndim", None) == 1
        return len(domain) if is_list else math.inf

    return sum(math.prod(map(count_values, subspace.values())) for subspace in distributions)


def _ask_candidates(
    subspaces: list[_SubspaceSearch], indices: range
) -> Iterator[tuple[_SubspaceSearch, Candidate]]:
    """Ask the subspaces round-robin; after the first rounds, odd indices go to the best one."""
    for index in indices:
        if not (active := [item for item in subspaces if not item.search.exhausted]):
            return
        if index < ROUND_ROBIN_CANDIDATES_PER_SUBSPACE * len(subspaces):
            subspace = active[index % len(active)]
        elif index % 2:
            subspace = min(active, key=lambda item: item.best_loss)
        else:
            subspace = active[index // 2 % len(active)]
        if candidate := subspace.search.ask():
            yield subspace, candidate
