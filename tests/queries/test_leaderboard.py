from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp, ttest_rel
from statsmodels.stats.multitest import multipletests

import polars_mleval as ml
from tests.support import close, expanded, same

SKILLS = {"a": 0, "b": 0.6, "c": 0.65, "d": 0.3}


def answers(items=400, seed=0):
    generator = np.random.default_rng(seed)
    ease = generator.normal(size=items)
    shared = {"question": np.arange(items), "w": generator.exponential(size=items)}
    return pl.concat(
        pl.DataFrame({**shared, "grade": ease + generator.normal(skill, 1, items)}).with_columns(
            name=pl.lit(name), topic=pl.col("question") % 20
        )
        for name, skill in SKILLS.items()
    )


def board(frame, value="grade", **options):
    return frame.mleval.leaderboard(value, **{"model": "name", "item": "question", **options})


def test_agrees_with_paired_t_tests_and_holm():
    frame = answers()
    grades = {name: frame.filter(name=name)["grade"].to_numpy() for name in SKILLS}
    pairs = list(combinations(SKILLS, 2))
    raw = [ttest_rel(grades[left], grades[right]).pvalue for left, right in pairs]
    holm = dict(zip(map(frozenset, pairs), multipletests(raw, method="holm")[1], strict=True))
    rows = board(frame).to_dicts()
    best = max(SKILLS, key=lambda name: grades[name].mean())
    for row in rows:
        own = grades[row["model"]]
        assert row["mean"] == close(own.mean())
        assert row["difference"] == close(own.mean() - grades[best].mean())
        assert row["p_adjusted"] == close(holm.get(frozenset([best, row["model"]])), 1e-6)
        low, high = ttest_1samp(own, 0).confidence_interval()
        assert row["high"] - row["low"] == close(high - low, 0.02)
    ranks = [(row["rank"], row["rank_low"], row["rank_high"]) for row in rows]
    assert ranks == [(1, 1, 2), (2, 1, 2), (3, 3, 3), (4, 4, 4)]


def test_lower_is_better():
    higher, lower = board(answers()), board(answers(), -pl.col("grade"), better="lower")
    same(
        lower.with_columns(-pl.col("mean", "difference"), low=-pl.col("high"), high=-pl.col("low")),
        higher,
    )


def test_samples_are_averaged_within_an_item():
    frame = answers(30)
    repeated = frame.with_columns(times=1 + pl.int_range(pl.len()) % 7)
    same(board(expanded(repeated)), board(frame))
    mixed = repeated.with_columns(pl.col("question") // 3)
    same(board(mixed, count="times"), board(expanded(mixed)))


def test_weights_and_clusters_belong_to_items():
    frame = answers(60)
    means = frame.group_by("name").agg(mean=pl.col("grade").dot("w") / pl.col("w").sum())
    assert dict(board(frame, weight="w").select("model", "mean").rows()) == close(
        dict(means.rows())
    )
    for role in ("weight", "cluster"):
        with pytest.raises(ml.MlevalError, match=f"An item has one {role}"):
            board(frame, **{role: pl.col("grade").abs()})
    within = frame.with_columns(pl.col("question") // 20)
    same(board(within, item=["topic", "question"], cluster="topic"), board(frame, cluster="topic"))


def test_equal_clusters_are_tested_by_their_means():
    frame = answers(200)
    same(
        board(frame, cluster="topic").select("mean", "p_adjusted", "rank_low", "rank_high"),
        board(frame, item="topic").select("mean", "p_adjusted", "rank_low", "rank_high"),
        1e-6,
    )


@pytest.mark.parametrize("how", ["null", "no row", "null sample"])
def test_a_model_cannot_win_by_abstaining(how):
    honest = pl.DataFrame(
        {"name": "old", "question": range(100), "grade": [1] * 30 + [0] * 10 + [1] * 60}
    )
    shy = honest.with_columns(name=pl.lit("new"), grade=pl.when(pl.col("question") < 40).then(1))
    if how == "no row":
        shy = shy.drop_nulls()
    if how == "null sample":
        shy = pl.concat([shy, shy.drop_nulls(), shy.slice(40).with_columns(grade=1)])
    frame = pl.concat([honest, shy], how="vertical_relaxed")
    with pytest.raises(ml.MlevalError, match="'new' lacks a value for 60 of 100 items"):
        board(frame)
    columns = ["model", "mean", "n", "n_unscored", "note"]
    assert board(frame, missing=0).select(columns).rows() == [
        ("old", 0.9, 100, 0, None),
        ("new", 0.7 if how == "null sample" else 0.4, 100, 60, "missing answers count as 0"),
    ]
    assert set(board(frame, missing="drop")["n"]) == {100 if how == "null sample" else 40}


def test_an_item_that_nobody_answered_favours_nobody():
    frame = answers(30)
    found = board(frame.with_columns(pl.when(pl.col("question") > 1).then("grade")))
    assert set(found["n_unscored"]) == {2}
    same(
        found.drop("n_unscored", "note"),
        board(frame.filter(pl.col("question") > 1)).drop("n_unscored", "note"),
    )


@pytest.mark.parametrize(("items", "ranks"), [(3, [(1, 2), (1, 2)]), (10, [(1, 1), (2, 2)])])
def test_a_model_that_wins_every_item(items, ranks):
    frame = answers(items).filter(pl.col("name") < "c")
    found = board(frame, (pl.col("name") == "b") * 0.3 + pl.col("question"))
    assert found.select("rank_low", "rank_high").rows() == ranks
    assert found["p_adjusted"][1] == close(2 / 2**items)


def test_models_that_agree_share_a_rank():
    found = board(answers(20), pl.col("question") / 10)
    assert found.select("model", "rank", "rank_low", "rank_high", "p_adjusted").rows() == [
        (name, 1, 1, 4, None if name == "a" else 1) for name in SKILLS
    ]


@given(seed=st.integers(0, 999), options=st.sampled_from([{}, {"weight": "w", "cluster": "topic"}]))
def test_groups_equal_a_loop_in_any_order(seed, options):
    frame = answers(40, seed).with_columns(part=(pl.col("question") + 12) // 13)
    frame = frame.filter((pl.col("part") != 1) | (pl.col("name") != "b"))
    parts = [
        board(rows, **options).select(pl.lit(part, pl.Int64).alias("part"), pl.all())
        for (part,), rows in frame.group_by("part", maintain_order=True)
    ]
    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
    same(board(shuffled.lazy(), by="part", **options), pl.concat(parts))


def test_few_rows():
    frame = answers(5)
    assert board(frame.clear()).schema == board(frame).schema
    assert board(frame.clear(), by="topic").is_empty()
    assert board(frame.filter(name="a")).select("rank_low", "rank_high").rows() == [(1, 1)]
    assert board(frame.filter(question=0))["rank_high"].to_list() == [4] * 4
    apart = board(frame, item=["name", "question"], missing="drop")
    assert apart["note"].str.contains("no item").all()
    assert apart["rank"].is_null().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "question", "item": "name"}, "swapped"),
        ({"better": "max"}, "Unknown better"),
        ({"missing": "zero"}, "Unknown missing"),
        ({"value": pl.col("grade") * np.nan}, "NaN"),
        ({"value": "name"}, "holds text"),
        ({"model": pl.when(pl.col("topic") > 0).then("name").otherwise(pl.lit("a "))}, "spaces"),
    ],
)
def test_wrong_input(options, message):
    with pytest.raises(ml.MlevalError, match=message):
        board(answers(600), **options)
