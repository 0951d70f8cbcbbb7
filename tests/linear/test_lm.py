import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import polars_mleval as ml
from polars_mleval.formula import batches
from tests.support import close, expanded, one, r_data, same, scored

LINE = pl.DataFrame({"x": range(1, 7), "y": [11, 10, 13, 12, 15, 13]})
SLOPE = 24 / 35


def estimates(model):
    return dict(model.coefficients.select("term", "estimate").rows())


def test_a_line_by_hand():
    model = LINE.mleval.lm("y ~ x")
    assert estimates(model) == close({"(Intercept)": 149 / 15, "x": SLOPE})
    found = model.statistics.select("r2", "adj_r2", "aic", "bic").row(0)
    assert found == pytest.approx((0.536646, 0.420807, 24.041297, 23.416575), abs=1e-6)
    weighted = LINE.with_columns(w=pl.Series([1, 1, 1, 1, 1, 25])).mleval.lm("y ~ x", weight="w")
    assert weighted.statistics["r2"].item() == pytest.approx(0.482121, abs=1e-6)


def test_r2_through_the_origin_is_called_uncentred():
    model = LINE.mleval.lm("y ~ x - 1")
    assert model.statistics["r2"].item() == pytest.approx(0.869659, abs=1e-6)
    assert "uncentred" in model.statistics["note"].item()
    assert "uncentred" in str(model)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize(
    "twin", [pl.col("x") * 2, pl.col("x") / 3 + 100, pl.lit(0.1), pl.lit(0)], ids=str
)
@pytest.mark.parametrize("copies", [1, 1000])
def test_an_aliased_term_is_null_and_named(twin, dtype, copies):
    model = pl.concat([LINE] * copies).with_columns(x2=twin.cast(dtype)).mleval.lm("y ~ x + x2")
    assert estimates(model) == close({"(Intercept)": 149 / 15, "x": SLOPE, "x2": None})
    assert model.statistics["note"].item() == "aliased: x2"
    assert "not estimated: x2" in " ".join(str(model).split())


@given(
    shift=st.sampled_from([0, 1e6, 1.7e9, -1e14]),
    power=st.integers(-100, 100),
    copies=st.sampled_from([1, 500]),
)
def test_shift_and_scale_lose_no_rank(shift, power, copies):
    frame = pl.concat([LINE] * copies).with_columns(
        (pl.col("x") + shift) * 2.0**power, pl.col("y") + shift
    )
    model = frame.mleval.lm("y ~ x")
    assert estimates(model)["x"] * 2.0**power == close(SLOPE)
    assert model.statistics["r2"].item() == pytest.approx(0.536646, abs=1e-6)


def test_an_exact_fit_has_no_tests():
    model = LINE.with_columns(y=pl.col("x") * 0.1 + 3).mleval.lm("y ~ x")
    assert model.coefficients["p_value"].to_list() == [None, None]
    assert "exact" in model.statistics["note"].item()
    assert one(LINE.with_columns(y=0.1).mleval.lm("y ~ x").statistics)["r2"] is None


@pytest.mark.parametrize("correlation", [0, 1 - 1e-9])
def test_tall_data_in_batches_agree_with_statsmodels(correlation, monkeypatch):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(45_000, 3))
    x[:, 1] = correlation * x[:, 0] + np.sqrt(1 - correlation**2) * x[:, 1]
    y, w = x.sum(axis=1) + generator.normal(size=len(x)), generator.exponential(size=len(x))
    frame = pl.DataFrame(x).with_columns(y=y, w=w).sort("column_2")
    expected = sm.WLS(y, sm.add_constant(x), w).fit(method="qr", cov_type="HC1", use_t=True)
    monkeypatch.setattr(batches, "_VALUES_A_BATCH", 1)
    for source in (frame, frame.lazy()):
        model = source.mleval.lm("y ~ .", weight="w", vcov="HC1")
        assert model.coefficients["estimate"].to_list() == close(expected.params.tolist(), 1e-8)
        assert model.coefficients["std_error"].to_list() == close(expected.bse.tolist(), 1e-6)
        assert model.statistics["f_statistic"].item() == close(expected.fvalue, 1e-5)


def test_the_reference_level():
    frame = scored()
    for dtype, terms in [
        (pl.String, ["g[T.b]", "g[T.c]"]),
        (pl.Categorical, ["g[T.b]", "g[T.c]"]),
        (pl.Enum(["unused", "c", "a", "b"]), ["g[T.a]", "g[T.b]"]),
    ]:
        model = frame.sort("g", descending=True).cast({"g": dtype}).mleval.lm("amount ~ g + y")
        assert list(estimates(model)) == ["(Intercept)", *terms, "y[T.true]"]
        same(model.predict(frame), frame.mleval.lm("amount ~ g + y").predict(frame))


def test_names_and_arithmetic_in_terms():
    frame = scored().with_columns(
        pl.col("p").alias("a.b"), pl.col("q").alias("c d"), small=pl.col("customer").cast(pl.UInt8)
    )
    by_hand = frame.with_columns(
        u=pl.col("p").log(),
        v=(pl.col("p") + pl.col("q")) ** 2,
        s=pl.col("customer") ** 2,
        t=pl.col("y").cast(int) + pl.col("label"),
    )
    found = frame.mleval.lm(
        "amount ~ log(a.b) + I((a.b + `c d`)^2) + I(small * small) + I(y + label)"
    )
    assert list(estimates(found).values()) == close(
        list(estimates(by_hand.mleval.lm("amount ~ u + v + s + t")).values())
    )
    assert list(estimates(found))[1:3] == ["log(a.b)", "I((a.b + `c d`)^2)"]


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"vcov": "HC3"}, {"cluster": "customer"}], ids=str
)
@pytest.mark.parametrize(
    ("call", "formula"), [(ml.lm, "amount ~ guess * y + poly(p, 2)"), (ml.glm, "y ~ p + g")]
)
def test_counts_equal_expanded_rows(call, formula, options):
    frame = scored()
    counted, repeated = (
        call(frame, formula, count="times", **options),
        call(expanded(frame), formula, **options),
    )
    same(counted.coefficients, repeated.coefficients, 1e-8)
    same(counted.statistics, repeated.statistics, 1e-8)
    same(expanded(counted.diagnostics()), repeated.diagnostics(), 1e-8)
    assert counted.document.sections[1].tables == repeated.document.sections[1].tables


def test_rows_of_weight_zero_leave_the_degrees_of_freedom():
    frame = scored()
    same(
        *(
            one.mleval.lm("amount ~ guess", weight="w").statistics
            for one in (frame, frame.filter(pl.col("w") > 0))
        )
    )


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"vcov": "HC2"}, {"cluster": "customer"}], ids=str
)
@pytest.mark.parametrize(
    ("call", "formula"), [(ml.lm, "amount ~ guess + label"), (ml.glm, "y ~ p + q")]
)
def test_groups_equal_a_loop_of_filters(call, formula, options):
    frame = pl.concat([scored(), scored(2500, 1).with_columns(g=None)], how="vertical_relaxed")
    grouped = call(frame.lazy(), formula, by="g", **options)
    for key in (None, "a", "b", "c"):
        own = pl.col("g").eq_missing(key)
        alone = call(frame.filter(own), formula, **options)
        same(grouped.coefficients.filter(own).drop("g"), alone.coefficients)
        same(grouped.statistics.filter(own).drop("g"), alone.statistics)
        same(grouped.diagnostics().filter(own), alone.diagnostics(), 1e-8)
        same(grouped.vif().filter(own).drop("g"), alone.vif())
        same(
            *(model.predict(frame.filter(own), interval="confidence") for model in (grouped, alone))
        )
        if not {"vcov", "cluster"} & set(options):
            same(grouped.anova().filter(own).drop("g"), alone.anova(), 1e-7)


def test_a_group_without_the_reference_level_takes_the_next():
    frame = scored().filter(pl.col("y") | (pl.col("g") != "a"))
    grouped, alone = (
        frame.mleval.lm("amount ~ g * p", by="y"),
        frame.filter(y=False).mleval.lm("amount ~ g * p"),
    )
    own = grouped.coefficients.filter(y=False)
    same(own.drop_nulls("estimate").drop("y"), alone.coefficients)
    assert own.filter(term="g[T.b]")["note"].item() == "this group's reference level"
    rows = pl.DataFrame({"g": ["a", "b", "c"], "p": 0.5, "y": False})
    assert grouped.predict(rows)["predicted"].to_list() == close(
        [None, *alone.predict(rows[1:])["predicted"]]
    )


def test_a_group_that_cannot_be_fitted():
    frame = pl.concat(
        [LINE.with_columns(g=1), LINE[:1].with_columns(g=2), LINE[:2].with_columns(g=3, y=None)],
        how="vertical_relaxed",
    )
    model = frame.mleval.lm("y ~ x", by="g")
    assert model.coefficients["estimate"].to_list() == close([149 / 15, SLOPE, *[None] * 4])
    assert model.statistics.select("n", "n_missing", "note").rows() == [
        (6, 0, None),
        (1, 0, "not fitted: fewer rows than terms"),
        (0, 2, "not fitted: no rows"),
    ]
    assert model.predict(pl.DataFrame({"x": 0, "g": [1, 2, 9]}))["predicted"].to_list() == close(
        [149 / 15, None, None]
    )
    assert "2 of them could not be fitted" in str(model)


def test_predictions():
    frame = scored()
    model = frame.mleval.lm("amount ~ scale(guess) + bs(p, df=4) + g")
    whole = model.predict(frame)
    same(model.predict(frame[:1]), whole[:1])
    holed = frame.with_columns(guess=pl.when(pl.col("y")).then("guess"))
    assert model.predict(holed)["predicted"].to_list() == close(
        whole.select(pl.when("y").then("predicted")).to_series().to_list()
    )
    unseen = model.predict(frame.with_columns(g=pl.lit("z")).lazy())
    assert unseen.collect_schema() == whole.schema
    with pytest.raises(ml.MlevalError, match="'g' holds 'z', which the model was not fitted on"):
        unseen.collect()
    with pytest.raises(ml.MlevalError, match="already has a column 'predicted'"):
        model.predict(whole)
    assert model.predict(frame.clear()).schema == whole.schema


def test_a_prediction_that_aliasing_leaves_open_is_null():
    model = LINE.with_columns(x2=pl.col("x") * 2).mleval.lm("y ~ x + x2")
    found = model.predict(pl.DataFrame({"x": [7, 7], "x2": [14, 0]}))
    assert found["predicted"].to_list() == close([149 / 15 + 7 * SLOPE, None])


def test_a_model_of_the_mean():
    model = LINE.mleval.lm("y ~ 1")
    assert model.predict(LINE)["predicted"].to_list() == close([74 / 6] * 6)
    assert model.anova(LINE.mleval.lm("y ~ x"))["p_value"][1] == close(
        LINE.mleval.lm("y ~ x").coefficients["p_value"][1]
    )
    assert "(Intercept)" in model.to_html()


def test_only_nested_models_of_the_same_rows_are_compared():
    air = r_data("airquality")
    with pytest.raises(ml.MlevalError, match="not nested"):
        air.mleval.lm("Ozone ~ Wind").anova(air.mleval.lm("Ozone ~ Temp + Day"))
    with pytest.raises(ml.MlevalError, match="differ in their rows"):
        air.mleval.lm("Ozone ~ Wind").anova(air.mleval.lm("Ozone ~ Wind + Solar.R"))
    table = ml.model_table([air.mleval.lm("Ozone ~ Wind"), air.mleval.lm("Ozone ~ Wind + Solar.R")])
    assert "cannot be compared" in " ".join(str(table).split())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("amount ~ I(p - p.mean())", "depends on other rows"),
        ("amount ~ log(p - 0.5)", "not a finite number where"),
        ("amount ~ amount + p", "among its own predictors"),
        ("amount ~ p +", "cannot be read"),
        ("amount ~ p | g", "by="),
        ("amount + guess ~ p", "one response"),
        ("~ p", "one response"),
        ("amount", "A formula is text"),
        ("amount ~ 2:p", "A number"),
        ("g ~ p", "holds text"),
    ],
)
def test_refused_formulas(formula, message):
    with pytest.raises(ml.MlevalError, match=message):
        scored().mleval.lm(formula)


def test_too_many_terms():
    frame = pl.select(
        y=pl.int_range(20_000), a=pl.int_range(20_000) % 99, b=pl.int_range(20_000) % 101
    )
    with pytest.raises(ml.MlevalError, match="more than 5,000 terms"):
        frame.mleval.lm("y ~ C(a) * C(b)")
