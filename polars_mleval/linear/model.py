"""`lm` and `glm`."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import IntoColumn, IntoColumns
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import Label, check_choice, check_confidence
from polars_mleval.inputs.source import FrameT
from polars_mleval.linear import anova, estimates, fitting, rowwise
from polars_mleval.linear.covariance import Covariance, Vcov, covariance
from polars_mleval.linear.document import describe
from polars_mleval.linear.families import FAMILIES
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.model_data import check_vcov, model_data, require_fit
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Summary):
    """From `lm` or `glm`. `coefficients` has a row a term, and `statistics` a row a model."""

    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    confidence: float
    _fitted: Fitted
    _covariance: Covariance

    @property
    def formula(self) -> str:
        return self._fitted.data.formula.text

    def _describe(self) -> Document:
        return describe(
            self._fitted, self._covariance, self.coefficients, self.statistics, self.confidence
        )

    def predict(
        self,
        frame: FrameT,
        *,
        interval: rowwise.IntervalKind | None = None,
        confidence: float | None = None,
        prefix: str = "",
    ) -> FrameT:
        """The frame with `predicted`, and with an interval `low` and `high`; lazy for a LazyFrame.

        A "confidence" interval is for the mean, and a "prediction" interval for one new row. A
        glm predicts the probability or the count. The prediction is null where a predictor is
        null or the fit does not determine it; a level that the fit never saw is an error.
        """
        if interval is not None:
            check_choice("interval", interval, get_args(rowwise.IntervalKind))
        if interval == "prediction" and (
            self._fitted.estimates.family or self._covariance.name != "classical"
        ):
            raise MlevalError(
                "A prediction interval needs normal errors of one variance, so a classical `lm`. "
                'Use interval="confidence".'
            )
        confidence = self.confidence if confidence is None else confidence
        check_confidence(confidence)
        with np.errstate(all="ignore"):
            return rowwise.predict(
                self._fitted, self._covariance, frame, interval, confidence, prefix
            )

    def diagnostics(self, *, prefix: str = "") -> pl.DataFrame:
        """The frame with `fitted`, `residual`, `std_residual`, `leverage` and `cooks_distance`.

        They are null for rows that were left out. A glm's residuals are deviance residuals.
        """
        return rowwise.diagnostics(self._fitted, self._fitted.data.source.lazy(), prefix).collect()

    def anova(self, *others: "LinearModel") -> pl.DataFrame:
        """Test each term after those before it; or with others, each against the next smaller.

        An `lm` gets F tests, and a `glm` likelihood-ratio tests.
        """
        models = [self, *others]
        if not all(isinstance(model, LinearModel) for model in models):
            raise MlevalError("`anova` compares results of `lm` or `glm`.")
        if any(model._covariance.name != "classical" for model in models):
            raise MlevalError(
                "`anova` assumes independent errors of one variance. Fit without `vcov` and "
                "`cluster`."
            )
        with np.errstate(all="ignore"):
            return (
                anova.nested([model._fitted for model in models])
                if others
                else anova.sequential(self._fitted)
            )

    def vif(self) -> pl.DataFrame:
        """Each term's variance inflation factor, generalised for terms of several columns.

        `error_inflation`, which is vif ^ (1 / (2 df)), compares terms that differ in `df`.
        """
        with np.errstate(all="ignore"):
            return estimates.inflation(self._fitted)


def lm(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    *,
    by: IntoColumns = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    vcov: Vcov | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> LinearModel:
    """A linear model by least squares, as R's `lm`; with `by`, one a group.

    `weight` is as in R, and `count` repeats rows. `vcov` is "HC0" to "HC3" for robust standard
    errors, and `cluster` allows for dependence within its groups. A LazyFrame is streamed.
    `poly`, `bs` and `scale` are learnt from all groups together, so that their coefficients
    compare. A formula's terms are Python code: take it only from people whom you trust.

    >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ . - Province")
    >>> model.statistics.select(pl.col("rse", "adj_r2", "aic").round(3)).row(0)
    (7.165, 0.671, 326.072)
    """
    check_confidence(confidence)
    check_vcov(vcov, cluster)
    with np.errstate(all="ignore"):
        fitted, log_weights = fitting.least_squares(
            model_data(frame, formula, by, weight=weight, count=count, cluster=cluster)
        )
        require_fit(fitted)
        errors = covariance(fitted, vcov)
        statistics = estimates.linear_statistics(fitted, errors, log_weights)
        return LinearModel(
            estimates.coefficients(fitted, errors, confidence),
            statistics,
            confidence,
            fitted,
            errors,
        )


def glm(
    frame: pl.DataFrame | pl.LazyFrame,
    formula: str,
    family: Literal["binomial", "poisson"] = "binomial",
    *,
    by: IntoColumns = None,
    positive: Label | None = None,
    offset: IntoColumn | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    vcov: Vcov | None = None,
    cluster: IntoColumn | None = None,
    confidence: float = 0.95,
) -> LinearModel:
    """Logistic or Poisson regression, as R's `glm`, with odds or rate ratios and Wald intervals.

    A binomial response is labels, or with `weight` the share of that many trials. `offset` is on
    the link's scale, such as `pl.col("exposure").log()`. The other options are those of `lm`.
    Separation or a failure to converge is an error; with `by`, nulls and a note for that group.

    >>> model = ml.datasets.pima().mleval.glm("diabetes ~ glucose + mass", positive="pos")
    >>> model.coefficients["odds_ratio"].round(3).to_list()[1:]
    [1.042, 1.074]
    """
    check_confidence(confidence)
    check_choice("family", family, FAMILIES)
    check_vcov(vcov, cluster)
    with np.errstate(all="ignore"):
        data = model_data(
            frame,
            formula,
            by,
            FAMILIES[family],
            positive,
            offset,
            weight=weight,
            count=count,
            cluster=cluster,
        )
        fitted = fitting.reweighted(data.holding(), FAMILIES[family])
        require_fit(fitted)
        errors = covariance(fitted, vcov)
        statistics = estimates.generalized_statistics(fitted, errors)
        return LinearModel(
            estimates.coefficients(fitted, errors, confidence),
            statistics,
            confidence,
            fitted,
            errors,
        )
