"""The objective of a run that searches the user's function."""

from copy import copy

from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.config.goals import build_goals
from raysearch.engine.executor import Evaluator, FunctionEvaluator
from raysearch.engine.function_call import bind_objective
from raysearch.engine.objectives.base import (
    ModelGroup,
    Objective,
    SelectionSteps,
)
from raysearch.engine.snapshots import SearchSnapshot, Selection
from raysearch.engine.task_types import Split
from raysearch.models.user_code import get_user_code
from raysearch.storage.records import FULL_DATA_SPLIT

LABEL = "objective"


class FunctionObjective(Objective):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        self._code = get_user_code(experiment.objective or "")
        self._evaluator = FunctionEvaluator(
            self._code, build_goals(experiment), experiment.max_steps
        )

    def to_loss(self, score: float) -> float:
        return -score if self.experiment.modes[0] == "max" else score

    def list_model_groups(self) -> list[ModelGroup]:
        experiment = self.experiment
        spec = ModelSpec(
            estimator=experiment.objective,
            label=LABEL,
            space=experiment.space,
            conditions=experiment.conditions,
        )
        return [ModelGroup("", [spec], LABEL)]

    def build_splits(self, entry_count: int) -> list[Split]:
        repeats = range(1, self.experiment.repeats + 1)
        return [Split(self._format_repeat(repeat) or FULL_DATA_SPLIT, repeat) for repeat in repeats]

    def create_evaluator(self) -> Evaluator:
        return copy(self._evaluator)  # it was created while the user's objects were provided

    def validate_splits(self, splits: list[Split]) -> None:
        bind_objective(self._code.load_object())

    def select_best(self, split: Split, searches: list[SearchSnapshot]) -> SelectionSteps:
        yield []
        selections = [
            Selection(search, best, best.result.score or 0.0, [best])
            for search in searches
            if (best := search.best)
        ]
        return sorted(selections, key=lambda selection: self.to_loss(selection.score))
