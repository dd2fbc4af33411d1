"""Detection of subtotal rows."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysearch.data.options import DEFAULT_READ_OPTIONS
from raysearch.data.readers import read_table
from raysearch.data.readers.summary_rows import drop_summary_rows
from tests.data.workbooks import make_roads, read_training, to_rows, write_csv, write_workbook

ROADS = make_roads()
ADDITIVE = ["length", "cost"]
SUMMARIES = {
    "sparse": lambda group: group[ADDITIVE].sum().to_dict(),
    "cost only": lambda group: {"cost": group["cost"].sum()},
    "all sums": lambda group: group.sum(numeric_only=True).to_dict(),
    "sums and means": lambda group: (
        group.iloc[0].to_dict()
        | group.mean(numeric_only=True).round(2).to_dict()
        | group[ADDITIVE].sum().to_dict()
    ),
}


def add_subtotals(frame, sizes, position="below", style="sparse"):
    bounds = np.cumsum([0, *sizes])
    groups = [frame[start:end] for start, end in itertools.pairwise(bounds)]
    totals = [
        pd.DataFrame([SUMMARIES[style](group) | {"project": f"Region {index}"}])
        for index, group in enumerate(groups)
    ]
    parts = {
        "below": itertools.chain(*zip(groups, totals, strict=True)),
        "above": itertools.chain(*zip(totals, groups, strict=True)),
    }[position]
    return pd.concat([*parts, frame[bounds[-1] :]], ignore_index=True)[list(frame)]


def get_records(frame):
    table = read_table(frame, DEFAULT_READ_OPTIONS)
    drop_summary_rows(table)
    return frame.iloc[table.row_indices]


def assert_only_roads_remain(frame, roads=ROADS):
    assert get_records(frame)["project"].tolist() == roads["project"].tolist()


@pytest.mark.parametrize("style", SUMMARIES)
@pytest.mark.parametrize("position", ["above", "below"])
@pytest.mark.parametrize("sizes", [(8, 8, 8), (2, 1, 15, 6), (5, 7)])
def test_subtotals_are_dropped(sizes, position, style):
    assert_only_roads_remain(add_subtotals(ROADS, sizes, position, style))


@pytest.mark.parametrize("writer", [write_csv, write_workbook])
def test_subtotals_are_listed_in_notes(tmp_path, writer):
    table = read_training(writer(tmp_path / "t", to_rows(add_subtotals(ROADS, (8, 8, 8), "above"))))
    pd.testing.assert_frame_equal(table.frame, read_training(ROADS).frame)
    assert "Left out rows 2, 11, 20: totals of other rows." in table.notes


def test_subtotals_are_found_in_formatted_text(tmp_path):
    frame = add_subtotals(ROADS, (8, 8, 8))
    frame["cost"] = frame["cost"].map("{:,.0f} €".format).str.replace(",", ".")
    frame.round(2).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    assert read_training(tmp_path / "t.csv").frame["cost"].tolist() == ROADS["cost"].tolist()


@pytest.mark.parametrize("position", ["above", "below"])
def test_subtotals_are_dropped_when_nested(position):
    halves = []
    for half in (ROADS[:12], ROADS[12:]):
        total = pd.DataFrame([SUMMARIES["sparse"](half) | {"project": "Country"}])
        parts = [add_subtotals(half, (5, 7), position), total]
        halves += parts if position == "below" else parts[::-1]
    grand_total = pd.DataFrame([SUMMARIES["sparse"](ROADS) | {"project": "World"}])
    assert_only_roads_remain(pd.concat([*halves, grand_total])[list(ROADS)])


@pytest.mark.parametrize("key", ["terrain", "lanes"])
def test_subtotals_of_nonadjacent_rows_are_dropped(key):
    totals = ROADS.groupby(key)[ADDITIVE].sum().reset_index(names="project")
    assert_only_roads_remain(pd.concat([ROADS, totals]))
    assert_only_roads_remain(pd.concat([totals, ROADS])[list(ROADS)])


def test_subtotals_may_be_means():
    frame = add_subtotals(ROADS, (8, 8, 8))
    frame.loc[[8, 17, 26], ADDITIVE] /= 8
    assert_only_roads_remain(frame.round({"length": 2, "cost": 0}))


def test_subtotals_may_be_stale_rounded_or_include_credits():
    roads = ROADS.assign(cost=ROADS["cost"].mask(ROADS.index % 5 == 1, -ROADS["cost"] / 4))
    frame = add_subtotals(roads, (6, 6, 6, 6))
    frame.loc[13, ADDITIVE] *= 1.2
    frame.loc[6, "cost"] = round(frame.loc[6, "cost"], -3)
    assert_only_roads_remain(frame)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(2, 30), min_size=3, max_size=6),
    st.sampled_from(["above", "below"]),
    st.sampled_from(list(SUMMARIES)),
    st.integers(0, 1000),
)
def test_subtotals_are_dropped_for_any_grouping(sizes, position, style, seed):
    roads = make_roads(sum(sizes), seed)
    assert_only_roads_remain(add_subtotals(roads, sizes, position, style), roads)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(10, 500), st.sampled_from([-2, -5]), st.booleans(), st.integers(0, 1000))
def test_subtotals_are_not_found_among_records(row_count, decimals, is_sorted, seed):
    roads = make_roads(row_count, seed).round({"cost": decimals})
    missing = np.random.default_rng(seed).random(roads.shape) < [0, 0, 0.1, 0.1, 0.1, 0.1, 0]
    roads = roads.mask(missing).sort_values("cost" if is_sorted else "project")
    assert_only_roads_remain(roads, roads)


def test_subtotals_are_not_found_in_a_coincidence_or_a_grid():
    roads = ROADS.copy()
    roads.loc[10, "cost"] = roads["cost"][7:10].sum()
    assert_only_roads_remain(roads, roads)
    grid = pd.DataFrame(itertools.product(range(1, 30), [10, 25, 35]), columns=["a", "b"])
    grid["cost"] = grid["a"] * grid["b"] * 17.3
    assert len(get_records(grid)) == len(grid)
