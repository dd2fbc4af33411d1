"""Which variant of the swarm algorithms a comparison ran, and how much their rules chose."""

from collections import defaultdict

from raysearch.algorithms.minimise import SWARMS
from raysearch.engine.snapshots import Entry, SearchSnapshot
from raysearch.storage.summary import Variant

DESCRIPTIONS = {
    Variant.PUBLISHED: "Compared the published algorithms",
    Variant.SURROGATE_ASSISTED: (
        "Compared the surrogate-assisted algorithms, not the published ones"
    ),
    Variant.UNGUIDED: (
        "Compared the unguided steady-state algorithms, not the published or surrogate-assisted "
        "ones, since a candidate costs less than the surrogate"
    ),
}


def list_variants(entry: Entry, searches: list[SearchSnapshot]) -> dict[str, list[str]]:
    """Return the variants that searched each model, which depend on a split's row count."""
    if entry.searcher.name not in SWARMS:
        return {}
    variants = defaultdict(set)
    for model in (model for search in searches for model in search.models):
        variants[model.label].add(model.variant.value)
    return {label: sorted(names) for label, names in variants.items()}


def describe_variants(searches: dict[Entry, list[SearchSnapshot]]) -> list[str]:
    """Return a sentence for each variant, and one if the budget was too small."""
    labels: dict[str, set[str]] = defaultdict(set)
    for entry, group in searches.items():
        for label, variants in list_variants(entry, group).items():
            for variant in variants:
                labels[variant].add(label + " (on some splits)" * (len(variants) > 1))
    notes = [
        f"{description}: {', '.join(sorted(labels[variant]))}."
        for variant, description in DESCRIPTIONS.items()
        if variant in labels
    ]
    return notes + _describe_move_shortfall(searches)


def _describe_move_shortfall(searches: dict[Entry, list[SearchSnapshot]]) -> list[str]:
    """Name the swarms whose update rule chose under half of their candidates."""
    if len({entry.searcher.label for entry in searches} - {None}) < 2:
        return []
    shortfalls = []
    for entry, group in searches.items():
        counts = [
            (sum(model.move_count for model in search.models), search.evaluation_count)
            for search in group
            if not search.is_exhausted
        ]
        low_counts = [(moves, total) for moves, total in counts if 2 * moves < total]
        if low_counts and entry.searcher.name in SWARMS:
            move_count, total = min(low_counts)
            shortfalls.append(f"{entry.name} ({move_count:,} of {total:,})")
    if not shortfalls:
        return []
    return [
        "The budget is too small to compare searchers. Starts and initial points left the update "
        f"rule fewer than half of the candidates: {', '.join(sorted(shortfalls))}."
    ]
