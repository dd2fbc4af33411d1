"""Detection of the features that say when a row happened."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysearch.data.names import split_words
from raysearch.data.schema import Feature

TIME_NAME = re.compile(r"(?:.* )?(?:year|yr|fy|date|jahr|año|ano|année|anno)(?: .*)?|.*年[份度]?")
# These date an asset or a person. Another time column is more likely to date the price.
ORIGIN_NAME = re.compile(r".*(?:built|birth|born|remod|renovat|manufactur|founded).*")
NAMED_YEAR_RANGE, TWO_DIGIT_YEAR_RANGE, UNNAMED_YEAR_RANGE = (1800, 2200), (60, 100), (1950, 2060)
MIN_SPAN_YEARS = 1


def find_time_features(
    frame: pd.DataFrame, features: Sequence[Feature], order_by: str | None = None
) -> list[str]:
    """Return the names of the date and year features, the most likely date of the price first."""
    names = [
        feature.name
        for feature in features
        if feature.kind != "category"
        and feature.high - feature.low >= MIN_SPAN_YEARS
        and (feature.kind == "date" or _is_year(feature, frame))
        and frame[feature.name].notna().mean() >= 0.5
    ]
    return sorted(
        names, key=lambda name: (name != order_by, bool(ORIGIN_NAME.fullmatch(split_words(name))))
    )


def _is_year(feature: Feature, frame: pd.DataFrame) -> bool:
    def is_within(bounds: tuple[int, int]) -> bool:
        return bounds[0] <= feature.low and feature.high <= bounds[1]

    if feature.unit or not (is_within(NAMED_YEAR_RANGE) or is_within(TWO_DIGIT_YEAR_RANGE)):
        return False
    if TIME_NAME.fullmatch(split_words(feature.name)):
        return True
    if feature.declared_unit or not is_within(UNNAMED_YEAR_RANGE):
        return False
    return not np.any(frame[feature.name].to_numpy() % 1 > 0)
