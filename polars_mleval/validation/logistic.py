"""The learner "logistic": `glm`, made to bear separation and to share work between folds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.design import Design
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.kernels.segments import Array
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.linear.families import FAMILIES
from polars_mleval.linear.fitting import reweighted
from polars_mleval.linear.model_data import require_fit
from polars_mleval.validation.imputation import with_imputation
from polars_mleval.validation.learners import (
    Learner,
    Parameters,
    Problem,
    Task,
    Tested,
    Trained,
    from_logit,
)
from polars_mleval.validation.rules import Rule, Rulebook, level_counts, linear_predictor

T = TypeVar("T")

SHRUNK = (
    "some outcomes were predicted perfectly (separation), as happens to the few rows with a rare "
    "level or a missing value, so the fit was shrunk a little"
)
_BINOMIAL = FAMILIES["binomial"]
_VALUES_A_BLOCK = 1 << 18
_MOST_CURVATURE_VALUES = 20_000_000
_MOST_STEPS = 30
# The error that may be left in a fold's linear predictor.
_CONVERGED = 1e-9
# A fold that holds more of the information on some term than this needs a fit of its own.
_MOST_INFORMATION = 0.9


class Logistic(Learner):
    @property
    def task(self) -> Task:
        return "classification"

    def train(self, problem: Problem, parameters: Parameters) -> Trained:
        if problem.class_count != 2:
            raise MlevalError(
                f'"logistic" takes two classes, not {problem.class_count}. Use "lda", or '
                "scikit-learn's LogisticRegression."
            )
        if problem.y.min() == problem.y.max():
            raise MlevalError("Its training rows have only one class. Use `stratify=`.")
        return with_imputation(problem, _train)

    def all_folds(self, problem: Problem, parts: Array, count: int) -> list[Tested | None]:
        """Each fold's optimum is near that of all rows, and a few cheap steps reach it."""
        tested: list[Tested | None] = [None] * count
        data = problem.data()
        design = data.design
        if problem.class_count != 2 or count * len(design.names) ** 2 > _MOST_CURVATURE_VALUES:
            return tested
        whole = reweighted(data.holding(), _BINOMIAL)
        if not whole.exists[0]:
            return tested
        [batch] = data.grouped(parts, count).held or ()
        whitening = whole.solution.whitening[0][:, ~whole.solution.aliased[0]]
        optima = _FoldFits(design, batch, whitening).optima(whole.solution.coefficients[0])
        everywhere = level_counts(design, batch.values)
        for fold, (start, stop) in enumerate(batch.groups.bounds()):
            if not np.isnan(optima[fold]).any():
                values = [column[start:stop] for column in batch.values]
                own = level_counts(design, values)
                counts = {place: everywhere[place] - own[place] for place in own}
                book = Rulebook(design, _rule(design, optima[fold]), counts)
                tested[fold] = Tested(book.apply(values, stop - start), book.trained())
        return tested


def _rule(design: Design, coefficients: Array) -> Rule:
    return lambda values, size: from_logit(linear_predictor(design, coefficients, values, size))


def _train(problem: Problem) -> Trained:
    data = problem.data().holding()
    fitted = reweighted(data, _BINOMIAL)
    notes = () if fitted.exists[0] else (SHRUNK,)
    if notes:
        # Clogg and others (1991): for each term, one row of average outcome is spread over all.
        terms = len(data.design.names)
        mean = np.average(problem.y, weights=problem.weight)
        shrunk = (len(problem) * problem.y + terms * mean) / (len(problem) + terms)
        fitted = reweighted(replace(problem, y=shrunk).data().holding(), _BINOMIAL)
        require_fit(fitted, " Leave terms out, or use scikit-learn's LogisticRegression.")
    [batch] = data.held or ()
    rule = _rule(data.design, fitted.solution.coefficients[0])
    return Rulebook(data.design, rule, level_counts(data.design, batch.values)).trained(notes)


@dataclass(frozen=True, eq=False)
class _FoldFits:
    """Newton's method for all folds at once, with the curvature kept from the start."""

    design: Design
    # Its groups are the folds.
    batch: Batch
    # From coordinates in which the curvature of all rows is the identity.
    whitening: Array

    def optima(self, start: Array) -> Array:
        """The coefficients that the rows outside each fold give; NaN where they are not reached."""
        count = len(self.batch.groups)
        gradients, curvatures = self._own_derivatives(start)
        usable = np.linalg.eigvalsh(curvatures)[:, -1] < _MOST_INFORMATION
        others = curvatures.sum(axis=0) - curvatures * usable[:, None, None]
        gradients = gradients.sum(axis=0) - gradients
        coefficients, reached = np.tile(start, (count, 1)), np.zeros(count, bool)
        previous, tolerance = np.full(count, np.nan), _CONVERGED * np.sqrt(len(self.batch))
        for _ in range(_MOST_STEPS):
            steps = np.linalg.solve(others, gradients[..., None])[..., 0] * usable[:, None]
            coefficients += steps @ self.whitening.T
            lengths = np.linalg.norm(steps, axis=1)
            # Each step shrinks by about the same factor, which tells the length of the next.
            reached = (lengths < tolerance) | (lengths**2 / previous < tolerance)
            usable &= reached | ~(lengths >= previous)
            if (reached | ~usable).all():
                break
            gradients, previous = self._gradients(coefficients), lengths
        return np.where((reached & usable)[:, None], coefficients, np.nan)

    def _each_block(self, function: Callable[[tuple[int, slice]], T]) -> Iterator[T]:
        """The function's results for blocks of rows, each given with the fold that it lies in."""
        width = len(self.design.names) + len(self.batch.groups)
        pieces = [
            (fold, slice(start + block.start, start + block.stop))
            for fold, (start, stop) in enumerate(self.batch.groups.bounds())
            for block in blocks(stop - start, max(_VALUES_A_BLOCK // width, 256))
        ]
        is_large = len(self.batch) * width > 4 * _VALUES_A_BLOCK
        return threaded(function, pieces) if is_large else map(function, pieces)

    def _rows(self, rows: slice) -> tuple[Array, Array, Array | None]:
        matrix = self.design.matrix(self.batch.values, rows.stop - rows.start, rows)
        weight = self.batch.get("weight", 1)
        return matrix, self.batch.y[rows], weight[rows] if isinstance(weight, np.ndarray) else None

    def _own_derivatives(self, coefficients: Array) -> tuple[Array, Array]:
        """The gradient and the curvature of each fold's own rows."""

        def of_block(block: tuple[int, slice]) -> tuple[int, Array, Array]:
            matrix, y, weight = self._rows(block[1])
            chance = _BINOMIAL.mean(matrix @ coefficients)
            residual, variance = y - chance, chance * (1 - chance)
            if weight is not None:
                residual, variance = residual * weight, variance * weight
            whitened = self.whitening.T @ matrix.T
            # With few results, `@` would keep the other threads waiting.
            return block[0], whitened.dot(residual), (whitened * variance).dot(whitened.T)

        shape = len(self.batch.groups), self.whitening.shape[1]
        gradients, curvatures = np.zeros(shape), np.zeros((*shape, shape[1]))
        for fold, gradient, curvature in self._each_block(of_block):
            gradients[fold] += gradient
            curvatures[fold] += curvature
        return gradients, curvatures

    def _gradients(self, coefficients: Array) -> Array:
        """At each fold's coefficients, the gradient of the rows outside it."""

        def of_block(block: tuple[int, slice]) -> Array:
            matrix, y, weight = self._rows(block[1])
            residuals = y - _BINOMIAL.mean(coefficients @ matrix.T)
            residuals[block[0]] = 0
            return np.asarray(np.dot(residuals if weight is None else residuals * weight, matrix))

        total = sum(self._each_block(of_block), np.zeros(coefficients.shape))
        return np.asarray(total @ self.whitening)
