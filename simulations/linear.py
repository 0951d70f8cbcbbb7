"""How often the default tests and sentences of `lm` and `glm` find an effect that is not there.

No predictor has any effect. `x` varies by row, `treated` by cluster if there are any, and `g` has
four levels. Each design is fitted in one call, with a model per trial.
"""

import zlib
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import expit

import polars_mleval as ml
from polars_mleval.linear.assessment import term_verdicts
from simulations.rates import Rate

MOST_ERRORS = 8
FORMULA = "x + treated + g"


@dataclass(frozen=True)
class Design:
    # The name of one of RESPONSES.
    response: str
    # None for `lm`.
    family: str | None = None
    n: int = 300
    weights: str | None = None
    cluster_sizes: tuple[int, ...] = ()
    treated_share: float = 0.5
    options: dict = field(default_factory=dict)


def _amounts(generator, shared):
    return {"y": shared + generator.normal(size=len(shared))}


def _outcomes(generator, shared):
    return {"y": generator.random(len(shared)) < expit(shared)}


def _counts(mean, theta=np.inf, exposure_spread=0):
    def draw(generator, shared):
        exposure = generator.normal(0, exposure_spread, len(shared))
        noise = 1 if np.isinf(theta) else generator.gamma(theta, 1 / theta, len(shared))
        rate = mean * np.exp(exposure + shared / 2) * noise
        return {"y": generator.poisson(rate), "exposure": exposure}

    return draw


def _shares(least, most, concentration):
    def draw(generator, shared):
        trials = np.exp(generator.uniform(np.log(least), np.log(most), len(shared))).round()
        chance = 0.3
        if concentration:
            chance = generator.beta(0.3 * concentration, 0.7 * concentration, len(shared))
        hits = generator.binomial(trials.astype(int), chance)
        return {"y": hits, "misses": trials - hits}

    return draw


# Each draws the response from the rows' cluster effects, and has a true mean where that is plain.
RESPONSES = {
    "amounts": (_amounts, 0),
    "outcomes": (_outcomes, 0.5),
    "skewed amounts": (lambda generator, shared: {"y": generator.gamma(2, 1, len(shared))}, 2),
    "Poisson counts": (_counts(3), None),
    "rare Poisson counts": (_counts(0.2, exposure_spread=1), None),
    "rare wild counts": (_counts(0.2, theta=0.1), None),
    "wild counts": (_counts(5, theta=1), None),
    "mildly wild counts": (_counts(5, theta=8), None),
    "wild rates": (_counts(5, theta=2, exposure_spread=1), None),
    "binomial shares": (_shares(2, 200, None), 0.3),
    "wild shares": (_shares(50, 50, 9), 0.3),
    "wild shares of unequal trials": (_shares(2, 200, 9), 0.3),
}
WEIGHTS = {
    "even": lambda generator, size: generator.uniform(20, 200, size),
    "log-SD 1": lambda generator, size: generator.lognormal(0, 1, size),
    "log-SD 2": lambda generator, size: generator.lognormal(0, 2, size),
}
_UNEQUAL = tuple(np.geomspace(2, 292, 30).round().astype(int).tolist())
_SHAPES = {
    "weights of 20 to 200": {"weights": "even"},
    "weights of log-SD 1, 100 rows": {"weights": "log-SD 1", "n": 100},
    "weights of log-SD 2": {"weights": "log-SD 2"},
    "6 equal clusters": {"cluster_sizes": (50,) * 6},
    "30 clusters of 2 to 292 rows": {"cluster_sizes": _UNEQUAL},
    "3 of 30 clusters treated": {"cluster_sizes": (20,) * 30, "treated_share": 0.1},
    "20 clusters, weights of log-SD 1": {"cluster_sizes": (20,) * 20, "weights": "log-SD 1"},
}
DESIGNS = {
    **{f"lm, {name}": Design("amounts", **shape) for name, shape in _SHAPES.items()},
    **{
        f"logistic, {name}": Design("outcomes", "binomial", **shape)
        for name, shape in _SHAPES.items()
    },
    "Poisson, weights of log-SD 1": Design("Poisson counts", "poisson", weights="log-SD 1"),
    "Poisson, 6 equal clusters": Design("Poisson counts", "poisson", cluster_sizes=(50,) * 6),
    "Poisson, true": Design("Poisson counts", "poisson", n=100),
    "Poisson, true and rare": Design("rare Poisson counts", "poisson"),
    "Poisson, overdispersed with mean 0.2": Design("rare wild counts", "poisson", n=1000),
    "Poisson, overdispersed": Design("wild counts", "poisson", n=100),
    "Poisson, mildly overdispersed, 40 rows": Design("mildly wild counts", "poisson", n=40),
    "Poisson, overdispersed with unequal exposure": Design("wild rates", "poisson", n=200),
    "binomial, true": Design("binomial shares", "binomial", n=100),
    "binomial, overdispersed in 50 trials": Design("wild shares", "binomial", n=100),
    "binomial, overdispersed in 2 to 200 trials": Design(
        "wild shares of unequal trials", "binomial", n=100
    ),
    "quasi-binomial": Design("wild shares", "quasibinomial", n=100),
    "quasi-Poisson": Design("wild counts", "quasipoisson", n=100),
    "negative binomial": Design("wild rates", "negative_binomial", n=200),
    "negative binomial, 50 rows": Design("wild rates", "negative_binomial", n=50),
    "negative binomial, 120 rows": Design("wild counts", "negative_binomial", n=120),
    "gamma": Design("skewed amounts", "gamma", n=100, options={"link": "log"}),
}


def _rows(design, generator, trials):
    sizes = np.array(design.cluster_sizes or (1,) * design.n)
    units, size = len(sizes), sizes.sum() * trials
    unit = np.repeat(np.arange(units * trials), np.tile(sizes, trials))
    is_treated = np.tile(np.arange(units) < design.treated_share * units, (trials, 1))
    shared = generator.normal(size=units * trials) * bool(design.cluster_sizes)
    columns = {
        "trial": unit // units,
        "unit": unit,
        "x": generator.normal(size=size),
        "treated": generator.permuted(is_treated, axis=1).ravel()[unit],
        "g": pl.Series(list("abcd")).gather(generator.integers(0, 4, size)),
        **RESPONSES[design.response][0](generator, shared[unit]),
    }
    if design.weights:
        columns["w"] = WEIGHTS[design.weights](generator, size)
    return pl.DataFrame(columns)


def _model(design, rows):
    response = "cbind(y, misses)" if "misses" in rows else "y"
    formula = f"{response} ~ {FORMULA}" + (" + offset(exposure)" if "exposure" in rows else "")
    options = {
        "by": "trial",
        "weight": "w" if design.weights else None,
        "cluster": "unit" if design.cluster_sizes else None,
        **design.options,
    }
    if design.family is None:
        return ml.lm(rows, formula, **options)
    return ml.glm(rows, formula, design.family, **options)


def run(name, trials):
    design = DESIGNS[name]
    model = _model(design, _rows(design, np.random.default_rng(zlib.crc32(name.encode())), trials))

    def size(subject, p_values):
        return Rate.of(subject, "size", p_values < 0.05, MOST_ERRORS)

    for term in ("x", "treated[T.true]"):
        yield size(f"coefficient of {term}", model.coefficients.filter(term=term)["p_value"])
    yield size("term g", model.test_terms().filter(term="g")["p_value"])
    yield size("contrast", model.contrast("g[T.b] - g[T.c]")["p_value"])
    yield size("marginal effect", model.marginal_effects("treated")["p_value"])
    overall = model.statistics["f_p_value" if design.family is None else "p_value"]
    yield size("sentence on all terms", overall)
    with np.errstate(all="ignore"):
        verdicts = term_verdicts(model._fitted, model._covariance, 0.95)
    is_claimed = (~pl.col("verdict").is_in(["unclear", "untested"])).any()
    claims = verdicts.group_by("trial").agg(is_claimed)["verdict"]
    yield Rate.of("sentence on single terms", "size", claims, MOST_ERRORS)
    if ", true" in name:
        alarms = model.statistics["note"].fill_null("").str.contains("overdispersed")
        yield Rate.of("sentence on overdispersion", "size", alarms, MOST_ERRORS)
    if (mean := RESPONSES[design.response][1]) is not None:
        rows = pl.DataFrame({"trial": range(trials), "x": 1.0, "treated": True, "g": "b"})
        found = model.predict(rows, interval="confidence")
        covers = (found["low"] <= mean) & (mean <= found["high"])
        yield Rate.of("interval of a prediction", "coverage", covers, 100 - MOST_ERRORS)
