from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_mleval as ml
from polars_mleval.splitting.leaks import _may_cross

SMALL = st.none() | st.integers(0, 3)


def crossing(rows, key):
    splits = defaultdict(set)
    for row in rows:
        splits[key(row)].add(row["split"])
    return sum(len(splits[key(row)]) > 1 for row in rows)


def by_loops(rows):
    rows = [row for row in rows if row["split"] is not None]
    timed = [row for row in rows if row["day"] is not None]
    return [
        crossing(rows, lambda row: (row["who"], row["day"])),
        crossing([row for row in rows if row["who"] is not None], lambda row: row["who"]),
        sum(
            any(later["split"] > row["split"] and later["day"] <= row["day"] for later in timed)
            for row in timed
        ),
    ]


@given(st.lists(st.tuples(SMALL, SMALL, SMALL, st.none() | st.just(1)), max_size=30))
def test_counts_are_those_of_plain_loops(rows):
    frame = pl.DataFrame(rows, dict.fromkeys(["who", "day", "split", "g"], pl.Int64), orient="row")
    found = frame.lazy().mleval.leaks(group="who", time="day", by="g").collect()
    assert found["n_rows"].to_list() == [
        count
        for part in frame.sort("g").partition_by("g")
        for count in by_loops(part.rows(named=True))
    ]


def test_duplicates_among_many_rows():
    generator = np.random.default_rng(0)
    x, split = generator.integers(0, 2_000_000, 400_000), generator.integers(0, 5, 400_000)
    frame = pl.DataFrame({"x": x, "split": split})
    expected = frame.filter(pl.col("split").n_unique().over("x") > 1).height
    assert frame.mleval.leaks()["n_rows"].item() == expected > 10_000


@pytest.mark.parametrize("nest", [lambda x: x, pl.concat_list, pl.struct])
def test_equal_floats_with_other_bits_are_duplicates(nest):
    frame = pl.DataFrame({"x": [0.0, -0.0, np.nan, -np.nan, 1.0], "split": [0, 1, 0, 1, 0]})
    assert frame.with_columns(nest(pl.col("x"))).mleval.leaks()["n_rows"].item() == 4


def test_equal_hashes_alone_are_no_leak(monkeypatch):
    frame = pl.DataFrame({"x": [1, 2, 3, 3], "split": [0, 1, 0, 1]})
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda _: pl.Series([7] * 4, dtype=pl.UInt64))
    assert _may_cross(frame.hash_rows(), frame["split"].to_numpy()).all()
    assert frame.mleval.leaks().rows() == [("duplicate rows", 2, "row 2 in 0 is also in 1")]


def test_splits_of_no_known_order():
    frame = pl.DataFrame({"day": [1, 2], "split": ["old", "new"]})
    with pytest.raises(ml.MlevalError, match=r"no known order in time.*pl\.Enum"):
        frame.mleval.leaks(time="day")
    ordered = frame.cast({"split": pl.Enum(["old", "new"])})
    assert ordered.mleval.leaks(time="day")["n_rows"].to_list() == [0, 0]
