import json

import pandas as pd
import pytest

from raysearch.cli.inspect import print_inspection
from raysearch.data.options import ReadOptions
from tests.data.tables import make_projects, with_cell


def test_inspection_prints_statistics_as_json(capsys):
    frame = with_cell(with_cell(make_projects(), 2, "share", 900), 3, "share", None)
    frame["volume"] = frame["floor area"] * 3 + frame.index**3
    print_inspection(pd.concat([frame, frame[:1]]), "cost", ReadOptions(), ["start"], as_json=True)
    result = json.loads(capsys.readouterr().out)
    share = next(column for column in result["columns"] if column["name"] == "share")
    assert (share["gaps"], share["outliers"]["rows"]) == (1, [3])
    assert result["duplicates"] == {"count": 1, "rows": [15]}
    assert [(x["feature"], x["other"]) for x in result["correlations"]["pairs"]] == [
        ("floor area", "volume")
    ]
    assert result["adequacy"]["df"] == 3
    assert {x["feature"] for x in result["rankings"]} == {"finish", "floor area", "share", "volume"}


@pytest.mark.parametrize("target", ["cost", None])
def test_inspection_escapes_markup_and_control_characters(capsys, target):
    frame = make_projects().rename(columns={"share": "[/b]:smile:", "finish": "装修\x1b[2J"})
    print_inspection(frame, target, ReadOptions())
    output = capsys.readouterr().out
    assert "[/b]:smile:" in output
    assert "装修" in output
    assert "\x1b[2J" not in output
    assert ("Grey grade" in output) == (target is not None)
