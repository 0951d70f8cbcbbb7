"""A fit's estimates as frames, with one row per coefficient or per combination of them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_mleval.formula.variables import quoted
from polars_mleval.inference.distributions import critical_value
from polars_mleval.inputs.columns import check_free
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.outputs import notes
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.fitted import Fitted

Columns: TypeAlias = dict[str, Array | pl.Series]
Reasons: TypeAlias = list[tuple[Array, str]]

_WHOLE = ("n", "n_missing", "n_clusters", "df", "df_model", "df_residual", "df_null")


def keyed(fitted: Fitted, columns: Columns, rows_each: int = 1) -> pl.DataFrame:
    """A frame of the columns, led by the group keys. Arrays have one row per group."""
    frame = pl.DataFrame([_series(name, values) for name, values in columns.items()])
    keys, names = fitted.data.reader.groups.keys, fitted.data.source.keys
    if keys is None:
        return frame
    check_free(names.values(), columns, "The group key")
    return keys[np.repeat(np.arange(len(keys)), rows_each)].rename(names).hstack(frame)


def _series(name: str, values: Array | pl.Series) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    flat, is_finite = values.ravel(), np.isfinite(values).ravel()
    if is_finite.all():
        return pl.Series(name, flat.astype(np.int64 if name in _WHOLE else np.float64))
    if name == "df_error":
        flat = np.where(is_finite, flat, np.nan)
    series = pl.Series(name, flat, nan_to_null=True)
    return series.cast(pl.Int64) if name in _WHOLE else series


def tiled(names: Sequence[str], groups: int) -> pl.Series:
    series = pl.Series(names, dtype=pl.String)
    return series if groups == 1 else series.gather(np.tile(np.arange(len(names)), groups))


def notes_of(fitted: Fitted, shape: tuple[int, ...], reasons: Reasons) -> pl.Series:
    """For each group and row, the reasons that apply. A group without a fit has only that one."""
    exists = np.broadcast_to(fitted.exists[:, None], shape)
    applying = [(~exists, "not fitted"), *((exists & applies, why) for applies, why in reasons)]
    return noted(exists.size, applying)


def noted(size: int, reasons: Reasons) -> pl.Series:
    """`notes`, without its cost where no reason applies."""
    found = [(applies.ravel(), why) for applies, why in reasons if applies.any()]
    return notes(size, found) if found else pl.Series(dtype=pl.String).clear(size)


def estimate_table(
    fitted: Fitted,
    covariance: Covariance,
    confidence: float,
    names: Sequence[str],
    estimates: Array,
    directions: Array,
    reasons: Reasons,
    ratio: str | None,
) -> pl.DataFrame:
    """Estimates with their tests. `directions` are their gradients in whitened coordinates."""
    known = fitted.exists[:, None] & ~np.isnan(estimates)
    estimates = np.where(known, estimates, np.nan)
    std_error, df = np.where(known, covariance.errors(directions), np.nan)
    statistic, reach = estimates / std_error, std_error * critical_value(confidence, df)
    low, high = estimates - reach, estimates + reach
    test = Test.of(statistic.ravel() ** 2, np.ones(statistic.size), df.ravel())
    columns: Columns = {
        "term": tiled(names, len(known)),
        "estimate": estimates,
        "std_error": std_error,
        "statistic": statistic,
        "df_error": df,
        "p_value": test.p_value,
        "low": low,
        "high": high,
    }
    if ratio is not None:
        bounds = {"": estimates, "_low": low, "_high": high}
        columns |= {ratio + suffix: np.exp(values) for suffix, values in bounds.items()}
    unsure = known & np.isnan(std_error) & np.isfinite(covariance.middle[:, :1, 0])
    columns["note"] = notes_of(
        fitted,
        known.shape,
        [*reasons, (unsure, "no standard error: too few clusters or rows bear on this term")],
    )
    return keyed(fitted, columns, len(names))


def coefficients(fitted: Fitted, covariance: Covariance, confidence: float) -> pl.DataFrame:
    solution, design, displaced = fitted.solution, fitted.data.design, fitted.estimates.displaced
    assert displaced is not None
    is_sum_coded = any(predictor.is_sum_coded for predictor in design.predictors)
    reasons = [
        (
            displaced,
            "not in this group's coding" if is_sum_coded else "this group's reference level",
        ),
        (solution.absent & ~displaced, "aliased: its column is 0 in every row"),
        (solution.aliased & ~solution.absent, "aliased: the earlier terms determine it"),
    ]
    values = np.where(solution.aliased, np.nan, solution.coefficients)
    return estimate_table(
        fitted,
        covariance,
        confidence,
        design.names,
        values,
        solution.whitening,
        reasons,
        fitted.family.ratio,
    )


def covariance_matrix(fitted: Fitted, covariance: Covariance) -> pl.DataFrame:
    solution, names = fitted.solution, fitted.data.design.names
    matrix = solution.whitening @ covariance.middle @ solution.whitening.mT
    known = ~solution.aliased & np.isfinite(covariance.errors(solution.whitening)[0])
    matrix = fitted.where_fitted(np.where(known[:, None] & known[..., None], matrix, np.nan))
    frame = keyed(fitted, {"term": tiled(names, len(matrix))}, len(names))
    return frame.hstack(
        [
            pl.Series(quoted(name) if name in frame else name, column.ravel(), nan_to_null=True)
            for name, column in zip(names, matrix.transpose(2, 0, 1), strict=True)
        ]
    )


def inflation(fitted: Fitted) -> pl.DataFrame:
    """Fox and Monette's generalised variance inflation factor of each term."""
    design, solution = fitted.data.design, fitted.solution
    if not design.intercept:
        raise MlevalError(
            "Variance inflation is measured about the means, so it needs an intercept."
        )
    kept, term_of = ~solution.aliased[:, 1:], design.term_of[1:]
    inverse = solution.whitening[:, 1:, 1:] + ~kept[:, None] * np.eye(len(term_of))
    # The centred cross-products are R'R, and their inverse is WW'.
    rows, columns = inverse, solution.upper[:, 1:, 1:].mT
    factors, df = np.empty((2, len(kept), len(design.terms)))
    for term in range(len(design.terms)):
        own = term_of == term
        sides = (side[:, own] @ side[:, own].mT for side in (rows, columns))
        factors[:, term] = np.exp(sum(np.linalg.slogdet(side)[1] for side in sides))
        df[:, term] = kept[:, own].sum(axis=1)
    known = fitted.exists[:, None] & (df > 0)
    factors, per_column = np.where(known, [factors, factors ** (0.5 / df)], np.nan)
    table = {"df": df, "vif": factors, "error_inflation": per_column}
    return keyed(fitted, {"term": tiled(design.term_names, len(kept)), **table}, len(design.terms))
