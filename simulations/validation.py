"""`cross_validate`: the coverage of its intervals, and the size of its comparisons.

The true value is what a model that is trained as in a fold scores on new rows, on average over the
trials. Each design has two formulas that are equally good, and a predictor that is pure noise.
Where some results call themselves doubtful, there are two rates: that of all results, and one in
which a result that gave this warning is not counted as wrong. The limit is for the second.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.signal import lfilter

import polars_mleval as ml
from simulations.rates import Rate

FORMULAS = {
    "first": "y ~ a + c + d + e + f + g + h + noise",
    "second": "y ~ b + c + d + e + f + g + h + noise",
}
SLOPES = {"a": 0.7, "b": 0.7, "c": 0.8, "d": 0.4, "e": 0.2, "f": 0, "g": 0, "h": 0, "noise": 0}
# The metrics, by the column of predictions that each scores.
METRICS = {
    2: {
        "score": [
            "roc_auc",
            "average_precision",
            "ks",
            "brier",
            "log_loss",
            "calibration_slope",
            "ece",
        ],
        "predicted": ["accuracy", "kappa", "f1", "sensitivity"],
    },
    4: {"predicted": ["f1", "accuracy", "kappa"]},
    0: {"predicted": ["rmse", "mae", "r2", "bias", "median_ae"]},
}
NEW_ROWS = 3000


@dataclass(frozen=True)
class Design:
    n: int
    # 0 for a regression.
    classes: int
    options: dict = field(default_factory=dict)
    learner: str | None = None
    intercept: float = 0
    signal: float = 1
    # Each group's number of rows. The rows of a group share half of all their variance.
    group_sizes: tuple = ()
    autocorrelation: float = 0
    tail_df: int | None = None


UNEQUAL = tuple(np.geomspace(2, 120, 30).round().astype(int))
STRATIFIED, GROUPED, TIMED = {"stratify": "y"}, {"group": "unit"}, {"time": "day", "k": 5}
DESIGNS = {
    "classes, n = 300": Design(300, 2, intercept=-1),
    "classes, n = 300, 12% positive, stratified": Design(300, 2, STRATIFIED, intercept=-2.6),
    "classes, n = 100, 12% positive, stratified": Design(100, 2, STRATIFIED, intercept=-2.6),
    "classes, n = 200, AUC 0.9, stratified": Design(200, 2, STRATIFIED, "lda", -3, 4),
    "classes, n = 2,000, 5% positive, stratified": Design(2000, 2, STRATIFIED, intercept=-3.7),
    "classes, n = 200, tree, 3 repeats": Design(200, 2, {"k": 5, "repeats": 3}, "tree"),
    "classes, n = 500, weights": Design(500, 2, {"weight": "w"}, intercept=-1),
    "classes, 30 groups of 2 to 120 rows": Design(sum(UNEQUAL), 2, GROUPED, group_sizes=UNEQUAL),
    "classes, n = 2,000 in 100 groups, stratified": Design(
        2000, 2, GROUPED | STRATIFIED, intercept=-2, group_sizes=(20,) * 100
    ),
    "classes, n = 500 in time": Design(500, 2, TIMED, "lda", autocorrelation=0.8),
    "four classes, n = 200, stratified": Design(200, 4, STRATIFIED, "lda"),
    "numbers, n = 100": Design(100, 0),
    "numbers, n = 50, leave one out": Design(50, 0, {"k": 50}),
    "numbers, n = 200, stratified": Design(200, 0, STRATIFIED),
    "numbers, n = 100, heavy tails": Design(100, 0, tail_df=3),
    "numbers, 30 groups of 2 to 120 rows": Design(sum(UNEQUAL), 0, GROUPED, group_sizes=UNEQUAL),
    "numbers, 24 groups of 20 rows": Design(480, 0, GROUPED, group_sizes=(20,) * 24),
    "numbers, 6 groups of 50 rows": Design(300, 0, GROUPED | {"k": 6}, group_sizes=(50,) * 6),
    "numbers, n = 365 in time": Design(365, 0, TIMED, autocorrelation=0.8),
    "numbers, n = 2,000 in time": Design(2000, 0, TIMED, autocorrelation=0.8),
}


def draw(design, generator, n, *, independent=False):
    """Independent rows have the same distribution, and so the same true values."""
    values = generator.normal(size=(len(SLOPES) + 1, n))
    unit = np.arange(n)
    if design.group_sizes and not independent:
        unit = np.repeat(np.arange(len(design.group_sizes)), design.group_sizes)
        values = (values + generator.normal(size=values.shape)[:, unit]) / np.sqrt(2)
    if (rho := design.autocorrelation) and not independent:
        values[:, 1:] *= np.sqrt(1 - rho**2)
        values = lfilter([1], [1, -rho], values)
    *x, error = values
    if design.tail_df:
        error = generator.standard_t(design.tail_df, n)
    y = design.intercept + design.signal * np.dot(list(SLOPES.values()), x) + 1.7 * error
    if design.classes:
        y = y > 0 if design.classes == 2 else np.digitize(y, [-1, 1, 3])
    weight = np.exp(generator.normal(size=n))
    return pl.DataFrame(dict(zip(SLOPES, x, strict=True))).with_columns(
        y=y, unit=unit, day=np.arange(n), w=weight
    )


def true_values(design, model, generator):
    """The model's scores on new rows, and what it loses there when `c` is shuffled."""
    new = draw(design, generator, NEW_ROWS, independent=True)
    options = {"average": "macro"} if design.classes > 2 else {}
    scores = [
        getattr(ml, name)("y", column, **(options if name == "f1" else {})).alias(name)
        for column, names in METRICS[design.classes].items()
        for name in names
    ]
    found = model.predict(new).select(scores).row(0, named=True)
    shuffled = model.predict(new.with_columns(pl.col("c").reverse())).select(scores[0]).item()
    loss = (next(iter(found.values())) - shuffled) * (1 if design.classes else -1)
    return found | {"importance of c": loss, "importance of noise": 0.0}


def trial(design, seed):
    generator = np.random.default_rng(seed)
    frame = draw(design, generator, design.n)
    names = [name for own in METRICS[design.classes].values() for name in own]
    learner = design.learner or ("logistic" if design.classes else "linear")
    task = "classification" if design.classes else "regression"
    options = design.options | {"metrics": names, "task": task, "seed": seed, "n_jobs": 1}
    result = frame.mleval.cross_validate(FORMULAS, learner, **options)
    train, _ = result.folds[seed % len(result.folds)]
    weight = design.options.get("weight")
    model = frame[train].mleval.fit(FORMULAS["first"], learner, task=task, weight=weight)
    importance = result.importance(model="first", columns=["c", "noise"], repeats=1).with_columns(
        metric=pl.format("importance of {}", "feature"), estimate="importance"
    )
    columns = ["metric", "estimate", "low", "high", "note"]
    own = result.summary.filter(model="first")
    return (
        pl.concat([own.select(columns), importance.select(columns)]),
        pl.concat(result.compare(name) for name in names),
        true_values(design, model, generator),
    )


def run(design, trials):
    found = [trial(DESIGNS[design], seed) for seed in range(trials)]
    intervals, tests, truths = zip(*found, strict=True)
    is_large = DESIGNS[design].n >= 2000
    is_doubtful = pl.col("note").str.contains("doubtful").fill_null(False)
    intervals, tests = pl.concat(intervals), pl.concat(tests)
    for name, truth in pl.DataFrame(truths).mean().row(0, named=True).items():
        if truth is None:
            continue
        holds = (pl.col("low") <= truth) & (truth <= pl.col("high"))
        rejects = pl.col("p_value") < 0.05
        for kind, rows, outcome, unwarned, limit, no_limit in [
            ("coverage", intervals, holds, holds | is_doubtful, 93 if is_large else 90, 0),
            ("size", tests, rejects, rejects & ~is_doubtful, 7 if is_large else 8, 100),
        ]:
            own = rows.filter(metric=name).select(all=outcome, unwarned=unwarned, doubt=is_doubtful)
            if own.is_empty():
                continue
            if not own["doubt"].any():
                yield Rate.of(name, kind, own["all"], limit)
                continue
            yield Rate.of(
                f"{name}, doubtful in {own['doubt'].mean():.0%}", kind, own["all"], no_limit
            )
            yield Rate.of(f"{name}, unless called doubtful", kind, own["unwarned"], limit)
