"""The objective of a run on a long table, where the row count is a fidelity."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

from raysearch.config.experiment import Experiment, ModelSpec
from raysearch.config.long_tables import measure_table
from raysearch.data.training import TrainingTable
from raysearch.engine.executor import Evaluator
from raysearch.engine.objectives.base import ModelProfile, SelectionSteps
from raysearch.engine.objectives.cross_validation import (
    INVALID_PARAMS_COST_MS,
    CrossValidationObjective,
)
from raysearch.engine.objectives.sample_evaluator import SampleEvaluator
from raysearch.engine.objectives.sample_splitter import (
    HELD_OUT_SPLIT,
    SampleSplit,
    SampleSplitter,
    make_sample_split,
)
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.objectives.trial_sizes import TrialSizes
from raysearch.engine.promotion import RungResult
from raysearch.engine.snapshots import Entry, RunOutcome, SearchSnapshot, Selection
from raysearch.engine.task_types import (
    RefitResult,
    Split,
)
from raysearch.storage.records import FULL_DATA_SPLIT
from raysearch.storage.results import StoredResults


@dataclass(frozen=True, eq=False)
class PromotedSearchSnapshot(SearchSnapshot):
    """Its incumbents are `RungResult`s of the highest rung that it reached.

    `time_fraction` is the part of its last fit's estimated time that the time limit still allows.
    """

    time_fraction: float = 1.0


@dataclass(frozen=True)
class _SharedSelection(Selection):
    held_out_refit: RefitResult = field(default_factory=RefitResult)


class LongTableObjective(CrossValidationObjective):
    """Under `shared_search`, the one search runs without the held-out rows."""

    splitter_class = SampleSplitter

    def __init__(
        self, experiment: Experiment, table: TrainingTable, splitter: RowSplitter | None = None
    ) -> None:
        super().__init__(experiment, table, splitter)
        self._sizes: dict[Split, TrialSizes] = {}

    def build_splits(self, entry_count: int) -> list[Split]:
        if self.experiment.shared_search:
            return [Split(FULL_DATA_SPLIT)]
        return super().build_splits(entry_count)

    def validate_splits(self, splits: list[Split]) -> None:
        first_rungs: list[Split] = [
            self.get_trial_split(s, self.get_sizes(s).row_counts[0]) for s in splits
        ]
        super().validate_splits(first_rungs)

    def compute_folds(self, splits: list[Split]) -> None:
        self._splitter.make_inner_folds(self.get_trial_split(splits[0], len(self._y)))

    def get_trial_split(self, split: Split, row_count: int) -> SampleSplit:
        """Return the rows of a trial of the search on `split`."""
        shared = self.experiment.shared_search
        return make_sample_split(HELD_OUT_SPLIT if shared else split, row_count)

    def get_sizes(self, split: Split) -> TrialSizes:
        if split not in self._sizes:
            splitter, full_split = self._splitter, self.get_trial_split(split, len(self._y))
            folds = splitter.make_inner_folds(full_split)
            self._sizes[split] = TrialSizes(
                self.experiment,
                self._models,
                measure_table(self._table, len(folds[0][0])),
                search_row_count=len(splitter.get_search_indices(full_split)),
                fold_count=len(folds),
                refit_row_count=len(splitter.get_search_indices(split)),
            )
        return self._sizes[split]

    def create_profile(self, spec: ModelSpec, split: Split) -> ModelProfile:
        full_size = super().create_profile(spec, split)
        return _SampleProfile(full_size, self.get_sizes(split), str(spec.label))

    def create_evaluator(self) -> Evaluator:
        return SampleEvaluator(self.experiment, self._table, self._splitter, self._models)

    def select_best(self, split: Split, searches: list[SearchSnapshot]) -> SelectionSteps:
        selector, shared = self._create_selector(set()), self.experiment.shared_search
        originals = {search.entry: search for search in searches}
        selections = yield from selector.select_models(
            [replace(s, split=self._get_scored_split(s)) for s in searches if s.best]
        )
        selections = sorted(
            map(self._select_ensemble_or_best, selections), key=lambda s: self.to_loss(s.score)
        )
        held_out_tasks = [
            selector.create_refit_task(selection.search.split, selection, is_best=index == 0)
            for index, selection in enumerate(selections if shared else [])
        ]
        selections = [
            self._scale_selection(replace(s, search=originals[s.search.entry])) for s in selections
        ]
        sizes, refit_split = self.get_sizes(split), split
        if not sizes.reaches_full_size:
            refit_split = make_sample_split(split, sizes.row_counts[-1])
        tasks = [
            selector.create_refit_task(refit_split, selection, is_best=index == 0)
            for index, selection in enumerate(selections[: None if split.fold else 1])
        ]
        results = yield [*tasks, *held_out_tasks]
        for index, result in enumerate(results[: len(tasks)]):
            selections[index] = replace(selections[index], refit=result)
        for index, result in enumerate(results[len(tasks) :]):
            selections[index] = _SharedSelection(**vars(selections[index]), held_out_refit=result)
        return selections

    def add_results(
        self, results: StoredResults, outcome: RunOutcome, entries: list[Entry]
    ) -> None:
        split, selections = next(iter(outcome.selections.items()))
        if self.experiment.shared_search:
            held_out = [replace(s, refit=cast(Any, s).held_out_refit) for s in selections]
            outcome = replace(
                outcome,
                searches=[replace(search, split=HELD_OUT_SPLIT) for search in outcome.searches],
                selections={split: selections, HELD_OUT_SPLIT: held_out},
            )
        super().add_results(results, outcome, entries)
        sizes, best = self.get_sizes(split), cast(RungResult, selections[0].best)
        if not sizes.reaches_full_size:
            results.summary["notes"].append(
                f"--time allowed training on only {sizes.row_counts[-1]:,} of the rows."
            )
        elif best.row_count < sizes.search_row_count:
            results.summary["notes"].append(
                f"The search ended before any trial on all rows, so the model was chosen and "
                f"scored on a sample of {best.row_count:,} rows."
            )

    def _select_ensemble_or_best(self, selection: Selection) -> Selection:
        """Replace a regression ensemble by its best model, unless it validates better.

        Its weights are fitted to a sample of the validation rows, so it can score worse on all.
        """
        best = selection.best
        if self._table.classes or self.to_loss(selection.score) < best.loss:
            return selection
        return Selection(selection.search, best, best.result.score or 0.0, [best])

    def _get_scored_split(self, search: SearchSnapshot) -> SampleSplit:
        return self.get_trial_split(search.split, cast(RungResult, search.best).row_count)

    def _scale_selection(self, selection: Selection) -> Selection:
        """Return `selection` with the parameters of its last fit."""
        search = cast(PromotedSearchSnapshot, selection.search)
        sizes = self.get_sizes(search.split)
        best, *members = (
            replace(i, params=sizes.get_refit_params(cast(RungResult, i), search.time_fraction))
            for i in [selection.best, *selection.members]
        )
        return replace(selection, best=best, members=members)


class _SampleProfile(ModelProfile):
    """Describes a trial on the first rung."""

    def __init__(self, full_size: ModelProfile, sizes: TrialSizes, label: str) -> None:
        self.has_cost_model, self.forced_params = full_size.has_cost_model, full_size.forced_params
        self.row_count, self._sizes, self._label = sizes.row_counts[0], sizes, label

    def estimate_cost_ms(self, params: dict[str, Any]) -> float:
        try:
            scaled = self._sizes.scale_params(self._label, params, self.row_count, None)
            return 1000 * self._sizes.estimate_trial_seconds(self._label, scaled, self.row_count)
        except (TypeError, ValueError):
            return INVALID_PARAMS_COST_MS
