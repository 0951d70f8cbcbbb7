"""The learners that need no scikit-learn. Three of them are fitted from factors, which merge."""

from abc import abstractmethod

import numpy as np

from polars_mleval.formula.data import Data
from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, factorise, triangular
from polars_mleval.linear.families import FAMILIES
from polars_mleval.linear.fitted import Estimates, too_few_rows
from polars_mleval.linear.fitting import reweighted
from polars_mleval.linear.model_data import require_fit
from polars_mleval.linear.rowwise import estimable
from polars_mleval.linear.solve import solve
from polars_mleval.validation.learners import (
    Learner,
    Output,
    Parameters,
    Problem,
    Rule,
    Trained,
    most_likely,
)

_ONE_GROUP = np.zeros(1, np.int64)
# What e1071's naiveBayes puts in place of a level that a class never has.
_UNSEEN_CHANCE = 0.001
_LEAST_VARIANCE = 1e-9


class MomentLearner(Learner):
    one_hot = False

    @abstractmethod
    def rule(self, design: Design, by_class: Factors) -> Rule:
        """From a factor for each class; for regression, from one."""

    def factors(self, problem: Problem, parts: Array, count: int) -> tuple[Data, Factors]:
        """A factor for each class in each of `count` parts of the rows, in one pass."""
        classes = max(problem.class_count, 1)
        cells = parts * classes + (problem.y if problem.classes else 0)
        data = problem.data(one_hot=self.one_hot).grouped(cells, count * classes)
        [batch] = data.held or ()
        # With classes the response is constant in a cell, and only the predictors matter.
        return data, factorise(data.design, batch, batch.y * (not problem.classes), None)

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        data, factors = self.factors(problem, np.zeros(len(problem.rows), np.int64), 1)
        return Trained.on(data.design, self.rule(data.design, factors))


def _checked_matrix(estimates: Estimates, values: list[Array], size: int, weights: Array) -> Array:
    """The model's matrix times `weights`, for rows that the training rows can speak for."""
    if not estimable(estimates, values, _ONE_GROUP, size).all():
        aliased = np.array(estimates.design.names)[estimates.solution.aliased[0]].tolist()
        raise MlevalError(
            f"The training rows do not determine {listing(aliased)}, which some rows to be "
            "predicted need. Merge rare levels, or leave the term out."
        )
    return estimates.times(values, _ONE_GROUP, size, weights[None])


class Linear(MomentLearner):
    task = "regression"

    def rule(self, design: Design, by_class: Factors) -> Rule:
        estimates = Estimates(design, solve(by_class, design))
        if too_few_rows(estimates.solution, np.round(by_class.mass))[1][0].any():
            raise MlevalError("There are fewer training rows than terms.")
        weights = estimates.solution.coefficients.T
        return lambda values, size: Output(_checked_matrix(estimates, values, size, weights)[:, 0])


class Logistic(Learner):
    task = "classification"

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        if problem.class_count != 2:
            raise MlevalError(
                f'"logistic" takes two classes, not {problem.class_count}. Use "lda", or '
                "scikit-learn's LogisticRegression."
            )
        fitted = reweighted(problem.data().holding(), FAMILIES["binomial"])
        require_fit(
            fitted,
            " Merge rare levels, leave the term out, or use a learner that bears this, such as "
            '"lda" or scikit-learn\'s penalised LogisticRegression.',
        )
        estimates, coefficients = fitted.estimates, fitted.solution.coefficients[0]
        weights = np.column_stack([0 * coefficients, coefficients])
        return Trained.on(
            estimates.design,
            lambda values, size: most_likely(_checked_matrix(estimates, values, size, weights)),
        )


def _class_moments(by_class: Factors) -> tuple[Array, Array, Factors]:
    """Each class's size and means (0 where it has no rows), and the factor of all together."""
    sizes = np.round(by_class.mass)
    everyone = Factors.merged([by_class[index : index + 1] for index in range(len(sizes))])
    means = np.where(sizes[:, None] > 0, by_class.means, everyone.means)
    return sizes, means[:, 1:-1], everyone


class Discriminant(MomentLearner):
    """Linear discriminant analysis as in R's MASS::lda: covariance pooled over n - k."""

    task = "classification"

    def rule(self, design: Design, by_class: Factors) -> Rule:
        if not design.intercept:
            raise MlevalError('"lda" always has an intercept. Take "- 1" out of the formula.')
        sizes, means, everyone = _class_moments(by_class)
        # The first row of a factor holds its means, and the others the scatter about them.
        scatter = np.concatenate([everyone.r[0, :1], *by_class.r[:, 1:]])
        within = solve(Factors(everyone.shift, triangular(scatter[None])), design)
        overall = solve(everyone, design)
        if (separating := within.aliased[0] & ~overall.aliased[0]).any():
            names = listing(np.array(design.names)[separating].tolist())
            raise MlevalError(
                f"Within the classes, nothing is left to vary in {names}: it separates them "
                "exactly, or the rows are too few."
            )
        centre = everyone.means[0, 1:-1]
        whitening = within.whitening[0, 1:, 1:] * np.sqrt(sizes.sum() - np.count_nonzero(sizes))
        whitened = (means - centre) @ whitening
        slopes = whitening @ whitened.T
        weights = np.vstack([-centre @ slopes - (whitened**2).sum(axis=1) / 2, slopes])
        estimates, priors = Estimates(design, overall), np.log(sizes)
        return lambda values, size: most_likely(
            _checked_matrix(estimates, values, size, weights) + priors
        )


class NaiveBayes(MomentLearner):
    """As in R's e1071: a normal distribution for a number, and frequencies for a category."""

    task = "classification"
    one_hot = True

    def rule(self, design: Design, by_class: Factors) -> Rule:
        sizes, means, everyone = _class_moments(by_class)
        overall = (everyone.r[0, 1:, 1:-1] ** 2).sum(axis=0) / sizes.sum()
        variances = (by_class.r[:, 1:, 1:-1] ** 2).sum(axis=1) / np.maximum(sizes - 1, 1)[:, None]
        variances = np.maximum(variances, _LEAST_VARIANCE * overall)
        varies = overall > (1e-15 * everyone.means[0, 1:-1]) ** 2
        chances = np.where(means * sizes[:, None] > 0.5, means, _UNSEEN_CHANCE)
        opposites = np.where((1 - means) * sizes[:, None] > 0.5, 1 - means, _UNSEEN_CHANCE)

        def rule(values: list[Array], size: int) -> Output:
            log_odds = np.tile(np.log(sizes)[:, None], size)
            for index in np.flatnonzero(varies).tolist():
                coded = design.columns[index]
                column = design.column(values, coded, slice(None))
                if column.dtype == bool:
                    # A Boolean has one column for its two levels.
                    other = opposites[:, index, None] if coded.parts[0].contrasted else 1
                    log_odds += np.where(column, np.log(chances[:, index, None]), np.log(other))
                else:
                    variance = variances[:, index, None]
                    log_odds -= (
                        (column - means[:, index, None]) ** 2 / variance + np.log(variance)
                    ) / 2
            return most_likely(log_odds.T)

        return rule


BUILT_IN: dict[str, Learner] = {
    "linear": Linear(),
    "logistic": Logistic(),
    "lda": Discriminant(),
    "naive_bayes": NaiveBayes(),
}
