"""The regression report."""

from typing import Any

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import roles
from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.options import Options, check_confidence, check_seed
from polars_mleval.inputs.source import Frame, Source
from polars_mleval.metrics.registry import IntoMetric
from polars_mleval.reports.checks.errors import check_regressor
from polars_mleval.reports.checks.rows import check_predicted
from polars_mleval.reports.extras import Extras, chosen_metric
from polars_mleval.reports.findings import Allowance, Evidence
from polars_mleval.reports.measures import for_numbers
from polars_mleval.reports.report import Report
from polars_mleval.reports.scored import Scored
from polars_mleval.reports.wording.regression import describe


@with_shared_parameters
def regression_report(
    frame: Frame,
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    by: IntoColumns = None,
    time: IntoColumn | None = None,
    attribute: IntoColumns = None,
    slices: IntoColumns = None,
    reference: Frame | None = None,
    metric: IntoMetric | None = None,
    n_predictors: int | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    title: str = "Regression report",
    confidence: float = 0.95,
    seed: int = 0,
    **parameters: Any,
) -> Report:
    """Say how good predicted numbers are, how sure that is, and what needs attention.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    by : str, Expr or a list of them, optional
        Adds a section that compares each segment with the others.
    time : str or Expr, optional
        A column of dates or periods. Adds a section on performance over time. Without `cluster`,
        the intervals and tests then also allow for errors that run on from one time to the next.
    attribute : str, Expr or a list of them, optional
        A column such as sex or an age band. Adds a section on the gaps between its levels.
    slices : str, Expr or a list of them, optional
        Adds a search of these columns for slices in which the model is weak.
    reference : DataFrame or LazyFrame, optional
        Earlier rows, such as the training data. Adds a section on drift in the columns that both
        frames have.
    metric : str or Metric, optional
        The metric that leads the report, and that segments, periods and slices are compared by.
        By default, segments are compared by WAPE, or by MAE if the truth can be negative.
    n_predictors : int, optional
        If the predictions are a least-squares fit to these rows, the number of its predictors.
        Adds the residual standard error, adjusted R², AIC and BIC.
    title : str, default "Regression report"
        The title of the page.
    frame, truth, weight, count, cluster, confidence, seed, parameters
        Shared; see `help(ml)`.

    Returns
    -------
    Report
        Print it, show it in a notebook, or `save` it. Its `frames` hold the numbers.

    Examples
    --------
    >>> swiss = ml.datasets.swiss()
    >>> scored = swiss.mleval.lm("Fertility ~ . - Province").predict(swiss)
    >>> list(scored.mleval.regression_report("Fertility", "predicted").figures)
    ['Observed against predicted', 'Residuals against predicted', 'Normal Q-Q']
    """
    check_confidence(confidence)
    check_seed(seed)
    source = Source(frame, by, may_read=True)
    chosen = chosen_metric(metric, parameters, "regression")
    shared = {"weight": weight, "count": count, "cluster": cluster}
    extras = Extras(source, shared, time, attribute, slices, reference)
    fields = source.inputs(roles.VALUES, truth, predicted, Options()).fields
    columns = {role: field.column for role, field in fields.items()}
    scored = Scored.of(source, columns | extras.columns(chosen), confidence, seed)

    abstentions = check_predicted(scored, ["predicted"])
    extras, scored = extras.prepared(scored, ["predicted"])
    measures, allowance = for_numbers(scored, chosen), Allowance(confidence, extras.checks + 1)
    found = check_regressor(scored, extras, measures, allowance, n_predictors)
    evidence = Evidence.joined([abstentions, *found])
    return Report(describe(title, scored, evidence, chosen, measures, allowance, n_predictors))
