import math
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hypergeom

import polars_mleval as ml
from polars_mleval.queries import drift as drift_module
from simulations import findings
from tests.support import close, expanded, one, same


def sample(n=600, seed=0, shift=0.0):
    generator = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": generator.normal(shift, 1, n),
            "visits": generator.poisson(3 + shift, n),
            "mostly_zero": np.maximum(generator.normal(shift - 1, 1, n), 0),
            "plan": generator.choice(["free", "paid", "trial"], n),
            "flag": generator.random(n) < 0.9,
            "month": generator.integers(1, 4, n),
            "w": generator.exponential(size=n),
            "times": generator.integers(0, 4, n),
            "customer": generator.integers(0, n // 6, n),
        }
    ).with_columns(gappy=pl.when(pl.col("w") < 2).then("x"))


COLUMNS = ["x", "visits", "mostly_zero", "plan", "flag", "gappy"]
OLD, NEW = sample(), sample(500, 1, 0.4)


def psi(new, old):
    return sum((a - b) * math.log(a / b) for a, b in zip(new, old, strict=True))


def counted(**levels):
    return pl.DataFrame({"v": [name for name, n in levels.items() for _ in range(n)]})


def test_psi_uses_the_deciles_of_the_reference_with_open_ends():
    edges = [-np.inf, *np.quantile(OLD["x"], np.arange(1, 10) / 10), np.inf]
    shares = [np.histogram(frame["x"], edges)[0] / len(frame) for frame in (NEW, OLD)]
    assert one(NEW.mleval.drift(OLD, "x"))["psi"] == close(psi(*shares))


def test_nulls_and_new_levels_have_bins_in_which_the_other_side_has_half_a_row():
    new = counted(a=40, b=30, c=20).vstack(pl.DataFrame({"v": [None] * 10}))
    row = one(new.mleval.drift(counted(a=120, b=80)))
    assert row["psi"] == close(psi([0.4, 0.3, 0.2, 0.1], [0.6, 0.4, 0.0025, 0.0025]))
    assert (row["drifted"], row["null_rate"], row["reference_null_rate"]) == (True, 0.1, 0)
    assert row["n"] == 100


@pytest.mark.parametrize(("hits", "other"), [(30, 20), (12, 2), (3, 60), (8, 0)])
def test_two_levels_are_tested_nearly_as_by_fishers_mid_p(hits, other):
    exact = hypergeom(300, hits + other, 100)
    mid_p = 2 * (min(exact.sf(hits), exact.cdf(hits - 1)) + exact.pmf(hits) / 2)
    row = one(counted(a=hits, b=100 - hits).mleval.drift(counted(a=other, b=200 - other)))
    assert 0.9 < row["p_value"] / mid_p < 1.5


def test_drift_needs_both_size_and_significance():
    slight = one(sample(40_000, 1, 0.1).mleval.drift(sample(40_000), "x"))
    assert (slight["p_adjusted"] < 1e-9, slight["psi"] < 0.1, slight["drifted"]) == (1, 1, 0)
    few = one(sample(25, 1).mleval.drift(OLD, "x"))
    assert (few["p_adjusted"] > 0.05, few["psi"] > 0.1, few["drifted"]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([0] * 10 + [1] * 190, [0] * 100 + [1] * 100),
        ([5] * 200, [4] * 200),
        ([1, 2, 3] * 70, [1, 2, 4] * 70),
        ([*np.linspace(0, 0.9, 15), *[1.0] * 185], [*np.linspace(0, 0.9, 100), *[1.0] * 100]),
        (np.linspace(0, 1, 200), [*np.linspace(0, 1, 150), *[np.nan] * 50]),
        (np.linspace(0, 1, 200), [*np.linspace(0, 1, 100), *[np.inf] * 100]),
        ([None] * 200, np.linspace(0, 1, 200)),
    ],
)
def test_ties_and_odd_values_hide_no_change(old, new):
    assert one(pl.DataFrame({"v": new}).mleval.drift(pl.DataFrame({"v": old})))["drifted"]


def test_many_small_changes_add_up():
    generator = np.random.default_rng(0)
    chances = np.tile([0.7, 1.3], 100) / 200
    old, new = (generator.choice(200, 3000, p=p).astype(str) for p in (None, chances))
    assert one(pl.DataFrame({"v": new}).mleval.drift(pl.DataFrame({"v": old})))["drifted"]


def test_rare_levels_that_the_reference_lacks_by_chance_are_no_drift():
    generator = np.random.default_rng(0)
    old, new = (pl.DataFrame({"v": generator.zipf(1.3, n).astype(str)}) for n in (1000, 5000))
    assert one(new.mleval.drift(old))["p_value"] > 0.05


def test_by_gives_a_history_that_is_adjusted_as_a_whole():
    from statsmodels.stats.multitest import multipletests

    history = NEW.mleval.drift(OLD, COLUMNS, by="month")
    alone = pl.concat(NEW.filter(month=month).mleval.drift(OLD, COLUMNS) for month in (1, 2, 3))
    same(history.drop("month", "p_adjusted", "drifted"), alone.drop("p_adjusted", "drifted"))
    holm = multipletests(history["p_value"], method="holm")[1]
    assert history["p_adjusted"].to_list() == close(holm.tolist())


@pytest.mark.parametrize("roles", [{}, {"weight": "w"}, {"weight": "w", "cluster": "customer"}])
def test_counts_laziness_and_row_order_change_nothing(roles, monkeypatch):
    options = {"columns": COLUMNS, "by": "month", **roles}
    expected = expanded(NEW).mleval.drift(expanded(OLD), **options)
    same(NEW.reverse().mleval.drift(OLD.reverse(), count="times", **options), expected)
    # A reference that is too long to hold takes another route to the same edges.
    monkeypatch.setattr(drift_module, "_MOST_VALUES_HELD", 0)
    lazy = NEW.lazy().mleval.drift(OLD.lazy(), count="times", **options)
    assert lazy.collect_schema() == expected.schema
    same(lazy, expected)


def test_a_long_scan_gets_the_exact_quantiles(monkeypatch):
    old = sample(30_000)
    monkeypatch.setattr(drift_module, "_MOST_VALUES_HELD", 0)
    same(NEW.mleval.drift(old.lazy(), COLUMNS), NEW.mleval.drift(old, COLUMNS))


def test_a_selector_stands_for_its_columns():
    same(
        NEW.mleval.drift(OLD, pl.selectors.ends_with("s")),
        NEW.mleval.drift(OLD, ["visits", "times"]),
    )


def test_equal_weights_change_nothing():
    same(NEW.mleval.drift(OLD, COLUMNS, weight=pl.col("w") * 0 + 3), NEW.mleval.drift(OLD, COLUMNS))


def test_weights_undo_down_sampling():
    old = counted(a=900, b=100).with_columns(w=1)
    new = counted(a=90, b=100).with_columns(w=pl.when(v="a").then(10).otherwise(1))
    assert one(new.mleval.drift(old, weight="w"))["psi"] == close(0)


def test_copies_of_a_row_in_one_cluster_are_no_further_evidence():
    old, new = (sample(80, seed).with_row_index().with_columns(times=30) for seed in (0, 1))
    assert one(new.mleval.drift(old, "x", count="times"))["drifted"]
    assert not one(new.mleval.drift(old, "x", count="times", cluster="index"))["drifted"]
    moved = new.with_columns(pl.col("x") + 1)
    assert one(moved.mleval.drift(old, "x", count="times", cluster="index"))["drifted"]


def test_ids_dates_and_lists_are_set_aside_with_a_note():
    days = [date(2024, 1, 1) + timedelta(day) for day in range(400)]
    frame = pl.DataFrame({"row": range(400), "day": days, "tags": [[1]] * 400, "v": [1, 2] * 200})
    frame = frame.with_columns(key=pl.format("k{}", "row"))
    result = frame[200:].mleval.drift(frame[:200])
    assert result["drifted"].to_list() == [None, None, None, False, None]
    assert result["note"].str.starts_with("not compared").sum() == 4
    assert frame[200:].mleval.drift(frame[:200], ["row", "day"])["drifted"].all()
    with pytest.raises(ml.MlevalError, match="'key' is not compared: it looks like an ID"):
        frame.mleval.drift(frame, "key")


def test_the_same_values_in_other_types_do_not_drift():
    old = pl.DataFrame({"v": [0.1, 0.7] * 50, "t": ["a", "b"] * 50, "b": [True, False] * 50})
    new = old.cast({"v": pl.Float32, "t": pl.Enum(["b", "a"]), "b": pl.Int8})
    assert new.mleval.drift(old)["psi"].to_list() == [0, 0, 0]


def test_what_cannot_be_tested_is_null_with_a_note():
    for result, note in [
        (NEW.clear().mleval.drift(OLD, "x"), "no rows to compare"),
        (NEW.mleval.drift(OLD.clear(), "plan"), "the reference has no rows"),
        (NEW.mleval.drift(OLD, "x", cluster=pl.col("w") >= 0), "no test: too few clusters"),
    ]:
        assert result.select("drifted", "note").row(0) == (None, note)


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        (OLD.drop("x"), {"columns": "x"}, "In the reference: There is no column 'x'"),
        (OLD.cast({"x": pl.String}), {}, "'x' is Float64, but String in the reference"),
        (OLD.with_columns(w=-1), {"weight": "w"}, "In the reference: Column 'w' holds -1"),
        (OLD.select(other="x"), {}, "no column in common"),
        (OLD["x"], {}, "reference must be a polars DataFrame"),
        (OLD, {"bins": 1}, "bins must be"),
    ],
)
def test_refusals(reference, options, message):
    with pytest.raises(ml.MlevalError, match=message):
        NEW.mleval.drift(reference, **options)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.floats(), min_size=1, max_size=60))
def test_no_frame_drifts_from_itself(values):
    frame = pl.DataFrame({"v": values}, {"v": pl.Float64})
    assert frame.mleval.drift(frame.reverse()).select("psi", "p_value").row(0) == (0, 1)


@pytest.mark.parametrize("design", ["small groups", "weights of log-SD 1", "clusters of 12"])
def test_false_alarms_are_rare(design):
    [rate] = findings.drift_alarms(findings.NULL_DESIGNS[design], findings.samples(design, 30))
    assert not rate.is_clearly_wrong()


def test_planted_changes_are_found():
    assert [rate.percent for rate in findings.run("planted drift", 10)] == [100] * 3
