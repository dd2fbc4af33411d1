"""Declarations of the tables and figures that a model adds to the report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnostic:
    """Columns read from a model's state after a fit on all rows, exported as `NAME-ENTRY`."""

    name: str
    get_columns: Callable[[dict[str, np.ndarray]], Mapping[str, np.ndarray]]
    title: str
    caption: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class DiagnosticTable(Diagnostic):
    """Rendered as one table per entry. `{entry}` in `title` is replaced by the entry's name."""

    headings: Mapping[str, str] = field(default_factory=dict)  # default: the capitalised column


@dataclass(frozen=True, eq=False, kw_only=True)
class DiagnosticCurve(Diagnostic):
    """Rendered as one step plot of `y_column` for all entries, which `{entries}` lists."""

    figure_name: str
    y_column: str
    x_label: str
    y_label: str


class TreeLayout(NamedTuple):
    """How to draw the first tree of a state that `pack_trees` built."""

    count_param: str  # the parameter that sets the number of trees
    split_operator: str  # how a value in the left child compares with the threshold
    is_additive: bool  # True if leaves are increments that are summed, False if they are averaged
