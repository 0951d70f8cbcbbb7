import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import polars_mleval as ml
from tests.support import close, one, same, scored

FRAME = scored()
MODEL = FRAME.mleval.lm("amount ~ guess + p * g")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    order=st.permutations(["guess", "g", "y", "ns(p, 2)", "g:y"]),
    levels=st.permutations("abc"),
    options=st.sampled_from([{}, {"weight": "w"}, {"cluster": "customer"}, {"vcov": "HC3"}]),
)
def test_tests_of_terms_do_not_depend_on_order_or_coding(order, levels, options):
    def tests(frame, terms):
        found = frame.mleval.lm(f"amount ~ {' + '.join(terms)}", **options).test_terms()
        return found.with_columns(pl.col("term").replace("y:g", "g:y")).sort("term")

    same(tests(FRAME.cast({"g": pl.Enum(levels)}), order), tests(FRAME, sorted(order)), 1e-7)


@pytest.mark.parametrize("test", ["auto", "wald"])
@pytest.mark.parametrize(("call", "response"), [(ml.lm, "amount"), (ml.glm, "y")])
def test_a_term_that_others_determine_has_no_test(call, response, test):
    frame = FRAME.with_columns(store=pl.col("customer") % 6, region=pl.col("customer") % 2 == 0)
    found = call(frame, f"{response} ~ region + C(store)").test_terms(test=test)
    assert found.select("df", pl.col("p_value").is_null()).rows() == [(0, True), (4, False)]
    if call is ml.lm or test == "auto":
        steps = call(frame, f"{response} ~ region").anova(call(frame, f"{response} ~ C(store)"))
        assert found["p_value"][1] == close(steps["p_value"][1], 1e-7)


def test_an_empty_cell():
    frame = FRAME.filter(~(pl.col("y") & (pl.col("g") == "c")))
    model = frame.mleval.lm("amount ~ g * y")
    steps = [frame.mleval.lm(f"amount ~ {terms}") for terms in ("y", "y + g")]
    assert model.test_terms()["df"].to_list() == [2, 1, 1]
    assert model.test_terms()["p_value"][0] == close(model.anova(*steps)["p_value"][1])
    assert model.marginal_effects()["estimate"].is_null().to_list() == [False, True, True]
    assert model.contrast("g[T.c]:y[T.true]")["estimate"].to_list() == [None]


def test_a_contrast_by_hand():
    terms = MODEL.coefficients["term"].to_list()
    weights = np.array([{"guess": 0.5, "p": 0.5, "p:g[T.b]": -2}.get(name, 0) for name in terms])
    row = one(MODEL.contrast("(guess + p) / 2 - 2 * p:g[T.b] = 1"))
    assert row["estimate"] == close(weights @ MODEL.coefficients["estimate"].to_numpy() - 1)
    assert row["std_error"] ** 2 == close(weights @ MODEL.covariance[:, 1:].to_numpy() @ weights)
    same(MODEL.contrast(*terms), MODEL.coefficients)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gues - p", "no coefficient 'gues'. Did you mean 'guess'"),
        ("g[b] - g[T.c]", r"Did you mean 'g\[T.b\]'"),
        ("guess * p", "must add or subtract"),
        ("guess -", "cannot be read"),
        ("p - p", "depends on no coefficient"),
    ],
)
def test_refused_contrasts(text, message):
    with pytest.raises(ml.MlevalError, match=message):
        MODEL.contrast(text)


def test_a_predictor_named_term_has_its_covariance():
    found = FRAME.rename({"p": "term"}).mleval.lm("amount ~ term", by="g").covariance
    assert found.columns == ["g", "term", "(Intercept)", "`term`"]


@pytest.mark.parametrize(("vcov", "theirs"), [(None, "nonrobust"), ("HC0", "HC0")])
def test_marginal_effects_are_those_of_statsmodels(vcov, theirs):
    x = sm.add_constant(FRAME.select("p", "guess", "other_label").to_numpy())
    peer = sm.Logit(FRAME["y"].to_numpy(), x).fit(disp=False, tol=1e-12, cov_type=theirs)
    expected = peer.get_margeff(dummy=True)
    found = FRAME.mleval.glm("y ~ p + guess + other_label", vcov=vcov).marginal_effects()
    assert found["term"].to_list() == ["p", "guess", "other_label[T.true]"]
    assert found["estimate"].to_list() == close(expected.margeff.tolist(), 1e-7)
    assert found["std_error"].to_list() == close(expected.margeff_se.tolist(), 1e-4)


def test_a_marginal_effect_does_not_depend_on_the_spelling_of_the_curve():
    found, expected = (
        FRAME.mleval.glm(f"y ~ {terms}", cluster="customer", by="label").marginal_effects()
        for terms in ("poly(guess, 2) * C(g, Sum)", "(guess + I(guess^2)) * g")
    )
    same(found.drop("term"), expected.drop("term"), 1e-6)


def test_a_jump_is_no_slope():
    model = FRAME.mleval.lm("amount ~ times + as_numeric(times > 1)")
    same(model.marginal_effects(), model.coefficients[1:2])


def test_a_level_that_another_term_computes_with_has_no_effect_of_its_own():
    found = FRAME.mleval.lm("amount ~ y + ifelse(y, p, 0)").marginal_effects()
    assert found["estimate"].is_null().to_list() == [True, False]


def test_the_effects_of_an_array():
    model = FRAME.with_columns(v=pl.concat_arr("p", "q")).mleval.lm("amount ~ v")
    same(model.marginal_effects(), model.coefficients[1:])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("amount ~ p * y", {"cluster": "customer"}),
        ("amount ~ p * y", {"weight": "w"}),
        ("y ~ p * label", {"family": "binomial", "cluster": "customer"}),
        ("y ~ p * label", {"family": "binomial", "vcov": "HC3", "link": "probit"}),
        ("customer ~ p * y", {"family": "poisson"}),
        ("customer ~ p * y", {"family": "negative_binomial"}),
        ("amount ~ p * y", {"family": "gamma"}),
    ],
    ids=str,
)
def test_groups_without_a_fit_spoil_no_result_of_the_others(formula, options):
    odd = [
        FRAME[:1],
        FRAME[:9].with_columns(p=None),
        FRAME[:40].with_columns(y=False, customer=0, amount=1.0),
    ]
    parts = [part.with_columns(part=key) for key, part in enumerate([FRAME, *odd])]
    call = ml.glm if "family" in options else ml.lm

    def results(frame, by=None):
        model = call(frame, formula, by=by, **options)
        smaller = call(frame, formula.replace("*", "+"), by=by, **options)
        assert str(model)
        return [
            *(model.coefficients, model.statistics, model.covariance, model.vif()),
            *(model.test_terms(), model.contrast("2 * p"), model.marginal_effects()),
            *(model.anova(), model.anova(smaller), model.diagnostics()),
            model.predict(frame, interval="confidence"),
        ]

    grouped = results(pl.concat(parts, how="vertical_relaxed"), "part")
    for found, expected in zip(grouped, results(FRAME), strict=True):
        same(found.filter(part=0).drop("part"), expected, 1e-7)
        assert "p_value" not in found or found.filter(pl.col("part") > 0)["p_value"].count() == 0
