"""The public API's static types."""

import subprocess
import sys
from pathlib import Path

import pytest

from raysearch.config.experiment import FUNCTION_SETTINGS, Execution, Experiment
from raysearch.config.options import (
    CompareKeywords,
    ExecutionKeywords,
    FitKeywords,
    ReadKeywords,
    RunKeywords,
)
from raysearch.data.options import ReadOptions

ROOT = Path(__file__).parents[1]
# The runner consumes these keywords itself, or maps them to the plural field.
NON_FIELD_KEYWORDS = {"model", "searcher", "out", "column", "trust", "callbacks"}
RUN_ONLY_KEYWORDS = {
    *("data", "target", "objective", "space", "mode", "conditions", "column", "trust"),
    *FUNCTION_SETTINGS,
}
VALID_CALLS = [
    'run = raysearch.fit("t.csv", "cost", evaluations=10, model=["svr"], folds="loo", sheet=2)',
    'raysearch.compare("t.csv", "cost", repeats=3, searcher="pso", workers=2)',
    'raysearch.run("e.yaml", data="t.csv", trust=["module:Model"])',
    'raysearch.resume("run", evaluations=20, engine="local")',
    'run.predict("t.csv", 0.8, explain=True, decimal=",")',
    'run.explain("t.csv", encoding="gbk")',
    'run.control("t.csv", "spent", band=10, header=3)',
]
INVALID_CALLS = {
    'raysearch.fit("t.csv", "cost", evalutions="many")': 'keyword argument "evalutions"',
    'raysearch.fit("t.csv", "cost", evaluations="many")': '"evaluations" to "fit" has incompatible',
    'raysearch.resume("run", seed=1)': 'keyword argument "seed"',
    'run.predict("t.csv", shet="A")': 'keyword argument "shet"',
    'run.explain("t.csv", decimal=";")': '"decimal" to "explain" of "RunPredictor" has',
    'run.control("t.csv", "spent", header="3")': '"header" to "control" of "RunPredictor" has',
}


def test_mypy_rejects_only_invalid_keywords(tmp_path):
    lines = ["import raysearch", *VALID_CALLS, *INVALID_CALLS]
    script = tmp_path / "api_calls.py"
    script.write_text("\n".join(lines))
    # In the repository root, mypy reuses the project's configuration and `.mypy_cache`.
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "--no-color-output", script],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    errors = {
        lines[int(line.split(":")[1]) - 1]: line
        for line in process.stdout.splitlines()
        if f"{script.name}:" in line and ": error:" in line
    }
    assert errors.keys() == INVALID_CALLS.keys(), process.stdout + process.stderr
    for call, expected in INVALID_CALLS.items():
        assert expected in errors[call]


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        (ReadKeywords, {*ReadOptions.model_fields}),
        (ExecutionKeywords, {*Execution.model_fields}),
        (RunKeywords, {*Experiment.model_fields, *Execution.model_fields, *NON_FIELD_KEYWORDS}),
        (FitKeywords, RunKeywords.__annotations__.keys() - RUN_ONLY_KEYWORDS),
        (CompareKeywords, FitKeywords.__annotations__.keys() - {"repeats", "compare"}),
    ],
    ids=["read", "execution", "run", "fit", "compare"],
)
def test_keyword_types_match_settings_fields(keywords, expected):
    assert keywords.__optional_keys__ == expected
    assert not keywords.__required_keys__
