"""A comparison's conclusions, as sentences."""

from collections import defaultdict

from raysearch.engine.snapshots import Entry, SearchSnapshot
from raysearch.storage.summary import ComparedEntryRecord, PairedTestRecord


def format_conclusion(rows: list[ComparedEntryRecord], tests: list[PairedTestRecord]) -> str:
    best = rows[0]["entry"]
    prefix = f"{best} has the lowest mean held-out error"
    if not tests:
        return (
            f"{prefix}, but a single split of the rows cannot test whether that is luck. "
            "Use outer folds, or repeats of a random split."
        )
    worse = [test["other"] for test in tests if test["entry"] == best and test["differs"]]
    tied = [test["other"] for test in tests if test["entry"] == best and not test["differs"]]
    if not tied:
        return f"{prefix}, and is better than {join_names(worse)} by more than noise."
    if not worse:
        others = join_names(tied) if len(tied) == 1 else "each of the others"
        return f"{prefix}, but its lead over {others} is within noise: this table shows no winner."
    return (
        f"{prefix}, and is better than {join_names(worse)} by more than noise. "
        f"Its lead over {join_names(tied)} is within noise."
    )


def compare_with_random(
    rows: list[ComparedEntryRecord], tests: list[PairedTestRecord]
) -> list[str]:
    """Describe each searcher relative to random search of the same model and preparation."""
    rows_by_name = {row["entry"]: row for row in rows}
    names_by_relation = defaultdict(list)
    for test in tests:
        better, worse = rows_by_name[test["entry"]], rows_by_name[test["other"]]
        is_same_model = (better["preparation"], better["model"]) == (
            worse["preparation"],
            worse["model"],
        )
        if is_same_model and better["is_random"] != worse["is_random"]:
            relation = "Worse than" if better["is_random"] else "Better than"
            name = (worse if better["is_random"] else better)["entry"]
            names_by_relation[relation if test["differs"] else "Within noise of"].append(name)
    return [
        f"{key} random search: {join_names(names)}." for key, names in names_by_relation.items()
    ]


def describe_budget_differences(
    searches: dict[Entry, list[SearchSnapshot]], timed_out: bool, stop_at: float | None
) -> list[str]:
    """Name the entries that had fewer evaluations than the others, with the cause."""
    max_count = max(search.evaluation_count for group in searches.values() for search in group)
    names_by_cause = defaultdict(list)
    for entry, group in searches.items():
        shortest = min(group, key=lambda search: search.evaluation_count)
        if shortest.evaluation_count == max_count:
            continue
        if entry.searcher.label is None:
            cause = "there was nothing to search"
        elif shortest.evaluation_count == entry.evaluations:
            cause = "the model has a budget of its own"
        elif shortest.is_exhausted:
            cause = "the grid or the space ran out"
        else:
            cause = "--time ran out" if timed_out else "stop_at was reached"
            if timed_out and stop_at is not None:
                cause += " or stop_at was reached"
        names_by_cause[cause].append(f"{entry.name} ({shortest.evaluation_count:,})")
    return [
        f"Fewer than {max_count:,} evaluations, since {cause}: {join_names(names)}."
        for cause, names in names_by_cause.items()
    ]


def join_names(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
