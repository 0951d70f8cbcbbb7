"""A generalised linear model, by iteratively reweighted least squares."""

from dataclasses import dataclass, replace

import numpy as np

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.data import Data
from polars_mleval.inputs.errors import listing
from polars_mleval.kernels.segments import Array
from polars_mleval.linear.factors import Block, Factors, factorise_blocks
from polars_mleval.linear.families import Family
from polars_mleval.linear.fitted import Estimates, Fitted, too_few_rows
from polars_mleval.linear.solve import solve

# A small fit takes R's steps and stops by R's rule, so that it prints R's digits. Any other runs
# until a step gains next to nothing, so that where it started makes no difference.
_MOST_ROWS_LIKE_R = 20_000
_SETTLED = 1e-8
_NO_GAIN = 1e-17
_MOST_STEPS = 100
# Under separation the deviance settles, while each step still moves some row by about 1.
_STILL_MOVING = 0.05
_SAMPLE_ROWS = 16_000
_MOST_STEPS_FROM_A_SAMPLE = 12


@dataclass(frozen=True, eq=False)
class _Pass:
    """What the rows say at some coefficients. The factors give the step from there."""

    factors: Factors
    deviance: Array
    # The most that the last step moved the natural parameter of a row that still has weight.
    move: Array

    def merge(self, other: "_Pass") -> "_Pass":
        factors = Factors.merged([self.factors, other.factors])
        return _Pass(factors, self.deviance + other.deviance, np.maximum(self.move, other.move))


def _pass(
    data: Data, family: Family, path: Array | None, wanted: Array | None, *, observed: bool = True
) -> _Pass:
    """`path` holds each group's coefficients and its last step. None is the family's own start."""
    design = data.design

    def summarise(batch: Batch) -> _Pass:
        y, mass = batch.y, batch.mass
        offset, trials = batch.arrays.get("offset"), batch.arrays.get("trials")
        deviances, moves = np.zeros(len(batch)), np.zeros(len(batch))

        def respond(block: Block) -> tuple[Array, Array]:
            rows, own = block.rows, family.at(block.ids[:, None])
            given, known = y[rows], 0 if offset is None else offset[rows]
            if path is None:
                eta = own.link.eta(own.start(given, 1 if trials is None else trials[rows]))
                weight, residual, _ = own.working(given, eta)
                residual += eta - known
            else:
                eta, move = block.times(path).transpose(1, 0, 2)
                eta += known
                weight, residual, pace = own.working(given, eta, observed=observed)
                moves[rows] = abs(move if pace is None else move * pace) * (weight > 0)
            deviances[rows] = deviance = own.deviance(given, eta)
            if not np.isfinite(deviance.sum() + np.vdot(weight, residual)):
                is_valid = np.isfinite(deviance + weight * residual)
                deviances[rows] = np.where(is_valid, deviance, np.nan)
                weight, residual = np.where(is_valid, weight, 0), np.where(is_valid, residual, 0)
            return residual, weight if mass is None else weight * mass[rows]

        factors, move = (
            factorise_blocks(design, batch, respond, wanted),
            np.zeros(len(batch.n_missing)),
        )
        if family.separation is not None:
            move[batch.ids] = batch.groups.max(moves)
        return _Pass(factors, batch.total(deviances if mass is None else deviances * mass), move)

    return data.fold(summarise, _Pass.merge)


def _totals(data: Data) -> Array:
    """One line each for n, n_missing, the sum of masses and that of mass times response."""

    def summarise(batch: Batch) -> Array:
        mass = batch.get("mass", 1)
        sums = [batch.total(values) for values in (batch.get("count", 1), mass, mass * batch.y)]
        return np.array([sums[0], batch.n_missing, *sums[1:]])

    return data.total(summarise)


class _Search:
    """Newton's method for all groups at once. A step that makes a fit worse is halved."""

    def __init__(self, data: Data, family: Family, start: Array | None) -> None:
        self.data, self.family = data, family
        self.n, self.n_missing, self.mass, total = _totals(data)
        self.mean, groups = total / self.mass, len(self.n)
        self.displaced = data.design.displaced(data.present, groups)
        is_weighted = "weight" in data.reader.inputs
        # R would start from a binomial's sampling weights as if they were trials.
        starts_like_r = start is None and not (is_weighted and family.has_classes)
        self.like_r = (self.n < _MOST_ROWS_LIKE_R) & (family.is_natural and starts_like_r)
        self.unit = self.mass / self.n if is_weighted else np.minimum(self.mass / self.n, 1)
        found = _pass(data, family, None if start is None else _path(start, start), None)
        self.solution = solve(found.factors, data.design, self.displaced)
        self.rank, self.failures = self.solution.rank, too_few_rows(self.solution, self.n)
        self.active = ~(self.failures[0][0] | self.failures[1][0])
        self.converged, self.stalled = np.zeros((2, groups), bool)
        self.iterations, self.gain = np.ones(groups), np.full(groups, np.inf)
        # The best point so far, its deviance, and the point to try next.
        if start is None:
            self.best, self.deviance = self._flat_fit(), np.full(groups, np.inf)
            self.trial = self.solution.coefficients
        else:
            self.best, self.deviance = start, found.deviance
            self.trial = self.solution.after(start)
            self.gain = (self.solution.effects**2).sum(axis=1)

    def _flat_fit(self) -> Array:
        """Valid coefficients to fall back on, if the first step gives means that cannot be."""
        flat = np.zeros_like(self.solution.coefficients)
        if self.data.design.intercept:
            flat[:, 0] = np.nan_to_num(self.family.link.eta(self.mean), posinf=0, neginf=0)
        return flat

    def run(self, most_steps: int) -> Fitted:
        for _ in range(most_steps - 1):
            if not self.active.any():
                break
            self._step()
        if not self.family.is_natural and self.converged.any():
            # The covariance is that of the expected information, as in R.
            path = _path(self.trial, self.trial)
            found = _pass(self.data, self.family, path, self.converged, observed=False)
            expected = solve(found.factors, self.data.design, self.displaced)
            self.solution = expected.where(self.converged, self.solution)
        return self._fitted()

    def _step(self) -> None:
        found = _pass(self.data, self.family, _path(self.trial, self.best), self.active)
        reached, is_still = found.deviance, found.move < _STILL_MOVING
        size = abs(reached) + 0.1 * self.unit
        settled = self.active & (abs(reached - self.deviance) < _SETTLED * size)
        # After a step that promised next to nothing, a rise in deviance is rounding error.
        is_harmless = is_still & (self.gain < _SETTLED * size) & np.isfinite(reached)
        rose = self.active & ~settled & ~(reached < self.deviance)
        worse = rose & ~is_harmless
        self.like_r &= ~rose & (is_still | ~settled)
        self.stalled |= settled & ~is_still
        self.deviance = np.where(self.active & ~worse, reached, self.deviance)
        self._finish(self.like_r & settled)
        if not self.active.any():
            return
        self.iterations += self.active
        accepted, step = (
            self.active & ~worse,
            solve(found.factors, self.data.design, self.displaced),
        )
        gain = (step.effects**2).sum(axis=1)
        # Rounding error has the last word when a tiny gain no longer falls.
        rounding = (step.upper @ self.trial[..., None]) ** 2
        is_noise = (gain >= self.gain) & (
            gain < 1e-10 * reached + 1e-20 * rounding.sum(axis=(1, 2))
        )
        is_done = ~self.like_r & is_still & ((gain <= _NO_GAIN * reached) | is_noise)
        following = np.where(worse[:, None], (self.trial + self.best) / 2, self.trial)
        self.best = np.where(accepted[:, None], self.trial, self.best)
        self.trial = np.where(accepted[:, None], step.after(self.trial), following)
        self.gain = np.where(accepted, gain, self.gain)
        self.solution = step.where(accepted, self.solution)
        # The rows that alone determined some term are predicted perfectly, and have lost weight.
        lost = accepted & (step.rank < self.rank)
        self.stalled |= lost
        self.active &= ~lost
        self._finish(accepted & ~lost & is_done)

    def _finish(self, done: Array) -> None:
        self.converged |= done
        self.active &= ~done

    def _fitted(self) -> Fitted:
        failed = ~self.converged & ~(self.failures[0][0] | self.failures[1][0])
        separated = failed & self.stalled & (self.family.separation is not None)
        cause = f"{self.family.separation}{self._diverging() if separated.all() else ''}"
        edge = ""
        if self.family.separation is not None and not self.family.is_natural:
            edge = ", perhaps because this link lets means reach the end of their range"
        failures = [
            *self.failures,
            (separated, f"not fitted: {cause}, so no finite estimate exists"),
            (failed & ~separated, f"not fitted: no convergence in {_MOST_STEPS} steps{edge}"),
        ]
        coefficients = np.where(self.converged[:, None], self.trial, 0)
        effects = (self.solution.upper @ coefficients[..., None])[..., 0]
        solution = replace(self.solution, coefficients=coefficients, effects=effects)
        estimates = Estimates(self.data.design, solution, self.family, self.best, self.displaced)
        sizes = (self.n, self.n_missing, self.deviance, failures, self.iterations, self.mass)
        return Fitted(self.data, estimates, *sizes, self.mean)

    def _diverging(self) -> str:
        """The terms that the rows left with weight no longer determine."""
        design, solution = self.data.design, self.solution
        if len(self.n) > 1:
            return ""
        lost = solution.aliased[0] & (self.best[0] != 0)
        parts = abs(solution.dependence[0][:, lost]) * solution.scale[0][:, None]
        lost |= (parts > 1e-6 * solution.scale[0][lost]).any(axis=1)
        names = np.array(design.names)[lost & (design.term_of >= 0)].tolist()
        return f" through {listing(names)}" if names else ""


def _path(coefficients: Array, previous: Array) -> Array:
    return np.stack([coefficients, coefficients - previous], axis=1)


def reweighted(data: Data, family: Family, start: Array | None = None) -> Fitted:
    """The fit of every group. `start` has one line of coefficients per group."""
    if start is not None:
        return _Search(data, family, start).run(_MOST_STEPS)
    if sample := data.sample(max(_SAMPLE_ROWS, 100 * len(data.design.names))):
        rough = _Search(sample, family, None).run(_MOST_STEPS_FROM_A_SAMPLE)
        if rough.exists.all():
            search = _Search(data, family, rough.solution.coefficients)
            if np.isfinite(search.deviance).all():
                fitted = search.run(_MOST_STEPS_FROM_A_SAMPLE)
                if fitted.exists.all():
                    return fitted
    return _Search(data, family, None).run(_MOST_STEPS)
