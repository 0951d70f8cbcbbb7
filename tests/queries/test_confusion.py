import polars as pl
import pytest
from sklearn.metrics import confusion_matrix
from statsmodels.stats import contingency_tables, inter_rater

from tests.support import R, close, multiclass, one, r_data, scored


def of_counts(tp, fp, fn, tn, **options):
    cells = pl.DataFrame({"y": [1, 0, 1, 0], "x": [1, 1, 0, 0], "n": [tp, fp, fn, tn]})
    return one(cells.mleval.confusion("y", "x", count="n", **options))


def test_six_classes_agree_with_caret():
    found = r_data("glass").mleval.confusion("truth", "predicted", average="per_class")
    overall = [
        "accuracy",
        "kappa",
        "accuracy_low",
        "accuracy_high",
        "no_information_rate",
        "no_information_p_value",
    ]
    assert found.select(overall).rows() == close([tuple(R["glass"]["overall"].values())[:6]] * 6)
    spelt = {"npv": "Neg Pred Value"}
    rates = ["sensitivity", "specificity", "precision", "npv", "f1", "balanced_accuracy"]
    for name in [*rates, "prevalence", "detection_rate", "detection_prevalence"]:
        expected = R["glass"]["classes"][spelt.get(name, name.replace("_", " ").title())]
        # Where no prediction of a class is right, caret's F1 is NaN and ours is 0.
        assert found[name].to_list() == close([one or 0 for one in expected])
    assert found["kappa_p_value"].n_unique() == 1


def test_bowker_agrees_with_r():
    frame = r_data("iris").with_columns(predicted=pl.Series(R["bowker"]["predicted"]))
    row = one(frame.mleval.confusion("Species", "predicted"))
    assert row["mcnemar_p_value"] == close(R["bowker"]["p_value"])


def test_bowker_leaves_out_pairs_that_never_occur():
    cells = pl.DataFrame({"y": list("aabc"), "x": list("abbc"), "n": [5, 4, 5, 5]})
    # One pair, (4 - 0)² / 4 = 4 on one degree of freedom: P(|z| > 2).
    assert one(cells.mleval.confusion("y", "x", count="n"))["mcnemar_p_value"] == close(
        0.04550026389635842
    )


@pytest.mark.parametrize("frame", [multiclass(), scored()], ids=["four classes", "two"])
def test_kappa_inference_is_that_of_cohens_kappa(frame):
    for row in frame.mleval.confusion("y", "label", by="g").to_dicts():
        own = frame.filter(g=row["g"])
        expected = inter_rater.cohens_kappa(confusion_matrix(own["y"], own["label"]))
        width = expected.kappa_upp - expected.kappa_low
        assert (row["kappa_low"], row["kappa_high"]) == pytest.approx(
            (expected.kappa_low, expected.kappa_upp), abs=width / 8
        )
        assert row["kappa_p_value"] == pytest.approx(expected.pvalue_two_sided, rel=1e-9, abs=0)


def test_mcnemar_at_its_edges():
    assert of_counts(9, 5, 5, 9)["mcnemar_p_value"] == 1
    flawless = of_counts(9, 0, 0, 9)
    assert (flawless["mcnemar_p_value"], flawless["kappa"], flawless["kappa_high"]) == (None, 1, 1)
    assert 0.5 < flawless["kappa_low"] < 0.7
    assert "no errors" in flawless["note"]


def test_counts_past_32_bits():
    row = of_counts(6 * 10**9, 10**9, 10**9, 6 * 10**9)
    assert (row["n"], row["mcc"], row["kappa"]) == (14 * 10**9, close(5 / 7), close(5 / 7))


def test_a_class_that_is_never_predicted():
    frame = pl.DataFrame({"y": list("aabbc"), "x": list("aabbb")})
    row = frame.mleval.confusion("y", "x", average="per_class").row(2, named=True)
    assert (row["class"], row["precision"], row["f1"]) == ("c", None, 0)
    macro = one(frame.mleval.confusion("y", "x"))
    assert (macro["class"], macro["precision"], macro["tp"]) == ("macro", close(5 / 9), None)
    assert "never predicted" in macro["note"]


def test_a_group_that_lacks_a_class_keeps_the_meaning_of_the_others():
    frame = pl.DataFrame({"y": [0, 1, 2, 0, 1], "x": [0, 1, 2, 1, 1], "g": list("aaabb")})
    found = frame.mleval.confusion("y", "x", by="g")
    assert found.select("class", "sensitivity").rows() == [("macro", 1), ("macro", 0.5)]


def test_the_matrix_has_its_zeros():
    frame = multiclass(40)
    found = frame.mleval.confusion_matrix("y", "label")
    expected = confusion_matrix(frame["y"], frame["label"]).ravel()
    assert 0 in expected
    assert found["n"].to_list() == expected.tolist()
    assert found["proportion"].to_list() == close((expected / 40).tolist())
    assert found.row(1)[:2] == ("ant", "bee")


@pytest.mark.parametrize(("above", "below"), [(0, 1), (3, 4), (5, 5), (2, 30), (900, 1000)])
def test_mcnemar_is_that_of_statsmodels_with_the_correction_of_r(above, below):
    cells = pl.DataFrame({"y": [0, 0, 1, 1], "label": [0, 1, 0, 1], "n": [7, above, below, 9]})
    table = [[7, above], [below, 9]]
    expected = contingency_tables.mcnemar(table, exact=False, correction=above != below).pvalue
    found = cells.mleval.confusion("y", "label", count="n")["mcnemar_p_value"].item()
    assert found == close(expected)
