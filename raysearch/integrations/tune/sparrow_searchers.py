"""The two sparrow Searchers for Ray Tune. A constant passed as None takes its default."""

from collections.abc import Sequence
from typing import Any

from raysearch.algorithms.conditions import Conditions
from raysearch.integrations.tune.adapter import SwarmSearcher
from raysearch.integrations.tune.arguments import group_arguments
from raysearch.integrations.tune.restorable import Bounds, Config, Names, Points, Seed


class SparrowSearch(SwarmSearcher):
    """The sparrow search algorithm (SSA), as a Ray Tune Searcher.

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
    producers : float, default=0.2
        The fraction of the population that are producers.
    scouts : float, default=0.1
        The fraction of the population that are scouts.
    safety : float, default=0.8
        The alarm threshold, from 0.5 to 1.
    frame : {"centred", "unit"}, default="centred"
        The origin with `published=True`: the midpoint or the lower bound of each range.

    Examples
    --------
    >>> from ray import tune
    >>> searcher = SparrowSearch({"x": tune.uniform(0, 10)}, "loss", "min", seed=0)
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
        producers: float | None = None,
        scouts: float | None = None,
        safety: float | None = None,
        frame: str | None = None,
    ) -> None:
        super().__init__(**group_arguments("ssa", locals()))


class ImprovedSparrowSearch(SwarmSearcher):
    """Sparrow search with sine-cosine producers and Lévy flights (ISSA), as a Ray Tune Searcher.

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
    producers : float, default=0.2
        The fraction of the population that are producers.
    scouts : float, default=0.1
        The fraction of the population that are scouts.
    safety : float, default=0.8
        The alarm threshold, from 0.5 to 1.
    frame : {"centred", "unit"}, default="centred"
        The origin with `published=True`: the midpoint or the lower bound of each range.
    weight_min : float, default=0.4
        The lower limit of the producers' weight.
    weight_max : float, default=1
        The upper limit of the producers' weight.
    levy : {"uniform", "normal"}, default="uniform"
        The distribution from which Lévy steps are computed. "normal" is Mantegna's algorithm.

    Examples
    --------
    >>> from ray import tune
    >>> searcher = ImprovedSparrowSearch({"x": tune.uniform(0, 10)}, "loss", "min", seed=0)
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
        producers: float | None = None,
        scouts: float | None = None,
        safety: float | None = None,
        frame: str | None = None,
        weight_min: float | None = None,
        weight_max: float | None = None,
        levy: str | None = None,
    ) -> None:
        super().__init__(**group_arguments("issa", locals()))
