import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysearch.errors import InputError
from raysearch.evaluation.control import compute_control_columns, resolve_tolerance_percent


def compute_statuses(actual, estimate=1000.0, percent=10, **options):
    actual = np.array(actual, float)
    return list(
        compute_control_columns(np.full(len(actual), estimate), actual, percent, **options)[
            "status"
        ]
    )


def test_control_columns_match_the_reservoir_paper():
    columns = compute_control_columns(
        np.array([4387.43]), np.array([4427.46]), resolve_tolerance_percent(None, 3.36)
    )
    assert columns["band_lower"][0] == pytest.approx(4211.9328, abs=1e-5)
    assert columns["band_upper"][0] == pytest.approx(4562.9272, abs=1e-5)
    assert round(columns["error_percent"][0], 2) == -0.90
    assert columns["status"][0] == "controlled"


@pytest.mark.parametrize(("mape", "percent"), [(3.36, 4), (4.0, 4), (4.001, 5), (0.0, 1)])
def test_tolerance_defaults_to_the_mape_rounded_up(mape, percent):
    assert resolve_tolerance_percent(None, mape) == percent
    assert resolve_tolerance_percent(2.5, mape) == 2.5


@pytest.mark.parametrize("band", [0, -4, 101, float("nan"), "4", True])
def test_tolerance_rejects_an_invalid_band(band):
    with pytest.raises(InputError, match="band is a percentage"):
        resolve_tolerance_percent(band, 5.0)


def test_tolerance_requires_a_band_without_a_mape():
    with pytest.raises(InputError, match="--band"):
        resolve_tolerance_percent(None, None)


def test_status_at_a_boundary_is_the_less_severe():
    expected = {
        799.99: "investigate",
        800: "saving",
        899.99: "saving",
        900: "controlled",
        1100: "controlled",
        1100.01: "overrun",
    }
    assert compute_statuses(list(expected)) == list(expected.values())
    assert compute_statuses([4211.9328, 4562.9272], 4387.43, 4) == ["controlled"] * 2


def test_status_at_risk_requires_an_unfinished_rising_cost():
    rising = {"unfinished": True, "previous": 900.0}
    assert compute_statuses([1044, 1045, 1100, 1101], **rising) == [
        "controlled",
        "at risk",
        "at risk",
        "overrun",
    ]
    assert compute_statuses([1080], unfinished=False, previous=900.0) == ["controlled"]
    assert compute_statuses([1080], unfinished=True, previous=1080.0) == ["controlled"]
    assert compute_statuses([1080], unfinished=True) == ["at risk"]


def test_meaning_reports_no_saving_while_unfinished():
    columns = compute_control_columns(
        np.full(2, 1000.0), np.full(2, 850.0), 10, np.array([False, True])
    )
    assert list(columns["status"]) == ["saving", "in progress"]
    assert ["unfinished" in meaning for meaning in columns["meaning"]] == [False, True]


def test_control_columns_handle_missing_and_zero_costs():
    columns = compute_control_columns(np.full(2, 1000.0), np.array([np.nan, 0]), 10)
    assert list(columns["status"]) == ["", "investigate"]
    assert np.isnan(columns["error_percent"]).all()


@given(st.floats(-1e9, 1e9), st.floats(0.1, 100), st.lists(st.integers(-(2**31), 2**31)))
def test_status_is_monotonic_in_the_cost(estimate, percent, costs):
    order = ["investigate", "saving", "controlled", "overrun"]
    severities = [
        order.index(status) for status in compute_statuses(sorted(costs), estimate, percent)
    ]
    assert severities == sorted(severities)
    assert compute_statuses([estimate], estimate, percent) == ["controlled"]
