import pytest

from raysearch.data.identifiers import is_text_identifier


@pytest.mark.parametrize(
    ("label_count", "row_count", "expected"),
    [(10_000, 16_000, False), (1300, 2000, False), (70, 100, True), (20_000, 30_000, True)],
)
def test_text_identifier_excludes_a_learnable_long_tail(label_count, row_count, expected):
    assert is_text_identifier(label_count, row_count) is expected
