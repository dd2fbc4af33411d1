"""Infers a space from trials' configs, since Tune gives a scheduler no `param_space`."""

import math
from collections.abc import Collection, Mapping
from numbers import Real as RealNumber
from typing import Any

import numpy as np
from ray.tune.utils import flatten_dict

from raysearch.algorithms.space import Choice, Dimension, Real, Space

MAX_DIMENSION_COUNT, MAX_LABEL_LENGTH = 64, 200
FlatConfig = dict[str, float | str]


def flatten_config(config: Mapping[str, Any]) -> FlatConfig:
    """Return each leaf of `config` by its path, as a finite number or a label."""
    leaves = flatten_dict(dict(config), flatten_list=True)
    return {str(path): _to_number_or_label(value) for path, value in leaves.items()}


def _to_number_or_label(value: Any) -> float | str:
    if isinstance(value, RealNumber) and math.isfinite(value):
        return float(value)
    return repr(value)[:MAX_LABEL_LENGTH]


class ConfigEncoder:
    """Maps numbers to their ranks among `configs`, which suits linear and logarithmic ranges."""

    def __init__(self, configs: Collection[FlatConfig]) -> None:
        dimensions: dict[str, Dimension] = {}
        self._numbers: dict[str, list[float]] = {}
        for path in sorted({path for config in configs for path in config}):
            values = {config[path] for config in configs if path in config}
            if len(values) == 1 or len(dimensions) == MAX_DIMENSION_COUNT:
                continue
            numbers = sorted(value for value in values if isinstance(value, float))
            if len(numbers) == len(values):
                dimensions[path], self._numbers[path] = Real(0.0, 1.0), numbers
            else:
                dimensions[path] = Choice(tuple(sorted(map(str, values))))
        self.space = Space(dimensions)

    def encode_config(self, config: FlatConfig) -> np.ndarray:
        """Return the point in `space`, where an absent or unknown value is at 0.5."""
        params: FlatConfig = {}
        for path, value in config.items():
            if (numbers := self._numbers.get(path)) is None:
                params[path] = str(value)
            elif isinstance(value, float):
                params[path] = float(np.interp(value, numbers, np.linspace(0, 1, len(numbers))))
        return self.space.encode(params)
