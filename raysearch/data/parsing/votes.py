"""Vote thresholds for inferring a column's format from its cells."""

from collections.abc import Mapping

import numpy as np

from raysearch.data.parsing.cells import FactorizedColumn, is_missing_text

SAMPLE_SIZE = 500
MIN_PARSABLE_FRACTION = 0.7
MIN_VOTES = 3
MIN_VOTE_FRACTION = 0.02
SMALL_COLUMN_VOTE_FRACTION = 0.25


def find_supported(votes: Mapping[str, int], abstentions: int = 0) -> list[str]:
    """Return the keys of `votes` with too many cells to be typos, most frequent first."""
    total = sum(votes.values()) + abstentions
    threshold = min(max(MIN_VOTES, MIN_VOTE_FRACTION * total), SMALL_COLUMN_VOTE_FRACTION * total)
    supported = [key for key, count in votes.items() if count and count >= threshold]
    return sorted(supported, key=lambda key: -votes[key])


def find_winner(votes: Mapping[str, int], abstentions: int = 0) -> str | None:
    """Return the only supported key of `votes`, or None."""
    supported = find_supported(votes, abstentions)
    return supported[0] if len(supported) == 1 else None


def is_majority_parsable(is_parsable: np.ndarray, cells: FactorizedColumn) -> bool:
    """Return whether `is_parsable` covers most rows of `cells`, or most distinct texts."""
    is_unparsable, counts = ~is_parsable & ~is_missing_text(cells.texts), cells.count_occurrences()
    fraction = counts[is_parsable].sum() / max(counts[is_parsable | is_unparsable].sum(), 1)
    return fraction >= MIN_PARSABLE_FRACTION or is_parsable.sum() > max(
        1.5 * is_unparsable.sum(), 3
    )
