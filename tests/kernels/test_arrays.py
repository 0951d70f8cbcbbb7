"""The kernels against NumPy's plain ways of doing the same."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from polars_mleval.kernels.segments import Segments, dot
from polars_mleval.kernels.sorting import sorted_runs
from tests.support import close

# Neighbouring floats differ only in the bits that a key gives up for the position.
CLOSE = st.builds(
    lambda value, steps: value + steps * np.spacing(value),
    st.sampled_from([-2.5, 0.0, 0.3]),
    st.integers(-40, 40),
)
SCORES = st.one_of(CLOSE, CLOSE, st.sampled_from([-0.0, np.inf, -np.inf]), st.floats(-1e9, 1e9))


def laid_out(lists):
    values = np.array([value for own in lists for value in own], float)
    return values, Segments.of_sizes([len(own) for own in lists])


@given(st.lists(st.lists(SCORES, max_size=30), min_size=1, max_size=4))
def test_runs_are_those_of_a_stable_sort(lists):
    scores, groups = laid_out(lists)
    order, ends = sorted_runs(scores, groups)
    assert order.tolist() == np.lexsort((-scores, groups.ids)).tolist()
    keys = list(zip(groups.ids, scores[order], strict=True))
    assert ends.tolist() == [key != later for key, later in zip(keys, [*keys[1:], None])]  # noqa: B905


@given(st.lists(st.lists(st.floats(0, 1e300), max_size=8), min_size=1, max_size=20))
def test_a_running_sum_owes_nothing_to_other_groups(lists):
    values, groups = laid_out(lists)
    assert groups.cumsum(values).tolist() == [total for own in lists for total in np.cumsum(own)]


def test_long_products():
    generator = np.random.default_rng(0)
    values, marks = generator.random(300_001), generator.random(300_001) < 0.5
    assert dot(values, values) == close((values * values).sum(), 1e-13)
    assert dot(values, marks) == close(values[marks].sum(), 1e-13)
