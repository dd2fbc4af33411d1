"""Reading a Trainable's table, and selecting how its configurations are scored."""

from collections.abc import Mapping
from typing import Any

from raysearch.config.resolve import resolve_defaults
from raysearch.data.readers import Source
from raysearch.engine.objectives.splitter import RowSplitter
from raysearch.engine.request import build_request
from raysearch.errors import InputError, make_unknown_name_error
from raysearch.integrations.tune.long_table_problem import LongTableProblem
from raysearch.integrations.tune.table_problem import SPLIT, TableKeywords, TableProblem


def load_problem(
    model_name: str, data: Source | None, target: str | None, options: Mapping[str, Any]
) -> TableProblem:
    if data is None or target is None:
        raise InputError(
            "data and target are required: pass them to the Tuner as "
            "tune.with_parameters(TRAINABLE, data=..., target=...)."
        )
    for name in options.keys() - TableKeywords.__optional_keys__:
        raise make_unknown_name_error("option", name, sorted(TableKeywords.__optional_keys__))
    request = build_request({}, {**options, "data": data, "target": target, "model": model_name})
    table = request.table
    assert table is not None
    # Plain cross-validation would use a sample, on which too small a model scores best.
    search_rows = RowSplitter(request.experiment, table).get_search_indices(SPLIT)
    is_sampled = len(search_rows) < len(table.frame)
    experiment = resolve_defaults(request.experiment, table, allows_promotion=is_sampled)
    problem_class = TableProblem if experiment.sample_rows is None else LongTableProblem
    return problem_class(model_name, experiment, table)
