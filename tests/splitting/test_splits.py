from datetime import date, timedelta
from hashlib import sha256

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

import polars_mleval as ml
from polars_mleval.splitting.shuffling import splitmix64
from tests.support import same


def rows(n):
    """By integer arithmetic alone, so that no library's random numbers are pinned with ours."""
    place = pl.int_range(n)
    return pl.select(
        y=place * 7 % 11 // 4,
        x=place * 37 % 101,
        who=place * place % (n // 2 + 1),
        day=place * 5 % 13,
    )


def sizes(frame, *keys):
    return frame.group_by(*keys).len().sort(*keys)["len"].to_list()


def test_the_mixer_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert splitmix64(1234567, np.arange(3)).tolist() == published


PINNED = [
    ("kfold", {}, "2dfc63d51b52"),
    ("kfold", {"seed": 7, "repeats": 2}, "47e92b7bfc10"),
    ("kfold", {"stratify": "y"}, "2df602adf2f0"),
    ("kfold", {"stratify": "x", "by": "y"}, "57057e680ba9"),
    ("kfold", {"group": "who"}, "5645c2c45501"),
    ("kfold", {"group": "who", "stratify": "y"}, "e50f4aa5383a"),
    ("kfold", {"time": "day"}, "1c578ea14107"),
    ("holdout", {"validation": 0.1}, "dcf91c2e3779"),
    ("holdout", {"stratify": "y"}, "b3259883d5c4"),
    ("holdout", {"group": "who", "stratify": "y"}, "2191b4f672b2"),
    ("holdout", {"time": "day"}, "77206e33dc49"),
]


def digest(call, options):
    parts = [getattr(rows(n).mleval, call)(**options).select("^(fold|split)$") for n in (60, 5000)]
    return sha256(str(pl.concat(parts).to_series().to_list()).encode()).hexdigest()[:12]


@pytest.mark.parametrize(("call", "options", "pinned"), PINNED)
def test_a_seed_gives_the_same_parts_for_ever(call, options, pinned):
    """These digests record released behaviour. Users' results depend on them: never update one."""
    assert digest(call, options) == pinned


@pytest.mark.parametrize(
    "options", [{}, {"stratify": "y", "repeats": 2}, {"group": "who"}, {"time": "day"}]
)
def test_lazy_folds_ignore_what_follows(options):
    frame = rows(200)
    eager, lazy = frame.mleval.kfold(4, **options), frame.lazy().mleval.kfold(4, **options)
    assert lazy.collect_schema() == eager.schema
    same(eager.select(frame.columns)[:200], frame)
    for engine in ("in-memory", "streaming"):
        same(lazy.filter(pl.col("x") > 50).collect(engine=engine), eager.filter(pl.col("x") > 50))
        same(
            lazy.slice(5, 9).select("fold").collect(engine=engine), eager.slice(5, 9).select("fold")
        )
    same(frame.lazy().mleval.holdout().filter(y=1), frame.mleval.holdout().filter(y=1))


@given(
    st.lists(st.integers(0, 3), min_size=6, max_size=60),
    st.integers(2, 6),
    st.integers(0, 2**64 - 1),
)
def test_stratified_folds_are_even(labels, k, seed):
    folded = pl.DataFrame({"y": labels}).mleval.kfold(k, stratify="y", seed=seed)
    table = np.zeros((4, k), int)
    np.add.at(table, (labels, folded["fold"]), 1)
    assert np.ptp(table, axis=1).max() <= 1
    assert np.ptp(table.sum(axis=0)) <= 1


def test_a_rare_class():
    assert (
        sizes(pl.DataFrame({"y": [0] * 10 + [1] * 2}).mleval.kfold(4, stratify="y"), "fold")
        == [3] * 4
    )


def test_a_number_is_stratified_by_deciles():
    folded = pl.DataFrame({"x": np.arange(100.0) ** 3}).mleval.kfold(5, stratify="x")
    assert set(sizes(folded.with_columns(decile=pl.int_range(100) // 10), "decile", "fold")) == {2}


def test_unshuffled_folds_are_those_of_sklearn():
    frame = rows(53).sort("y")
    folds = frame.mleval.kfold(4, stratify="y", shuffle=False).mleval.fold_indices()
    for (_, ours), (_, theirs) in zip(
        folds, StratifiedKFold(4).split(frame, frame["y"]), strict=True
    ):
        assert ours.tolist() == theirs.tolist()


@given(st.lists(st.integers(1, 40), min_size=6, max_size=30), st.integers(2, 6), st.booleans())
def test_groups_stay_whole_in_exactly_k_folds(lengths, k, stratified):
    who = np.repeat(np.arange(len(lengths)), lengths)
    frame = pl.DataFrame({"who": who, "y": who % 3 == 0})
    folded = frame.mleval.kfold(k, group="who", stratify="y" if stratified else None)
    assert folded.select("who", "fold").n_unique() == len(lengths)
    assert sorted(folded["fold"].unique()) == list(range(k))
    assert stratified or np.ptp(sizes(folded, "fold")) <= max(lengths)


def test_as_many_folds_as_groups():
    frame = pl.DataFrame({"who": list("abcdef") * 2})
    assert sizes(frame.mleval.kfold(6, group="who"), "fold") == [2] * 6
    with pytest.raises(
        ml.MlevalError, match="7 parts need at least as many distinct values of 'who'"
    ):
        frame.mleval.kfold(7, group="who")


@pytest.mark.parametrize("groups", [40, 3000])
def test_grouped_stratified_folds_are_as_even_as_sklearns(groups):
    generator = np.random.default_rng(0)
    who = np.repeat(np.arange(groups), generator.geometric(0.15, groups))
    y = generator.random(len(who)) < generator.beta(0.5, 4, groups)[who]
    frame = pl.DataFrame({"who": who, "y": y})
    ours = frame.mleval.kfold(5, group="who", stratify="y").mleval.fold_indices()

    def unevenness(folds):
        return np.ptp([np.bincount(y[test], minlength=2) for _, test in folds], axis=0)

    assert (
        unevenness(ours) <= np.maximum(unevenness(StratifiedGroupKFold(5).split(who, y, who)), 1)
    ).all()


def test_a_groups_fold_ignores_the_order_of_rows_and_the_type_of_text():
    frame = rows(300).with_columns(pl.format("c{}", "who").alias("who"))
    folds = [
        one.mleval.kfold(group="who", stratify="y")
        .select(pl.col("who").cast(pl.String), "fold")
        .unique()
        .sort("who")
        for one in (frame, frame.reverse().cast({"who": pl.Categorical}))
    ]
    same(*folds)
    with pytest.raises(ml.MlevalError, match="strip_chars"):
        pl.DataFrame({"who": ["a", "b", "a "]}).mleval.kfold(2, group="who")


def test_repeats_differ():
    for options in ({}, {"group": "who"}):
        folded = rows(200).mleval.kfold(4, repeats=3, **options)
        assert len({tuple(part["fold"]) for part in folded.partition_by("repeat")}) == 3


@given(
    st.lists(st.integers(0, 12), min_size=20, max_size=60).filter(lambda days: len(set(days)) > 3)
)
def test_time_folds_are_in_order_and_split_no_date(days):
    frame = pl.DataFrame({"day": [date(2026, 1, 1) + timedelta(day) for day in days]})
    for folded, name, parts in [
        (frame.mleval.kfold(4, time="day"), "fold", 4),
        (frame.mleval.holdout(0.2, validation=0.2, time="day"), "split", 3),
    ]:
        spans = folded.group_by(name).agg(first=pl.min("day"), last=pl.max("day")).sort(name)
        assert len(spans) == parts
        assert (spans["last"][:-1] < spans["first"][1:]).all()


def test_a_crowded_timestamp():
    assert sizes(
        pl.DataFrame({"t": [*range(6), *[9] * 100]}).mleval.kfold(3, time="t"), "fold"
    ) == [3, 3, 100]


def test_holdout_shares():
    frame = pl.DataFrame({"y": ["a"] * 900 + ["b"] * 100, "who": np.arange(1000) % 250})
    held = frame.mleval.holdout(0.2, validation=0.1, stratify="y")
    assert held["split"].dtype == pl.Enum(["train", "validation", "test"])
    assert sizes(held, "y", "split") == [630, 90, 180, 70, 10, 20]
    assert sizes(frame.mleval.holdout(0.2, group="who"), "split") == [800, 200]
    assert sizes(frame[:2].mleval.holdout(0.01), "split") == [1, 1]


def test_folds_within_groups_and_nulls():
    frame = rows(90).with_columns(who=pl.when(pl.col("x") > 9).then("who"))
    folded = frame.mleval.kfold(3, group="who", by="y")
    assert folded["fold"].is_null().to_list() == frame["who"].is_null().to_list()
    assert folded.drop_nulls().select("y", "fold").n_unique() == 9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.mleval.kfold(1), "k must be"),
        (lambda f: f.mleval.kfold(61), "61 parts need"),
        (lambda f: f.mleval.kfold().mleval.kfold(), "already has a column 'fold'"),
        (lambda f: f.mleval.kfold(time="day", group="who"), "cannot go with"),
        (lambda f: f.mleval.kfold(time="day", repeats=2), "identical"),
        (lambda f: f.mleval.kfold(time=pl.col("day").cast(pl.String)), "no order in time"),
        (lambda f: f.mleval.holdout(0.7, validation=0.3), "no rows to train"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ml.MlevalError, match=message):
        call(rows(60))


def test_leaks_by_hand():
    frame = pl.DataFrame(
        {
            "who": [1, 2, 3, 3, 3, 4],
            "day": [1, 5, 4, 4, 6, 7],
            "split": ["train"] * 3 + ["test"] * 3,
        }
    )
    expected = [
        ("duplicate rows", 2, "row 2 in train is also in test"),
        ("shared groups", 3, "3 is in train and in test"),
        ("overlapping times", 2, "row 1 in train is not before every later split"),
    ]
    assert frame.mleval.leaks(group="who", time="day").rows() == expected
    assert frame.lazy().mleval.leaks(group="who", time="day").collect().rows() == expected


def test_our_own_splits_do_not_leak():
    frame = rows(200).with_row_index()
    assert frame.mleval.holdout(group="who").mleval.leaks(group="who")["n_rows"].to_list() == [0, 0]
    assert frame.mleval.kfold(time="day").mleval.leaks("fold", time="day")["n_rows"].to_list() == [
        0,
        0,
    ]
    repeated = frame.mleval.kfold(group="who", repeats=2)
    assert repeated.mleval.leaks("fold", group="who", by="repeat")["n_rows"].to_list() == [0] * 4


def _unordered_plans(order):
    """The same rows, as each run of a streaming plan may deliver them."""
    ids = np.random.default_rng(order).permutation(200)
    rows = pl.LazyFrame({"id": ids, "y": ids % 3 == 0, "x": np.sin(ids), "tags": ids[:, None]})
    extra = pl.LazyFrame({"id": range(200), "nested": [{"a": [1]}] * 200})
    return [rows.unique("id"), rows.group_by("id").first(), rows.join(extra, "id").sort("y")]


@pytest.mark.parametrize("plan", range(3))
def test_a_plan_of_unstable_order_splits_alike_each_time(plan):
    found = []
    for order in (0, 1):
        rows = _unordered_plans(order)[plan]
        split = rows.mleval.holdout(stratify="y").mleval.kfold(4).collect().sort("id")
        assert split.filter(split="test")["y"].value_counts().sort("y").rows() == [
            (False, 27),
            (True, 13),
        ]
        scores = rows.mleval.cross_validate("y ~ x", "lda", k=4).scores["roc_auc"]
        found.append((split["split"].to_list(), split["fold"].to_list(), scores.round(9).to_list()))
    assert found[0] == found[1]
