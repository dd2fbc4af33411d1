"""Entry names such as `xgboost-issa`, which pair a model with its own searcher."""

from typing import Any

from raysearch.algorithms.search import ALGORITHMS
from raysearch.models import MODELS


def expand_entry_names(models: object) -> object:
    """Replace the entry names in the raw setting `models` by one mapping per model."""
    items = [models] if isinstance(models, str) else models
    if not isinstance(items, list | tuple):
        return models
    expanded: list[Any] = []
    searchers_by_model: dict[str, list[str]] = {}
    for item in items:
        name = item.strip().lower() if isinstance(item, str) else ""
        model, _, searcher = name.rpartition("-")
        if searcher not in ALGORITHMS:  # the papers' order, as in PSO-SVR
            searcher, _, model = name.partition("-")
        if model not in MODELS or searcher not in ALGORITHMS:
            expanded.append(item)
        elif model in searchers_by_model:
            searchers_by_model[model].append(searcher)
        else:
            searchers_by_model[model] = [searcher]
            expanded.append({"name": model, "searchers": searchers_by_model[model]})
    return expanded
