"""The sample data as spreadsheets save it: the clean result, or an error with a cause."""

import io

import polars as pl
import pytest

import polars_mleval as ml
from tests.support import same

CLEAN = ml.datasets.pima_predictions().with_columns(pl.col("probability").round(6))
POSITIVE = {"positive": "pos"}
CALLS = {
    "confusion": lambda f: f.mleval.confusion("observed", "predicted", **POSITIVE),
    "auc": lambda f: f.mleval.auc("observed", "probability", **POSITIVE),
    "expression": lambda f: f.select(ml.log_loss("observed", "probability", **POSITIVE)),
    "report": lambda f: f.mleval.classification_report(
        "observed", "predicted", "probability", **POSITIVE
    ).frames["auc"],
    "lm": lambda f: f.mleval.lm("probability ~ observed").statistics,
    "glm": lambda f: f.mleval.glm("observed ~ probability", **POSITIVE).coefficients,
    "cross_validate": lambda f: (
        f.mleval.cross_validate("observed ~ probability", "lda", k=3, **POSITIVE).summary
    ),
}
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines()
# Each file, how it is read, and what an error must mention.
FILES = {
    "semicolons": (CLEAN.write_csv(separator=";"), {}, "separator"),
    "tabs": (CLEAN.write_csv(separator="\t"), {}, "separator"),
    "decimal commas": (
        CLEAN.write_csv(separator=";", decimal_comma=True),
        {"separator": ";"},
        "decimal_comma",
    ),
    "letter case": (TEXT.replace("\npos,", "\nPos,", 3), {}, "case or spaces"),
    "upper case": (TEXT.replace("\npos,", "\nPOS,"), {}, "case or spaces"),
    "header case": (TEXT.replace("observed", "Observed"), {}, "Did you mean 'Observed'"),
    "stray spaces": (TEXT.replace("\nneg,", "\nneg ,", 3), {}, "case or spaces"),
    "spaces after commas": (TEXT.replace(",", ", "), {}, "Did you mean ' p"),
    "empty rows": ("\n".join([HEADER, *LINES[:9], ",,", *LINES[9:], ",,", ""]), {}, "nothing"),
    "empty quoted cells": (TEXT + '"","",""\n', {}, "missing"),
    "marked missing": (TEXT + "NA,NA,NA\n", {}, "null_values"),
    "a title": ("Test set,,\n" + TEXT, {}, "skip_rows"),
    "a repeated header": (TEXT + HEADER + "\n", {}, "holds text"),
    "percentages": (
        CLEAN.with_columns(pl.format("{}%", pl.col("probability") * 100)).write_csv(),
        {},
        "holds text",
    ),
    "windows": ("\ufeff" + TEXT.replace("\n", "\r\n"), {}, "nothing"),
    "all quoted": (CLEAN.write_csv(quote_style="always"), {}, "nothing"),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", FILES)
def test_clean_result_or_a_named_cause(kind, call):
    text, options, cause = FILES[kind]
    frame, message = pl.read_csv(io.BytesIO(text.encode()), **options), None
    try:
        found = CALLS[call](frame)
    except ml.MlevalError as error:
        message = str(error)
    except pl.exceptions.ColumnNotFoundError as error:
        # Polars itself looks up an expression's columns, and lists those that there are.
        message, cause = str(error), "valid columns" if call == "expression" else cause
    if message is None:
        same(
            found.drop("n_missing", strict=False),
            CALLS[call](CLEAN).drop("n_missing", strict=False),
        )
    else:
        assert cause in message
