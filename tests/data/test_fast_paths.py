"""The fast paths for wide tables give the results of the general ones, on synthetic columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from raysearch.data.encoding import Encoder
from raysearch.data.parsing.numbers import read_numbers

QUICK = settings(max_examples=25, deadline=None, derandomize=True)
UNFORMATTED_TEXTS = st.from_regex(r"(-?[0-9]{1,4}(\.[0-9]{2,4})?)?", fullmatch=True)
CELLS = st.sampled_from([np.nan, -1.0, 0.0, 0.1, 1.0, 2.5, 1e6])


@QUICK
@given(st.lists(UNFORMATTED_TEXTS, min_size=1))
@example(["1.234", "-12.000", "0.000", "0.123", "01.234", "1234.567", "007", "-0", ""])
def test_unformatted_numbers_parse_as_they_do_beside_formatted_ones(texts):
    parsed, expected = read_numbers(pa.array(texts)), read_numbers(pa.array([*texts, "$5"]))
    for name in ("point", "comma", "units"):
        np.testing.assert_array_equal(getattr(parsed, name), getattr(expected, name)[:-1])


@QUICK
@given(
    arrays(float, (5, 7), elements=CELLS), st.booleans(), st.sampled_from(["one-hot", "ordinal"])
)
def test_columns_encode_together_as_they_do_alone(values, log_inputs, category_encoding):
    frame = pd.DataFrame(values).add_prefix("x")
    frame.insert(3, "soil", pd.Categorical(["b", None, "b", "a", "a"], ["a", "b", "unused"]))
    options = {"log_inputs": log_inputs, "category_encoding": category_encoding}
    encoder = Encoder.fit(frame, standardize=True, **options)
    parts = [frame[[name]].astype({name: object} if name == "soil" else float) for name in frame]
    singles = [Encoder.fit(part, standardize=True, **options) for part in parts]
    assert encoder.columns == [single.columns[0] for single in singles]
    expected = np.hstack([single.transform(frame) for single in singles])
    np.testing.assert_array_equal(encoder.transform(frame), expected)
