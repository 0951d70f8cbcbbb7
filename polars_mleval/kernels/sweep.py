"""The reduction of scores to a threshold sweep: running counts, from the highest score down."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import Packing, sort_each, sorted_runs, unpack


@dataclass(frozen=True, eq=False)
class Sweep:
    """A step for each distinct score: its own masses, and the running totals that include them.

    Steps without a positive add nothing to any ranking metric, and are left out.
    """

    steps: Segments
    tp: Array
    fp: Array
    pos: Array
    neg: Array
    positives: Array
    negatives: Array


@dataclass(frozen=True, eq=False)
class Curve:
    """The running totals at every distinct score."""

    steps: Segments
    scores: Array
    tp: Array
    fp: Array


def _packed(
    scores: Array, labels: Array, groups: Segments, packing: Packing
) -> tuple[Array, Array, Array]:
    keys = packing.pack(scores, labels)
    sort_each(keys, groups)
    return keys, *unpack(keys, groups)


def sweep(scores: Array, labels: Array, groups: Segments, mass: Array | None) -> Sweep:
    packing = Packing.suited_to(scores) if mass is None else None
    if packing is None:
        return prepare_sweep(scores, labels, groups)(np.ones(len(scores)) if mass is None else mass)
    return _positive_steps(*_packed(scores, labels, groups, packing)[1:], groups)


def curve(scores: Array, labels: Array, groups: Segments, mass: Array | None) -> Curve:
    packing = Packing.suited_to(scores) if mass is None else None
    if packing is None:
        order, ends = sorted_runs(scores, groups)
        last, own = np.flatnonzero(ends), 1 if mass is None else mass[order]
        tp, fp = (groups.cumsum(own * side)[last] for side in (labels[order], ~labels[order]))
        return Curve(groups.keeping(last), scores[order[last]] + 0.0, tp, fp)
    ranks, labels, ends = _packed(scores, labels, groups, packing)
    last = np.flatnonzero(ends)
    steps, kept = groups.keeping(last), slice(None) if len(last) == len(ends) else last
    ranks, tp = ranks[kept], np.cumsum(labels)[kept]
    fp = np.subtract(last, tp, out=last)
    fp += 1
    if len(groups) > 1:
        tp, fp = (side - steps.spread(np.append(0, side)[steps.starts]) for side in (tp, fp))
    return Curve(steps, packing.scores(ranks), tp, fp)


def _positive_steps(labels: Array, ends: Array, groups: Segments) -> Sweep:
    """Positives sort last among ties, so a step with any positive ends on one."""
    last = np.flatnonzero(labels)
    of_positives = steps = groups.keeping(last)
    if ends.all():
        tp = np.arange(1.0, len(last) + 1)
        pos, neg = (np.broadcast_to(value, tp.shape) for value in (1.0, 0.0))
    else:
        closing = np.flatnonzero(ends[last])
        last, steps = last[closing], of_positives.keeping(closing)
        tp = closing + 1.0
        del closing
        pos = np.diff(tp, prepend=0)
        neg = 1 - pos
        starts = np.roll(ends, 1)
        tie_starts, tie_ends = np.flatnonzero(starts & ~ends), np.flatnonzero(ends & ~starts)
        neg[~starts[last]] += (tie_ends - tie_starts)[labels[tie_ends]]
    fp = last - tp
    fp -= steps.spread(groups.starts - of_positives.starts - 1)
    if len(groups) > 1:
        tp -= steps.spread(of_positives.starts)
    positives = of_positives.sizes.astype(np.float64)
    return Sweep(steps, tp, fp, pos, neg, positives, groups.sizes - positives)


def prepare_sweep(scores: Array, labels: Array, groups: Segments) -> Callable[[Array], Sweep]:
    """Sort once; the function returned sweeps any masses of the rows."""
    order, ends = sorted_runs(scores, groups)
    labels = labels[order]
    last = np.flatnonzero(ends)
    positives_to = np.cumsum(labels)[last]
    negatives_to = last + 1 - positives_to
    negatives_before = negatives_to - np.diff(negatives_to, prepend=0)
    kept = np.flatnonzero(np.diff(positives_to, prepend=0))
    steps = groups.keeping(last[kept])
    positive = _Side(np.flatnonzero(labels), order, groups, steps)
    negative = _Side(np.flatnonzero(~labels), order, groups, steps)
    tp_at, fp_at = positive.index(positives_to[kept]), negative.index(negatives_to[kept])
    above_at = negative.index(negatives_before[kept])
    has_ties = bool((above_at != fp_at).any())

    def weigh(mass: Array) -> Sweep:
        all_tp, all_fp = positive.running(mass), negative.running(mass)
        tp, fp = all_tp.take(tp_at, axis=-1), all_fp.take(fp_at, axis=-1)
        neg = fp - all_fp.take(above_at, axis=-1) if has_ties else np.zeros(fp.shape[-1])
        totals = all_tp.take(positive.total_at, axis=-1), all_fp.take(negative.total_at, axis=-1)
        tp, positives, negatives = (own.astype(np.float64, copy=False) for own in (tp, *totals))
        return Sweep(steps, tp, fp, steps.increments(tp), neg, positives, negatives)

    return weigh


class _Side:
    """The rows of one class, in sweep order."""

    def __init__(self, places: Array, order: Array, groups: Segments, steps: Segments) -> None:
        self.rows, self.groups, self.steps = order[places], groups.keeping(places), steps
        self.total_at = np.where(self.groups.sizes > 0, self.groups.offsets[1:], 0)

    def index(self, passed: Array) -> Array:
        """Where `running` holds the total of a group's rows among the first `passed` of all."""
        return np.where(passed > self.steps.spread(self.groups.starts), passed, 0)

    def running(self, mass: Array) -> Array:
        totals = np.zeros((*mass.shape[:-1], len(self.rows) + 1), mass.dtype)
        totals[..., 1:] = self.groups.cumsum(mass.take(self.rows, axis=-1))
        return totals
