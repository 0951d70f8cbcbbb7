import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import polars_mleval as ml
from polars_mleval.linear import sandwich
from simulations import linear
from tests.support import close, expanded, one, r_data, same, scored

STEPS = pl.DataFrame({"x": range(1, 9), "y": [0, 0, 1, 0, 1, 0, 1, 1]})


@pytest.mark.parametrize(
    "design",
    [
        "logistic, weights of 20 to 200",
        "lm, weights of log-SD 1, 100 rows",
        "logistic, 6 equal clusters",
        "lm, 3 of 30 clusters treated",
        "Poisson, overdispersed with unequal exposure",
        "binomial, overdispersed in 50 trials",
        "Poisson, true",
    ],
)
def test_no_default_test_finds_what_is_not_there(design):
    rates = list(linear.run(design, 200))
    assert [rate for rate in rates if rate.is_clearly_wrong() or rate.trials < 190] == []


@pytest.mark.parametrize(
    ("response", "family"), [("y", "binomial"), ("times", "poisson"), ("amount", "gamma")]
)
@pytest.mark.parametrize("factor", [1e-9, 1e6])
def test_the_scale_of_sampling_weights_does_not_matter(response, family, factor):
    found, expected = (
        scored().mleval.glm(f"{response} ~ p + g", family, weight=pl.col("w") * scale)
        for scale in (factor, 1)
    )
    same(found.coefficients, expected.coefficients, 1e-8)
    same(*(model.diagnostics().drop("residual") for model in (found, expected)), 1e-7)


@pytest.mark.parametrize("vcov", [None, "classical"])
def test_the_likelihood_of_fractional_weights(vcov):
    frame = STEPS.with_columns(w=pl.Series([0.2, 0.4] * 4))
    row = one(frame.mleval.glm("y ~ x", weight="w", vcov=vcov).statistics)
    assert row["log_likelihood"] == pytest.approx(-1.195475, abs=1e-6)
    if vcov is None:
        assert (row["aic"], "scale of the weights" in row["note"]) == (None, True)


def test_trials_are_the_same_in_every_form():
    frame = pl.DataFrame({"x": range(1, 7), "s": [1, 3, 4, 7, 9, 0], "f": [9, 7, 6, 3, 1, 0]})
    model = frame.mleval.glm("cbind(s, f) ~ x")
    assert model.coefficients["estimate"].to_list() == pytest.approx(
        [-3.162876, 1.014868], abs=1e-6
    )
    shares = (
        frame[:5].with_columns(share=pl.col("s") / 10, n=10).mleval.glm("share ~ x", weight="n")
    )
    same(shares.coefficients, model.coefficients)
    same(shares.statistics, model.statistics)
    cells = frame.unpivot(index="x", value_name="n").with_columns(y=pl.col("variable") == "s")
    same(cells.mleval.glm("y ~ x", count="n").coefficients, model.coefficients, 1e-4)
    with pytest.raises(ml.MlevalError, match="'f' holds -1"):
        frame.with_columns(pl.col("f") - 1).mleval.glm("cbind(s, f) ~ x")


def test_overdispersed_groups_alone_get_robust_errors():
    generator, x = np.random.default_rng(1), np.linspace(0, 1, 200)
    frames = [
        pl.DataFrame({"x": x, "y": generator.poisson(np.exp(2 + x) * spread), "wild": wild})
        for wild, spread in enumerate([1, generator.gamma(1, size=200)])
    ]
    grouped = pl.concat(frames).mleval.glm("y ~ x", "poisson", by="wild")
    for wild, frame in enumerate(frames):
        alone = frame.mleval.glm("y ~ x", "poisson")
        for part in (lambda model: model.coefficients, ml.LinearModel.test_terms):
            same(part(grouped).filter(wild=wild).drop("wild"), part(alone))
    assert grouped.statistics["note"].to_list() == [
        None,
        "overdispersed, which the errors allow for",
    ]
    tame, wild = (grouped.coefficients.filter(wild=key)["std_error"] for key in (0, 1))
    peer = sm.GLM(frames[0]["y"].to_numpy(), sm.add_constant(x), sm.families.Poisson()).fit()
    assert tame.to_list() == close(peer.bse.tolist(), 1e-4)
    for options in ({"family": "quasipoisson"}, {"family": "poisson", "vcov": "HC3"}):
        least = frames[1].mleval.glm("y ~ x", **options).coefficients["std_error"]
        assert ((wild >= least * (1 - 1e-9)) & (wild < least * 1.3)).all()


def test_a_weighted_row_is_a_cluster_of_its_own():
    frame = scored().with_row_index()
    found, expected = (
        frame.mleval.lm("amount ~ p + g", weight="w", cluster=cluster).coefficients
        for cluster in (None, "index")
    )
    assert found["std_error"].to_list() == close(expected["std_error"].to_list())
    assert found["df_error"].to_list() == close(expected["df_error"].to_list(), 0.5)


def test_very_many_light_clusters_are_close_to_exact(monkeypatch):
    frame = scored(6000).with_columns(
        pl.when(pl.col("customer") > 60).then("customer").otherwise(0)
    )
    quick = frame.mleval.lm("amount ~ guess + g", cluster="customer").coefficients
    monkeypatch.setattr(sandwich, "_MOST_CLUSTERS_ALL_HEAVY", 10_000)
    exact = frame.mleval.lm("amount ~ guess + g", cluster="customer").coefficients
    assert not quick.equals(exact)
    same(quick.select("std_error", "low", "high"), exact.select("std_error", "low", "high"), 5e-3)


def test_cluster_effects_have_no_error_but_the_slope_has():
    model = r_data("chicks").mleval.lm("weight ~ Time + Chick", cluster="Chick")
    errors = model.coefficients["std_error"]
    assert errors.is_not_null().arg_true().to_list() == [1]
    assert model.test_terms()["p_value"].is_null().to_list() == [False, True]


def test_one_treated_cluster_gives_no_test():
    frame = scored().with_columns(treated=pl.col("customer") == 3)
    found = frame.mleval.lm("amount ~ guess + treated", cluster="customer").coefficients
    assert found["p_value"].is_null().to_list() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("customer ~ p + g", "negative_binomial", {}),
        ("customer ~ p + g", "poisson", {}),
        ("amount ~ p * g", "gamma", {"link": "log"}),
        ("cbind(customer, 60 - customer) ~ p", "quasibinomial", {"weight": "w"}),
    ],
)
def test_counts_equal_expanded_rows(formula, family, options):
    counted = scored().mleval.glm(formula, family, count="times", **options)
    repeated = expanded(scored()).mleval.glm(formula, family, **options)
    same(counted.statistics, repeated.statistics, 1e-8)
    same(counted.coefficients, repeated.coefficients, 1e-8)
    same(counted.test_terms(), repeated.test_terms(), 1e-7)
    same(counted.marginal_effects(), repeated.marginal_effects(), 1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vcov": "CR2"}, "needs the clusters"),
        ({"vcov": "HC3", "cluster": "g"}, "'CR2', 'CR1'"),
        ({"link": "sqrt"}, "binomial family's link"),
        ({"family": "gamma"}, "above 0"),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(ml.MlevalError, match=message):
        scored().mleval.glm("y ~ p", **options)
