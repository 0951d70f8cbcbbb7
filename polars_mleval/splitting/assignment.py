"""Divides rows into parts: folds, or train, validation and test.

What a seed gives must never change, so every decision here rests on integer arithmetic or a single
division, which every machine rounds alike.
"""

from typing import Any

import numpy as np

from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.threads import blocks, threaded
from polars_mleval.splitting.shuffling import BLOCK, random_order, stratified_order

# Beyond this many groups, the middle-sized ones are tied into bundles, which keeps balancing quick.
_UNITS = 200
_MOST_EXCHANGES = 200


def part_sizes(n: int, shares: Array) -> Array:
    """Sizes that add up to n, none of them 0. The first part takes what rounding leaves."""
    if (shares == shares[0]).all():
        return n // len(shares) + (np.arange(len(shares)) < n % len(shares))
    sizes = np.maximum(np.floor(n * shares / shares.sum() + 0.5 + 1e-9), 1).astype(np.int64)
    sizes[0] = n - sizes[1:].sum()
    while sizes[0] < 1:
        sizes[sizes.argmax()] -= 1
        sizes[0] += 1
    return np.asarray(sizes)


def part_type(shares: Array) -> np.dtype[Any]:
    """The smallest type that holds each part's number, and -1 for no part."""
    return np.min_scalar_type(-len(shares))


def by_rows(strata: Array | None, rows: Array | range, state: int | None, shares: Array) -> Array:
    """Each stratum divided as the whole is: at random, or without `state` in the rows' order."""
    dealt = _deal(len(rows), shares)
    order = stratified_order(strata, rows, state)
    if state is None:
        sizes = [len(rows)] if strata is None else _sizes(strata)
        for start, stop in Segments.of_sizes(sizes).bounds():
            dealt[start:stop].sort(kind="stable")
    parts = np.empty_like(dealt)

    def place(block: slice) -> None:
        parts[order[block]] = dealt[block]

    list(threaded(place, blocks(len(rows), 16 * BLOCK)))
    return parts


def _deal(n: int, shares: Array) -> Array:
    """A sequence of parts in which every stretch holds each part's share, nearly to the row."""
    if (shares == shares[0]).all():
        return np.tile(np.arange(len(shares), dtype=part_type(shares)), n // len(shares) + 1)[:n]
    sizes = part_sizes(n, shares).tolist()
    dealt = np.zeros(sizes[0], part_type(shares))
    # Each part is spread evenly among the parts before it.
    for part, size in enumerate(sizes[1:], 1):
        earlier, dealt = dealt, np.zeros(len(dealt) + size, dealt.dtype)
        for block in blocks(size, BLOCK):
            odd = np.arange(2 * block.start + 1, 2 * block.stop, 2)
            dealt[odd * len(dealt) // (2 * size)] = part
        if part > 1:
            dealt[dealt == 0] = earlier
    return dealt


def _sizes(codes: Array) -> Array:
    """`np.bincount`, without its copy of all the codes as Int64."""
    sizes = np.zeros(int(codes.max()) + 1, np.int64)
    for block in blocks(len(codes), max(BLOCK, len(sizes))):
        sizes += np.bincount(codes[block], minlength=len(sizes))
    return sizes


def by_time(times: Array, shares: Array) -> Array:
    """Consecutive stretches of dense time ranks."""
    before = np.concatenate([[0], np.cumsum(_sizes(times))])
    targets, count = part_sizes(len(times), shares), len(shares)

    def nearest(rows: float, first: int, last: int) -> int:
        after = int(np.clip(np.searchsorted(before, rows), first, last))
        return (
            after - 1
            if after > first and rows - before[after - 1] <= before[after] - rows
            else after
        )

    cuts = [0]
    for part, rows in enumerate(np.cumsum(targets)[:-1].tolist(), 1):
        cuts.append(nearest(rows, cuts[-1] + 1, len(before) - 1 - (count - part)))
    cuts.append(len(before) - 1)
    # One crowded timestamp displaces a cut; its neighbours then share what is left.
    for _ in range(_MOST_EXCHANGES):
        previous = cuts.copy()
        for at in range(1, count):
            start, stop = int(before[cuts[at - 1]]), int(before[cuts[at + 1]])
            left, both = int(targets[at - 1]), int(targets[at - 1] + targets[at])
            cuts[at] = nearest(
                start + (stop - start) * left / both, cuts[at - 1] + 1, cuts[at + 1] - 1
            )
        if cuts == previous:
            break
    return np.repeat(np.arange(count, dtype=part_type(shares)), np.diff(cuts))[times]


def by_groups(groups: Array, strata: Array | None, keys: Array, shares: Array) -> Array:
    """Whole groups, each with a random key, in parts that are even in each stratum and overall."""
    group_sizes = _sizes(groups)
    leaning = np.zeros(len(keys)) if strata is None else np.bincount(groups, strata) / group_sizes
    unit = _units(group_sizes, leaning, keys, max(_UNITS, 2 * len(shares)))
    count = int(unit.max()) + 1
    if strata is None:
        rows = np.bincount(unit, group_sizes).astype(np.int64)[:, None]
    else:
        width = int(strata.max()) + 1
        cells = (unit * width)[groups]
        cells += strata
        rows = np.bincount(cells, minlength=count * width).reshape(-1, width)
    sizes = np.column_stack([rows, rows.sum(axis=1)])
    # A row of a rare stratum matters more, in proportion.
    weights = len(groups) // sizes.sum(axis=0)
    # Larger units go first, but not strictly, or every seed would give the same parts.
    priority = sizes[:, -1] * (256 + (keys[:count] >> np.uint64(55)).astype(np.int64))
    shuffled = random_order(keys[:count])
    order = shuffled[np.argsort(-priority[shuffled], kind="stable")]
    parts = np.empty(count, part_type(shares))
    parts[order] = _exchanged(sizes[order], _greedy(sizes[order], weights, shares), weights, shares)
    return parts[unit][groups]


def _units(sizes: Array, leaning: Array, keys: Array, spare: int) -> Array:
    """Each group's unit: the largest and a random few alone, and the others in like bundles."""
    if len(keys) <= 3 * spare:
        return np.arange(len(keys))
    order = random_order(keys)
    largest = order[np.argsort(-sizes[order], kind="stable")[:spare]]
    others = order[~np.isin(order, largest)]
    alone, bundled = np.concatenate([largest, others[:spare]]), others[spare:]
    bundled = bundled[np.lexsort((sizes[bundled], leaning[bundled]))]
    unit = np.empty(len(keys), np.int64)
    unit[alone] = np.arange(len(alone))
    unit[bundled] = len(alone) + np.arange(len(bundled)) % spare
    return unit


def _greedy(sizes: Array, weights: Array, shares: Array) -> Array:
    """Each unit in turn to the part that is least full of what the unit holds."""
    loads = np.zeros((len(shares), sizes.shape[1]), np.int64)
    parts = np.empty(len(sizes), np.int64)
    for unit, (size, weighted) in enumerate(zip(sizes, sizes * weights, strict=True)):
        # An empty part is the least full, so none stays empty.
        parts[unit] = part = (loads.dot(weighted) / shares).argmin()
        loads[part] += size
    return parts


def _exchanged(sizes: Array, parts: Array, weights: Array, shares: Array) -> Array:
    """Move or swap units while that lowers the weighted squared distance from the targets."""
    count, units = len(shares), len(sizes)
    excess = -np.floor(np.outer(shares / shares.sum(), sizes.sum(axis=0))).astype(np.int64)
    np.add.at(excess, parts, sizes)
    # An empty unit in each part makes a move one more kind of swap.
    sizes = np.vstack([sizes, np.zeros((count, sizes.shape[1]), np.int64)])
    parts = np.concatenate([parts, np.arange(count)])
    weighted = sizes * weights
    squares, settled = (weighted * sizes).sum(axis=1), np.zeros(count, bool)
    for _ in range(_MOST_EXCHANGES):
        if settled.all():
            break
        worst = np.argmax(np.where(settled, -1, (excess * excess) @ weights))
        own, gap = np.flatnonzero(parts == worst), excess[parts] - excess[worst]
        change = weighted[own] @ (gap - 2 * sizes).T
        change += squares[own, None] + squares - (weighted * gap).sum(axis=1)
        sole = np.bincount(parts)[parts] == 2
        change[np.ix_(sole[own] & (own < units), np.arange(units, units + count))] = 0
        change[-1, sole] = 0
        change[:, own] = 0
        mine, theirs = np.unravel_index(np.argmin(change), change.shape)
        if change[mine, theirs] >= 0:
            settled[worst] = True
            continue
        other, moved = parts[theirs], sizes[own[mine]] - sizes[theirs]
        excess[worst] -= moved
        excess[other] += moved
        parts[own[mine]], parts[theirs] = other, worst
        parts[units:], settled[:] = np.arange(count), False
    return parts[:units]
