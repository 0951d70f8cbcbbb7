"""`lm` and `glm` with other families, robust errors and tests of terms."""

import numpy as np
import polars as pl
import statsmodels.api as sm
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor

from benchmarks.harness import Job

ROWS, PREDICTORS = 500_000, 15
NAMES = [f"x{index}" for index in range(PREDICTORS)]
TERMS = " + ".join(NAMES)


def _rows(n):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n, PREDICTORS)) + generator.normal(size=(n, 1)) / 2
    eta = x @ generator.normal(size=PREDICTORS) / 4
    return pl.DataFrame(x, NAMES, orient="row").with_columns(
        amount=eta + generator.normal(size=n),
        flag=generator.logistic(size=n) < eta,
        events=generator.poisson(np.exp(eta / 2)),
        wild=generator.poisson(np.exp(eta / 2) * generator.gamma(2, 0.5, n)),
        cost=generator.gamma(2, np.exp(eta / 2) / 2),
        w=generator.exponential(size=n),
        store=generator.integers(0, 200, n),
        customer=generator.integers(0, n // 10, n),
    )


def families(n=ROWS):
    rows = _rows(n)
    x = rows[NAMES].to_numpy(order="c")
    for family, link, response, estimator, target in [
        ("binomial", "logit", "flag", LogisticRegression(C=np.inf), 2),
        ("poisson", "log", "events", PoissonRegressor(alpha=0), None),
        ("gamma", "log", "cost", GammaRegressor(alpha=0), None),
    ]:
        y, formula = rows[response].to_numpy(), f"{response} ~ {TERMS}"
        yield Job(
            f"`glm`, {family}, {n:,} rows, {PREDICTORS} predictors",
            lambda: rows.mleval.glm(formula, family, link=link).coefficients["estimate"][1:],
            {"scikit-learn, estimates alone": lambda: estimator.fit(x, y).coef_},
            target,
            # scikit-learn stops this early by default.
            tolerance=5e-3,
        )
    with_constant, wild = sm.add_constant(x), rows["wild"].to_numpy()
    yield Job(
        f"`glm`, negative binomial, {n:,} rows",
        lambda: rows.mleval.glm(f"wild ~ {TERMS}", "negative_binomial").coefficients["estimate"],
        {
            "statsmodels": lambda: (
                sm.NegativeBinomial(wild, with_constant).fit(disp=False, maxiter=200).params[:-1]
            )
        },
        tolerance=1e-3,
    )


def robust_errors(n=ROWS):
    rows = _rows(n)
    x, y, w = (
        sm.add_constant(rows[NAMES].to_numpy()),
        rows["amount"].to_numpy(),
        rows["w"].to_numpy(),
    )
    yield Job(
        f"`lm` with weights, {n:,} rows",
        lambda: rows.mleval.lm(f"amount ~ {TERMS}", weight="w").coefficients["std_error"],
        {"statsmodels": lambda: sm.WLS(y, x, w).fit(cov_type="HC2").bse},
    )
    flag = rows["flag"].to_numpy()
    for key in ("store", "customer"):
        clustered = {"cov_type": "cluster", "cov_kwds": {"groups": rows[key].to_numpy()}}
        size = f"{n:,} rows in {rows[key].n_unique():,} clusters"
        # Ours are CR2, with degrees of freedom, and the peer's are the plainer CR1.
        yield Job(
            f"`lm`, {size}",
            lambda: rows.mleval.lm(f"amount ~ {TERMS}", cluster=key).coefficients["std_error"],
            {"statsmodels, CR1": lambda: sm.OLS(y, x).fit(**clustered).bse},
            tolerance=1e-3,
        )
        yield Job(
            f"`glm`, {size}",
            lambda: rows.mleval.glm(f"flag ~ {TERMS}", cluster=key).coefficients["std_error"],
            {"statsmodels, CR1": lambda: sm.Logit(flag, x).fit(disp=False, **clustered).bse},
            tolerance=1e-3,
        )


def marginal_effects(n=ROWS // 5):
    rows = _rows(n)
    model = rows.mleval.glm(f"flag ~ {TERMS}")
    peer = sm.Logit(rows["flag"].to_numpy(), sm.add_constant(rows[NAMES].to_numpy())).fit(
        disp=False
    )
    yield Job(
        f"`.marginal_effects()`, {n:,} rows",
        lambda: model.marginal_effects()["std_error"],
        {"statsmodels": lambda: peer.get_margeff().margeff_se},
        tolerance=1e-6,
    )


GROUPS = [families, robust_errors, marginal_effects]
