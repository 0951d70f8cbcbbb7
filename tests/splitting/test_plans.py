"""Splits of lazy plans, whose rows can differ or come in another order at each collect."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_mleval as ml
from polars_mleval.splitting.plans import read_in_fold_order
from polars_mleval.splitting.stability import is_stable
from tests.support import ROOT

# Polars reorders a sort's ties only where a file has several row groups.
LARGE = 300_000
DAYS = pl.LazyFrame({"day": range(365), "load": range(365, 0, -1)})
ENGINES = ["streaming", "in-memory"]


def records(n):
    place = pl.int_range(n)
    return pl.select(id=place * 7919 % n, day=place * 37 % 365, who=place % 196, y=place % 7 < 2)


def scanned(folder, n):
    records(n).write_parquet(folder / "rows.parquet", row_group_size=50_000)
    return pl.scan_parquet(folder / "rows.parquet")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return scanned(tmp_path_factory.mktemp("large"), LARGE)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return scanned(tmp_path_factory.mktemp("small"), 1000)


def check_no_overlap(held, key="id"):
    train, test = (held.filter(split=part).collect()[key] for part in ("train", "test"))
    assert not test.is_in(train.implode()).any()
    assert len(test) / (len(train) + len(test)) == pytest.approx(0.2, abs=0.005)
    assert held.mleval.leaks().collect().rows() == [("duplicate rows", 0, None)]


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.sort("day"),
        lambda rows: rows.top_k(200_000, by="day"),
        lambda rows: rows.sort("day").head(200_000),
    ],
    ids=["sort", "top_k", "head"],
)
def test_ties_in_a_sort(large, step):
    check_no_overlap(step(large).mleval.holdout())


def test_a_sorted_scan_splits_alike_in_every_run(large):
    runs = [large.sort("day").mleval.holdout().collect() for _ in range(4)]
    assert all(run.equals(runs[0]) for run in runs)


HASHED = {
    "unique": lambda rows: rows.unique("id").with_row_index(),
    "group_by": lambda rows: rows.group_by("id").first().with_row_index().filter(pl.col("day") > 1),
    "expression": lambda rows: rows.select(pl.col("id").cast(pl.String).unique()),
    "value_counts": lambda rows: rows.select(pl.col("id").value_counts()).unnest("id"),
}


@pytest.mark.parametrize("step", HASHED.values(), ids=HASHED)
def test_rows_in_the_order_of_a_hash_table(small, step):
    check_no_overlap(step(small).mleval.holdout())
    runs = [step(small).mleval.holdout().select("id", "split").sort("id") for _ in range(2)]
    assert_frame_equal(*pl.collect_all(runs))


def test_folds_of_a_holdout_of_distinct_values_repeat(small):
    held = [HASHED["expression"](small).mleval.holdout() for _ in range(2)]
    runs = [run.filter(split="train").mleval.kfold().sort("id").collect() for run in held]
    assert_frame_equal(*runs)


def test_a_row_index_after_a_join(large):
    check_no_overlap(large.join(DAYS, "day").with_row_index().mleval.holdout())


def test_unshuffled_folds_after_group_by(small):
    folded = small.group_by("id").first().mleval.kfold(5, shuffle=False)
    is_first = pl.col("fold") == 0
    test, train = (folded.filter(rows).collect()["id"] for rows in (is_first, ~is_first))
    assert (len(test), len(set(test) | set(train))) == (200, 1000)


def test_fold_indices_fit_the_collected_frame(small):
    folded = small.unique("id").mleval.kfold(3, group="who")
    indices, who = folded.mleval.fold_indices(), folded.collect()["who"]
    assert sum(who[test].n_unique() for _, test in indices) == 196
    assert not any(set(who[train]) & set(who[test]) for train, test in indices)


def _jitter(values):
    return values + np.random.default_rng().integers(0, 2, len(values))


def _shuffled(rows):
    return rows.sample(fraction=1, shuffle=True)


STEPS = {
    "filter": lambda rows: rows.filter(pl.col("day") % 9 > 0),
    "with_columns": lambda rows: rows.with_columns(day=pl.col("day").abs() // 2),
    "window": lambda rows: rows.with_columns(day=pl.col("day").shift(fill_value=1).over("who")),
    "head": lambda rows: rows.head(270_000),
    "reverse": lambda rows: rows.reverse(),
    "cache": lambda rows: rows.cache(),
    "concat": lambda rows: pl.concat([rows.filter("y"), rows.remove("y")]),
    "row index as the key": lambda rows: rows.drop("who").with_row_index("who"),
    "stable sort": lambda rows: rows.sort("day", maintain_order=True),
    "stable unique": lambda rows: rows.unique("id", keep="first", maintain_order=True),
    "stable group_by": lambda rows: rows.group_by("id", maintain_order=True).first(),
    "sort": lambda rows: rows.sort("day"),
    "top_k": lambda rows: rows.top_k(250_000, by="y"),
    "unique": lambda rows: rows.unique("id"),
    "group_by": lambda rows: rows.group_by("id").first(),
    "join": lambda rows: rows.join(DAYS, "day", "left").drop("load"),
    "union": lambda rows: pl.union([rows.filter("y"), rows.remove("y")]),
    "shuffle": lambda rows: rows.with_columns(pl.col("id").shuffle()),
    "sample": lambda rows: rows.filter(pl.int_range(pl.len()).shuffle() % 10 > 0),
    "expression UDF": lambda rows: rows.with_columns(pl.col("day").map_batches(_jitter, pl.Int64)),
    "frame UDF": lambda rows: rows.map_batches(_shuffled),
    "source": lambda rows: pl.defer(
        lambda: _shuffled(rows.collect()), schema=rows.collect_schema()
    ),
}
OPTIONS = [
    {},
    {"stratify": "y"},
    {"group": "who"},
    {"id": "who"},
    {"by": "y"},
    {"group": pl.col("who").shuffle()},
]


def check_collects_agree(plan, steps, options, engines):
    for step in steps:
        plan = STEPS[step](plan)
    held = plan.mleval.holdout(**options)
    train, test = (
        held.filter(split=part).select("id").collect(engine=engine)["id"]
        for part, engine in zip(("train", "test"), engines, strict=True)
    )
    whole = held.collect()
    assert len(whole) == len(train) + len(test)
    for part, ids in [("train", train), ("test", test)]:
        assert whole.filter(split=part)["id"].sort().equals(ids.sort())
    # A sum observes no order, which lets polars drop it.
    sums = held.group_by("split").agg(pl.sum("id")).sort("split").collect()
    assert sums["id"].to_list() == [train.sum(), test.sum()]
    repeated = whole.filter(pl.col("split").n_unique().over("id") > 1).height
    assert held.mleval.leaks(columns="id").collect()["n_rows"].to_list() == [repeated]


@pytest.mark.parametrize("step", STEPS)
def test_all_collects_agree_after_each_step(large, step):
    check_collects_agree(large, [step], {}, ENGINES)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    # The optimiser of polars 2.2 panics on a `cache` after a `concat`, with or without a split.
    st.lists(st.sampled_from([step for step in STEPS if step != "cache"]), min_size=1, max_size=3),
    st.sampled_from(OPTIONS),
    st.permutations(ENGINES),
)
def test_all_collects_of_any_plan_agree(large, steps, options, engines):
    check_collects_agree(large, steps, options, engines)


def test_which_steps_are_known_to_be_stable(small):
    names = list(STEPS)
    stable = names[: names.index("sort")]
    assert [name for name in STEPS if is_stable(STEPS[name](small))] == stable
    same_rows = [name for name in STEPS if is_stable(STEPS[name](small), in_order=False)]
    assert same_rows == [*stable, "sort", "group_by", "join", "union"]


@pytest.mark.parametrize(
    "expr",
    [
        pl.col("day").rank("random"),
        pl.concat_list("id", "day").list.sample(1),
        pl.concat_list("id", "day").list.unique(),
        pl.col("day").shuffle().over("who"),
        pl.when("y").then(pl.col("day").shuffle()).cast(pl.String).str.len_bytes(),
        pl.col("day") > (pl.col("day") / 7).mean(),
        pl.col("day").fill_null(strategy="mean"),
    ],
    ids=str,
)
def test_an_unstable_expression_is_found_at_any_depth(small, expr):
    assert not is_stable(small.with_columns(extra=expr).head(5), in_order=False)


@pytest.mark.parametrize(
    "expr", [pl.col("day").shift(), pl.int_range(pl.len()), pl.Series(range(1000))], ids=type
)
def test_a_position_is_no_key_after_a_join(small, expr):
    assert is_stable(small.with_columns(extra=expr))
    assert not is_stable(small.join(DAYS, "day").with_columns(extra=expr), in_order=False)


@pytest.mark.parametrize("kind", ["parquet", "csv", "ipc", "ndjson"])
@pytest.mark.parametrize("options", [{}, {"stratify": "y"}, {"id": "id"}])
def test_a_plain_scan_stays_lazy_and_reads_only_the_columns_used(tmp_path, kind, options):
    getattr(records(100).with_columns(text=pl.lit("x")), f"write_{kind}")(tmp_path / "rows")
    plan = (
        getattr(pl, f"scan_{kind}")(tmp_path / "rows")
        .with_columns(fails=pl.col("text").str.strip_chars().cast(pl.Int64))
        .filter(pl.col("day").is_in([1, 2]) | (pl.col("day").log1p() >= 0))
    )
    held = plan.mleval.holdout(**options).mleval.kfold(**options)
    assert held.select("split", "fold").collect().height == 100
    with pytest.raises(pl.exceptions.InvalidOperationError):
        held.collect()


def test_a_key_lets_a_join_stream(small):
    held = small.join(DAYS, "day").mleval.holdout(id="id")
    assert "Parquet SCAN" in held.explain()
    assert_frame_equal(
        held.collect(),
        small.collect().join(DAYS.collect(), "day").mleval.holdout(id="id"),
        check_row_order=False,
    )


def test_an_unstable_plan_is_read_once_and_not_before_the_first_collect():
    reads = []
    source = pl.defer(lambda: reads.append(1) or records(50), schema=records(1).schema)
    folded = source.mleval.kfold(5, repeats=3)
    assert (folded.collect_schema().names()[-2:], reads) == (["fold", "repeat"], [])
    assert_frame_equal(folded.collect(), records(50).mleval.kfold(5, repeats=3))
    assert folded.select(pl.len()).collect().item() == 150
    assert_frame_equal(folded.head(7).filter("y").collect(), folded.collect().head(7).filter("y"))
    assert reads == [1]


@pytest.mark.parametrize("engine", ENGINES)
def test_first_collects_that_run_together_agree(small, engine):
    held, other = (small.map_batches(_shuffled).mleval.holdout() for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        reads = list(pool.map(lambda _: held.collect(engine=engine), range(8)))
    assert all(read.equals(reads[0]) for read in reads)
    parts = [other.filter(split=part).select("id") for part in ("train", "test")]
    assert pl.concat(pl.collect_all(parts, engine=engine)).n_unique() == 1000
    # Two splits are not mistaken for one.
    assert pl.concat([held, other]).collect(engine=engine).n_unique() > 1000


def test_one_thread_does_not_deadlock():
    script = """
import polars as pl, polars_mleval
for engine in ("streaming", "in-memory"):
    rows = pl.LazyFrame({"id": range(1000)}).unique()
    held = rows.mleval.holdout()
    checked = rows.with_columns(split=pl.int_range(pl.len()) % 2).mleval.leaks()
    pl.collect_all([checked, *(held.head(n) for n in range(20))], engine=engine)
"""
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, check=True, timeout=60
    )


def test_a_pickled_split_agrees_with_the_original(small):
    held = small.map_batches(_shuffled).mleval.holdout()
    assert_frame_equal(pickle.loads(pickle.dumps(held)).collect(), held.collect())


def test_a_file_that_grows_between_collects(tmp_path):
    records(100).write_csv(tmp_path / "rows.csv")
    scan = pl.scan_csv(tmp_path / "rows.csv")
    by_position, by_key = scan.mleval.holdout(), scan.mleval.holdout(id="id")
    assert by_position.collect().height == 100
    before = by_key.collect()
    pl.concat([records(100), records(50)]).write_csv(tmp_path / "rows.csv")
    with pytest.raises(ml.MlevalError, match=r"had 100 rows .* now has 150.*`id=`"):
        by_position.collect()
    assert_frame_equal(by_key.collect()[:100], before)


def test_an_error_in_a_kept_plan_keeps_its_type(small):
    with pytest.raises(ml.MlevalError, match="5 parts need"):
        small.head(3).unique().mleval.kfold(5).collect()


RELEASED = {
    "unique": (lambda rows: rows.unique("id"), "8d5e51499bba"),
    "group_by": (lambda rows: rows.group_by("id").first(), "8d5e51499bba"),
    "join": (lambda rows: rows.join(DAYS, "day").sort("load"), "8d5e51499bba"),
    "ordered join": (
        lambda rows: rows.join(DAYS, "day", maintain_order="left_right"),
        "8d5e51499bba",
    ),
    "unpivot": (lambda rows: rows.unpivot("day", index=["id", "y"]), "8d5e51499bba"),
    "sort": (lambda rows: rows.sort("day"), "834bbf8738d2"),
    "top_k": (lambda rows: rows.top_k(500, by="id"), "cde14cca6f9c"),
    "sort_by": (
        lambda rows: rows.select(pl.all().sort_by(pl.col("id") * 31 % 1009)),
        "f31bca1f9aac",
    ),
    "sorted keys": (
        lambda rows: (
            rows.collect().sort("id").select("y", "day", "id").lazy().unique("id").with_row_index()
        ),
        "8d5e51499bba",
    ),
    "sorted, numbered": (
        lambda rows: rows.unique("id").sort("day", "id").with_row_index(),
        "41f664aff6b2",
    ),
}


def released_digest(plan):
    held = plan.mleval.holdout(stratify="y").filter(split="train").mleval.kfold(3)
    rows = held.select("id", "fold").sort("id").collect().rows()
    return sha256(str(rows).encode()).hexdigest()[:12]


@pytest.mark.parametrize(("step", "pinned"), RELEASED.values(), ids=RELEASED)
def test_a_plan_keeps_its_released_folds(small, step, pinned):
    """These digests come from version 0.1.0. Never update one."""
    assert released_digest(step(small)) == pinned


@pytest.mark.parametrize("step", [HASHED["unique"], STEPS["group_by"], STEPS["filter"]])
def test_rows_read_in_fold_order_get_the_folds_of_the_plan(small, step):
    rows = read_in_fold_order(step(small), id=pl.col("id"), unit=pl.lit(1))
    expected = step(small).mleval.kfold().select("id", "fold").collect()
    assert_frame_equal(rows.mleval.kfold().drop("unit"), expected, check_row_order=False)


def test_leaks_finds_a_split_that_changes_between_collects(small):
    by_hand = small.unique("id").with_columns(split=pl.int_range(pl.len()) % 5 == 0)
    duplicates, changing = by_hand.mleval.leaks().collect().rows(named=True)
    assert duplicates["n_rows"] == 0
    # Two independent splits of 20% disagree on 32% of the rows.
    assert changing["check"] == "changing rows"
    assert 200 < changing["n_rows"] < 440


def test_leaks_does_not_clear_a_plan_that_only_happened_to_repeat(small):
    by_hand = small.sort("day").with_columns(split=pl.int_range(pl.len()) % 5 == 0)
    check, n_rows, example = by_hand.mleval.leaks().collect().row(1)
    assert (check, n_rows) == ("changing rows", None)
    assert "collect the frame" in example
    assert by_hand.collect().mleval.leaks().rows() == [("duplicate rows", 0, None)]


def test_leaks_accepts_a_join_after_the_split(small):
    held = small.unique("id").mleval.holdout().join(DAYS, "day")
    assert held.mleval.leaks().collect().rows() == [("duplicate rows", 0, None)]
