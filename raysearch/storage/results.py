"""Writing a run's result files, and checking that they are complete."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from raysearch.config.experiment import Experiment
from raysearch.storage.directory import HELD_OUT, SUMMARY, TRIALS, CorruptRunError, RunDirectory
from raysearch.storage.saved_model import SavedModel, read_model_files
from raysearch.storage.stored_trials import read_final_summary
from raysearch.storage.summary import Summary


@dataclass
class StoredResults:
    summary: Summary
    trials: pa.Table
    held_out: pd.DataFrame | None = None
    model: SavedModel | None = None


def write_results(directory: RunDirectory, results: StoredResults) -> None:
    """Write all but the summary. The run is unfinished until the caller has written that."""
    (directory / SUMMARY).remove()  # so that an extension's files never disagree with it
    directory.write_parquet(TRIALS, results.trials)
    if results.held_out is not None:
        table = pa.Table.from_pandas(results.held_out, preserve_index=False)
        directory.write_parquet(HELD_OUT, table)
    if results.model is not None:
        results.model.save(directory)


def has_complete_results(directory: RunDirectory, experiment: Experiment) -> bool:
    """Return whether every result file is readable, and is for the budget in `experiment`."""
    if not (directory / SUMMARY).exists():
        return False
    try:  # whatever the budget, so that an extension never overwrites a file of a newer format
        summary = directory.read_summary()
        for name in [TRIALS, HELD_OUT] if summary["held_out"] else [TRIALS]:
            directory.read_frame(name)
        if experiment.objective is None:
            read_model_files(directory)
    except CorruptRunError:
        return False
    is_final = read_final_summary(directory, experiment) is not None
    return is_final and directory.read_experiment() == experiment
