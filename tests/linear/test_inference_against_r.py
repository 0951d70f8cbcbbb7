"""Families, tests of terms, contrasts and robust errors; see make_linear_reference.R."""

import json

import numpy as np
import polars as pl
import pytest

import polars_mleval as ml
from tests.support import ROOT, close, one, r_data

RESULTS = json.loads((ROOT / "tests/reference/linear_results.json").read_text("utf-8"))
TOLERANCE = 1e-8


def every(kind):
    names = ("formula", "family", "link", "cluster", "weight")
    ids = [" ".join(case[name] for name in names if name in case) for case in RESULTS[kind]]
    return pytest.mark.parametrize("case", RESULTS[kind], ids=ids)


def fitted(case, frame=None, **options):
    frame = r_data(case["set"]) if frame is None else frame
    options |= {
        name: case[name] for name in ("family", "link", "weight", "cluster") if name in case
    }
    return (ml.glm if "family" in case else ml.lm)(frame, case["formula"], **options)


def agree(frame, expected, tolerance=TOLERANCE):
    assert {name: frame[name].to_list() for name in expected} == close(expected, tolerance)


def scanned_beside_other_rows(case, folder):
    """The case's rows as group 0 of a file, and two copies of most of them as group 1."""
    frame = r_data(case["set"])
    parts = [frame.with_columns(part=0), *[frame[3:].with_columns(part=1)] * 2]
    pl.concat(parts).sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "rows.parquet")
    return pl.scan_parquet(folder / "rows.parquet")


def first(frame):
    return frame.filter(part=0).drop("part") if "part" in frame else frame


@every("models")
@pytest.mark.parametrize("by", [None, "part"])
def test_families_and_terms(case, by, tmp_path):
    frame = scanned_beside_other_rows(case, tmp_path) if by else None
    model = fitted(case, frame, by=by, vcov="classical")
    agree(first(model.coefficients), case["coefficients"])
    np.testing.assert_allclose(
        first(model.covariance).drop("term"), case["covariance"], TOLERANCE, 1e-12
    )
    row, expected = one(first(model.statistics)), case.get("statistics", {})
    assert {name: row[name] for name in expected} == close(expected, TOLERANCE)
    # R stops early, so car's dispersion and that of the summary differ in their sixth digit.
    agree(first(model.test_terms()), case["terms"], 1e-4 if "family" in case else TOLERANCE)
    for column, effect in dict(case["effects"]).items():
        row = first(model.marginal_effects(column)).row(0, named=True)
        assert {name: row[name] for name in effect} == close(effect, 1e-6)


@every("models")
def test_wald_tests_of_terms(case):
    for key, vcov in [("wald", "classical"), ("robust_wald", "HC3")]:
        if key in case:
            found = fitted(case, vcov=vcov).test_terms(test="wald")
            chi_squared = pl.when(pl.col("df_error").is_null()).then(1).otherwise("df")
            agree(
                found.select(chi_squared=chi_squared * pl.col("statistic")),
                {"chi_squared": case[key]},
            )


@every("clustered")
@pytest.mark.parametrize("by", [None, "part"])
def test_default_robust_errors_are_those_of_club_sandwich(case, by, tmp_path):
    model = fitted(case, scanned_beside_other_rows(case, tmp_path) if by else None, by=by)
    agree(first(model.coefficients), case["coefficients"])
    if "last_term" in case:
        expected = {name: [value] for name, value in case["last_term"].items()}
        agree(first(model.test_terms()).tail(1), expected)
        assert first(model.anova())["p_value"][-2] == close(expected["p_value"][0], TOLERANCE)


@pytest.mark.parametrize("kind", RESULTS["contrasts"])
def test_contrasts_are_those_of_emmeans(kind):
    frame, formula = r_data("warpbreaks"), "breaks ~ wool + tension"
    if kind == "poisson":
        model = frame.mleval.glm(formula, "poisson", vcov="classical")
    else:
        model = frame.mleval.lm(formula, vcov=kind)
    found = model.contrast("-tension[T.M]", "0 = `tension[T.H]`", "tension[T.M] - tension[T.H]")
    assert found.columns == model.coefficients.columns
    agree(found, RESULTS["contrasts"][kind])


@pytest.mark.parametrize("kind", RESULTS["nested"])
def test_nested_models(kind):
    frame = r_data("warpbreaks")
    small, large = (
        frame.mleval.lm(formula, vcov=kind)
        if kind == "HC3"
        else frame.mleval.glm(formula, kind, vcov="classical")
        for formula in ("breaks ~ wool", "breaks ~ wool * tension")
    )
    agree(small.anova(large), {"p_value": [None, RESULTS["nested"][kind]]})
