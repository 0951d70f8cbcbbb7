"""Data and comparisons that the tests share."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

ROOT = Path(__file__).parent.parent
R = json.loads((ROOT / "tests/reference/r_results.json").read_text("utf-8"))
# R 4.2.2, caret 6.0-93 and pROC 1.18.0 on the Pima predictions and on swiss.
WORKED = json.loads((ROOT / "tests/reference/worked_examples.json").read_text("utf-8"))


def r_data(name):
    enums = {column: pl.Enum(levels) for column, levels in dict(R["levels"][name]).items()}
    return pl.DataFrame(R["sets"][name], strict=False).cast(enums)


def close(expected, tolerance=1e-9):
    """Equal to a number, or a list or a dict of them. None equals only None."""
    if isinstance(expected, list | tuple):
        return type(expected)(close(item, tolerance) for item in expected)
    if isinstance(expected, dict):
        return {name: close(item, tolerance) for name, item in expected.items()}
    if expected is None or isinstance(expected, str):
        return expected
    return pytest.approx(expected, rel=tolerance, abs=tolerance * 1e-3)


def one(result):
    """The only row of a result, as a dict."""
    [row] = result.lazy().collect().to_dicts()
    return row


def value(frame, expression):
    return frame.lazy().select(expression).collect().item()


def same(left, right, tolerance=1e-9, **options):
    left, right = left.lazy().collect(), right.lazy().collect()
    assert_frame_equal(left, right, rel_tol=tolerance, abs_tol=tolerance * 1e-2, **options)


def expanded(frame, count="times"):
    return frame[np.repeat(np.arange(len(frame)), frame[count].to_numpy())]


def scored(n=300, seed=0, prevalence=0.4, decimals=2):
    """Two classifiers and a regression, with ties, weights, counts and groups."""
    generator = np.random.default_rng(seed)
    y = generator.random(n) < prevalence
    p, q = (1 / (1 + np.exp(0.7 - shift * y - generator.normal(size=n))) for shift in (1.4, 0.8))
    p, q = (np.clip(chance.round(decimals), 0.01, 0.99) for chance in (p, q))
    amount = generator.normal(10, 2, n)
    return pl.DataFrame(
        {
            "y": y,
            "label": p >= 0.5,
            "other_label": q >= 0.5,
            "p": p,
            "q": q,
            "amount": amount,
            "guess": amount + generator.normal(0.2, 1, n),
            "other_guess": amount + generator.normal(0, 1.5, n),
            "w": generator.exponential(size=n) * (generator.random(n) > 0.05),
            "times": generator.integers(0, 4, n),
            "g": generator.choice(["a", "b", "c"], n),
            "customer": generator.integers(0, max(n // 5, 2), n),
        }
    )


CLASSES = ["ant", "bee", "cat", "dog"]
CLASS_SCORES = {name: f"p_{name}" for name in CLASSES}


def multiclass(n=400, seed=0):
    """Four classes, of which the last is rare."""
    generator = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(4), generator.choice(4, n - 4, p=[0.5, 0.3, 0.18, 0.02])])
    odds = np.exp((generator.normal(size=(n, 4)) + 1.5 * np.eye(4)[truth]).round(1))
    chances, names = odds / odds.sum(axis=1, keepdims=True), np.array(CLASSES)
    return pl.DataFrame(
        {
            "y": names[truth],
            "label": names[chances.argmax(axis=1)],
            **dict(zip(CLASS_SCORES.values(), chances.T, strict=True)),
            "w": generator.exponential(size=n),
            "times": generator.integers(1, 4, n),
            "g": generator.choice(["a", "b", "c"], n),
        }
    )
