import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind
from sklearn import metrics as sk
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import polars_mleval as ml
from polars_mleval.queries.group_gaps import group_gaps
from simulations import findings
from tests.support import close, expanded, one, same, scored

ROWS = scored(600).with_columns(
    sex=pl.when(pl.int_range(600) % 3 == 0).then(pl.lit("f")).otherwise(pl.lit("m"))
)


def gaps(frame=ROWS, attribute="sex", **options):
    return frame.mleval.fairness("y", attribute, predicted="label", **options)


def selected(hits, n, other_hits, other_n):
    """The gap in the selection rate of one level from another."""
    counts = [hits, n - hits, other_hits, other_n - other_hits]
    frame = pl.DataFrame({"sex": list("ffmm"), "label": [1, 0, 1, 0], "y": 1, "times": counts})
    return gaps(frame, metrics="selection_rate", reference="m", count="times").row(0, named=True)


@pytest.mark.parametrize("weight", [None, "w"])
def test_estimates_agree_with_scikit_learn(weight):
    def rates(sex):
        rows = ROWS.filter(sex=sex)
        table = sk.confusion_matrix(rows["y"], rows["label"], sample_weight=weight and rows[weight])
        tn, fp, fn, tp = table.ravel()
        return np.array([(tp + fp) / table.sum(), tp / (tp + fn), fp / (fp + tn), tp / (tp + fp)])

    result, f, m = gaps(weight=weight), rates("f"), rates("m")
    assert result["estimate"].to_list() == close([*f, *m])
    assert result["difference"].to_list() == close([*(f - m), *[None] * 4])
    assert result["ratio"].to_list() == close([*(f / m), *[None] * 4])
    assert result.select("n", "reference").unique().sort("n").rows() == [(200, "m"), (400, "m")]
    holm = multipletests(result["p_value"][:4], method="holm")[1]
    assert result["p_adjusted"].to_list() == close([*holm, *[None] * 4])


@pytest.mark.parametrize(
    "counts", [(56, 70, 48, 80), (9, 10, 3, 10), (5, 56, 0, 29), (0, 10, 0, 20)]
)
def test_the_interval_of_a_difference_is_newcombes(counts):
    row = selected(*counts)
    if (row["p_value"] < 0.05) == (row["low"] > 0):
        expected = confint_proportions_2indep(*counts, method="newcomb")
        assert [row["low"], row["high"]] == close(list(expected))


def test_the_interval_of_a_ratio_is_near_the_score_interval():
    row = selected(36, 120, 150, 300)
    expected = confint_proportions_2indep(36, 120, 150, 300, compare="ratio", method="score")
    assert [row["ratio_low"], row["ratio_high"]] == close(list(expected), 0.005)


def test_one_error_in_a_tiny_group_is_no_gap():
    row = selected(1, 5, 20, 1000)
    assert row["p_value"] > 0.05
    assert row["low"] <= 0
    assert row["ratio_low"] <= 1


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), min_size=4, max_size=4))
def test_intervals_hold_the_estimate_and_agree_with_the_test(cells):
    a, b, c, d = cells
    row = selected(a, a + b + 1, c + 1, c + d + 1)
    assert row["low"] <= row["difference"] <= row["high"]
    assert row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
    assert (row["p_value"] >= 0.05) == (row["low"] <= 0 <= row["high"])
    assert (row["p_value"] >= 0.05) == (row["ratio_low"] <= 1 <= row["ratio_high"])


def test_means_get_the_stricter_of_two_t_tests():
    errors = [rows["amount"] - rows["guess"] for rows in ROWS.partition_by("sex")]
    expected = max(ttest_ind(*errors, equal_var=equal).pvalue for equal in (True, False))
    result = ROWS.mleval.fairness("amount", "sex", predicted="guess", metrics="bias")
    assert result["p_value"][0] == close(expected, 0.01)


def test_intersections_and_a_chosen_reference():
    result = gaps(attribute=["sex", "g"], metrics="precision", reference=("f", "b"))
    own = ROWS.filter("label").group_by("sex", "g").agg(pl.mean("y")).sort("sex", "g")["y"]
    assert result["reference"].unique().to_list() == ["f, b"]
    assert result["difference"].fill_null(0).to_list() == close((own - own[1]).to_list())


def test_by_counts_laziness_and_row_order_change_nothing():
    rows = expanded(ROWS)
    alone = pl.concat(gaps(rows.filter(g=g), cluster="customer") for g in "abc")
    grouped = gaps(ROWS.reverse().lazy(), by="g", count="times", cluster="customer")
    same(grouped.drop("g", "p_adjusted"), alone.drop("p_adjusted"))
    same(gaps(weight=pl.col("w") * 0 + 2), gaps())


def test_clusters_widen_a_gap_between_them_and_not_one_within_them():
    def width(result):
        return result["high"][0] - result["low"][0]

    copies = ROWS.with_row_index().with_columns(times=10)
    clustered = width(gaps(copies, count="times", cluster="index"))
    assert clustered == pytest.approx(width(gaps()), rel=0.03)
    generator = np.random.default_rng(0)
    store = np.repeat(np.arange(30), 200)
    label = generator.random(6000) < generator.uniform(0.1, 0.9, 30)[store]
    stores = pl.DataFrame(
        {"store": store, "label": label, "y": True, "sex": ["f", "m", "m"] * 2000}
    )
    assert width(gaps(stores, cluster="store")) < 1.3 * width(gaps(stores))


def test_what_is_undefined_is_null_with_a_note():
    frame = pl.DataFrame(
        {"sex": ["m"] * 4 + ["f", "f", None], "y": [1, 1, 0, 0, 0, 0, 1], "label": [0] * 5 + [1, 1]}
    )
    rows = {(row["sex"], row["metric"]): row for row in gaps(frame).to_dicts()}
    assert rows["f", "sensitivity"]["estimate"] is None
    assert rows["f", "sensitivity"]["note"].startswith("no sensitivity")
    assert rows["f", "precision"]["note"] == "no gap: the reference level has no precision"
    assert rows[None, "sensitivity"]["difference"] == 1
    assert rows[None, "sensitivity"]["note"] == "no ratio: the reference's value is 0"
    absent = gaps(frame.with_columns(g="label"), by="g", reference="m").filter(g=1)
    assert absent["note"].str.contains("the reference level has no rows in this group").all()
    same(gaps(frame.clear()), gaps(frame).clear())


def test_refusals():
    for call, message in [
        (lambda: gaps(reference="x"), "The reference 'x' is not among the levels: 'f', 'm'"),
        (lambda: gaps(attribute=["sex", "g"], reference="f"), "one level for each of 'sex', 'g'"),
        (lambda: gaps(scored(2000), "amount"), "cut it into bands"),
        (lambda: gaps(ROWS.vstack(ROWS[:1].with_columns(sex=pl.lit("F")))), "differ only in case"),
        (lambda: ROWS.mleval.fairness("y", "sex", score="p"), "`score=` and `threshold=`"),
    ]:
        with pytest.raises(ml.MlevalError, match=message):
            call()


@pytest.mark.parametrize("design", ["small groups", "weights of log-SD 1", "30 unequal clusters"])
def test_false_alarms_are_rare(design):
    frames, design = findings.samples(design, 100), findings.NULL_DESIGNS[design]
    rates = [
        *findings.fairness_alarms(design, frames),
        *findings.segment_alarms(design, frames[:30], ["roc_auc", "mae"]),
    ]
    assert [rate for rate in rates if rate.is_clearly_wrong()] == []


def test_a_metric_that_noise_inflates_does_not_make_small_groups_weaker():
    generator = np.random.default_rng(0)
    p = generator.random(6000)
    group = np.minimum(np.arange(6000) // 200, 5)
    frame = pl.DataFrame({"p": p, "y": generator.random(6000) < p, "g": group})
    result = frame.mleval.fairness("y", "g", score="p", metrics="ece")
    assert result["ratio"].min() > 2
    assert result["p_adjusted"].min() > 0.05


def test_a_planted_gap_is_found_and_covered():
    assert [rate for rate in findings.run("planted gap", 200) if rate.is_clearly_wrong()] == []


def test_each_group_is_set_against_the_rows_of_the_others():
    frame = ROWS.with_columns(pl.col("label") ^ (pl.col("g") == "b"))
    result = group_gaps(frame, "y", "accuracy", by="g", predicted="label")
    rests = [frame.remove(g=g) for g in "abc"]
    expected = [sk.accuracy_score(rest["y"], rest["label"]) for rest in rests]
    assert result["others"].to_list() == close(expected)
    assert result["verdict"].to_list() == ["stronger", "weaker", "stronger"]


@pytest.mark.parametrize("metric", ["sensitivity", "brier"])
def test_of_two_groups_the_others_are_the_reference(metric):
    options = {"predicted": "label", "score": "p", "weight": "w", "cluster": "customer"}
    expected = ROWS.mleval.fairness("y", "sex", metrics=metric, **options)["p_value"][0]
    assert group_gaps(ROWS, "y", metric, by="sex", **options)["p_value"][0] == close(expected)


def test_a_small_store_that_is_far_off_is_weaker_than_a_big_one_that_is_close():
    generator = np.random.default_rng(0)
    sales = np.repeat([10_000.0, 1000, 20], 100) * generator.uniform(0.5, 1.5, 300)
    guess = sales * (1 + np.repeat([0.02, 0.02, 0.5], 100) * generator.normal(size=300))
    frame = pl.DataFrame({"store": np.repeat([1, 2, 3], 100), "sales": sales, "guess": guess})
    result = group_gaps(frame, "sales", "mape", by="store", predicted="guess")
    assert one(result.filter(verdict="weaker"))["store"] == 3


@pytest.mark.parametrize("level", ["a", None])
def test_a_single_level_says_why_it_has_no_gap(level):
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "flag": [1, 1, 0, 0], "g": [level] * 4})
    found = frame.mleval.fairness("y", "g", predicted="flag", metrics="accuracy")
    assert found["note"].item() == "no gap: there is no other level to compare with"
