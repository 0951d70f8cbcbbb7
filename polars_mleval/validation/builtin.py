"""The learners that need no scikit-learn. Three of them are fitted from factors, which merge."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError, listing
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, factorise, triangular
from polars_mleval.linear.fitted import too_few_rows
from polars_mleval.linear.solve import solve
from polars_mleval.validation.imputation import with_imputation
from polars_mleval.validation.learners import (
    Learner,
    Output,
    Parameters,
    Problem,
    Task,
    Tested,
    Trained,
    from_logit,
    most_likely,
)
from polars_mleval.validation.logistic import Logistic
from polars_mleval.validation.rules import Rule, Rulebook, level_counts, linear_predictor

# What e1071's naiveBayes puts in place of a level that a class never has.
_UNSEEN_CHANCE = 0.001
_LEAST_VARIANCE = 1e-9
# A share below this is the rounding error of 0.
_NO_SHARE = 1e-12


class MomentLearner(Learner):
    one_hot = False

    @abstractmethod
    def rule(self, design: Design, by_class: Factors) -> Rule:
        """From a factor for each class; for regression, from one."""

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        def on_complete(problem: Problem) -> Trained:
            data, batch, factors = self._factors(problem, np.zeros(len(problem), np.int64), 1)
            rule = self.rule(data.design, factors)
            return Rulebook(data.design, rule, level_counts(data.design, batch.values)).trained()

        return with_imputation(problem, on_complete)

    def all_folds(self, problem: Problem, parts: Array, count: int) -> list[Tested | None]:
        """Each fold's fit from the other folds' factors, so that the rows are reduced once."""
        data, batch, cells = self._factors(problem, parts, count)
        design, width = data.design, len(cells.r) // count
        each = [cells[start : start + width] for start in range(0, len(cells.r), width)]
        bounds, places = batch.groups.offsets[::width], batch.frame["place"].to_numpy()
        everywhere = level_counts(design, batch.values)
        tested: list[Tested | None] = []
        for factors, start, stop in zip(_all_but_each(each), bounds, bounds[1:], strict=False):
            if problem.weight is not None:
                scale = np.sqrt((len(problem) - (stop - start)) / factors.mass.sum())
                factors = replace(factors, r=factors.r * scale)
            try:
                rule = self.rule(design, factors)
            except MlevalError:
                # `test` meets the same error, and the fold is then named.
                tested.append(None)
                continue
            values = [column[start:stop] for column in batch.values]
            own = level_counts(design, values)
            book = Rulebook(design, rule, {at: everywhere[at] - own[at] for at in own})
            # The batch holds a fold's rows class by class.
            back = np.argsort(places[start:stop], kind="stable")
            tested.append(Tested(book.apply(values, stop - start)[back], book.trained()))
        return tested

    def _factors(self, problem: Problem, parts: Array, count: int) -> tuple[Data, Batch, Factors]:
        """A factor for each class in each of `count` parts of the rows, in one pass."""
        classes = max(problem.class_count, 1)
        cells = parts if problem.classes is None else parts * classes + problem.y
        data = problem.data(one_hot=self.one_hot).grouped(cells, count * classes)
        [batch] = data.held or ()
        # With classes the response is constant in a cell, and only the predictors matter.
        y = batch.y if problem.classes is None else np.zeros(len(batch))
        weight = None if problem.weight is None else batch.frame["weight"].to_numpy()
        return data, batch, factorise(data.design, batch, y, weight)


def _all_but_each(parts: list[Factors]) -> list[Factors]:
    """By merging and never by subtracting, so that nothing of a fold is left in its own fit."""
    before, after = [Factors.empty(*parts[0].shift.shape)], [Factors.empty(*parts[0].shift.shape)]
    for first, last in zip(parts[:-1], parts[:0:-1], strict=True):
        before.append(Factors.merged([before[-1], first]))
        after.append(Factors.merged([after[-1], last]))
    return [Factors.merged(pair) for pair in zip(before, after[::-1], strict=True)]


class Linear(MomentLearner):
    @property
    def task(self) -> Task:
        return "regression"

    def rule(self, design: Design, by_class: Factors) -> Rule:
        solution = solve(by_class, design)
        if too_few_rows(solution, np.round(by_class.mass))[1][0].any():
            raise MlevalError("There are fewer training rows than terms.")
        coefficients = solution.coefficients[0]
        return lambda values, size: Output(linear_predictor(design, coefficients, values, size))


def _class_moments(by_class: Factors) -> tuple[Array, Array, Factors]:
    """Each class's size and means (0 where it has no rows), and the factor of all together."""
    sizes = by_class.mass
    everyone = Factors.merged([by_class[index : index + 1] for index in range(len(sizes))])
    means = np.where(sizes[:, None] > 0, by_class.means, everyone.means)
    return sizes, means[:, 1:-1], everyone


class Discriminant(MomentLearner):
    """Linear discriminant analysis as in R's MASS::lda: covariance pooled over n - k."""

    @property
    def task(self) -> Task:
        return "classification"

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
        intercepts = np.log(sizes) - centre @ slopes - (whitened**2).sum(axis=1) / 2
        weights = np.vstack([intercepts, slopes])
        if len(sizes) == 2:
            contrast = weights[:, 1] - weights[:, 0]
            return lambda values, size: from_logit(linear_predictor(design, contrast, values, size))
        return lambda values, size: most_likely(
            np.column_stack([linear_predictor(design, own, values, size) for own in weights.T])
        )


class NaiveBayes(MomentLearner):
    """As in R's e1071: a normal distribution for a number, and frequencies for a category."""

    one_hot = True

    @property
    def task(self) -> Task:
        return "classification"

    def rule(self, design: Design, by_class: Factors) -> Rule:
        sizes, means, everyone = _class_moments(by_class)
        overall = (everyone.r[0, 1:, 1:-1] ** 2).sum(axis=0) / sizes.sum()
        variances = (by_class.r[:, 1:, 1:-1] ** 2).sum(axis=1) / np.maximum(sizes - 1, 1)[:, None]
        variances = np.maximum(variances, _LEAST_VARIANCE * overall)
        varies = overall > (1e-15 * everyone.means[0, 1:-1]) ** 2
        has_rows = sizes[:, None] > 0
        chances = np.where((means > _NO_SHARE) & has_rows, means, _UNSEEN_CHANCE)
        opposites = np.where((1 - means > _NO_SHARE) & has_rows, 1 - means, _UNSEEN_CHANCE)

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
