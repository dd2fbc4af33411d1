"""What a search starts from: configurations to evaluate first, and results that are known."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from raysearch.algorithms.goals import Outcome
from raysearch.algorithms.space import Space
from raysearch.config.experiment import ModelSpec
from raysearch.config.function_settings import parse_reward
from raysearch.config.spaces import flatten_params, get_parameter_paths
from raysearch.engine.plan import Plan
from raysearch.engine.task_types import Split
from raysearch.engine.warm_start import rank_prior_trials

Params = dict[str, Any]  # by flat name


class InitialState(NamedTuple):
    starts: list[Params]
    known_results: list[tuple[Params, Outcome]]


def build_initial_state(
    plan: Plan, spec: ModelSpec, split: Split, space: Space, fixed_params: Mapping[str, Any]
) -> InitialState:
    paths = get_parameter_paths(spec.space)

    def to_searched(params: Mapping[str, Any]) -> Params:
        flat = flatten_params(params, paths)
        return {name: v for name, v in flat.items() if (name, v) not in fixed_params.items()}

    experiment, goals, prior_trials = plan.experiment, plan.goals, plan.warm_start.trials
    if experiment.objective is None:
        inherited = [
            _clip_params(to_searched(trial.params), space)
            for trial in prior_trials
            if (trial.split, trial.model) == (split.name, spec.label)
        ]
        starts = [space.drop_inactive(start) for start in spec.starts or []]
        return InitialState([*starts[:1], *inherited, *starts[1:]], [])  # the baseline stays first
    points = list(map(to_searched, experiment.points_to_evaluate))
    starts = list(map(space.complete_params, points[len(experiment.evaluated_rewards) :]))
    known = [
        (to_searched(trial.params), goals.to_outcome(trial.metrics))
        for trial in rank_prior_trials(prior_trials, goals)
    ]
    # The earlier best is evaluated again, since a run's best is a trial of its own.
    for params, _ in known:
        if space.encode_exactly(params) is not None:
            starts.append(params)
            break
    known = [(params, outcome) for params, outcome in known if params not in starts]
    known += [
        (point, goals.to_outcome(parse_reward(reward, goals)))
        for point, reward in zip(points, experiment.evaluated_rewards, strict=False)
    ]
    return InitialState(starts, known)


def _clip_params(params: Params, space: Space) -> Params:
    """Return the nearest configuration of `space`, without rounding one that is already in it."""
    is_inside = space.encode_exactly(params) is not None
    return params if is_inside else space.decode(space.encode(params))
