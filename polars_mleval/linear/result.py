"""What `lm` and `glm` return."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.options import check_choice, check_confidence
from polars_mleval.inputs.source import FrameT
from polars_mleval.linear import anova, estimates, hypotheses
from polars_mleval.linear.assessment import assess
from polars_mleval.linear.contrasts import contrasts
from polars_mleval.linear.covariance import Covariance, Test
from polars_mleval.linear.diagnostics import diagnostics
from polars_mleval.linear.document import describe
from polars_mleval.linear.effects import marginal_effects
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.predictions import IntervalKind, predict
from polars_mleval.render.document import Document
from polars_mleval.render.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Summary):
    """The result of `lm` or `glm`. Its tests and intervals all use the errors of the fit.

    With `by`, each frame of results starts with the group keys.

    Attributes
    ----------
    coefficients : DataFrame
        One row per coefficient: `term`, `estimate`, `std_error`, `statistic`, `df_error` (null for
        a z test), `p_value`, `low`, `high` and `note`. A logit or log link adds the ratio and its
        bounds, such as `odds_ratio`, `odds_ratio_low` and `odds_ratio_high`.
    statistics : DataFrame
        One row per model: `n`, `n_missing`, `df_residual`, `log_likelihood`, `aic`, `bic`, `note`,
        and with clusters `n_clusters`. `lm` adds `rse`, `r2`, `adj_r2`, `f_statistic`, `f_p_value`
        and `df_model`. `glm` adds `deviance`, `null_deviance`, `df_null`, `dispersion` (Pearson's),
        the `statistic` and `p_value` of all terms together, and a negative binomial's `theta`.
    confidence : float
        The level of the intervals.

    Examples
    --------
    >>> ml.datasets.swiss().mleval.lm("Fertility ~ Education").statistics["r2"].round(3).item()
    0.441
    """

    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    confidence: float
    _fitted: Fitted
    _covariance: Covariance
    _overall: Test

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._fitted.data.formula.text

    @property
    def covariance(self) -> pl.DataFrame:
        """The covariance matrix of the coefficients, as R's `vcov`.

        Returns
        -------
        DataFrame
            `term`, and one column per coefficient. A coefficient that is named like `term` or a
            group key has its name in backticks.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ Education")
        >>> model.covariance["Education"].round(4).to_list()
        [-0.2303, 0.021]
        """
        with np.errstate(all="ignore"):
            return estimates.covariance_matrix(self._fitted, self._covariance)

    def _describe(self) -> Document:
        with np.errstate(all="ignore"):
            frames = (self.coefficients, self.statistics)
            return describe(
                assess(self._fitted, self._covariance, self._overall, *frames, self.confidence)
            )

    def predict(
        self,
        frame: FrameT,
        *,
        interval: IntervalKind | None = None,
        confidence: float | None = None,
        prefix: str = "",
    ) -> FrameT:
        """Predict the mean response of each row: for a glm, the probability, count or amount.

        Parameters
        ----------
        frame : DataFrame or LazyFrame
            The rows to predict. A level that the fit never saw is an error.
        interval : {"confidence", "prediction"}, optional
            Add an interval for the mean, or for one new row. The second needs an `lm` with
            classical errors.
        confidence : float, optional
            The level of the interval, if not that of the fit.
        prefix : str, default ""
            Text to put before the names of the new columns.

        Returns
        -------
        DataFrame or LazyFrame
            The frame with `predicted`, and with an interval `low` and `high`. They are null where
            a predictor is null or the fit does not determine them.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ Education")
        >>> found = model.predict(pl.DataFrame({"Education": [10]}), interval="prediction")
        >>> found.select(pl.col("predicted", "low", "high").round(1)).row(0)
        (71.0, 51.8, 90.2)
        """
        if interval is not None:
            check_choice("interval", interval, get_args(IntervalKind))
        is_classical = self._fitted.is_linear and not self._covariance.is_robust.any()
        if interval == "prediction" and not is_classical:
            raise MlevalError(
                'A prediction interval needs normal errors of known weight: an `lm` with vcov="'
                'classical" and no clusters. For the mean, use interval="confidence".'
            )
        confidence = self.confidence if confidence is None else confidence
        check_confidence(confidence)
        with np.errstate(all="ignore"):
            return predict(self._fitted, self._covariance, frame, interval, confidence, prefix)

    def diagnostics(self, *, prefix: str = "") -> pl.DataFrame:
        """Show how each row fits, and how much it pulls on the fit.

        Parameters
        ----------
        prefix : str, default ""
            Text to put before the names of the new columns.

        Returns
        -------
        DataFrame
            The fit's frame with `fitted`, `residual`, `std_residual`, `leverage` and
            `cooks_distance`. They are null for rows that were left out. A glm's residuals are
            deviance residuals.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ . - Province")
        >>> model.diagnostics().top_k(1, by="cooks_distance")["Province"].item()
        'Porrentruy'
        """
        fitted, dispersion = self._fitted, self._covariance.dispersion.scale
        return diagnostics(fitted, dispersion, fitted.data.source.concatenated(), prefix).collect()

    def test_terms(self, *, test: hypotheses.TestKind = "auto") -> pl.DataFrame:
        """Test each whole term, after all terms that do not contain it, as car's type II `Anova`.

        Parameters
        ----------
        test : {"auto", "wald"}, default "auto"
            With "auto", a `glm` with classical errors is refitted without each term, for
            likelihood-ratio tests. All other tests are Wald's, as are those of the summary.

        Returns
        -------
        DataFrame
            One row per term: `term`, `df`, `statistic`, `p_value`, `df_error` and `note`. The
            statistic is F, or chi-squared where `df_error` is null.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ ns(Catholic, 3) + Education")
        >>> model.test_terms().select("term", "df").rows()
        [('ns(Catholic, 3)', 3), ('Education', 1)]
        """
        check_choice("test", test, get_args(hypotheses.TestKind))
        with np.errstate(all="ignore"):
            tests = hypotheses.of_terms(self._fitted, self._covariance, test)
            return hypotheses.term_table(self._fitted, tests)

    def contrast(self, contrast: str, *others: str) -> pl.DataFrame:
        """Estimate and test a combination of coefficients.

        Parameters
        ----------
        contrast, *others : str
            A sum of coefficients, each perhaps times a number, with the names that `coefficients`
            shows: "g[T.b] - g[T.c]" or "(a + b) / 2". "a = 1" stands for "a - 1".

        Returns
        -------
        DataFrame
            One row per contrast, with the columns of `coefficients`. The p-values are not adjusted
            for their number.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ Education + Examination")
        >>> model.contrast("Education - Examination")["estimate"].round(3).item()
        0.018
        """
        with np.errstate(all="ignore"):
            return contrasts(self._fitted, self._covariance, self.confidence, [contrast, *others])

    def marginal_effects(self, *columns: str) -> pl.DataFrame:
        """Show how the mean prediction moves with each predictor, averaged over the fit's rows.

        A numeric column gets the slope of the prediction, through all the terms that use it. A
        level gets the change in the prediction when all rows move to it from the reference level.

        Parameters
        ----------
        *columns : str
            The columns to report. By default, all that the predictors use.

        Returns
        -------
        DataFrame
            One row per numeric column or level: `term`, `estimate`, `std_error`, `statistic`,
            `df_error`, `p_value`, `low`, `high` and `note`.

        Examples
        --------
        >>> model = ml.datasets.pima().mleval.glm("diabetes ~ glucose + log(age)", positive="pos")
        >>> model.marginal_effects().select("term", pl.col("estimate").round(4)).rows()
        [('glucose', 0.0057), ('age', 0.0104)]
        """
        with np.errstate(all="ignore"):
            return marginal_effects(self._fitted, self._covariance, self.confidence, columns)

    def anova(self, *others: "LinearModel") -> pl.DataFrame:
        """Test each term after those before it, or each of several models against the next smaller.

        Classical errors give F tests or likelihood-ratio tests, and robust errors Wald's tests.

        Parameters
        ----------
        *others : LinearModel
            Models of the same rows, each nested in the next. The errors are those of the largest.

        Returns
        -------
        DataFrame
            One row per `term` or `model`: `df`, the fall in `sum_sq` or `deviance`, `statistic`
            and `p_value`. Models also have `df_residual`, and `rss` or `residual_deviance`.

        Examples
        --------
        >>> swiss = ml.datasets.swiss()
        >>> small = swiss.mleval.lm("Fertility ~ Education")
        >>> small.anova(swiss.mleval.lm("Fertility ~ . - Province"))["statistic"].round(2).to_list()
        [None, 9.3]
        """
        if not all(isinstance(model, LinearModel) for model in others):
            raise MlevalError("`anova` compares results of `lm` or `glm`.")
        with np.errstate(all="ignore"):
            if not others:
                return anova.sequential(self._fitted, self._covariance)
            return anova.nested([(model._fitted, model._covariance) for model in (self, *others)])

    def vif(self) -> pl.DataFrame:
        """Show how far collinearity inflates the variance of each term, as car's `vif`.

        Returns
        -------
        DataFrame
            One row per term: `term`, `df`, `vif` and `error_inflation`. The last is
            vif ^ (1 / (2 df)), which compares terms that differ in `df`.

        Examples
        --------
        >>> model = ml.datasets.swiss().mleval.lm("Fertility ~ Education + Examination")
        >>> model.vif()["vif"].round(2).to_list()
        [1.95, 1.95]
        """
        with np.errstate(all="ignore"):
            return estimates.inflation(self._fitted)
