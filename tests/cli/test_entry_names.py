"""Entry names, which pair a model with its own searcher."""

import json

from raysearch.config.entry_names import expand_entry_names


def test_expand_entry_names_groups_searchers_by_model():
    assert expand_entry_names(["svr-pso", "lssvm-ard", "LSSVM-ARD-ga", "ISSA-SVR", "svr-x"]) == [
        {"name": "svr", "searchers": ["pso", "issa"]},
        "lssvm-ard",
        {"name": "lssvm-ard", "searchers": ["ga"]},
        "svr-x",
    ]


def test_compare_runs_only_the_named_pairs_and_random_search(cli):
    models = ["--model", "lssvm-issa", "--model", "loglinear-pso"]
    budget = ["--evaluations", 1, "--repeats", 1, "--test", 8, "--json"]
    summary = json.loads(
        cli("compare", "example:nuclear", "--target", "cost", *models, *budget).out
    )
    entries = {row["entry"] for row in summary["leaderboard"]}
    assert entries == {"lssvm-issa", "lssvm-random", "loglinear-pso", "loglinear-random"}
