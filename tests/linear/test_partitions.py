"""On a cluster that runs in this process."""

import pickle

import pytest
from distributed import Client

import polars_mleval as ml
from tests.support import same, scored

FRAME = scored(600)


@pytest.fixture(scope="module")
def parts():
    with Client(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as client:
        yield ml.partitioned(FRAME.sort("g").iter_slices(250), client=client)


def test_a_model_fitted_on_a_cluster_pickles(parts):
    model = parts.lm("amount ~ ns(guess, 2) + p", by="g")
    printed, copied = str(model), pickle.loads(pickle.dumps(model))
    assert str(copied) == printed
    same(copied.predict(FRAME), FRAME.mleval.lm(model.formula, by="g").predict(FRAME))
    same(copied.anova(), model.anova())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("customer ~ ns(p, 2) + g + offset(q)", {"family": "negative_binomial"}),
        ("cbind(times, customer) ~ p * g", {"by": "y"}),
        ("y ~ p + g", {"cluster": "customer", "weight": "w", "link": "probit"}),
    ],
)
def test_partitions_give_the_results_of_one_frame(parts, formula, options):
    found, expected = parts.glm(formula, **options), FRAME.mleval.glm(formula, **options)
    same(found.coefficients, expected.coefficients, 1e-8)
    same(found.statistics, expected.statistics, 1e-8)
    same(found.test_terms(test="wald"), expected.test_terms(test="wald"), 1e-8)
    same(found.marginal_effects(), expected.marginal_effects(), 1e-7)
    assert found.document.findings == expected.document.findings
