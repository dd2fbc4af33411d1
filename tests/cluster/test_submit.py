import runpy

import pytest

from tests.cluster.hosts import PROJECT

build_arguments = runpy.run_path(str(PROJECT / "experiments/submit.py"))["build_arguments"]


@pytest.mark.parametrize(
    ("received", "expected"),
    [
        ("fit a.csv --target cost", "fit|a.csv|--target|cost|--address|auto"),
        (
            "fit my table.csv --target total cost --json --drop site - name",
            "fit|my table.csv|--target|total cost|--json|--drop|site - name|--address|auto",
        ),
        ("fit --target cost --json a.csv", "fit|--target|cost|--json|a.csv|--address|auto"),
        ("fit a.csv --target=total cost", "fit|a.csv|--target=total cost|--address|auto"),
        ("resume run --address=head:6379", "resume|run|--address=head:6379"),
        ("run x.yaml --engine local", "run|x.yaml|--engine|local"),
        ("predict run new rows.csv", "predict|run|new rows.csv"),
        ("--help", "--help"),
    ],
)
def test_build_arguments_rejoins_words_and_adds_address(received, expected):
    assert build_arguments(received.split()) == expected.split("|")
