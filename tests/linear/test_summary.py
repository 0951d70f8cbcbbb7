"""What the summary of a model says."""

import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polars_mleval as ml
from tests.support import scored

FRAME = scored()


def said(summary):
    return " ".join(summary.document.findings)


def table(model, name):
    [found] = [
        table for part in model.document.sections for table in part.tables if table.name == name
    ]
    return {row[0]: row[1:] for row in found.rows}


def test_a_sign_is_read_only_where_it_is_an_effect():
    frame = FRAME.with_columns(bent=(pl.col("p") - 0.2) ** 2 * 50 + pl.col("guess"))
    model = frame.mleval.lm("bent ~ p + I(p^2) + amount")
    assert "rises with amount, and depends on I(p^2) and p" in said(model)
    assert not said(frame.mleval.lm("amount ~ 0 + g"))
    assert "p is higher where y is true" in said(frame.mleval.lm("p ~ y"))
    assert "amount rises with guess" in said(frame.mleval.glm("amount ~ guess", "gamma"))


@pytest.mark.parametrize("seed", range(4))
def test_a_spline_is_judged_as_a_whole(seed):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=100)
    model = pl.DataFrame({"x": x, "y": 0.3 * x + generator.normal(size=100)}).mleval.lm(
        "y ~ bs(x, df=5)"
    )
    is_clear = model.statistics["f_p_value"].item() < 0.05
    assert ("y depends on bs(x, df=5)" in said(model)) == is_clear
    assert ("no effect is clear" in said(model)) != is_clear


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 100),
    terms=st.lists(st.sampled_from(["p", "q", "g", "ns(guess, 2)"]), min_size=2, unique=True),
    options=st.sampled_from([{}, {"weight": "w"}, {"cluster": "customer"}, {"link": "probit"}]),
)
def test_the_sentences_agree_with_the_tables(seed, terms, options):
    model = scored(150, seed).mleval.glm(f"y ~ {' + '.join(terms)}", **options)
    overall, single = model.document.findings[-2:]

    def is_small(text):
        return float(text.removeprefix("< ")) < 0.05

    assert ("better than" in overall) == is_small(table(model, "Fit")["p-value"][0])
    for term, cells in table(model, "Terms").items():
        assert bool(re.search(rf" {re.escape(term)}[ ,.]", single)) == is_small(cells[-1])


def test_overdispersed_counts_earn_no_claim_from_classical_errors():
    generator, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    frame = pl.DataFrame(
        {"x": x, "y": generator.poisson(np.exp(2 + x) * generator.gamma(1, size=200))}
    )
    robust, classical = (
        said(frame.mleval.glm("y ~ x", "poisson", vcov=kind)) for kind in (None, "classical")
    )
    assert all("vary more than a Poisson model allows" in text for text in (robust, classical))
    assert ("rises with x" in robust, "rises with x" in classical) == (True, False)


def test_overdispersion_does_not_hide_an_aliased_term():
    frame = pl.DataFrame({"x": range(8), "twice": range(0, 16, 2), "y": [0, 90] * 4})
    findings = said(frame.mleval.glm("y ~ x + twice", "poisson"))
    assert "vary more than" in findings
    assert "not estimated: twice" in findings


@pytest.mark.parametrize("by", [None, "g"])
def test_many_rows_left_out_come_first(by):
    place = pl.int_range(pl.len())
    frame = FRAME.with_columns(pl.when(place >= 120).then("q"), pl.when(place >= 3).then("p"))
    assert frame.mleval.lm("amount ~ p + q", by=by).document.findings[0] == (
        "Nulls in q and p left out 120 rows, or 40.0% of all. The model describes only the other "
        "180, which may differ from them."
    )
    assert "Nulls" not in said(frame.mleval.lm("amount ~ p", by=by))


def test_the_iterations_are_those_of_r():
    # R's summary says "Number of Fisher Scoring iterations: 5".
    model = ml.datasets.pima().mleval.glm("diabetes ~ . - split", positive="pos")
    assert "The fit converged in 5 iterations." in " ".join(model.document.methods)


def test_plots_name_the_most_influential_rows():
    # In R, which counts from 1, rows 6, 37 and 42 have the largest Cook's distance.
    figure = ml.datasets.swiss().mleval.lm("Fertility ~ . - Province").figures["Leverage"]
    assert {text.get_text() for text in figure.axes[0].texts} == {"row 5", "row 36", "row 41"}


def test_one_term_in_two_spellings_is_one_row():
    models = [
        FRAME.mleval.lm(f"amount ~ {terms}") for terms in ("p * g + I(q^2)", "g * p + I(q**2)")
    ]
    found = ml.model_table(models).coefficients
    assert found["term"].value_counts()["count"].to_list() == [2] * 7


def test_aic_chooses_no_model_of_dependent_rows():
    def verdict(**options):
        return said(ml.model_table([FRAME.mleval.glm(f"y ~ {x}", **options) for x in "pq"]))

    assert "has the lowest AIC" in verdict()
    assert "choose none here" in verdict(cluster="customer")


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [("cbind(times, customer) ~ 1", "quasibinomial"), ("customer ~ 0 + p", "negative_binomial")],
)
def test_every_family_has_a_summary(formula, family, by):
    model = FRAME.mleval.glm(formula, family, by=by)
    assert "converged in" in str(model)
    assert "coefficients" in model.document.frames


def test_a_group_without_a_fit_is_never_the_one_left_out():
    frame = FRAME.with_columns(key=pl.int_range(pl.len()).add(9) // 10)
    model = frame.mleval.lm("amount ~ p", by="key")
    assert model.statistics["note"].is_not_null().arg_true().to_list() == [0]
    assert "0" in table(model, "Fit")
    assert len(table(model, "Fit")) < len(model.statistics)
