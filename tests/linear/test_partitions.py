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
