from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing.parametric import series
from sklearn import metrics as sk

import polars_mleval as ml
from polars_mleval.queries.slice_conditions import conditions_of
from simulations import findings
from tests.support import close, expanded, one, same

COLUMNS = ["region", "device", "age", "income", "day"]


def customers(weak="FALSE", n=4000, seed=0):
    """The model is good, but in the rows that meet this SQL condition."""
    generator = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "region": generator.choice(["east", "north", "south", "west"], n),
            "device": generator.choice(["phone", "desktop", "tablet"], n),
            "age": generator.integers(18, 80, n),
            "income": np.where(generator.random(n) < 0.1, np.nan, generator.lognormal(10, 1, n)),
            "day": np.datetime64("2024-01-01") + generator.integers(0, 366, n).astype("m8[D]"),
            "w": generator.uniform(0.5, 2, n),
            "times": generator.integers(0, 3, n),
            "customer": generator.integers(0, n // 4, n),
            "half": generator.integers(0, 2, n),
            "y": generator.random(n) < 0.4,
            "amount": generator.normal(50, 10, n),
        },
        nan_to_null=True,
    )
    is_weak = frame.with_columns(weak=pl.sql_expr(weak).fill_null(False))["weak"].to_numpy()
    y = frame["y"].to_numpy()
    return frame.with_columns(
        flag=y ^ (generator.random(n) < np.where(is_weak, 0.6, 0.1)),
        p=1 / (1 + np.exp(np.where(is_weak, 0.5, -1) * (2 * y - 1) + generator.normal(size=n))),
        guess=pl.col("amount") + generator.normal(0, np.where(is_weak, 3, 1)),
    )


def search(frame, columns=COLUMNS, **options):
    return frame.mleval.weak_slices("y", columns, predicted="flag", **options)


PAIR = """"region" = 'north' AND "device" = 'phone'"""


@pytest.mark.parametrize(
    "weak",
    [
        PAIR,
        """"region" = 'west'""",
        '"income" IS NULL',
        '"age" >= 70',
        '"age" >= 40 AND "age" < 45',
        """"device" = 'tablet' AND "age" < 30""",
    ],
)
def test_one_weakness_comes_once_and_as_it_was_planted(weak):
    assert search(customers(weak))["slice"].to_list() == [weak]


def test_a_bad_fortnight_is_found():
    frame = customers("day >= DATE '2024-06-03' AND day < DATE '2024-06-17'")
    days = frame.filter(pl.sql_expr(one(search(frame))["slice"]))["day"]
    assert (days.dt.month() == 6).mean() > 0.9
    assert 10 <= days.n_unique() <= 22


def test_separate_weaknesses_come_worst_first():
    frame = customers("income IS NULL").with_columns(
        flag=pl.when(pl.sql_expr(PAIR)).then(~pl.col("y")).otherwise("flag")
    )
    assert search(frame)["slice"].to_list() == [PAIR, '"income" IS NULL']
    assert search(frame, top=1)["slice"].to_list() == [PAIR]
    assert not search(frame, depth=1)["slice"].str.contains("AND").any()


def test_a_selector_stands_for_its_columns():
    assert one(search(customers(PAIR), pl.selectors.string()))["slice"] == PAIR


def test_three_conditions():
    weak = f'{PAIR} AND "half" = 1'
    assert one(search(customers(weak), [*COLUMNS, "half"], depth=3))["slice"] == weak


@pytest.mark.parametrize(
    ("name", "truth", "prediction", "options", "peer"),
    [
        ("accuracy", "y", {"predicted": "flag"}, {}, sk.accuracy_score),
        ("sensitivity", "y", {"predicted": "flag"}, {"metric": "sensitivity"}, sk.recall_score),
        ("f1", "y", {"predicted": "flag"}, {"metric": "f1"}, sk.f1_score),
        ("brier", "y", {"score": "p"}, {}, sk.brier_score_loss),
        ("roc_auc", "y", {"score": "p"}, {"metric": "roc_auc"}, sk.roc_auc_score),
        ("mae", "amount", {"predicted": "guess"}, {}, sk.mean_absolute_error),
        ("rmse", "amount", {"predicted": "guess"}, {"metric": "rmse"}, sk.root_mean_squared_error),
    ],
)
@pytest.mark.parametrize("roles", [{}, {"weight": "w", "cluster": "customer"}])
def test_estimates_agree_with_scikit_learn(name, truth, prediction, options, peer, roles):
    frame, [column] = customers(PAIR), prediction.values()
    row = one(frame.mleval.weak_slices(truth, COLUMNS, **prediction, **options, **roles))
    inside, outside = frame.filter(pl.sql_expr(PAIR)), frame.remove(pl.sql_expr(PAIR))
    own, rest = (
        peer(rows[truth], rows[column], sample_weight=rows["w"] if roles else None)
        for rows in (inside, outside)
    )
    share = inside["w"].sum() / frame["w"].sum() if roles else len(inside) / len(frame)
    assert (row["slice"], row["metric"], row["n"]) == (PAIR, name, len(inside))
    assert [row["estimate"], row["rest_estimate"], row["share"]] == close([own, rest, share])
    assert row["low"] < own - rest < row["high"]
    assert row["low"] * row["high"] > 0
    assert row["p_adjusted"] < 0.05


def test_counts_laziness_and_row_order_change_nothing():
    frame = customers("age >= 60 AND income < 30000")
    expected = search(expanded(frame), by="half")
    assert expected["half"].to_list() == [0, 1]
    same(search(frame.reverse().lazy(), count="times", by="half"), expected, 1e-7)


def test_groups_share_the_allowance_of_false_alarms():
    frame = customers(PAIR)
    alone = one(search(frame.filter(half=0)))
    grouped = one(search(frame, by="half").filter(half=0))
    assert grouped["p_adjusted"] / alone["p_adjusted"] == close(2)


def test_copies_of_a_row_in_one_cluster_are_no_further_evidence():
    frame = customers(n=300).with_row_index().with_columns(times=20)
    assert len(search(frame, count="times"))
    assert search(frame, count="times", cluster="index").is_empty()


def test_a_slice_within_a_few_large_clusters_is_found():
    frame = customers("device = 'phone'").with_columns(store=pl.col("customer") % 12)
    bad_store = frame.with_columns(
        flag=pl.col("flag") ^ ((pl.col("store") < 3) & (pl.col("w") < 1))
    )
    assert one(search(bad_store, cluster="store"))["slice"] == """"device" = 'phone'"""


def test_no_weakness_and_no_errors_give_an_empty_frame():
    found = search(customers(PAIR))
    same(search(customers()), found.clear())
    same(search(customers().with_columns(flag="y")), found.clear())


@pytest.mark.parametrize("name", ['a"b', "it's", "*", "^x$", "select", "a.b", "größe ", "truth"])
def test_any_name_and_label_stays_text(name):
    label = "'; DROP TABLE t -- \\ %\n" + name
    frame = customers("region = 'west'").with_columns(pl.col("region").replace("west", label))
    frame = frame.rename({"region": name})
    assert set(frame.filter(pl.sql_expr(one(search(frame, name))["slice"]))[name]) == {label}


TYPES = [
    *(pl.Boolean, pl.String, pl.Categorical, pl.Int8, pl.Int64, pl.UInt64, pl.Float32, pl.Float64),
    *(pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns"), pl.Datetime("us", "Asia/Tokyo")),
    *(pl.Duration("ms"), pl.Duration("ns"), pl.Decimal(12, 2)),
]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(data=st.data())
def test_each_condition_in_sql_gives_exactly_its_rows(dtype, data):
    century = timedelta(36_500)
    strategy = st.timedeltas(-century, century) if dtype == pl.Duration else None
    values = data.draw(series(name="v", dtype=dtype, strategy=strategy, min_size=1, max_size=20))
    values = values.fill_nan(None) if values.dtype.is_float() else values
    [conditions] = conditions_of("v", values, None, 1, [4])
    for index in range(len(conditions.start)):
        holds = values.to_frame().select(pl.sql_expr(conditions.text(index)).fill_null(False))
        assert holds.to_series().to_list() == conditions.rows(index).tolist(), conditions.text(
            index
        )


def test_refusals():
    frame = customers(n=500).with_columns(key=pl.format("k{}", pl.int_range(500)), tags=[1, 2])
    wide = frame.hstack(pl.DataFrame(np.random.default_rng(0).random((500, 150))))
    numbers = [f"column_{place}" for place in range(150)]
    for call, message in [
        (lambda: search(frame, ["age", "key"]), "'key' has 500 levels.*If it is an ID"),
        (lambda: search(frame, "tags"), "'tags' is List"),
        (lambda: search(frame, pl.col("age") // 10), "add it with `with_columns`"),
        (lambda: search(frame.fill_null(float("nan"))), "'income' holds NaN"),
        (lambda: search(frame.head(50)), "No slice could be tested"),
        (lambda: search(frame.remove("y"), metric="sensitivity"), "there is no sensitivity"),
        (lambda: search(wide.lazy(), numbers), "11,325 combinations of columns"),
        (lambda: search(wide, numbers[:120]), "slices, and the limit is 10,000,000"),
        (lambda: search(frame, metric="selection_rate"), "how much each row worsens"),
    ]:
        with pytest.raises(ml.MlevalError, match=message):
            call()


@pytest.mark.parametrize("design", ["rare errors", "skewed losses", "clusters of 12"])
def test_false_alarms_are_rare(design):
    frames = findings.samples(design, 15)
    rates = findings.slice_alarms(findings.NULL_DESIGNS[design], frames, ["accuracy", "mae"])
    assert [rate for rate in rates if rate.is_clearly_wrong()] == []


def test_a_planted_slice_comes_first():
    assert [rate for rate in findings.run("planted slice", 40) if rate.is_clearly_wrong()] == []
