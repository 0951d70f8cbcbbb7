"""Build the example reports in this folder."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import polars_mleval as ml


def loans(generator, n, year):
    """Simulated loans. From 2026, the model misreads applicants who come by broker and rent."""
    days = generator.integers(0, 365, n)
    frame = pl.DataFrame(
        {
            "opened": pl.select(date(year, 1, 1) + pl.duration(days=pl.Series(days))).to_series(),
            "region": generator.choice(["North", "East", "South", "West"], n),
            "channel": generator.choice(["branch", "web", "broker"], n, p=[0.4, 0.4, 0.2]),
            "housing": generator.choice(["owns", "rents", "other"], n, p=[0.55, 0.35, 0.1]),
            "sex": generator.choice(["female", "male"], n, p=[0.45, 0.55]),
            "age": generator.integers(20, 70, n),
            "debt_ratio": generator.beta(2, 5, n).round(2),
            "loan_amount": generator.lognormal(9 + 0.45 * (year == 2026) * (days >= 273), 0.6),
        }
    )
    history = pl.Series(generator.normal(size=n))
    known = -3.1 + 3 * pl.col("debt_ratio") - 0.02 * (pl.col("age") - 45)
    is_misread = pl.col("channel").eq("broker") & pl.col("housing").eq("rents") & (year == 2026)
    true_history = pl.when(is_misread).then(history.reverse()).otherwise(history)
    return frame.with_columns(
        risk=1 / (1 + (-known - 1.3 * history).exp()),
        defaulted=known + 1.3 * true_history > pl.Series(generator.logistic(size=n)),
    )


def validation():
    """Every section, on data with a weak slice, a drifting column and labels that are not in."""
    generator = np.random.default_rng(0)
    before, now = loans(generator, 20_000, 2025), loans(generator, 20_000, 2026)
    is_pending = (pl.col("opened").dt.month() == 12) & pl.Series(generator.random(len(now)) < 0.4)
    return now.with_columns(pl.when(~is_pending).then("defaulted")).mleval.classification_report(
        "defaulted",
        score="risk",
        threshold=0.2,
        by="region",
        time="opened",
        attribute="sex",
        slices=["channel", "housing", "region", "age", "debt_ratio"],
        reference=before.drop("defaulted"),
        title="Validation of a credit model, on simulated loans",
    )


def classification():
    return ml.datasets.pima_predictions().mleval.classification_report(
        "observed",
        "predicted",
        "probability",
        positive="pos",
        title="Diabetes in the Pima test set",
    )


def multiclass():
    """Simulated support tickets, which the model sorts less well when they come by phone."""
    generator, teams, n = (
        np.random.default_rng(0),
        ["billing", "delivery", "returns", "other"],
        6000,
    )
    team = generator.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    channel = generator.choice(["chat", "email", "phone", "web form"], n, p=[0.3, 0.4, 0.2, 0.1])
    clarity = np.where(channel == "phone", 1.2, 2.0)[:, None]
    odds = np.exp(clarity * (generator.normal(size=(n, 4)) + clarity * np.eye(4)[team]))
    chances = pl.DataFrame(odds / odds.sum(axis=1, keepdims=True), teams, orient="row")
    tickets = chances.with_columns(team=np.array(teams)[team], channel=channel)
    return tickets.mleval.classification_report(
        "team",
        score={name: name for name in teams},
        by="channel",
        title="Routing simulated tickets",
    )


def regression():
    swiss = ml.datasets.swiss()
    religion = (
        pl.when(pl.col("Catholic") > 50).then(pl.lit("Catholic")).otherwise(pl.lit("Protestant"))
    )
    return (
        swiss.mleval.lm("Fertility ~ . - Province")
        .predict(swiss)
        .mleval.regression_report(
            "Fertility",
            "predicted",
            by=religion.alias("religion"),
            n_predictors=5,
            title="Swiss fertility in 1888",
        )
    )


def linear_models():
    swiss = ml.datasets.swiss()
    formulas = {
        "Education": "Education",
        "And religion": "Education + Catholic",
        "All five": ". - Province",
    }
    models = {name: swiss.mleval.lm(f"Fertility ~ {terms}") for name, terms in formulas.items()}
    full = models["All five"]
    return ml.combine(
        full,
        ("Terms added in turn", full.anova()),
        ml.model_table(models),
        title="What explains Swiss fertility?",
    )


def logistic():
    return ml.datasets.pima().mleval.glm("diabetes ~ . - split", positive="pos")


def comparison():
    formulas = {
        "glucose only": "glucose",
        "no blood test": "age + mass + pedigree",
        "full model": ". - split",
    }
    pima = ml.datasets.pima()
    scores = {
        name: pima.mleval.cross_validate(
            f"diabetes ~ {terms}", "logistic", positive="pos"
        ).predictions.sort("row")["score"]
        for name, terms in formulas.items()
    }
    age = pl.when(pl.col("age") < 30).then(pl.lit("under 30")).otherwise(pl.lit("30 and over"))
    return pima.select("diabetes", age.alias("age"), **scores).mleval.comparison_report(
        "diabetes", list(scores), by="age", positive="pos", title="Is glucose alone enough?"
    )


def workflow():
    """Hold out a test set, tune and compare seven learners on the rest, and test the best once."""
    pima = ml.datasets.pima().drop("split").mleval.holdout(0.2, stratify="diabetes")
    validated = pima.filter(split="train").mleval.cross_validate(
        "diabetes ~ .",
        ["logistic", "lda", "naive_bayes", "svm", "knn", "tree", "forest"],
        stratify="diabetes",
        positive="pos",
        grid={
            "svm": {"C": [0.25, 1, 4]},
            "knn": {"n_neighbors": [5, 15, 31]},
            "tree": {"max_depth": [2, 3, 5]},
        },
    )
    tested = validated.refit().predict(pima.filter(split="test"))
    return ml.combine(
        ("Checks for leaks", pima.mleval.leaks()),
        validated,
        validated.importance().filter(model=validated.best),
        tested.mleval.classification_report(
            "diabetes",
            "predicted",
            "score",
            positive="pos",
            title=f"The best, {validated.best}, on the test set",
        ),
        title="Predicting diabetes: seven learners",
    )


EXAMPLES = {
    "loans_validation": validation,
    "pima_classification": classification,
    "pima_comparison": comparison,
    "pima_glm": logistic,
    "pima_workflow": workflow,
    "swiss_lm": linear_models,
    "swiss_regression": regression,
    "tickets_multiclass": multiclass,
}

if __name__ == "__main__":
    for name, build in EXAMPLES.items():
        print(build().save(Path(__file__).parent / f"{name}.html"))
