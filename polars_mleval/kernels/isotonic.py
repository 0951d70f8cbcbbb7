"""The non-decreasing fit of a share, for all groups at once."""

import numpy as np

from polars_mleval.kernels.segments import Array, Segments

# Shares this close to each other, relative to their size, differ by rounding alone.
_TIE = 1e-11


def isotonic_runs(hits: Array, mass: Array, groups: Segments) -> Segments:
    """The longest runs of elements that share one fitted value, which is their hits over mass.

    Elements go from each group's highest score down, so the fitted values fall. All masses must
    be positive.
    """
    from scipy.optimize import isotonic_regression

    if not len(mass):
        return Segments.singles(0)
    shares = hits / mass
    if len(groups) > 1:
        # With each group wholly below the one before it, one pass never pools two groups.
        shares -= 2 * groups.ids
    runs = Segments(isotonic_regression(shares, weights=mass, increasing=False).blocks)
    fitted = runs.sum(hits) / runs.sum(mass)
    opens = np.append(True, fitted[1:] < fitted[:-1] * (1 - _TIE))
    opens[np.searchsorted(runs.starts, groups.starts[groups.sizes > 0])] = True
    return Segments(np.append(runs.starts[opens], len(mass)))
