import re
from datetime import UTC, date, datetime
from hashlib import sha256
from uuid import UUID

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import polars_mleval as ml
from polars_mleval.inputs.source import Source
from polars_mleval.splitting.splitter import Splitter


def mix(state, index):
    bits = (state + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def number(value):
    text = str(value).strip(" \t\r\n")
    if re.fullmatch("[+-]?[0-9]+", text) and -(2**63) <= int(text) < 2**64:
        return int(text)
    data = text.encode()
    words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data) or 1, 8)]
    return len(data) + sum(mix(word, index) for index, word in enumerate(words))


def draw(key, seed, k=0, repeat=0):
    """The format as docs/splitting.md states it, in Python's own integers."""
    fingerprint = 0
    for value in key:
        fingerprint = mix(fingerprint, number(value))
    return mix(mix(mix(seed, repeat), k), fingerprint) >> 32


def folds(*columns, k=1000, **options):
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    return frame.mleval.kfold(k, id=frame.columns, **options)["fold"].to_list()


TEXT = (
    st.text(max_size=40)
    | st.text("0123456789+-._eE x\t", max_size=5)
    | st.integers(-(2**65), 2**65).map(str)
)
INTEGERS = st.integers(-(2**63), 2**63 - 1)


@given(st.lists(st.tuples(TEXT, INTEGERS), min_size=1), st.integers(0, 2**64 - 1))
def test_parts_follow_the_stated_format(keys, seed):
    frame = pl.DataFrame(keys, ["a", "b"], orient="row")
    folded = frame.mleval.kfold(997, id=["a", "b"], seed=seed, repeats=2)["fold"]
    assert folded.to_list() == [
        draw(key, seed, 997, repeat) * 997 >> 32 for repeat in (0, 1) for key in keys
    ]
    held = frame.mleval.holdout(0.25, validation=0.5, id="a", seed=seed)["split"]
    quarters = ["test", "validation", "validation", "train"]
    assert held.to_list() == [quarters[draw(key[:1], seed) >> 30] for key in keys]


@pytest.mark.parametrize(
    ("call", "options", "pinned"),
    [
        ("kfold", {"id": "number"}, "6c757d2fe239"),
        ("kfold", {"id": "text", "k": 3, "seed": 7, "repeats": 2}, "0ce515ab3a8d"),
        ("kfold", {"id": ["text", "day", "moment"]}, "bafce1b00a07"),
        ("holdout", {"id": "number"}, "34bfbef640a3"),
        (
            "holdout",
            {"id": "text", "test": 0.3, "validation": 0.1, "seed": 2**64 - 1},
            "cd96f191f680",
        ),
    ],
)
def test_a_key_has_the_same_part_for_ever(call, options, pinned):
    """Users' stored splits depend on these digests: never update one."""
    place = pl.int_range(-500, 1500)
    frame = pl.select(
        number=place**5,
        text=pl.format("Kundé-{}", place**3),
        day=place.cast(pl.Date),
        moment=(place * 999).cast(pl.Datetime("ms")),
    )
    parts = getattr(ml, call)(frame, **options).select("^(fold|split)$").to_series().to_list()
    assert sha256(str(parts).encode()).hexdigest()[:12] == pinned


@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.Int32, pl.Int128, pl.UInt8, pl.UInt64, pl.UInt128, pl.Decimal(20, 0)]
)
def test_an_integers_type_does_not_matter(dtype):
    values = pl.Series(range(0 if dtype.is_unsigned_integer() else -128, 128))
    assert folds(values.cast(dtype)) == folds(values) == folds(values.cast(pl.String))


def test_the_type_of_text_does_not_matter():
    text = pl.Series(["b", "7", "a longer key than most", "", None])
    expected = folds(text)
    assert folds(text.cast(pl.Categorical)) == expected
    assert folds(text.cast(pl.Enum(text.drop_nulls().sort()))) == expected


def test_the_way_a_file_was_read_does_not_matter():
    assert folds(["007", " 8", "+9", "A1 "]) == folds([7, 8, 9]) + folds(["A1"])
    assert folds([date(2026, 1, 31)]) == folds(["2026-01-31"])
    wide = [2**64 - 1, 2**64, 2**65, -(2**63) - 1]
    assert folds(pl.Series(wide, dtype=pl.Int128)) == [
        draw([key], 0, 1000) * 1000 >> 32 for key in wide
    ]
    moment = pl.Series([datetime(2026, 1, 31, 12, tzinfo=UTC)])
    for dtype in (pl.Datetime("ms", "Asia/Tokyo"), pl.Datetime("ns", "UTC")):
        assert folds(moment.cast(dtype)) == folds(moment) == folds([1_769_860_800 * 10**9])


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_a_part_ignores_the_order_and_the_other_rows(engine):
    frame = pl.select(key=pl.format("c{}", pl.int_range(300_000) % 200_000))
    held = frame.mleval.holdout(id="key")
    assert held.n_unique() == 200_000
    later = frame.lazy().reverse().gather_every(3).mleval.holdout(id="key").collect(engine=engine)
    assert_frame_equal(later, held.reverse().gather_every(3))


def test_a_null_in_a_key_gives_a_null_part():
    found = folds([1, None, 3, 4], ["a", "b", None, "d"])
    assert found == [*folds([1], ["a"]), None, None, *folds([4], ["d"])]
    assert folds([None, None]) == [None, None]


N = 20_000
KEYS = {
    "consecutive": [np.arange(N)],
    "multiples of a power of 2": [np.arange(N) << 40],
    "padded text": [[f"customer_{index:012}" for index in range(N)]],
    "words that swap": [[f"{index // 141:x>8}{index % 141:x>8}" for index in range(N)]],
    "UUIDs": [[str(UUID(int=index << 100)) for index in range(N)]],
    "pairs": [np.arange(N) // 141, np.arange(N) % 141],
}


@pytest.mark.parametrize("columns", KEYS.values(), ids=KEYS)
def test_patterned_keys_are_spread_as_by_chance(columns):
    first, second = (np.array(folds(*columns, k=10, seed=seed)) for seed in (0, 1))
    for other in (second, np.roll(first, 1), np.roll(first, 141)):
        assert 0.001 < stats.chisquare(np.bincount(10 * first + other)).pvalue < 0.999


def test_the_training_rows_of_a_holdout_fill_all_folds():
    train = pl.DataFrame({"id": range(N)}).mleval.holdout(id="id").filter(split="train")
    assert stats.chisquare(np.bincount(train.mleval.kfold(5, id="id")["fold"])).pvalue > 0.001


def test_a_test_set_keeps_its_rows_when_the_shares_change():
    frame = pl.DataFrame({"id": range(N)})
    test = frame.mleval.holdout(0.1, id="id")["split"] == "test"
    assert test.mean() == pytest.approx(0.1, abs=0.007)
    assert test.equals(frame.mleval.holdout(0.1, validation=0.3, id="id")["split"] == "test")
    assert (frame.mleval.holdout(0.3, id="id")["split"].filter(test) == "test").all()


def test_inner_folds_keep_keys_whole_and_none_is_empty():
    frame = pl.DataFrame({"id": np.arange(300) % 100})
    splitter, shares = Splitter.of(Source(frame), 0, id="id"), np.ones(4)
    codes = splitter.codes(frame.select(id=splitter.columns["id"].expr))
    outer = splitter.assign(codes, np.arange(300), shares)
    assert outer.tolist() == folds(frame["id"], k=4)
    train = np.flatnonzero(outer > 0)
    inner = splitter.assign(codes, train, shares, inner=True)
    assert np.ptp(np.bincount(inner, minlength=4)) <= 3
    assert len(set(zip(train % 100, inner, strict=True))) == len(train) / 3
    with pytest.raises(ml.MlevalError, match="get no rows"):
        splitter.assign(codes, train, shares)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "id", "stratify": "y"}, "cannot go with `stratify=`"),
        ({"id": "id", "group": "y"}, "pass the group's column as `id=`"),
        ({"id": "id", "time": "y"}, "cannot go with `time=`"),
        ({"id": "id", "by": "y"}, "cannot go with `by=`"),
        ({"id": "id", "shuffle": False}, "Drop `shuffle=False`"),
        ({"id": []}, "at least one column"),
        ({"id": pl.struct("id", "y")}, "as a list"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ml.MlevalError, match=message):
        pl.DataFrame({"id": [1, 2], "y": [0, 1]}).mleval.kfold(2, **options)


@pytest.mark.parametrize("values", [[1.0, 2.0], [True, False], [b"\xff", b"a"]])
def test_the_remedy_for_a_refused_type_works(values):
    frame = pl.DataFrame({"key": values})
    with pytest.raises(ml.MlevalError) as refusal:
        frame.mleval.holdout(id="key")
    remedy = eval(re.search("`id=(pl.+)`", str(refusal.value))[1])
    assert frame.mleval.holdout(id=remedy)["split"].count() == 2
