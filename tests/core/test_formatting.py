import pytest

from gradviz.core.formatting import format_names, format_number, format_shape


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (0.4123, "0.412"),
        (999.7, "1e3"),
        (1e21, "1e21"),
        (-2.5e-25, "-2.5e-25"),
        (float("nan"), "NaN"),
    ],
)
def test_numbers_are_short(value, text):
    assert format_number(value) == text


def test_shapes_and_names():
    assert [format_shape(shape) for shape in [(), (None, 3), None]] == ["scalar", "?×3", "?"]
    assert [format_names("abcdef"[:count]) for count in (1, 2, 6)] == ["a", "a and b", "a, b, c and 3 more"]
