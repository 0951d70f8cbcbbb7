"""Seeded data to time things on."""

from functools import lru_cache

import numpy as np
import polars as pl

LARGE = 10_000_000


@lru_cache(maxsize=1)
def scored(n, prevalence=0.3, seed=0):
    generator = np.random.default_rng(seed)
    y = generator.random(n) < prevalence
    logit, amount = 1.5 * y - 1 + generator.normal(size=n), generator.normal(10, 2, n)
    return pl.DataFrame(
        {
            "y": y,
            "label": logit > 0,
            "logit": logit,
            "p": 1 / (1 + np.exp(-logit)),
            "q": 1 / (1 + np.exp(-logit - generator.normal(size=n))),
            "amount": amount,
            "guess": amount + generator.normal(size=n),
            "w": generator.exponential(size=n),
            "g": generator.integers(0, 1000, n, dtype=np.int32),
            "many": generator.integers(0, 100_000, n, dtype=np.int32),
        }
    )


@lru_cache(maxsize=1)
def linear(n, predictors=20):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n, predictors)) + generator.normal(size=(n, 1)) / 2 + 5
    y = x @ generator.normal(size=predictors) + 3 * generator.normal(size=n)
    return pl.DataFrame(x, [f"x{index}" for index in range(predictors)], orient="row").with_columns(
        y=y
    )


def as_words(frame, dtype=pl.String):
    return frame.with_columns(
        pl.col("y", "label").replace_strict({True: "pos", False: "neg"}, return_dtype=dtype)
    )
