"""A comparison exercises each searcher's update rule, and records the variant that it ran."""

from pathlib import Path

import pytest

import raysearch
from raysearch.cli.summary import print_summary


def run_comparison(output_directory, **options):
    options = {"model": "lssvm", "searcher": ["issa", "pso"], "evaluations": 20} | options
    options |= {"drop": "t2", "repeats": 2, "test": 0.2, "engine": "local", "workers": 1}
    return raysearch.compare("example:nuclear", "cost", out=output_directory, **options)


def test_compare_runs_distinct_candidates_and_records_variants(tmp_path, capsys):
    run = run_comparison(tmp_path, model=["lssvm", "svr"])
    candidates = run.trials.groupby("search")["params"].agg(set)
    issa_searches = candidates.filter(like="-issa/").index
    assert len(issa_searches) >= 4
    for name in issa_searches:
        assert len(candidates[name] - candidates[name.replace("-issa/", "-pso/")]) >= 10
    comparison = run.summary["comparison"]
    variants = {entry["entry"]: entry["variants"] for entry in comparison["entries"]}
    assert variants["lssvm-pso"] == {"lssvm": ["unguided"]}
    assert variants["svr-issa"] == {"svr": ["surrogate-assisted"]}
    assert variants["svr-random"] == {}
    guided_note, unguided_note = comparison["notes"]
    assert guided_note.startswith("Compared the surrogate-assisted")
    assert guided_note.endswith(": svr.")
    assert unguided_note.startswith("Compared the unguided")
    assert unguided_note.endswith(": lssvm.")
    print_summary(run, as_json=False, report=None)
    for output in (capsys.readouterr().out, Path(run.report()).read_text(encoding="utf-8")):
        assert guided_note in " ".join(output.split())


@pytest.mark.parametrize(("evaluations", "is_too_small"), [(20, True), (40, False)])
def test_compare_counts_the_published_initial_population(tmp_path, evaluations, is_too_small):
    run = run_comparison(tmp_path, published=True, evaluations=evaluations)
    variant_note, *budget_notes = run.summary["comparison"]["notes"]
    assert variant_note == "Compared the published algorithms: lssvm."
    assert ["lssvm-pso (0 of 20)" in note for note in budget_notes] == [True] * is_too_small
