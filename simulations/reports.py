"""How often a full report raises an alarm with nothing wrong, and finds a fault that is there."""

from datetime import date

import numpy as np
import polars as pl

import polars_mleval as ml
from simulations.rates import Rate

ROWS = 2_400
CLASSES = ["a", "b", "c"]
KINDS = ["plain", "rare events", "weighted", "clustered", "labels only", "three classes"]
KINDS += ["numbers", "skewed amounts", "daily numbers"]
# The topic of the alarm that each planted fault must raise.
FAULTS = {
    "weak segment": "segments",
    "weak slice": "slices",
    "late decline": "periods",
    "unequal treatment": "fairness",
    "overconfidence": "calibration",
    "shifted feature": "drift",
}
DESIGNS = [f"Report, nothing wrong: {kind}" for kind in KINDS]
DESIGNS += [f"Report, planted: {fault}" for fault in FAULTS]


def features(generator, n):
    return pl.DataFrame(
        {
            "x": generator.normal(size=n),
            "z": generator.normal(size=n),
            "region": generator.choice(list("NESWC"), n, p=[0.4, 0.25, 0.15, 0.1, 0.1]),
            "channel": generator.choice(["web", "shop", "phone"], n),
            "sex": generator.choice(["f", "m"], n),
            "day": generator.integers(0, 365, n),
        }
    ).with_columns(day=date(2026, 1, 1) + pl.duration(days="day"))


def classified(generator, kind="plain", fault=None, n=ROWS):
    """Rows whose probability "p" is the true one, except where a fault is planted."""
    copies = 6 if kind == "clustered" else 1
    frame = features(generator, n // copies)
    if fault == "shifted feature":
        frame = frame.with_columns(pl.col("z") + 0.5)
    logit = (1.5 * frame["x"] + 0.5 * frame["z"]).to_numpy() - (4.5 if kind == "rare events" else 1)
    frame = frame.with_columns(y=generator.logistic(size=len(frame)) < logit, logit=logit)
    is_blind = {
        "weak segment": pl.col("region") == "S",
        "weak slice": (pl.col("channel") == "phone") & (pl.col("z") > 0.5),
        "late decline": pl.col("day").dt.month() > 10,
    }.get(fault, pl.lit(False))
    said = pl.when(is_blind).then(pl.Series(generator.permutation(logit))).otherwise("logit")
    if fault == "overconfidence":
        said = said * 1.4
    if fault == "unequal treatment":
        said = said - 0.8 * (pl.col("sex") == "f")
    frame = frame.with_columns(p=1 / (1 + (-said).exp())).drop("logit").with_row_index("customer")
    frame = pl.concat([frame] * copies)
    return frame.with_columns(w=generator.lognormal(0, 1, len(frame)), label=pl.col("p") >= 0.3)


def three_classes(generator, n=ROWS):
    frame = features(generator, n)
    logits = 1.5 * np.column_stack([frame["x"], frame["z"], np.zeros(n)])
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    truth = np.array(CLASSES)[(logits + generator.gumbel(size=(n, 3))).argmax(axis=1)]
    return frame.with_columns(y=truth, **dict(zip(CLASSES, chances.T, strict=True)))


def numbers(generator, kind="numbers", n=ROWS):
    """Rows whose "guess" is the true mean. Daily errors are autocorrelated at 0.7."""
    frame = features(generator, n)
    guess, noise = 20 + 3 * frame["x"].to_numpy(), generator.normal(size=n)
    if kind == "skewed amounts":
        guess = np.exp(guess / 4)
        return frame.with_columns(guess=guess, y=guess * generator.gamma(4, 1 / 4, n))
    if kind == "daily numbers":
        daily = generator.normal(size=365)
        for day in range(1, 365):
            daily[day] += 0.7 * daily[day - 1]
        noise += daily[frame["day"].dt.ordinal_day().to_numpy() - 1] / 2
    return frame.with_columns(guess=guess, y=guess + noise)


def full_report(generator, kind="plain", fault=None, n=ROWS):
    """With every section. The slices include the model's own features."""
    options = {"by": "region", "time": "day", "attribute": "sex"}
    options["slices"] = ["x", "z", "region", "channel"]
    if kind in KINDS[-3:]:
        frame, reference = (numbers(generator, kind, n) for _ in range(2))
        return ml.regression_report(frame, "y", "guess", reference=reference, **options)
    if kind == "three classes":
        frame, reference = (three_classes(generator, n) for _ in range(2))
        scores = {name: name for name in CLASSES}
        return ml.classification_report(frame, "y", score=scores, reference=reference, **options)
    frame, reference = classified(generator, kind, fault, n), classified(generator, kind, None, n)
    if kind != "clustered":
        reference = reference.drop("customer")
    options |= {"weighted": {"weight": "w"}, "clustered": {"cluster": "customer"}}.get(kind, {})
    if kind == "labels only":
        # Predicted classes truly are less often right in some slices of the model's features.
        options |= {"predicted": "label", "slices": ["region", "channel"]}
    else:
        options |= {"score": "p", "threshold": 0.1 if kind == "rare events" else 0.3}
    return ml.classification_report(frame, "y", reference=reference, **options)


def alarms(report):
    return {check["topic"] for check in report.to_dict()["checks"] if check["status"] == "alarm"}


def run(design, trials):
    generator, name = np.random.default_rng(0), design.partition(": ")[2]
    if name in FAULTS:
        found = [FAULTS[name] in alarms(full_report(generator, fault=name)) for _ in range(trials)]
        yield Rate.of("the fault's own alarm", "power", found, 80)
    else:
        raised = [bool(alarms(full_report(generator, name))) for _ in range(trials)]
        yield Rate.of("any alarm", "size", raised, 10)
