import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import polars_mleval as ml
from polars_mleval.linear import fitting
from tests.support import close, same, scored


def test_an_odds_ratio_by_hand():
    cells = pl.DataFrame({"ill": [1, 0, 1, 0], "exposed": [1, 1, 0, 0], "n": [30, 10, 20, 40]})
    row = cells.mleval.glm("ill ~ exposed", count="n").coefficients.row(1, named=True)
    reach = np.exp(1.959963984540054 * np.sqrt(1 / 30 + 1 / 10 + 1 / 20 + 1 / 40))
    assert [row["odds_ratio"], row["odds_ratio_low"], row["odds_ratio_high"]] == close(
        [6, 6 / reach, 6 * reach], 1e-4
    )


@pytest.mark.parametrize(
    ("formula", "family", "term"),
    [
        ("y ~ exact", "binomial", "exact"),
        ("y ~ p + rare", "binomial", "rare"),
        ("events ~ p + rare", "poisson", "rare"),
    ],
)
@pytest.mark.parametrize("n", [40, 20_000])
def test_separation_is_never_a_fit(formula, family, term, n):
    frame = scored(n).with_columns(
        exact=pl.col("y") + pl.col("p") / 2, rare=(pl.col("y").cum_sum() <= 2) & pl.col("y")
    )
    frame = frame.with_columns(events=pl.col("times") * ~pl.col("rare"))
    with pytest.raises(ml.MlevalError, match=f"separation.*'{term}"):
        frame.mleval.glm(formula, family)


def test_a_separated_group_gets_nulls_and_a_note():
    frame = scored().with_columns(
        p=pl.when(g="b").then(pl.col("y") + pl.col("p") / 2).otherwise("p")
    )
    model = frame.mleval.glm("y ~ p", by="g")
    assert model.coefficients["estimate"].is_null().to_list() == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    assert "separation" in model.statistics["note"][1]


def test_a_steep_fit_that_exists_is_returned():
    x = np.linspace(-30, 30, 601)
    frame = pl.DataFrame({"x": x, "y": (x > 0) ^ np.isin(np.arange(601), [299, 302])})
    model = frame.mleval.glm("y ~ x")
    misses = model.predict(frame).select((pl.col("y") - pl.col("predicted")).dot("x"))
    assert misses.item() == pytest.approx(0, abs=1e-7)


def test_a_failure_to_converge_is_said(monkeypatch):
    monkeypatch.setattr(fitting, "_MOST_STEPS", 2)
    with pytest.raises(ml.MlevalError, match="no convergence"):
        scored().mleval.glm("y ~ p")


def test_refused_responses():
    with pytest.raises(ml.MlevalError, match="number of trials"):
        scored().mleval.glm("p ~ q")
    with pytest.raises(ml.MlevalError, match="counts events"):
        scored().mleval.glm("amount ~ q", "poisson")


@pytest.mark.parametrize(("call", "response"), [(ml.lm, "amount"), (ml.glm, "y")])
def test_one_cluster_a_level_gives_no_standard_error(call, response):
    model = call(scored(), f"{response} ~ g", cluster="g")
    assert model.coefficients["p_value"].to_list() == [None] * 3
    assert model.coefficients["note"].str.contains("too few clusters").all()
    assert model.document.findings == ["No test is possible for g."]


def test_anova_tells_responses_of_equal_totals_apart():
    frame = scored().with_columns(other=pl.col("y").reverse())
    with pytest.raises(ml.MlevalError, match="differ in their rows"):
        frame.mleval.glm("other ~ p").anova(frame.mleval.glm("y ~ p + q"))


@pytest.mark.parametrize("far", [99_999_999, 1e13])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_far_row_on_the_right_side_changes_nothing(far, link):
    frame = pl.DataFrame({"x": [*range(1, 9), far], "y": [0, 0, 1, 0, 1, 0, 1, 1, 1]}, strict=False)
    found = frame.mleval.glm("y ~ x", link=link).coefficients
    same(found, frame[:8].mleval.glm("y ~ x", link=link).coefficients, 1e-3)
    if link == "logit":
        assert found["estimate"].to_list() == pytest.approx([-2.67338, 0.594084], abs=1e-5)


@pytest.mark.parametrize(("n", "far"), [(300, -1e8), (70_000, -2000), (70_000, -1e8)])
def test_a_far_row_on_the_wrong_side_is_fitted(n, far):
    frame = scored(n).select("y", "p")
    frame = pl.concat([frame[:1], pl.DataFrame({"y": True, "p": float(far)}), frame[1:]])
    misses = pl.col("y") - pl.col("predicted")
    sums = frame.mleval.glm("y ~ p").predict(frame).select(misses.sum(), misses.dot("p").alias("p"))
    assert sums.row(0) == pytest.approx((0, 0), abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "family", "link"),
    [
        ("y ~ p + rare", "binomial", "probit"),
        ("y ~ p + rare", "binomial", "cloglog"),
        ("y ~ rare", "binomial", "log"),
        ("events ~ p + rare", "negative_binomial", "log"),
        ("events ~ rare", "poisson", "identity"),
    ],
)
def test_no_link_hides_separation(formula, family, link):
    frame = scored().with_columns(rare=(pl.col("y").cum_sum() <= 2) & pl.col("y"))
    frame = frame.with_columns(events=pl.col("times") * ~pl.col("rare"))
    with pytest.raises(ml.MlevalError, match=r"separation|end of their range"):
        frame.mleval.glm(formula, family, link=link)


@pytest.mark.parametrize(("response", "family"), [("y", "binomial"), ("times", "poisson")])
def test_a_start_from_a_sample_leaves_no_trace(response, family):
    frame, formula = scored(70_000), f"{response} ~ p + guess + g"
    model, streamed = frame.mleval.glm(formula, family), frame.lazy().mleval.glm(formula, family)
    assert model._fitted.iterations <= streamed._fitted.iterations
    same(model.coefficients, streamed.coefficients, 1e-8)
    same(model.statistics, streamed.statistics, 1e-8)
    x = sm.add_constant(
        frame.select("p", "guess", pl.col("g") == "b", c=pl.col("g") == "c").to_numpy()
    )
    peer = (sm.Logit if family == "binomial" else sm.Poisson)(frame[response].to_numpy(), x)
    expected = peer.fit(disp=False, tol=1e-12)
    found = frame.mleval.glm(formula, family, vcov="classical").coefficients
    assert found["estimate"].to_list() == close(expected.params.tolist(), 1e-8)
    assert found["std_error"].to_list() == close(expected.bse.tolist(), 1e-8)


def test_counts_that_vary_too_little_give_the_poisson_fit():
    frame = scored()
    model, poisson = (
        frame.mleval.glm("times ~ p", name) for name in ("negative_binomial", "poisson")
    )
    same(model.coefficients, poisson.coefficients, 1e-4)
    assert model.statistics["theta"].item() is None
    assert model.statistics["aic"].item() == close(poisson.statistics["aic"].item() + 2)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "negative_binomial"])
def test_a_model_with_a_coefficient_for_each_row_converges(family):
    frame = pl.DataFrame({"x": [0, 1], "y": [300, 500], "f": 700})
    model = frame.mleval.glm("cbind(y, f) ~ x" if family == "binomial" else "y ~ x", family)
    expected = [0.3, 5 / 12] if family == "binomial" else [300, 500]
    assert model.predict(frame)["predicted"].to_list() == close(expected)


def test_an_offset_in_the_formula():
    frame = scored()
    inside = frame.mleval.glm("times ~ p + offset(log(amount)) + offset(q)", "poisson")
    outside = frame.mleval.glm("times ~ p", "poisson", offset=pl.col("amount").log() + pl.col("q"))
    same(inside.statistics, outside.statistics)
    same(inside.predict(frame.lazy()), outside.predict(frame))
    line = frame.select("amount", "p", "guess").mleval.lm("amount ~ . + offset(guess)")
    same(line.coefficients, frame.mleval.lm("I(amount - guess) ~ p").coefficients)
    assert line.predict(frame).select((pl.col("amount") - pl.col("predicted")).sum()).item() == (
        pytest.approx(0, abs=1e-9)
    )


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_huge_counts_converge(family):
    generator, x = np.random.default_rng(0), np.linspace(0, 1, 300)
    noise = generator.gamma(25, 1 / 25, 300) if family == "negative_binomial" else 1
    frame = pl.DataFrame({"x": x, "y": generator.poisson(1e10 * np.exp(x) * noise)})
    # Such counts are all but continuous, where a negative binomial is a gamma distribution.
    expected = frame.mleval.glm("y ~ x", "gamma", link="log").coefficients["estimate"].to_list()
    assert frame.mleval.glm("y ~ x", family).coefficients["estimate"].to_list() == close(
        expected, 1e-5
    )
