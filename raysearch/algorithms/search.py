"""One search: ask for candidates and tell their scores, with any algorithm in any mode."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from raysearch.algorithms import ALGORITHMS, DEFAULT_SEARCHER
from raysearch.algorithms.candidate import Candidate
from raysearch.algorithms.conditions import Conditions
from raysearch.algorithms.constants import resolve_constants
from raysearch.algorithms.containers import copy_containers
from raysearch.algorithms.generational import GenerationalSampler
from raysearch.algorithms.goals import Outcome, find_pareto_front
from raysearch.algorithms.nested_space import NestedSpace
from raysearch.algorithms.observations import Observations
from raysearch.algorithms.pruners import create_pruner
from raysearch.algorithms.sampler_factory import create_sampler
from raysearch.algorithms.scores import Result, Score, ScoreConverter
from raysearch.algorithms.space import Space, is_number
from raysearch.algorithms.steady_state import SteadyStateSampler
from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.algorithms.surrogate_assisted import POPULATION_SIZE
from raysearch.algorithms.warm_start import PriorResult, select_known_points, select_start_points
from raysearch.errors import InputError, make_unknown_name_error


def resolve_algorithm_settings(
    searcher: str, constants: Mapping[str, Any] | None
) -> dict[str, Any]:
    """All of a searcher's constants, validated. None selects the default."""
    if searcher not in ALGORITHMS:
        raise make_unknown_name_error("searcher", searcher, ALGORITHMS)
    return resolve_constants(searcher, ALGORITHMS[searcher].constants, constants or {})


def create_rng(seed: int | Sequence[int] | None) -> np.random.Generator:
    try:
        return np.random.default_rng(np.random.SeedSequence(seed))
    except (TypeError, ValueError):
        raise InputError(f"seed must be a non-negative integer, not {seed!r}.") from None


class Search:
    """An ask-and-tell optimiser. Its state depends only on the seed and the sequence of calls.

    Parameters
    ----------
    space : dict or Space
        The parameters: `Real`, `Integer`, `Choice`, or anything that `optimize` takes.
    searcher : {"ssa", "issa", "pso", "abc", "ga", "grid", "random"}, optional
        The algorithm.
    seed : int or sequence of int, optional
        The seed of the random number generator.
    mode : {"min", "max"} or list of them, default "min"
        The direction of each objective.
    conditions : mapping, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is ``"rbf"``.
    published : bool, default False
        Run the algorithm phase by phase, so that `ask` returns None until a phase is complete.
        Otherwise a population algorithm never waits for results.
    guided : bool, default True
        Select among the algorithm's moves with a Gaussian process. Ignored if `published`.
    first : sequence of mapping, default ()
        Initial configurations, which are asked first and unchanged.
    interleave_first : bool, default False
        Defer initial configurations after the tenth, so that the algorithm's update rule chooses
        half of the candidates.
    constants : mapping, optional
        The algorithm's constants, such as `population`.
    objective_count, constraint_count : int, optional
        The numbers of losses and violations in each score. By default, one loss per `mode`.
    max_steps : float, optional
        The last step that a trial reports.
    pruner : {"none", "asha", "surrogate"}, default "none"
        What decides `should_prune`.
    thorough : bool, default True
        Spend more time on each suggestion, which suits expensive trials.

    Examples
    --------
    >>> search = Search({"x": {"low": -5.0, "high": 5.0}}, seed=0)
    >>> for _ in range(20):
    ...     candidate = search.ask()
    ...     search.tell(candidate, (candidate.params["x"] - 1) ** 2)
    >>> search.best_score < 0.01
    True
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        searcher: str = DEFAULT_SEARCHER,
        *,
        seed: int | Sequence[int] | None = None,
        mode: str | Sequence[str] = "min",
        conditions: Conditions | None = None,
        published: bool = False,
        guided: bool = True,
        first: Sequence[Mapping[str, Any]] = (),
        interleave_first: bool = False,
        constants: Mapping[str, Any] | None = None,
        objective_count: int | None = None,
        constraint_count: int = 0,
        max_steps: float | None = None,
        pruner: str = "none",
        thorough: bool = True,
    ) -> None:
        settings, rng = resolve_algorithm_settings(searcher, constants), create_rng(seed)
        if guided and not published and (constants or {}).get("population") is None:
            settings["population"] = POPULATION_SIZE
        self._nested_space = NestedSpace(space, conditions)
        self.space = self._nested_space.space
        self._scores = scores = ScoreConverter(mode, objective_count, constraint_count)
        self._pruner = create_pruner(pruner, self.space, max_steps)
        self._initial_params = deque(map(self._nested_space.prepare_start, first))
        self._interleave_first = interleave_first
        self._observations = Observations(self.space, scores.objective_count, constraint_count)
        self._rows: list[int] = []  # in `observations`, by candidate index
        self._indices: dict[int, int] = {}  # the inverse
        self._prior_rows: dict[bytes | str, int] = {}  # of the added results, by key
        self._new_priors: list[PriorResult] = []
        self._start_points: deque[np.ndarray] = deque()
        self._exact_params: dict[int, dict[str, Any]] = {}  # by row; a point would round them
        self._sampler = create_sampler(
            searcher,
            self._observations,
            rng,
            settings,
            self._initial_params,
            published=published,
            guided=guided,
            thorough=thorough,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_given_params" in state:  # pickled by an earlier version
            state["_exact_params"] = state.pop("_given_params")
        vars(self).update(state)

    @property
    def exhausted(self) -> bool:
        """Whether the space or the grid is exhausted, so that `ask` will always return None."""
        is_exhausted = self._observations.covers_space or self._sampler.is_exhausted
        return is_exhausted and not self._initial_params

    @property
    def best_params(self) -> dict[str, Any]:
        """The configuration of the best feasible result."""
        return self._get_best_result().params

    @property
    def best_score(self) -> float:
        """The score of `best_params`."""
        return cast(float, self._get_best_result().score)

    @property
    def move_count(self) -> int:
        """How many candidates a swarm's update rule chose, as opposed to starts and designs."""
        return self._sampler.move_count

    @property
    def iteration(self) -> int | None:
        """In published mode, the iteration now being asked. The initial population's is 0."""
        return self._sampler.iteration

    @property
    def population_std(self) -> float:
        """The population's standard deviation in the unit cube, averaged over coordinates."""
        return self._sampler.population_std

    def ask(self, stored: Sequence[float] | None = None) -> Candidate | None:
        """The next candidate, or None if it must wait for results or is exhausted.

        A `stored` point, from a journal, replaces the sampled point.
        """
        observations = self._observations
        self._apply_warm_start()
        self._apply_estimates()
        while proposal := self._propose_point():
            point, key, params = proposal
            if (known_row := self._prior_rows.get(key)) is None:
                break
            # A grid or a published phase still needs the result of a point that is known.
            observations.add_point(point, key)
            self._record_outcome(observations.ask_count - 1, observations.get_outcome(known_row))
        else:
            return None
        if params is not None:
            self._exact_params[observations.ask_count] = copy_containers(params)
        else:
            if stored is not None and list(stored) != point.tolist():
                point = self._validate_point(stored)
                key = self.space.to_codes(point[None]).tobytes()
            params = self.space.decode_codes(np.frombuffer(cast(bytes, key)))
        index, row = len(self._rows), observations.ask_count
        first_row = observations.add_point(point, key)
        self._pruner.add_trial(row, point)
        self._rows.append(row)
        self._indices[row] = index
        duplicate_of = None if first_row is None else self._indices.get(first_row)
        return Candidate(index, point.copy(), self._nested_space.nest_params(params), duplicate_of)

    def tell(self, index: int | Candidate, score: Score, *, is_pruned: bool = False) -> None:
        """Report a candidate's score, in any order. NaN or an infinity means that it failed.

        With `is_pruned`, the score is that of the trial's last report, and is not final.
        """
        row, outcome = self._get_pending_row(index), self._scores.to_outcome(score)
        self._pruner.finish_trial(row, outcome, is_pruned=is_pruned)
        self._record_outcome(row, outcome, is_pruned)

    def report(self, index: int | Candidate, step: float, score: Score) -> None:
        """Report an intermediate score of a pending candidate."""
        if not is_number(step):
            raise InputError(f"step must be a finite number, not {step!r}.")
        self._pruner.add_report(self._get_pending_row(index), step, self._scores.to_outcome(score))

    def should_prune(self, index: int | Candidate) -> bool:
        """Whether a pending candidate should stop, given its reports so far."""
        rule = self.build_stopping_rule(index)
        curve = self._pruner.pending[self._get_pending_row(index)]
        return bool(rule and curve.steps and rule.should_stop(curve.steps, curve.outcomes))

    def build_stopping_rule(self, index: int | Candidate) -> StoppingRule | None:
        """The rule by which a pending candidate is pruned, or None if it must run to its end."""
        return self._pruner.build_stopping_rule(self._get_pending_row(index))

    def add_result(self, params: Mapping[str, Any], score: Score) -> None:
        """Learn from a result that was obtained elsewhere. It takes no candidate index.

        A configuration of this space is never asked again. Any other, such as one that is out of
        range or lacks a parameter, only guides where the search starts.
        """
        outcome, params = self._scores.to_outcome(score), self._nested_space.flatten_params(params)
        point, codes = self.space.locate_params(params), self.space.encode_exactly(params)
        is_partial = any(map(math.isfinite, outcome.losses)) and any(
            map(math.isnan, outcome.losses + outcome.violations)
        )
        is_exact = codes is not None and not is_partial
        self._new_priors.append(PriorResult(point, outcome, is_exact))
        if codes is not None and is_exact:
            row = self._observations.ask_count
            self._observations.add_point(np.nan_to_num(point, nan=0.5), codes.tobytes())
            self._observations.set_outcome(row, outcome)
            self._prior_rows[codes.tobytes()], self._exact_params[row] = row, params

    def get_pareto_front(self) -> list[Result]:
        """The feasible, non-dominated results that were not pruned, sorted by their losses."""
        observations = self._observations
        rows = np.flatnonzero(~observations.is_pruned[: observations.ask_count]).tolist()
        outcomes = list(map(observations.get_outcome, rows))
        front: dict[bytes, Result] = {}
        for index in sorted(find_pareto_front(outcomes), key=lambda index: outcomes[index].losses):
            point = observations.points[rows[index]]
            params = self._exact_params.get(rows[index]) or self.space.decode(point)
            params = self._nested_space.nest_params(copy_containers(params))
            result = Result(params, self._scores.to_score(outcomes[index]))
            front.setdefault(self.space.to_codes(point[None]).tobytes(), result)
        return list(front.values())

    def _get_best_result(self) -> Result:
        if self._scores.objective_count > 1:
            raise InputError("Several objectives have no single best. Use get_pareto_front().")
        if not (front := self.get_pareto_front()):
            raise InputError("There is no best, because no completed trial is feasible.")
        return front[0]

    def _record_outcome(self, row: int, outcome: Outcome, is_pruned: bool = False) -> None:
        self._observations.set_outcome(row, outcome, is_pruned)
        self._sampler.on_result(row, float(self._observations.scores[row]))

    def _apply_estimates(self) -> None:
        """Replace the results of pruned trials with the latest estimates of their final results."""
        if estimates := self._pruner.revise_estimates():
            for row, estimate in estimates.items():
                self._observations.revise_outcome(row, *estimate)
            self._sampler.on_scores_revised()

    def _apply_warm_start(self) -> None:
        """Pass the results that were added since the last `ask` to the sampler, all at once."""
        if not self._new_priors:
            return
        priors, self._new_priors, sampler = self._new_priors, [], self._sampler
        if isinstance(sampler, SteadyStateSampler):
            self._start_points.extend(select_start_points(priors, sampler.rng))
        elif isinstance(sampler, GenerationalSampler) and not self._rows:
            # A published algorithm learns only through its initial population.
            points = [*select_start_points(priors, sampler.rng), *select_known_points(priors)]
            free_count = sampler.algorithm.population_size - len(self._initial_params)
            self._start_points.extend(points[: max(free_count, 0)])
        sampler.on_warm_start(self._observations.ask_count + len(self._start_points))

    def _propose_point(self) -> tuple[np.ndarray, bytes | str, dict[str, Any] | None] | None:
        """The next point and its key, with the parameters if it is an initial configuration."""
        space, observations, sampler = self.space, self._observations, self._sampler
        if self.exhausted:
            return None
        is_deferred = self._interleave_first and sampler.is_move_due and not self._prior_rows
        if self._initial_params and (not is_deferred or observations.covers_space):
            sampler.skip_point()
            params = self._initial_params.popleft()
            codes = space.encode_exactly(params)
            key = repr(sorted(params.items())) if codes is None else codes.tobytes()
            return space.encode(params), key, params
        while self._start_points:
            point, codes = next(observations.encode_points(self._start_points.popleft()[None]))
            if observations.is_unseen(codes) or isinstance(sampler, GenerationalSampler):
                sampler.skip_point()
                return point, codes.tobytes(), None
        encoded_point = sampler.sample_point()
        return encoded_point and (encoded_point[0], encoded_point[1].tobytes(), None)

    def _get_pending_row(self, index: int | Candidate) -> int:
        index = index.index if isinstance(index, Candidate) else index
        is_asked = isinstance(index, (int, np.integer)) and 0 <= index < len(self._rows)
        if not is_asked or self._rows[index] not in self._observations.in_flight:
            raise InputError(f"Candidate {index!r} is not pending, so it cannot take a score.")
        return self._rows[index]

    def _validate_point(self, stored: Sequence[float]) -> np.ndarray:
        point, dimensions = np.array(stored, dtype=float), len(self.space.dimensions)
        if point.shape != (dimensions,) or not ((point >= 0) & (point <= 1)).all():
            raise InputError(f"stored must be {dimensions} numbers from 0 to 1, not {stored!r}.")
        return point
