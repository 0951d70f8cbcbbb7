import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import polars_mleval as ml
from polars_mleval.inputs.partitions import Partitions, aligned
from tests.support import close, same, scored


def test_a_table_by_hand():
    frame = pl.DataFrame({"y": [1, 1, 0, 1, 0, 0, 0, 1, 0], "s": [9, 8, 7, 6, 5, 4, 3, 2, 1]})
    table = frame.mleval.gains("y", "s", bins=3)
    assert table.drop("low", "high").rows() == close(
        [
            (0, 1 / 3, 2 / 4, 3, 2, 7, 1.5, 2 / 3),
            (1, 2 / 3, 3 / 4, 3, 1, 4, 0.75, 1 / 3),
            (2, 1, 1, 3, 1, 1, 0.75, 1 / 3),
        ]
    )
    assert table.select("low", "high").row(0) == close(tuple(binomtest(2, 3).proportion_ci()))


@pytest.mark.parametrize(("flagged", "bins"), [(5, [0, 5]), (95, [4, 9])])
def test_a_score_of_two_values_gives_two_bins(flagged, bins):
    frame = pl.DataFrame({"y": [0, 1] * 50, "s": [1] * flagged + [0] * (100 - flagged)})
    table = frame.mleval.gains("y", "s")
    assert table.select("bin", "n").rows() == list(zip(bins, [flagged, 100 - flagged], strict=True))


def test_bins_hold_equal_weight():
    frame = pl.DataFrame({"y": [1, 0, 1, 0], "s": [4, 3, 2, 1], "w": [0.3, 0.1, 0.1, 0.1]})
    table = frame.mleval.gains("y", "s", bins=2, weight="w")
    assert table.select("n", "positives", "rate", "capture", "alert_rate").rows() == close(
        [(1, 0.3, 1, 0.75, 0.5), (3, 0.1, 1 / 3, 1, 1)]
    )


@given(seed=st.integers(0, 999), bins=st.integers(1, 30), weight=st.sampled_from([None, "w"]))
def test_each_bin_ends_on_the_roc_curve(seed, bins, weight):
    frame = scored(60, seed, decimals=1)
    table = frame.mleval.gains("y", "p", bins=bins, weight=weight)
    points = frame.mleval.roc("y", "p", weight=weight).join(
        table.select(threshold="min_score"), "threshold", maintain_order="left"
    )
    same(table.select("alert_rate", "capture"), points.select("alert_rate", capture="sensitivity"))


def test_without_positives_there_is_no_lift():
    table = pl.DataFrame({"y": [False] * 4, "s": [1, 2, 3, 4]}).mleval.gains("y", "s", bins=2)
    assert table.select("rate", "lift", "capture").rows() == [(0, None, None)] * 2


@pytest.mark.parametrize(
    "options", [{}, {"by": "g", "weight": "w"}, {"count": "times", "cluster": "customer"}], ids=str
)
@pytest.mark.parametrize("query", [ml.gains, ml.decision_curve])
def test_partitions_give_the_same_result(query, options, monkeypatch):
    # So few ranges that most of them pool many scores.
    monkeypatch.setattr("polars_mleval.queries.gains._RANGES", 60)
    frame = scored(2000, decimals=3).with_columns(pl.when(pl.col("q") < 0.9).then("p"))
    parts = [frame[:900], frame.clear(), frame[900:].filter("y"), frame[900:].filter(y=False)]
    found = query(Partitions(aligned(parts), Inline()), "y", "p", **options)
    same(found, query(frame, "y", "p", **options))


class Inline:
    """A client that runs each task at once."""

    def submit(self, function, item, pure):
        return function(item)

    def gather(self, results):
        return results


def test_infinite_scores_on_partitions():
    frame = pl.DataFrame({"y": [0, 1, 0, 1, 1, 0], "s": [-np.inf, -np.inf, 0, 1, np.inf, np.inf]})
    parts = Partitions(aligned([frame[:3], frame[3:]]), Inline())
    same(ml.gains(parts, "y", "s", bins=3), ml.gains(frame, "y", "s", bins=3))
    assert ml.gains(Partitions(aligned([frame.clear()]), Inline()), "y", "s").is_empty()
