import numpy as np
import polars as pl
import pytest

import polars_mleval as ml
from polars_mleval.linear import fitting
from tests.support import close, scored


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
