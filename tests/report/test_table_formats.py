"""The rounding and the layout of exported tables."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.report.table_formats import render_latex, render_markdown


def render_column(values):
    lines = render_markdown(pd.DataFrame({"x": values}), None).decode().splitlines()
    return [line.strip("| ") for line in lines[2:]]


def test_column_has_one_number_of_decimals():
    assert render_column([27.7815, 34.6, -125.0]) == ["27.78", "34.60", "-125.00"]
    assert render_column([2.5, 4.0]) == ["2.5", "4.0"]
    assert render_column([1e-7, 0.5]) == ["1e-07", "0.5"]


@given(st.lists(st.floats(-1e20, 1e20), min_size=1, max_size=4))
def test_cells_keep_four_significant_digits(values):
    rendered = [float(text.replace(",", "")) for text in render_column(values)]
    assert rendered == pytest.approx(values, rel=6e-4, abs=1e-300)


def test_latex_wraps_headers_only_in_a_wide_table():
    table = pd.DataFrame({f"MAPE (%), lower quartile {index}": [27.5] for index in range(5)})
    assert render_latex(table, None).decode().count(r"\parbox") == 5
    assert r"\parbox" not in render_latex(table.iloc[:, :2], None).decode()
