import pytest

from polars_mleval.render import numbers


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (numbers.p_value, 3e-9, "3e-09"),
        (numbers.p_value, 0.0329529, "0.03295"),
        (numbers.p_value, 0.0, "< 2.2e-16"),
        (numbers.p_value, None, numbers.DASH),
        (numbers.number, None, numbers.DASH),
        (numbers.number, 1234567.8, "1,234,568"),
        (numbers.number, 0.000123456, "0.0001235"),
        (numbers.number, 9.99996, "10.00"),
        (numbers.number, 1.5e-9, "1.500e-09"),
        (numbers.fixed, -1e-9, "0.0000"),
        (numbers.percent, 0.99996, "99.996%"),
        (numbers.percent, 0.769, "76.9%"),
        (numbers.stars, 0.04, "*"),
        (numbers.series, list("abcdef"), "a, b, c and 3 more"),
    ],
)
def test_format(function, value, text):
    assert function(value) == text
