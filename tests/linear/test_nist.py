"""NIST's certified regressions. Set NIST_DIR to a folder of the StRD linear .dat files."""

import os
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polars_mleval as ml
from tests.support import ROOT

FOLDER = Path(os.environ.get("NIST_DIR", ROOT.parent / "shared" / "nist"))
SETS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{n}" for n in range(1, 6)),
]


@pytest.mark.skipif(not FOLDER.is_dir(), reason="NIST's files are not at hand")
@pytest.mark.parametrize("name", SETS)
def test_correct_digits(name):
    lines = (FOLDER / f"{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    values = np.loadtxt(lines[60:])
    frame = pl.DataFrame(values, ["y", *(f"x{n}" for n in range(1, values.shape[1]))], orient="row")
    terms = " + ".join(f"I(x1 ** {power})" for power in range(1, len(certified)))
    terms = "." if name == "Longley" else "0 + x1" if name.startswith("NoInt") else terms
    estimates = ml.lm(frame, f"y ~ {terms}").coefficients["estimate"].to_numpy()
    error = np.abs(estimates / certified - 1).max()
    print(name, "correct digits:", round(-np.log10(max(error, 1e-15)), 1))
    assert error < (1e-12 if name == "Longley" else 1e-6)
