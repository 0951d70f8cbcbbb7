"""A quick slice of simulations/decisions.py."""

import pytest

from simulations import decisions


@pytest.mark.parametrize("design", [name for name in decisions.DESIGNS if "2,000" not in name])
def test_rates_keep_their_limits(design):
    assert [rate for rate in decisions.run(design, 120) if rate.is_clearly_wrong()] == []
