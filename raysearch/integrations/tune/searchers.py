"""The PSO, ABC and GA Searchers for Ray Tune. A constant passed as None takes its default."""

from collections.abc import Sequence
from typing import Any

from raysearch.algorithms.conditions import Conditions
from raysearch.integrations.tune.adapter import SwarmSearcher
from raysearch.integrations.tune.arguments import group_arguments
from raysearch.integrations.tune.restorable import Bounds, Config, Names, Points, Seed


class ParticleSwarmSearch(SwarmSearcher):
    """Particle swarm optimisation (PSO), as a Ray Tune Searcher.

    Parameters
    ----------
    space : dict, optional
        The Tune search space. The default is the Tuner's `param_space`.
    metric : str or list of str, optional
        The reported keys to optimise. The default is the Tuner's.
    mode : {"min", "max"} or list of them, optional
        The direction of optimisation. The default is the Tuner's.
    seed : int or sequence of int, optional
        The same seed and the same order of results give the same suggestions.
    population : int, optional
        The population size: 8 by default, or 20 with `published=True`.
    published : bool, default=False
        Run the published algorithm, which waits for all results at the end of each phase. By
        default `suggest` never waits, and a surrogate model ranks the algorithm's moves.
    points_to_evaluate : list of dict, optional
        Configurations to suggest first.
    evaluated_rewards : list, optional
        The known result of each of `points_to_evaluate`, which are then not suggested.
    warm_start : Run or path-like, optional
        A raysearch run to learn from. Its space may differ.
    conditions : dict, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is ``"rbf"``.
    constraints : dict, optional
        Bounds on reported keys, such as ``{"latency": {"max": 5}}``.
    time_attr : str, default="training_iteration"
        The reported key that measures a trial's progress.
    max_steps : float, optional
        The last value of `time_attr` in a full trial. The default is the largest reported.
    inertia : float, default=0.729
        The weight of the previous velocity.
    c1 : float, default=1.494
        The weight of the particle's best position.
    c2 : float, default=1.494
        The weight of the swarm's best position.
    max_velocity : float, default=0.2
        The velocity limit, as a fraction of each range.

    Examples
    --------
    >>> from ray import tune
    >>> searcher = ParticleSwarmSearch({"x": tune.uniform(0, 10)}, "loss", "min", seed=0)
    >>> config = searcher.suggest("trial-1")  # in a Tuner: TuneConfig(search_alg=searcher)
    >>> 0 <= config["x"] < 10
    True
    >>> searcher.on_trial_complete("trial-1", {"loss": abs(config["x"] - 3)})
    """

    def __init__(
        self,
        space: Config | None = None,
        metric: Names = None,
        mode: Names = None,
        *,
        seed: Seed = None,
        population: int | None = None,
        published: bool = False,
        points_to_evaluate: Points = None,
        evaluated_rewards: Sequence[Any] | None = None,
        warm_start: object = None,
        conditions: Conditions | None = None,
        constraints: Bounds = None,
        time_attr: str = "training_iteration",
        max_steps: float | None = None,
        inertia: float | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_velocity: float | None = None,
    ) -> None:
        super().__init__(**group_arguments("pso", locals()))


class BeeColonySearch(SwarmSearcher):
    """The artificial bee colony (ABC), as a Ray Tune Searcher.

    Parameters
    ----------
    space : dict, optional
        The Tune search space. The default is the Tuner's `param_space`.
    metric : str or list of str, optional
        The reported keys to optimise. The default is the Tuner's.
    mode : {"min", "max"} or list of them, optional
        The direction of optimisation. The default is the Tuner's.
    seed : int or sequence of int, optional
        The same seed and the same order of results give the same suggestions.
    population : int, optional
        The population size: 8 by default, or 20 with `published=True`.
    published : bool, default=False
        Run the published algorithm, which waits for all results at the end of each phase. By
        default `suggest` never waits, and a surrogate model ranks the algorithm's moves.
    points_to_evaluate : list of dict, optional
        Configurations to suggest first.
    evaluated_rewards : list, optional
        The known result of each of `points_to_evaluate`, which are then not suggested.
    warm_start : Run or path-like, optional
        A raysearch run to learn from. Its space may differ.
    conditions : dict, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is ``"rbf"``.
    constraints : dict, optional
        Bounds on reported keys, such as ``{"latency": {"max": 5}}``.
    time_attr : str, default="training_iteration"
        The reported key that measures a trial's progress.
    max_steps : float, optional
        The last value of `time_attr` in a full trial. The default is the largest reported.
    limit : int, default=20
        The number of moves without improvement after which a food source is abandoned.

    Examples
    --------
    >>> from ray import tune
    >>> searcher = BeeColonySearch({"x": tune.uniform(0, 10)}, "loss", "min", seed=0)
    >>> config = searcher.suggest("trial-1")  # in a Tuner: TuneConfig(search_alg=searcher)
    >>> 0 <= config["x"] < 10
    True
    >>> searcher.on_trial_complete("trial-1", {"loss": abs(config["x"] - 3)})
    """

    def __init__(
        self,
        space: Config | None = None,
        metric: Names = None,
        mode: Names = None,
        *,
        seed: Seed = None,
        population: int | None = None,
        published: bool = False,
        points_to_evaluate: Points = None,
        evaluated_rewards: Sequence[Any] | None = None,
        warm_start: object = None,
        conditions: Conditions | None = None,
        constraints: Bounds = None,
        time_attr: str = "training_iteration",
        max_steps: float | None = None,
        limit: int | None = None,
    ) -> None:
        super().__init__(**group_arguments("abc", locals()))


class GeneticSearch(SwarmSearcher):
    """A real-coded genetic algorithm (GA), as a Ray Tune Searcher.

    Parameters
    ----------
    space : dict, optional
        The Tune search space. The default is the Tuner's `param_space`.
    metric : str or list of str, optional
        The reported keys to optimise. The default is the Tuner's.
    mode : {"min", "max"} or list of them, optional
        The direction of optimisation. The default is the Tuner's.
    seed : int or sequence of int, optional
        The same seed and the same order of results give the same suggestions.
    population : int, optional
        The population size: 8 by default, or 20 with `published=True`.
    published : bool, default=False
        Run the published algorithm, which waits for all results at the end of each phase. By
        default `suggest` never waits, and a surrogate model ranks the algorithm's moves.
    points_to_evaluate : list of dict, optional
        Configurations to suggest first.
    evaluated_rewards : list, optional
        The known result of each of `points_to_evaluate`, which are then not suggested.
    warm_start : Run or path-like, optional
        A raysearch run to learn from. Its space may differ.
    conditions : dict, optional
        ``{"gamma": {"kernel": ["rbf"]}}`` omits ``gamma`` unless ``kernel`` is ``"rbf"``.
    constraints : dict, optional
        Bounds on reported keys, such as ``{"latency": {"max": 5}}``.
    time_attr : str, default="training_iteration"
        The reported key that measures a trial's progress.
    max_steps : float, optional
        The last value of `time_attr` in a full trial. The default is the largest reported.
    horizon : int, default=30
        The number of iterations after which the algorithm's schedules restart.
    crossover : float, default=0.8
        The crossover probability of each pair of parents.
    mutation : float, default=0.1
        The mutation probability of each gene.

    Examples
    --------
    >>> from ray import tune
    >>> searcher = GeneticSearch({"x": tune.uniform(0, 10)}, "loss", "min", seed=0)
    >>> config = searcher.suggest("trial-1")  # in a Tuner: TuneConfig(search_alg=searcher)
    >>> 0 <= config["x"] < 10
    True
    >>> searcher.on_trial_complete("trial-1", {"loss": abs(config["x"] - 3)})
    """

    def __init__(
        self,
        space: Config | None = None,
        metric: Names = None,
        mode: Names = None,
        *,
        seed: Seed = None,
        population: int | None = None,
        published: bool = False,
        points_to_evaluate: Points = None,
        evaluated_rewards: Sequence[Any] | None = None,
        warm_start: object = None,
        conditions: Conditions | None = None,
        constraints: Bounds = None,
        time_attr: str = "training_iteration",
        max_steps: float | None = None,
        horizon: int | None = None,
        crossover: float | None = None,
        mutation: float | None = None,
    ) -> None:
        super().__init__(**group_arguments("ga", locals()))
