"""How the summary of an `lm` or a `glm` is laid out."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_mleval.kernels.segments import Array
from polars_mleval.linear import tables
from polars_mleval.linear.assessment import Assessment
from polars_mleval.linear.figures import coefficient_plot, diagnostic_plots
from polars_mleval.linear.findings import findings, methods
from polars_mleval.render import numbers
from polars_mleval.render.document import Document, Headline, Section, Table
from polars_mleval.reports.estimates import reasons
from polars_mleval.reports.scored import key_labels

_MOST_GROUPS = 20
_MOST_FOLDED = 500


def describe(found: Assessment) -> Document:
    fitted, frames = (
        found.fitted,
        {"coefficients": found.coefficients, "statistics": found.statistics},
    )
    if found.terms is None:
        headlines, sections = [], _sections_of_groups(found)
    else:
        headlines, sections = _headlines(found), _sections(found, found.terms)
        frames["terms"] = found.terms.drop("level")
    return Document(
        "Linear model" if fitted.is_linear else fitted.family.title,
        f"{numbers.counted(fitted.n.sum(), 'row')} · {fitted.data.formula.text}",
        headlines,
        findings(found),
        sections,
        methods(found),
        frames=frames,
    )


def _headlines(found: Assessment) -> list[Headline]:
    row = found.statistics.row(0, named=True)
    if found.fitted.is_linear:
        adjusted = f"adjusted {numbers.fixed(row['adj_r2'], 3)}"
        headlines = [
            Headline("R²", numbers.fixed(row["r2"], 3), adjusted),
            Headline("Typical error", numbers.number(row["rse"]), "residual standard error"),
        ]
    else:
        explained = numbers.fixed(found.deviance_explained, 3)
        headlines = [Headline("Deviance explained", explained, "as a share of the null deviance")]
    if row["aic"] is not None:
        aic, bic = (numbers.fixed(row[name], 1) for name in ("aic", "bic"))
        headlines.append(Headline("AIC", aic, f"BIC {bic}"))
    detail = f"{numbers.count(row['df_residual'])} residual df"
    if "n_clusters" in row:
        detail = f"in {numbers.counted(row['n_clusters'], 'cluster')}"
    return [*headlines, Headline("Rows", numbers.count(row["n"]), detail)]


def _sections(found: Assessment, terms: pl.DataFrame) -> list[Section]:
    ratio, confidence = found.fitted.family.ratio, found.confidence
    slopes = found.coefficients[int(found.fitted.data.design.intercept) :]
    estimates = [tables.coefficient_table(found.coefficients, confidence)]
    if ratio is not None and len(slopes):
        estimates.append(tables.ratio_table(slopes, ratio, confidence))
    if len(slopes) > 1:
        estimates.append(tables.term_table(terms))
    fit, diagnostics = [tables.fit_table(found)], []
    if found.residual_quantiles is not None:
        fit.append(tables.residual_table(found, found.residual_quantiles))
        diagnostics.append(Section("Diagnostics", [], lambda: diagnostic_plots(found)))
    return [
        Section("Coefficients", estimates, lambda: coefficient_plot(slopes, ratio, confidence)),
        Section("Fit", fit),
        *diagnostics,
    ]


def _sections_of_groups(found: Assessment) -> list[Section]:
    fitted, statistics = found.fitted, found.statistics
    keys, width = list(fitted.data.source.keys.values()), len(fitted.data.design.names)
    names = tables.shown_statistics(statistics.drop(keys))

    def rows(groups: Array) -> list[list[str]]:
        own = statistics[np.sort(groups)]
        return [
            [label, numbers.count(row["n"]), *(tables.statistic(name, row[name]) for name in names)]
            for label, row in zip(key_labels(own, keys), own.to_dicts(), strict=True)
        ]

    # Groups without a fit come first, so that they are never the ones left out.
    order = np.lexsort((-fitted.n, fitted.exists))
    cut = _MOST_GROUPS + min(int((~fitted.exists).sum()), _MOST_GROUPS)
    notes = reasons(statistics["note"].gather(order[:cut]).to_list())
    if len(order) > cut:
        notes.append(
            f"Any groups without a fit, and the largest; `statistics` has all {len(order):,}."
        )
    labels = [", ".join(keys), "Rows", *(tables.STATISTICS[name] for name in names)]
    fit = Table("Fit", labels, rows(order[:cut]), notes, more_rows=rows(order[cut:_MOST_FOLDED]))
    most = min(_MOST_GROUPS, max(tables.MOST_ROWS // width, 1))
    largest = np.sort(np.argsort(-fitted.n, kind="stable")[:most])
    own = found.coefficients[(largest[:, None] * width + np.arange(width)).ravel()]
    own = own.with_columns(term=pl.Series(key_labels(own, keys)) + ": " + pl.col("term"))
    estimates = tables.coefficient_table(own, found.confidence)
    if len(order) > most:
        note = f"The {most} largest groups; `coefficients` has all {len(order):,}."
        estimates = replace(estimates, notes=[*estimates.notes, note])
    return [Section("Fit", [fit]), Section("Coefficients", [estimates])]
