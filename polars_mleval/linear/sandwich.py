"""The middle of a sandwich covariance, from the scores of rows or of clusters."""

import operator
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_mleval.formula.batches import Batch
from polars_mleval.formula.groups import Groups
from polars_mleval.inputs.keys import check_spaces
from polars_mleval.inputs.numbers import is_text
from polars_mleval.kernels.segments import Array, Segments, tally
from polars_mleval.linear.degrees import LEVERAGE_OF_ONE, Units
from polars_mleval.linear.fitted import Fitted
from polars_mleval.linear.stacks import outer_sums, principal_rows

# A unit is light if its leverage is below this, and a cluster only among very many.
_LIGHT = 0.02
_MOST_CLUSTERS_ALL_HEAVY = 1_000


def _inflation(leverage: Array, power: float) -> Array:
    """What undoes the pull of a unit on its own residual; 0 where no residual is left."""
    return np.asarray(np.where(leverage < LEVERAGE_OF_ONE, 1 - leverage, np.inf) ** -power)


def _light_sums(leverage: Array, weight: Array | float) -> Array:
    return np.array([leverage, weight * leverage, (weight * leverage) ** 2])


def of_rows(fitted: Fitted, power: float) -> tuple[Array, Units]:
    """Each residual is divided by (1 - leverage) to this power."""
    estimates, groups = fitted.estimates, len(fitted.n)

    def summarise(batch: Batch) -> tuple[Array, Array, list[list[Array]]]:
        whitened, (weight, residual) = estimates.whitened(batch), estimates.working(batch)
        leverage = weight * np.einsum("np,np->n", whitened, whitened)
        count, sampling = batch.get("count", 1), batch.get("weight", 1)
        heavy = np.flatnonzero(leverage >= _LIGHT)
        kept = [whitened[heavy] * np.sqrt(weight[heavy, None])]
        kept += [np.broadcast_to(own, len(batch))[heavy] for own in (batch.group, count, sampling)]
        light = _light_sums(leverage * (leverage < _LIGHT), sampling) * count
        whitened *= (weight * residual * np.sqrt(count) * _inflation(leverage, power))[:, None]
        middle = np.zeros((groups, whitened.shape[1], whitened.shape[1]))
        middle[batch.ids] = outer_sums(whitened, batch.groups)
        return middle, np.array([batch.total(line) for line in light]), [kept]

    middle, light, parts = fitted.data.fold(summarise, lambda *two: tuple(map(operator.add, *two)))
    rows, group, counts, weights = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(group, kind="stable")
    of_group = Segments.of_sorted(group[order], groups)
    return middle, Units(rows[order], of_group, None, counts[order], weights[order], light)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each group's clusters, with the sums over their rows."""

    fitted: Fitted
    keys: Groups
    groups: Segments
    scores: Array
    leverage: Array
    # The mean sampling weight of its rows, each counted by its leverage.
    weight: Array

    @classmethod
    def of(cls, fitted: Fitted) -> "Clusters":
        from scipy.sparse import csc_array

        estimates, keys = fitted.estimates, _cluster_keys(fitted)

        def summarise(batch: Batch) -> Array:
            whitened, (weight, residual) = estimates.whitened(batch), estimates.working(batch)
            weight, ids = weight * batch.get("count", 1), keys.of(_keys_of(batch)).to_numpy()
            leverage = weight * np.einsum("np,np->n", whitened, whitened)
            places = (weight * residual, ids, np.arange(len(ids) + 1))
            sums = [
                tally(ids, own, len(keys)) for own in (leverage, leverage * batch.get("weight", 1))
            ]
            return np.column_stack([*sums, csc_array(places, (len(keys), len(ids))) @ whitened])

        assert keys.keys is not None
        sums = np.nan_to_num(fitted.data.total(summarise))
        groups = Segments.of_sizes([len(keys)])
        if "model" in keys.keys:
            groups = Segments.of_sorted(keys.keys["model"].to_numpy(), len(fitted.n))
        weight = sums[:, 1] / np.where(sums[:, 0] > 0, sums[:, 0], 1)
        return cls(fitted, keys, groups, sums[:, 2:], sums[:, 0], weight)

    def plain(self) -> Array:
        return outer_sums(self.scores, self.groups)

    def corrected(self, power: float) -> tuple[Array, Units]:
        """Each cluster's residuals are multiplied by (I - H) to minus this power."""
        is_light = self.groups.spread(self.groups.sizes > _MOST_CLUSTERS_ALL_HEAVY)
        is_light = is_light & (self.leverage < _LIGHT)
        rows, owners = self._principal_rows(~is_light)
        mean_leverage = is_light * self.leverage / self.groups.spread(self.fitted.solution.rank)
        scores = self.scores * _inflation(mean_leverage, power)[:, None]
        leverage = np.einsum("np,np->n", rows, rows)
        change = np.einsum("np,np->n", rows, scores[owners]) * (_inflation(leverage, power) - 1)
        heavy, starts = np.unique(owners, return_index=True)
        clusters = Segments(np.append(starts, len(owners)))
        scores[heavy] += clusters.sum(rows.T * (change / leverage)).T
        light = self.groups.sum(_light_sums(self.leverage * is_light, self.weight))
        of_group, counts = self.groups.keeping(owners), np.ones(len(rows))
        units = Units(rows, of_group, clusters, counts, self.weight[owners], light)
        return outer_sums(scores, self.groups), units

    def _principal_rows(self, is_heavy: Array) -> tuple[Array, Array]:
        estimates, keys = self.fitted.estimates, self.keys
        if not is_heavy.any():
            return self.scores[:0], np.zeros(0, int)

        def summarise(batch: Batch) -> tuple[Array, Array]:
            ids, rows = keys.of(_keys_of(batch)).to_numpy(), estimates.whitened(batch)
            rows *= np.sqrt(estimates.working(batch)[0] * batch.get("count", 1))[:, None]
            kept = is_heavy[ids] & np.isfinite(rows[:, 0])
            if not kept.all():
                ids, rows = ids[kept], rows[kept]
            return principal_rows(rows, ids, len(keys))

        def merge(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, ids = (np.concatenate(side) for side in zip(*parts, strict=True))
            return principal_rows(rows, ids, len(keys))

        return self.fitted.data.fold(summarise, merge)


def _keys_of(batch: Batch) -> pl.DataFrame:
    keys = batch.frame.select("cluster")
    if len(batch.n_missing) == 1:
        return keys
    return keys.select(pl.Series("model", np.repeat(batch.ids, batch.groups.sizes)), "cluster")


def _cluster_keys(fitted: Fitted) -> Groups:
    found = fitted.data.fold(
        lambda batch: _keys_of(batch).unique(), lambda *parts: pl.concat(parts).unique()
    )
    if is_text(found["cluster"].dtype):
        check_spaces(fitted.data.reader.inputs.fields["cluster"].column.name, found["cluster"])
    return Groups(tuple(map(pl.col, found.columns))).found_in(found)
