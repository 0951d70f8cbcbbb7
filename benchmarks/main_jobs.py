"""The jobs that have a target."""

import numpy as np
import polars as pl
import polars_ds as pds
import rapidstats as rs
import statsmodels.api as sm
from sklearn import metrics as sk
from sklearn import model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import binom_test, proportion_confint

import polars_mleval as ml
from benchmarks.data import LARGE, as_words, linear, scored
from benchmarks.harness import Job

COUNTS = ["tp", "fp", "fn", "tn"]


def peer_counts(frame, truth, predicted):
    table = frame.select(pds.query_confusion_matrix(truth, predicted, all_metrics=True))
    return table.lazy().collect().to_series().struct.unnest().select(COUNTS).row(0)


def _tests_in_a_loop(frame):
    found = []
    for part in frame.select("g", "y", "label").sort("g").partition_by("g"):
        table = sk.confusion_matrix(part["y"].to_numpy(), part["label"].to_numpy())
        right, n = np.trace(table), table.sum()
        low, _ = proportion_confint(right, n, method="beta")
        above = binom_test(right, n, table.sum(axis=1).max() / n, "larger")
        kappa = cohens_kappa(table)
        found.append([low, above, kappa.pvalue_two_sided, mcnemar(table, exact=False).pvalue])
    return found


def labels():
    frame = scored(LARGE)
    words, is_positive = as_words(frame), [pl.col(name) == "pos" for name in ("y", "label")]
    yield Job(
        "`confusion`, 10M Boolean rows",
        lambda: frame.mleval.confusion("y", "label").select(COUNTS).row(0),
        {"polars-ds": lambda: peer_counts(frame, "y", pl.col("label").cast(pl.Float64))},
        4,
    )
    yield Job(
        "`confusion`, 10M String rows",
        lambda: words.mleval.confusion("y", "label", positive="pos").select(COUNTS).row(0),
        {"polars-ds": lambda: peer_counts(words, is_positive[0], is_positive[1].cast(pl.Float64))},
        1.2,
    )
    untested = pl.exclude("^kappa_.*$", "mcnemar_p_value")
    bare = frame.lazy().group_by("g", "y", "label").len()
    yield Job(
        "`confusion`, 10M, 1,000 groups, without kappa and McNemar tests",
        lambda: (
            frame.lazy().mleval.confusion("y", "label", by="g").select(untested).collect()["tp"]
        ),
        {"bare `group_by().len()`": lambda: bare.collect().filter("y", "label").sort("g")["len"]},
        0.5,
    )
    tested = ["accuracy_low", "no_information_p_value", "kappa_p_value", "mcnemar_p_value"]
    yield Job(
        "`confusion`, 10M, 1,000 groups, with them",
        lambda: frame.mleval.confusion("y", "label", by="g").select(tested).to_numpy(),
        {"scikit-learn and statsmodels loop": lambda: _tests_in_a_loop(frame)},
        3,
    )


def ranking():
    frame = scored(LARGE)
    peers = {
        "rapidstats": lambda: rs.metrics.roc_auc(frame["y"], frame["p"]),
        "polars-ds": lambda: frame.select(pds.query_roc_auc("y", "p")).item(),
    }
    yield Job("`roc_auc`, 10M", lambda: frame.select(ml.roc_auc("y", "p")).item(), peers, 3)
    yield Job(
        "`auc` with DeLong's interval, 10M", lambda: frame.mleval.auc("y", "p")["auc"], peers, 1.5
    )
    yield Job(
        "`roc_auc`, 10M, 1,000 groups",
        lambda: frame.group_by("g").agg(ml.roc_auc("y", "p")).sort("g")[:, 1],
        {"polars-ds": lambda: frame.group_by("g").agg(pds.query_roc_auc("y", "p")).sort("g")[:, 1]},
        3,
    )
    yield Job(
        "`roc`, 10M",
        lambda: frame.mleval.roc("y", "p")["sensitivity"].sum(),
        {
            "polars-ds": lambda: (
                frame.select(pds.query_tpr_fpr("y", "p")).to_series().struct["tpr"].sum()
            )
        },
        3,
        1e-6,
    )


def losses():
    frame = scored(LARGE)
    y, p, amount, guess = (frame[name].to_numpy() for name in ("y", "p", "amount", "guess"))
    yield Job(
        "`log_loss`, 10M",
        lambda: frame.select(ml.log_loss("y", "p")).item(),
        {
            "polars-ds": lambda: frame.select(pds.query_log_loss("y", "p")).item(),
            "scikit-learn": lambda: sk.log_loss(y, p),
        },
        3,
    )
    three = [
        query("amount", "guess").alias(query.__name__)
        for query in (pds.query_l2, pds.query_l1, pds.query_r2)
    ]
    peers = {
        "polars-ds": lambda: frame.select(three).row(0),
        "scikit-learn": lambda: [
            f(amount, guess) for f in (sk.mean_squared_error, sk.mean_absolute_error, sk.r2_score)
        ],
    }
    yield Job(
        "`mse`, `mae` and `r2` by `regression`, 10M",
        lambda: frame.mleval.regression("amount", "guess").select("mse", "mae", "r2").row(0),
        peers,
        3,
    )
    yield Job(
        "`mse`, `mae` and `r2` as expressions, 10M",
        lambda: frame.select(f("amount", "guess") for f in (ml.mse, ml.mae, ml.r2)).row(0),
        peers,
        3,
    )


def lazy():
    """The main jobs with both sides on the streaming engine, which suits some peers better."""
    frame = scored(LARGE)
    rows, words = frame.lazy(), as_words(frame).lazy()
    integers = frame.cast({"y": pl.Int64, "label": pl.Int64}).lazy()
    is_positive = pl.col("y") == "pos", (pl.col("label") == "pos").cast(pl.Float64)
    flags = "y", pl.col("label").cast(pl.Float64)
    for name, source, positive, columns in [
        ("Boolean", rows, True, flags),
        ("String", words, "pos", is_positive),
        ("Int64", integers, None, (pl.col("y") == 1, flags[1])),
    ]:
        query = source.mleval.confusion("y", "label", positive=positive)
        yield Job(
            f"`confusion`, 10M {name} rows, both lazy",
            lambda: query.collect().select(COUNTS).row(0),
            {"polars-ds": lambda: peer_counts(source, *columns)},
            2 if name == "Int64" else None,
        )
    eager_words = words.collect()
    yield Job(
        "`confusion`, 10M String rows, against the lazy peer",
        lambda: eager_words.mleval.confusion("y", "label", positive="pos").select(COUNTS).row(0),
        {"polars-ds": lambda: peer_counts(words, *is_positive)},
        2,
    )
    for columns, peers in [
        (("y", "p"), {"roc_auc": pds.query_roc_auc}),
        (("y", "p"), {"log_loss": pds.query_log_loss}),
        (("amount", "guess"), {"mse": pds.query_l2, "mae": pds.query_l1, "r2": pds.query_r2}),
    ]:
        ours = rows.select(getattr(ml, name)(*columns) for name in peers)
        theirs = rows.select(**{name: peer(*columns) for name, peer in peers.items()})
        yield Job(
            f"{', '.join(f'`{name}`' for name in peers)}, 10M, both lazy",
            lambda: ours.collect().row(0),
            {"polars-ds": lambda: theirs.collect().row(0)},
            1.5,
        )
    yield Job(
        "`mse`, `mae` and `r2` by `regression`, 10M, against the lazy peer",
        lambda: frame.mleval.regression("amount", "guess").select("mse", "mae", "r2").row(0),
        {"polars-ds": lambda: theirs.collect().row(0)},
        1.5,
    )
    grouped = rows.group_by("g")
    yield Job(
        "`log_loss`, 10M, 1,000 groups, both lazy",
        lambda: grouped.agg(ml.log_loss("y", "p")).sort("g").collect()[:, 1],
        {"polars-ds": lambda: grouped.agg(pds.query_log_loss("y", "p")).sort("g").collect()[:, 1]},
        1.5,
    )


def bootstraps():
    frame, peer = scored(100_000), rs.Bootstrap(iterations=1000, seed=0)
    yield Job(
        "Bootstrap of AUC, 100k rows, 1,000 resamples",
        lambda: frame.mleval.evaluate("y", "roc_auc", score="p", method="bootstrap")["low", "high"],
        {"rapidstats": lambda: peer.roc_auc(frame["y"], frame["p"])[::2]},
        10,
        1e-3,
    )
    names = ["accuracy", "sensitivity", "specificity", "precision", "npv", "f1", "mcc"]

    def peer_bounds():
        found = peer.confusion_matrix(frame["y"], frame["label"])
        return [
            one[::2]
            for one in (
                found.acc,
                found.tpr,
                found.tnr,
                found.precision,
                found.npv,
                found.fbeta,
                found.mcc,
            )
        ]

    yield Job(
        "Bootstrap of seven label metrics, the same",
        lambda: frame.mleval.evaluate("y", names, predicted="label", method="bootstrap")[
            "low", "high"
        ],
        {"rapidstats": peer_bounds},
        20,
        2e-3,
    )


def models():
    frame = linear(2_000_000)
    names = frame.columns[:-1]
    report = pds.lin_reg_report(*names, target="y", add_bias=True)

    def ours():
        return frame.mleval.lm("y ~ .").coefficients["std_error"][1:]

    def by_statsmodels():
        return sm.OLS(frame["y"].to_numpy(), sm.add_constant(frame[names].to_numpy())).fit().bse[1:]

    peer = {"polars-ds": lambda: frame.select(report).to_series().struct["std_err"][:-1]}
    yield Job("`lm`, 2M rows, 20 predictors", ours, peer, 1.5)
    yield Job("`lm`, the same", ours, {"statsmodels": by_statsmodels}, 20)

    numbers = linear(500_000)
    classes = numbers.with_columns(pl.col("y") > pl.col("y").median())
    x, folds = numbers[names].to_numpy(), numbers.mleval.kfold(10).mleval.fold_indices()
    for name, rows, estimator, metric in [
        ("linear", numbers, LinearRegression(), "r2"),
        ("lda", classes, LinearDiscriminantAnalysis(), "accuracy"),
    ]:
        y = rows["y"].to_numpy()
        yield Job(
            f'10-fold `"{name}"`, 500k rows, 20 predictors',
            lambda: rows.mleval.cross_validate("y ~ .", name, metrics=metric).scores[metric],
            {"scikit-learn": lambda: model_selection.cross_val_score(estimator, x, y, cv=folds)},
            10,
            1e-4,
        )


GROUPS = [labels, ranking, losses, bootstraps, models, lazy]
