"""Least squares in one pass, and a glm by reweighting it."""

from dataclasses import dataclass, replace

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.inputs.errors import listing
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Factors, factorise
from polars_mleval.linear.families import Family
from polars_mleval.linear.fitted import Estimates, Fitted, too_few_rows
from polars_mleval.linear.refinement import refined
from polars_mleval.linear.solve import Solution, solve

# R's criterion, so that the same step is the last.
_CONVERGED = 1e-8
_MOST_STEPS = 60
# Under separation the deviance settles, while each step still moves some linear predictor by 1.
_STILL_MOVING = 0.25
_STEPS_BEFORE_SEPARATION = 8


@dataclass(frozen=True, eq=False)
class Pass:
    factors: Factors
    # A row each for n, n_missing and a sum that depends on the model.
    sums: Array
    largest_move: Array

    @classmethod
    def of(
        cls, batch: Batch, factors: Factors, values: Array | float, move: Array | None = None
    ) -> "Pass":
        count, moves = batch.get("count", 1), np.zeros(len(batch.n_missing))
        if move is not None:
            moves[batch.ids] = batch.groups.max(move)
        sums = np.array([batch.total(count), batch.n_missing, batch.total(count * values)])
        return cls(factors, sums, moves)

    def merge(self, other: "Pass") -> "Pass":
        factors = Factors.merged([self.factors, other.factors])
        return Pass(
            factors, self.sums + other.sums, np.maximum(self.largest_move, other.largest_move)
        )


def least_squares(data: Data) -> tuple[Fitted, Array]:
    """The fit, and each group's sum of log weights."""
    design = data.design

    def summarise(batch: Batch) -> Pass:
        factors = factorise(design, batch, batch.y, batch.mass)
        return Pass.of(batch, factors, np.log(batch.get("weight", 1)))

    found = data.fold(summarise, Pass.merge)
    n, n_missing, log_weights = found.sums
    displaced = design.displaced(data.present, len(n))
    solution = refined(data, found.factors, solve(found.factors, design, displaced))
    estimates = Estimates(design, solution, displaced=displaced)
    return Fitted(
        data, estimates, n, n_missing, solution.sse, too_few_rows(solution, n)
    ), log_weights


def _step(data: Data, family: Family, current: Array | None, previous: Array | None) -> Pass:
    """The deviance at the current coefficients, and the factors that give the next."""
    design = data.design

    def summarise(batch: Batch) -> Pass:
        y, weight, offset = batch.y, batch.get("weight", 1), batch.get("offset", 0)
        if current is None:
            eta, move = family.start(y, weight), None
        else:
            eta = design.combine(batch.values, current, batch.group, len(batch)) + offset
            change = current if previous is None else current - previous
            move = np.abs(design.combine(batch.values, change, batch.group, len(batch)))
        residual, variance = family.residual_and_variance(y, eta)
        mass = variance if batch.mass is None else variance * batch.mass
        factors = factorise(design, batch, eta - offset + residual / variance, mass)
        return Pass.of(batch, factors, weight * family.deviance(y, eta), move)

    return data.fold(summarise, Pass.merge)


def reweighted(data: Data, family: Family) -> Fitted:
    """Iteratively reweighted least squares, step for step as R's `glm.fit`."""
    found = _step(data, family, None, None)
    n, n_missing, deviance = found.sums
    displaced = data.design.displaced(data.present, len(n))
    solution = solve(found.factors, data.design, displaced)
    rank, failures = solution.rank, too_few_rows(solution, n)
    active = ~(failures[0][0] | failures[1][0])
    stalls, converged = np.zeros(len(n), int), np.zeros(len(n), bool)
    previous: Array | None = None
    for _ in range(_MOST_STEPS):
        current = solution.coefficients * (active | converged)[:, None]
        found = _step(data, family, current, previous)
        reached = found.sums[2]
        settled = np.abs(reached - deviance) < _CONVERGED * (np.abs(reached) + 0.1)
        worse = ~settled & ~(reached < deviance) & (previous is not None)
        converged |= (
            active & settled & (found.largest_move < _STILL_MOVING) & (previous is not None)
        )
        stalls += active & settled & ~converged
        deviance = np.where(active & ~worse, reached, deviance)
        active &= ~converged & (stalls < _STEPS_BEFORE_SEPARATION)
        if not active.any():
            break
        following = solve(found.factors, data.design, displaced)
        if previous is not None:
            halved = replace(solution, coefficients=(current + previous) / 2)
            following = halved.where(worse, following)
        previous = (
            current if previous is None else np.where((active & ~worse)[:, None], current, previous)
        )
        solution = following.where(active, solution)
    converged &= solution.rank == rank
    failed = ~converged & ~(failures[0][0] | failures[1][0])
    separated = failed & ((stalls > 0) | (solution.rank < rank))
    through = _diverging(data, solution, previous) if len(n) == 1 else ""
    failures += [
        (separated, f"not fitted: {family.separation}{through}, so no finite estimate exists"),
        (failed & ~separated, f"not fitted: no convergence in {_MOST_STEPS} steps"),
    ]
    estimates = Estimates(data.design, solution, family, previous, displaced)
    return Fitted(data, estimates, n, n_missing, deviance, failures)


def _diverging(data: Data, solution: Solution, previous: Array | None) -> str:
    if previous is None:
        return ""
    moving = np.abs(solution.coefficients - previous)[0] > 1e-3 * np.abs(previous[0]) + 1e-9
    names = np.array(data.design.names)[moving & (data.design.term_of >= 0)].tolist()
    return f" through {listing(names)}" if names else ""


def null_deviance(fitted: Fitted) -> Array:
    """The deviance with the intercept and the offset alone."""
    data, family = fitted.data, fitted.estimates.family
    assert family is not None
    if data.design.intercept:
        return reweighted(data.with_design(data.design.first_terms(0)), family).deviance
    return np.asarray(_step(data, family, 0 * fitted.solution.coefficients, None).sums[2])


def log_likelihood(fitted: Fitted) -> Array:
    estimates, family = fitted.estimates, fitted.estimates.family
    assert family is not None

    def summarise(batch: Batch) -> Array:
        eta = estimates.linear_predictor(batch)
        each = family.log_likelihood(batch.y, eta, batch.get("weight", 1))
        return batch.total(each * batch.get("count", 1))

    return fitted.data.total(summarise)
