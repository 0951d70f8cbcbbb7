"""Estimates, intervals and importances, against scikit-learn, arithmetic and simulation."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression

import polars_mleval as ml
from simulations import validation
from tests.support import close, one, same, scored

FRAME = scored(300)
STEPS = pl.DataFrame({"x": range(24), "y": [0] * 9 + [1, 0] * 3 + [1] * 9})


@pytest.mark.parametrize(
    ("formula", "name", "column", "metric", "reference"),
    [
        ("y ~ p", "logistic", "score", "average_precision", metrics.average_precision_score),
        ("y ~ p", "logistic", "predicted", "kappa", metrics.cohen_kappa_score),
        ("amount ~ guess", "linear", "predicted", "r2", metrics.r2_score),
    ],
)
def test_small_folds_are_pooled(formula, name, column, metric, reference):
    found = FRAME.mleval.cross_validate(formula, name, metrics=metric)
    truth, predicted = found.predictions[formula.split()[0]], found.predictions[column]
    row = one(found.summary)
    assert (row["method"], row["estimate"]) == ("pooled", close(reference(truth, predicted)))


def test_large_folds_are_averaged():
    found = scored(1000).mleval.cross_validate("amount ~ guess", "linear", k=3, metrics="r2")
    row = one(found.summary)
    assert (row["method"], row["estimate"]) == ("mean of folds", close(found.scores["r2"].mean()))


def test_each_row_counts_alike_in_folds_of_unequal_size():
    folds = pl.col("customer").clip(0, 3)
    found = FRAME.mleval.cross_validate("amount ~ guess", "linear", folds=folds, metrics="mae")
    errors = found.predictions.select((pl.col("amount") - pl.col("predicted")).abs().mean())
    assert found.summary["estimate"].item() == close(errors.item())


def test_the_auc_is_never_pooled():
    options = {"model": "logistic", "metrics": "roc_auc"}
    row = one(STEPS.mleval.cross_validate("y ~ 1", k=24, **options).summary)
    assert row["estimate"] is None
    assert "use fewer folds" in row["note"]
    fewer = STEPS.mleval.cross_validate("y ~ 1", k=8, stratify="y", **options)
    assert fewer.summary["estimate"].item() == 0.5


def test_the_interval_of_a_pooled_metric_is_a_corrected_jackknife():
    found = FRAME.mleval.cross_validate("amount ~ guess", "linear", k=5, metrics="rmse")
    squares = found.predictions.select("fold", square=(pl.col("amount") - pl.col("predicted")) ** 2)
    rmse = np.sqrt(squares["square"].mean())
    without = np.sqrt([squares.filter(pl.col("fold") != out)["square"].mean() for out in range(5)])
    error = np.sqrt(4 * without.var() * (1 + 5 / 4))
    expected = np.exp(stats.t(4, np.log(rmse), error / rmse).interval(0.95))
    of_rows = one(found.predictions.mleval.evaluate("amount", "rmse", predicted="predicted"))
    # Here the folds give the lower end, and the rows' long upper tail gives the other.
    assert expected[1] < of_rows["high"]
    assert found.summary.select("low", "high").row(0) == close((expected[0], of_rows["high"]))


def test_stratified_folds_do_not_hide_the_uncertainty_of_the_class_shares():
    frame = pl.select(y=pl.int_range(400) % 10 == 0)
    found = frame.mleval.cross_validate("y ~ 1", "logistic", stratify="y", metrics="accuracy")
    assert found.scores["accuracy"].to_list() == [0.9] * 10
    exact = stats.binomtest(360, 400).proportion_ci()
    row = one(found.summary)
    assert 0.6 < (row["high"] - row["low"]) / (exact.high - exact.low) < 1.7


def test_doubtful_intervals_say_so():
    few = FRAME.mleval.cross_validate("amount ~ guess", "linear", k=3, group="g")
    assert few.summary["note"].str.contains("doubtful: a few groups").all(ignore_nulls=False)
    assert "doubtful" in str(few)
    many = FRAME.mleval.cross_validate("amount ~ guess", "linear", group="customer")
    assert many.summary["note"].null_count() == 3
    rare = scored(prevalence=0.05).mleval.cross_validate("y ~ q", "lda", stratify="y")
    assert rare.summary["note"].str.contains("hardly any rows").to_list() == [None, None, True]
    wild = FRAME.with_columns(pl.col("amount").exp()).mleval.cross_validate("amount ~ p", "linear")
    assert "doubtful: a few extreme rows" in wild.summary["note"][0]


@pytest.mark.parametrize(
    "design", ["classes, n = 300, 12% positive, stratified", "numbers, n = 365 in time"]
)
def test_a_slice_of_the_simulation(design):
    assert [rate for rate in validation.run(design, 16) if rate.is_clearly_wrong()] == []


def test_importance_agrees_with_sklearn():
    names = ["guess", "other_guess", "p"]
    found = FRAME.mleval.cross_validate(f"amount ~ {'+'.join(names)}", "linear", k=2, metrics="mae")
    x, y, expected = FRAME[names].to_numpy(), FRAME["amount"].to_numpy(), []
    options = {"scoring": "neg_mean_absolute_error", "n_repeats": 40, "random_state": 0}
    for train, test in found.folds:
        model = LinearRegression().fit(x[train], y[train])
        expected.append(permutation_importance(model, x[test], y[test], **options).importances_mean)
    importance = found.importance(repeats=40)
    assert importance["feature"].to_list() == names
    assert importance["importance"].to_list() == pytest.approx(np.mean(expected, 0), abs=0.03)
    assert (importance["low"] > 0).to_list()[2] is False


def test_importance_is_by_the_users_columns_and_out_of_fold():
    frame = FRAME.with_columns(amount=pl.col("amount") + 9 * (pl.col("g") == "a"))
    found = frame.mleval.cross_validate("amount ~ g + poly(guess, 2) + w", ["linear", "tree"], k=5)
    importance = found.importance(repeats=2)
    assert importance["feature"].to_list() == ["g", "guess", "w"] * 2
    assert (importance["low"] > 0).to_list() == [True, True, False] * 2
    same(found.importance(model="tree", columns="w", repeats=2), importance[-1])


def test_importance_of_a_column_that_is_constant_in_each_fold():
    store = pl.int_range(pl.len()) % 10
    frame = FRAME.with_columns(store=store, size=store * 2.0, amount=pl.col("amount") + store * 2)
    found = frame.mleval.cross_validate("amount ~ size", "linear", group="store")
    assert found.importance()["importance"].item() > 4


def test_a_column_that_the_model_ignores_has_no_importance():
    found = FRAME.with_columns(flat=1).mleval.cross_validate("y ~ p + flat", "logistic", k=3)
    assert found.importance().filter(feature="flat")["importance"].item() == close(0)


def test_a_tuned_model_is_shuffled_with_its_chosen_parameters():
    tuned = FRAME.mleval.cross_validate("y ~ p + q", "knn", k=2, grid={"n_neighbors": [999, 31]})
    fixed = FRAME.mleval.cross_validate("y ~ p + q", "knn", k=2, grid={"n_neighbors": [31]})
    same(tuned.importance(repeats=1), fixed.importance(repeats=1))


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_every_sentence_agrees_with_its_table(metric):
    formulas = {"none": "amount ~ p", "good": "amount ~ guess", "twin": "amount ~ guess + p"}
    found = FRAME.mleval.cross_validate(formulas, "linear", baseline="other_guess", metrics=metric)
    scores, *differences = (section.tables[0] for section in found.document.sections)
    best, cell = scores.rows[0]
    assert best == found.best != "none"
    assert f"“{best}” has the best" in found.document.findings[0]
    assert f": {cell.split()[0]} (" in found.document.findings[0]
    for table, other in zip(differences, ["other_guess", best], strict=True):
        verdicts = {row[0]: row[-1] for row in table.rows}
        assert verdicts["none"] == "clearly worse"
        for name, verdict in verdicts.items():
            words = "not clearly" if verdict == "no clear difference" else f"{verdict} than"
            [sentence] = [
                own
                for own in found.document.findings[1:]
                if f"than “{other}”" in own and f"“{name}”" in own.partition(" than ")[0]
            ]
            assert words in sentence
    assert differences[0].rows[0][-1] == "clearly better"


def test_models_that_tie_share_the_first_place():
    found = ml.cross_validate(FRAME, {"a": "y ~ p", "b": "y ~ p"}, "lda", k=3)
    assert "“a” and “b” share the best" in found.document.findings[0]
