"""Three small public data sets, for examples."""

from importlib.resources import files

import polars as pl


def _read(name: str) -> pl.DataFrame:
    return pl.read_csv(files(__name__).joinpath(f"{name}.csv").read_bytes())


def pima() -> pl.DataFrame:
    """The 392 complete rows of the Pima diabetes study, with a train and test `split`.

    Credit: the US National Institute of Diabetes and Digestive and Kidney Diseases, through
    R's mlbench package.

    Returns
    -------
    DataFrame
        Eight measurements, `diabetes` ("neg" or "pos") and `split`.

    Examples
    --------
    >>> ml.datasets.pima().shape
    (392, 10)
    """
    return _read("pima")


def pima_predictions() -> pl.DataFrame:
    """What R's `MASS::lda`, trained on `pima`, predicts for its 78 test rows.

    Returns
    -------
    DataFrame
        The `observed` and `predicted` classes, and the `probability` of "pos".

    Examples
    --------
    >>> ml.datasets.pima_predictions().shape
    (78, 3)
    """
    return _read("pima_predictions")


def swiss() -> pl.DataFrame:
    """Fertility and five social indicators for 47 Swiss provinces in about 1888.

    Credit: Mosteller and Tukey, Data Analysis and Regression (1977), through R's datasets package.

    Returns
    -------
    DataFrame
        `Province`, `Fertility` and the five indicators.

    Examples
    --------
    >>> ml.datasets.swiss().shape
    (47, 7)
    """
    return _read("swiss")
