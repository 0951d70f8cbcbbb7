"""Missing predictors, rare levels and separation: every row with a truth is scored."""

import hashlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from statsmodels.api import GLM, families

import polars_mleval as ml
from tests.support import close, same, scored

PLACE = pl.int_range(pl.len())
FRAME = scored(120).with_columns(
    gappy=pl.when(PLACE % 4 > 0).then("guess"), kind=pl.when(PLACE % 9 > 0).then("g")
)
STEPS = pl.DataFrame({"x": range(24), "y": [0] * 9 + [1, 0] * 3 + [1] * 9})
CODED = make_pipeline(
    make_column_transformer((StandardScaler(), ["gappy"]), (OneHotEncoder(), ["kind"])),
    LogisticRegression(),
)


def test_the_users_own_imputer_gets_the_nulls():
    frame = STEPS.with_columns(z=pl.when(PLACE % 3 > 0).then(PLACE**2 % 7))
    pipeline = make_pipeline(SimpleImputer(), LogisticRegression())
    found = frame.mleval.cross_validate("y ~ x + z", pipeline, k=3)
    expected = cross_val_predict(
        pipeline, frame.drop("y"), frame["y"], cv=found.folds, method="predict_proba"
    )
    assert found.predictions.sort("row")["score"].to_list() == close(expected[:, 1].tolist())


@pytest.mark.parametrize("model", ["linear", LinearRegression()], ids=str)
def test_others_get_each_folds_median_and_a_marker(model):
    found = FRAME.mleval.cross_validate("amount ~ gappy + p + gappy:p", model, k=3)
    for (train, test), own in zip(found.folds, found.predictions.partition_by("fold"), strict=True):
        filled = pl.col("gappy").fill_null(FRAME["gappy"].gather(train).median())
        x = FRAME.select(filled, "p", both=filled * pl.col("p"), mark=pl.col("gappy").is_null())
        expected = LinearRegression().fit(x[train], FRAME["amount"].gather(train)).predict(x[test])
        assert own["predicted"].to_list() == close(expected.tolist())


@pytest.mark.parametrize(
    "model", ["logistic", "lda", "naive_bayes", "svm", "tree", CODED], ids=lambda own: str(own)[:8]
)
def test_predict_scores_nulls_that_training_never_had(model):
    fitted = FRAME.drop_nulls().mleval.fit("y ~ gappy + kind", model)
    assert fitted.predict(FRAME)["score"].count() == len(FRAME)
    same(fitted.predict(FRAME.lazy()), fitted.predict(FRAME))
    nothing = pl.DataFrame({"gappy": [None], "kind": [None]})
    assert fitted.predict(nothing)["score"].item() == close(fitted.predict(FRAME)["score"][0])
    found = FRAME.mleval.cross_validate("y ~ gappy + kind", model, k=2)
    assert found.predictions["score"].count() == len(FRAME)


def test_dropping_is_as_in_r():
    formula = "amount ~ gappy + kind"
    model = FRAME.mleval.fit(formula, "linear", missing="drop")
    same(model.predict(FRAME), FRAME.mleval.lm(formula).predict(FRAME))
    assert model.n_missing == len(FRAME) - len(FRAME.drop_nulls())
    formulas = {"complete": "amount ~ p", "gappy": formula}
    found = FRAME.mleval.cross_validate(formulas, "linear", k=3, missing="drop")
    same(found.scores, FRAME.drop_nulls().mleval.cross_validate(formulas, "linear", k=3).scores)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([0, 0.02, 0.5, 1]), min_size=7, max_size=7), st.integers(0, 99))
def test_any_pattern_of_nulls_in_any_type(shares, seed):
    generator = np.random.default_rng(seed)
    columns = FRAME.select(
        "p",
        "times",
        "label",
        "g",
        level=pl.col("g").reverse().cast(pl.Enum(["c", "b", "a"])),
        code=pl.col("customer") % 3,
        day=pl.date(2026, 1, PLACE % 28 + 1),
    )
    frame = pl.select(
        pl.when(pl.Series(generator.random(len(FRAME)) >= share)).then(column).alias(column.name)
        for column, share in zip(columns, shares, strict=True)
    ).with_columns(FRAME["amount"])
    formula = "amount ~ log(p) + times + label + g + level + C(code) + day"
    found = frame.mleval.cross_validate(formula, ["linear", "tree"], k=2, n_jobs=1)
    assert found.predictions["predicted"].count() == 2 * len(frame)


@pytest.mark.parametrize("lone", ["First", "z"])
@pytest.mark.parametrize(
    ("response", "name"), [("amount", "linear"), ("y", "lda"), ("y", "logistic")]
)
def test_a_level_with_one_row_counts_as_the_commonest(response, name, lone):
    frame, formula = FRAME.with_columns(g=FRAME["g"].scatter(0, lone)), f"{response} ~ p + g"
    found = frame.mleval.cross_validate(formula, name, k=3)
    [train] = [frame[train] for train, test in found.folds if 0 in test]
    twin = frame.head(1).with_columns(g=train["g"].mode().sort()[:1])
    expected = train.mleval.fit(formula, name).predict(twin)
    outputs = "^(predicted|score)$"
    same(found.predictions.filter(row=0).select(outputs), expected.select(outputs))


def test_a_respelt_level_is_refused_and_a_new_one_is_scored():
    model = FRAME.mleval.fit("amount ~ g", "linear")
    assert model.predict(pl.DataFrame({"g": ["new"]}))["predicted"].count() == 1
    with pytest.raises(ml.MlevalError, match="differ only in case"):
        model.predict(pl.DataFrame({"g": ["A "]}))


def test_separation_in_a_fold_is_scored_with_shrinkage():
    frame = pl.DataFrame({"x": range(12), "y": [0] * 5 + [1, 0] + [1] * 5})
    found = frame.mleval.cross_validate("y ~ x", "logistic", k=12, metrics="brier")
    assert "separation" in found.summary["note"].item()
    train = frame.filter(pl.col("x") != 5)
    y, x = train["y"].to_numpy(), train.select(one=1.0, x="x").to_numpy()
    expected = GLM((11 * y + 2 * y.mean()) / 13, x, families.Binomial()).fit().predict([1, 5])
    assert found.predictions.filter(row=5)["score"].to_list() == close(expected.tolist(), 1e-6)


@pytest.mark.parametrize(
    "model",
    ["lda", "tree", make_pipeline(FunctionTransformer(), LogisticRegression())],
    ids=["lda", "tree", "pipeline"],
)
def test_any_column_name_works(model):
    plain = FRAME.select("y", "gappy", "kind", "p")
    odd = plain.rename({"gappy": "^x$", "kind": "*", "p": "^x$ is missing"})
    found, expected = (own.mleval.cross_validate("y ~ .", model, k=2) for own in (odd, plain))
    same(found.scores, expected.scores)
    same(*(own.importance(repeats=1).drop("feature") for own in (found, expected)))
    assert found.refit().predict(odd)["score"].equals(expected.refit().predict(plain)["score"])


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({}, "83e3e7fad261"),
        ({"stratify": "y"}, "df51e251d549"),
        ({"stratify": "amount"}, "739ddbb46a46"),
        ({"group": "customer"}, "4f4040f0e9fd"),
        ({"group": "customer", "stratify": "y"}, "218e4845597f"),
        ({"repeats": 2, "seed": 7}, "fc815a316919"),
    ],
    ids=str,
)
def test_complete_rows_keep_their_folds(options, digest):
    """The digests are from version 0.1.0, which used only the complete rows."""
    found = FRAME.mleval.cross_validate("amount ~ gappy + kind", "linear", k=4, **options)
    complete = set(FRAME.with_row_index().drop_nulls()["index"])
    tests = [[row for row in test.tolist() if row in complete] for _, test in found.folds]
    assert hashlib.sha256(str(tests).encode()).hexdigest()[:12] == digest
    assert len(found.predictions) == len(FRAME) * options.get("repeats", 1)


@pytest.mark.parametrize("incomplete", [1, 3, 60, 118, 120])
@pytest.mark.parametrize(
    "options", [{"stratify": "y"}, {"group": "pair", "stratify": "y"}], ids=str
)
def test_incomplete_rows_are_dealt_evenly_and_with_their_groups(incomplete, options):
    frame = FRAME.with_columns(pair=PLACE // 2, x=pl.when(incomplete <= PLACE).then("p"))
    found = frame.mleval.cross_validate("amount ~ x", "linear", k=4, **options)
    assert found.scores["n"].to_list() == pytest.approx(
        [30] * 4, abs=4 if "group" in options else 0
    )
    if "group" in options:
        assert found.predictions.select("pair", "fold").n_unique() == 60
