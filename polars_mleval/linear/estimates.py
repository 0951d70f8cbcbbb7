"""A fit's numbers as frames: a row a term, or a row a model."""

import numpy as np
import polars as pl

from polars_mleval.inference.distributions import f_p_value, wald
from polars_mleval.inference.likelihood import information_criteria, least_squares_statistics
from polars_mleval.inputs.columns import check_free
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.source import Result, notes
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.covariance import Covariance
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.fitting import log_likelihood, null_deviance
from polars_mleval.metrics.definition import defined

_WHOLE = ("n", "n_missing", "n_clusters", "df", "df_model", "df_residual", "df_null")


def keyed(
    fitted: Fitted, columns: dict[str, Array | pl.Series], rows_each: int = 1
) -> pl.DataFrame:
    """A frame of the columns, led by the group keys. Arrays have a row a group."""
    flat = {
        name: one if isinstance(one, pl.Series) else one.ravel() for name, one in columns.items()
    }
    schema = {
        name: pl.String
        if isinstance(one, pl.Series)
        else pl.Int64
        if name in _WHOLE
        else pl.Float64
        for name, one in flat.items()
    }
    frame, keys, names = (
        Result(flat).frame(schema),
        fitted.data.reader.groups.keys,
        fitted.data.source.keys,
    )
    if keys is None:
        return frame
    check_free(names.values(), columns, "The group key")
    return keys[np.repeat(np.arange(len(keys)), rows_each)].rename(names).hstack(frame)


def tiled(names: list[str], groups: int) -> pl.Series:
    return pl.Series(names, dtype=pl.String).gather(np.tile(np.arange(len(names)), groups))


def coefficients(fitted: Fitted, covariance: Covariance, confidence: float) -> pl.DataFrame:
    solution, design, family = fitted.solution, fitted.data.design, fitted.estimates.family
    known = fitted.exists[:, None] & ~solution.aliased
    estimate = np.where(known, solution.coefficients, np.nan)
    std_error = np.where(known, np.sqrt(covariance.variances(solution.whitening)), np.nan)
    df = None if covariance.df is None else covariance.df[:, None]
    test = wald(estimate, std_error, confidence, df)
    columns: dict[str, Array | pl.Series] = {"term": tiled(design.names, len(known))}
    columns |= {"estimate": estimate, "std_error": std_error, **test._asdict()}
    if family is not None:
        bounds = {"": estimate, "_low": test.low, "_high": test.high}
        columns |= {family.ratio + suffix: np.exp(values) for suffix, values in bounds.items()}
    displaced, exists = fitted.estimates.displaced, fitted.exists[:, None]
    assert displaced is not None
    reasons = [
        (np.broadcast_to(~exists, known.shape), "not fitted"),
        (exists & displaced, "this group's reference level"),
        (exists & solution.absent & ~displaced, "aliased: its column is 0 in every row"),
        (exists & solution.aliased & ~solution.absent, "aliased: the earlier terms determine it"),
        (
            known & np.isnan(std_error) & np.isfinite(covariance.middle[:, :1, 0]),
            "no standard error: too few clusters or rows bear on this term",
        ),
    ]
    columns["note"] = notes(known.size, [(applies.ravel(), why) for applies, why in reasons])
    return keyed(fitted, columns, len(design.names))


def _notes(fitted: Fitted, covariance: Covariance, more: list[tuple[Array, str]]) -> pl.Series:
    solution, displaced = fitted.solution, fitted.estimates.displaced
    assert displaced is not None
    moved = displaced.sum(axis=1) > 0, "a reference level does not occur, so the next one serves"
    reasons = [(applies & fitted.exists, why) for applies, why in [moved, *more]]
    general = notes(len(fitted.n), [*fitted.failures, *covariance.caveats, *reasons])
    group, term = np.nonzero(solution.aliased & ~displaced & fitted.exists[:, None])
    if not len(group):
        return general
    aliased = pl.DataFrame({"group": group, "term": pl.Series(fitted.data.design.names)[term]})
    named = aliased.group_by("group").agg(
        "aliased: " + pl.col("term").str.join(", ").alias("named")
    )
    both = pl.DataFrame({"group": np.arange(len(general)), "general": general})
    both = both.join(named, "group", "left", maintain_order="left").drop("group")
    joined = pl.concat_str(pl.all(), separator="; ", ignore_nulls=True)
    return both.select(joined.replace("", None)).to_series()


def _with_sizes(
    fitted: Fitted, covariance: Covariance, columns: dict[str, Array], more: list[tuple[Array, str]]
) -> pl.DataFrame:
    sizes = {"n": fitted.n, "n_missing": fitted.n_missing}
    if covariance.clusters is not None:
        sizes["n_clusters"] = covariance.clusters
    known = {name: np.where(fitted.exists, defined(one), np.nan) for name, one in columns.items()}
    return keyed(fitted, {**sizes, **known, "note": _notes(fitted, covariance, more)})


def linear_statistics(fitted: Fitted, covariance: Covariance, log_weights: Array) -> pl.DataFrame:
    solution, intercept = fitted.solution, fitted.data.design.intercept
    df_model = solution.rank - intercept
    explained = (solution.effects[:, intercept:] ** 2).sum(axis=1)
    r2 = np.where(solution.sst > 0, explained / (explained + solution.sse), np.nan)
    fit = least_squares_statistics(
        solution.sse, r2, fitted.n, solution.rank, log_weights, intercept=intercept
    )
    assert covariance.df is not None
    f_statistic = defined(_wald_statistic(fitted, covariance) / df_model)
    columns = {
        "rse": fit.pop("rse"),
        "r2": r2,
        "adj_r2": fit.pop("adj_r2"),
        "f_statistic": f_statistic,
        "f_p_value": f_p_value(f_statistic, df_model, covariance.df),
        "df_model": df_model,
        "df_residual": fitted.df_residual,
        **fit,
    }
    tested = (solution.sse > 0) & (df_model > 0) & np.isfinite(covariance.middle).all(axis=(1, 2))
    reasons = [
        (fitted.df_residual == 0, "no standard errors: as many terms as rows"),
        ((fitted.df_residual > 0) & (solution.sse == 0), "no tests: the fit is exact"),
        (solution.sst == 0, "no R²: the response is constant"),
        (tested & np.isnan(f_statistic), "no F test: the robust covariance is singular"),
        (np.full(len(r2), not intercept), "R² is uncentred, as the model has no intercept"),
    ]
    return _with_sizes(fitted, covariance, columns, reasons)


def _wald_statistic(fitted: Fitted, covariance: Covariance) -> Array:
    """The test that all but the intercept are 0, on the effects, which are 0 just when they are."""
    first = int(fitted.data.design.intercept)
    effects, aliased = fitted.solution.effects[:, first:], fitted.solution.aliased[:, first:]
    if covariance.name == "classical" or not effects.size:
        return np.asarray(np.divide((effects**2).sum(axis=1), fitted.dispersion))
    middle = np.nan_to_num(covariance.middle[:, first:, first:])
    size = np.abs(middle).max(axis=(1, 2))
    values, vectors = np.linalg.eigh(
        middle + size[:, None, None] * aliased[:, None] * np.eye(aliased.shape[1])
    )
    along = np.einsum("gp,gpq->gq", effects, vectors)
    return np.where(
        values[:, 0] > np.maximum(1e-12 * size, covariance.floor),
        (along**2 / values).sum(axis=1),
        np.nan,
    )


def generalized_statistics(fitted: Fitted, covariance: Covariance) -> pl.DataFrame:
    rank = fitted.solution.rank
    columns = {
        "deviance": fitted.deviance,
        "df_residual": fitted.df_residual,
        "null_deviance": null_deviance(fitted),
        "df_null": fitted.n - fitted.data.design.intercept,
        **information_criteria(log_likelihood(fitted), fitted.n, rank),
    }
    return _with_sizes(fitted, covariance, columns, [])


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
    rows, columns = inverse, np.linalg.inv(inverse).transpose(0, 2, 1)
    factors, df = np.empty((2, len(kept), len(design.terms)))
    for term in range(len(design.terms)):
        own = term_of == term
        sides = (side[:, own] @ side[:, own].transpose(0, 2, 1) for side in (rows, columns))
        factors[:, term] = np.exp(sum(np.linalg.slogdet(side)[1] for side in sides))
        df[:, term] = kept[:, own].sum(axis=1)
    factors = np.where(fitted.exists[:, None] & (df > 0), factors, np.nan)
    table = {"df": df, "vif": factors, "error_inflation": factors ** (0.5 / df) + 0 * factors}
    return keyed(fitted, {"term": tiled(design.term_names, len(kept)), **table}, len(design.terms))
