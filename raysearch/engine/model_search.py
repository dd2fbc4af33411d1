"""One model within a search: its algorithm, its incumbents and its part of the budget."""

import math
import zlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.search import Candidate, Search
from raysearch.algorithms.stopping_rules import StoppingRule
from raysearch.algorithms.trials import TrialRegistry
from raysearch.config.experiment import ModelSpec
from raysearch.config.spaces import get_parameter_paths, nest_params, split_space
from raysearch.engine.initial_state import build_initial_state
from raysearch.engine.plan import Plan
from raysearch.engine.snapshots import Entry, Incumbent, ModelSnapshot
from raysearch.engine.task_types import EvaluationResult, Report, Split
from raysearch.storage.records import TrialStatus
from raysearch.storage.summary import Variant

# The cost of a surrogate-assisted suggestion. A cheaper candidate is evaluated without one.
SURROGATE_OVERHEAD_MS = 1.0
# From this cost, a candidate is worth a thorough suggestion.
MIN_THOROUGH_COST_MS = 100.0
MAX_INCUMBENTS = 4
MIN_IN_FLIGHT = 4
# The best of k candidates on n rows is optimistic by about this times √(ln k / n).
SELECTION_BIAS_COEFFICIENT = 0.6
# What each of several models may spend on its initial configurations.
INITIAL_BUDGET_MS = 2500.0


class CachedResult(NamedTuple):
    """What a duplicate configuration takes from its original."""

    status: TrialStatus
    score: float | None
    error: str | None
    param_overrides: dict[str, Any] | None
    metrics: dict[str, float]


def derive_search_seed(seed: int, split: Split, model_label: str) -> tuple[int, ...]:
    return seed, split.repeat, split.fold, zlib.crc32(model_label.encode())


class ModelSearch:
    def __init__(self, plan: Plan, entry: Entry, spec: ModelSpec, split: Split) -> None:
        experiment = plan.experiment
        self._plan = plan
        self.label = str(spec.label)
        self.incumbents: list[Incumbent] = []
        self.ask_count = self._tell_count = 0
        self._profile = profile = plan.objective.create_profile(spec, split)
        forced = {name: v for name, v in profile.forced_params.items() if name in spec.space}
        space, self._fixed_params = split_space(spec.space | forced, spec.conditions)
        self._conditional_defaults = plan.get_conditional_defaults(spec)
        self._paths = get_parameter_paths(spec.space)
        starts, known_results = build_initial_state(plan, spec, split, space, self._fixed_params)
        starts = [{k: v for k, v in s.items() if k not in forced} for s in starts]
        starts = [start for index, start in enumerate(starts) if start not in starts[:index]]
        self._selection_penalty = 0.0
        if len(entry.models) > 1:
            self._selection_penalty = SELECTION_BIAS_COEFFICIENT / math.sqrt(profile.row_count)
            starts = self._filter_by_cost(starts)
        self.start_count = len(starts)
        self.default_cost_ms = self._estimate_cost_ms(space.decode([0.5] * len(space.dimensions)))
        self.prior_seconds = self.default_cost_ms / 1000 if profile.has_cost_model else 0.0
        self.variant = Variant.UNGUIDED
        if experiment.published:
            self.variant = Variant.PUBLISHED
        elif self.default_cost_ms > SURROGATE_OVERHEAD_MS:
            self.variant = Variant.SURROGATE_ASSISTED
        search = Search(
            space,
            entry.searcher.name,
            seed=derive_search_seed(experiment.seed, split, self.label),
            published=experiment.published,
            guided=self.variant is Variant.SURROGATE_ASSISTED,
            first=starts,
            interleave_first=experiment.objective is None,
            constants=entry.searcher.constants,
            objective_count=plan.goals.objective_count,
            constraint_count=plan.goals.constraint_count,
            max_steps=experiment.max_steps,
            pruner=experiment.pruner or "none",
            thorough=self.default_cost_ms >= MIN_THOROUGH_COST_MS,
        )
        for params, outcome in known_results:
            search.add_result(params, outcome)
        self._last_steps: dict[int, float] = {}  # told so far, by pending candidate
        self.registry = TrialRegistry[CachedResult](search)
        self._ramps_up = self.variant is Variant.UNGUIDED and not experiment.in_flight
        self._best_by_family: dict[Hashable, tuple[float, Incumbent]] = {}

    @property
    def is_exhausted(self) -> bool:
        return self.registry.search.exhausted

    @property
    def is_saturated(self) -> bool:
        """Whether to wait for a result, so that an unguided swarm's first moves have scores."""
        max_pending = max(MIN_IN_FLIGHT, self._tell_count // 2)
        return self._ramps_up and self.ask_count - self._tell_count >= max_pending

    def ask_candidate(self, replayed_point: Sequence[float] | None) -> Candidate | None:
        candidate = self.registry.ask_candidate(replayed_point)
        self.ask_count += candidate is not None
        return candidate

    def build_stopping_rule(self, index: int) -> StoppingRule | None:
        return self.registry.build_stopping_rule(index)

    def cache_result(self, index: int, result: EvaluationResult) -> list[int]:
        """Return `index`, and the indices of the pending duplicates that share `result`."""
        status, score = result.status, result.score
        cached = CachedResult(status, score, result.error, result.param_overrides, result.metrics)
        loss: float | Outcome = math.inf
        if score is not None:
            goals, to_loss = self._plan.goals, self._plan.objective.to_loss
            is_scalar = goals.objective_count == 1 and not goals.constraint_count
            loss = to_loss(score) if is_scalar else goals.to_outcome(result.metrics)
        # A table's pruned score is already a projection of the final one.
        is_pruned = status is TrialStatus.PRUNED and self._plan.experiment.objective is not None
        return self.registry.report_result(index, loss, cached, is_pruned=is_pruned)

    def tell_reports(self, index: int, reports: Sequence[Report]) -> None:
        """Skip the steps that were told before: a result repeats them, and so does a retry."""
        for step, metrics in reports:
            is_new = step > self._last_steps.get(index, -math.inf)
            if is_new and not metrics.keys().isdisjoint(self._plan.goals.metrics):
                self._last_steps[index] = step
                self.registry.report_step(index, step, self._plan.goals.to_outcome(metrics))

    def tell_result(self, index: int, reports: Sequence[Report]) -> CachedResult:
        self.tell_reports(index, reports)
        self._last_steps.pop(index, None)
        self._tell_count += 1
        return self.registry.tell_result(index)[1]

    def build_params(self, candidate: Candidate) -> dict[str, Any]:
        return nest_params(self._fixed_params | candidate.params, self._paths)

    def add_defaults(self, params: dict[str, Any]) -> dict[str, Any]:
        """Complete `params` for a built-in model, which needs its inactive parameters too."""
        return self._conditional_defaults | params if self._conditional_defaults else params

    def update_incumbents(self, candidate: Incumbent) -> None:
        """Keep each family's best. For an ensemble, a later one must also beat selection bias."""
        bias = self._selection_penalty * math.sqrt(math.log(max(self._tell_count, 1)))
        penalized_loss = candidate.loss * (1 + bias)
        family = self._profile.get_family(candidate.params)
        if family not in self._best_by_family or penalized_loss < self._best_by_family[family][0]:
            self._best_by_family[family] = penalized_loss, candidate
            ranked = sorted(self._best_by_family.values(), key=lambda item: item[0])
            self.incumbents = [incumbent for _, incumbent in ranked[:MAX_INCUMBENTS]]

    def estimate_refit_seconds(self) -> float:
        return self._profile.estimate_refit_seconds(self.incumbents[0]) if self.incumbents else 0.0

    def get_snapshot(self) -> ModelSnapshot:
        move_count = self.registry.search.move_count
        incumbents = tuple(self.incumbents)
        return ModelSnapshot(self.label, self._tell_count, incumbents, self.variant, move_count)

    def _estimate_cost_ms(self, searched_params: dict[str, Any]) -> float:
        return self._profile.estimate_cost_ms(
            self.add_defaults(self._fixed_params | searched_params)
        )

    def _filter_by_cost(self, starts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Keep the starts that fit `INITIAL_BUDGET_MS`, and always the model's preferred one."""
        total_ms, retained = 0.0, list[dict[str, Any]]()
        for start in [*starts[1:2], *starts[:1], *starts[2:]]:
            total_ms += self._estimate_cost_ms(start)
            if not retained or total_ms <= INITIAL_BUDGET_MS:
                retained.append(start)
        return [start for start in starts if start in retained]


def select_next_model(models: list[ModelSearch]) -> ModelSearch | None:
    """Take every model's starts in rotation, then the model with the lowest weighted ask count.

    The weight is `(cost_ms + 10) ** 0.75 * min(loss / best_loss, 3) ** 3`.
    """
    available = [model for model in models if not (model.is_exhausted or model.is_saturated)]
    if len(available) <= 1:
        return available[0] if available else None
    if initializing := [m for m in available if m.ask_count < max(m.start_count, 1)]:
        return min(initializing, key=lambda model: model.ask_count)
    best_loss = min((model.incumbents[0].loss for model in models if model.incumbents), default=0.0)

    def compute_weighted_count(model: ModelSearch) -> float:
        ratio = model.incumbents[0].loss / best_loss if model.incumbents and best_loss > 0 else 2.0
        return (model.ask_count + 1) * (model.default_cost_ms + 10) ** 0.75 * min(ratio, 3.0) ** 3

    return min(available, key=compute_weighted_count)
