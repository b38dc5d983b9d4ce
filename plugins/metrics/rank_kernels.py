"""Spearman's correlation under many resamples at once.

Rows are sorted once. A resample is a vector of counts, so its midranks follow from a running sum
along that order. Resamples lie side by side in the last axis ("lanes"), where the compiler turns
each step into vector instructions. Ranks are doubled, which makes every sum a whole number: the
results are exact, and the same on every processor.

With `n` drawn rows and ties of sizes `t`, the doubled midranks (counted from 1/2) sum to n², and
their sum of squares about the mean is (n³ - Σt³) / 3.
"""

import numpy as np

from auditkit.sdk import Floats, Ints, Lanes, kernel


@kernel
def _midranks(
    values: Floats, order: Ints, rows: Ints, counts: Lanes, ranks: Lanes, sums: Lanes, cubes: Floats
) -> None:
    """Fill `ranks` for the cells in `order`; leave n in `sums[0]` and Σt³ in `cubes`."""
    lanes = counts.shape[1]
    below, tied = sums[0], sums[1]
    for lane in range(lanes):
        below[lane] = 0
        cubes[lane] = 0.0
    start = 0
    while start < len(order):
        end = start + 1
        while end < len(order) and values[order[end]] == values[order[start]]:
            end += 1
        first, row = order[start], rows[order[start]]
        if end == start + 1:
            for lane in range(lanes):
                count = np.int32(counts[row, lane])
                ranks[first, lane] = 2 * below[lane] + count
                below[lane] += count
                cubes[lane] += np.int32(count * count * count)
        else:
            for lane in range(lanes):
                tied[lane] = 0
            for position in range(start, end):
                row = rows[order[position]]
                for lane in range(lanes):
                    tied[lane] += counts[row, lane]
            for position in range(start, end):
                cell = order[position]
                for lane in range(lanes):
                    ranks[cell, lane] = 2 * below[lane] + tied[lane]
            for lane in range(lanes):
                size = np.float64(tied[lane])
                below[lane] += tied[lane]
                cubes[lane] += size * size * size
        start = end


@kernel
def _correlation(n: float, cross: float, x_cubes: float, y_cubes: float) -> float:
    cube = n * n * n
    spread = (cube - x_cubes) * (cube - y_cubes)
    return 3.0 * (cross - cube) / np.sqrt(spread) if spread > 0.0 else 0.0


@kernel
def weighted_spearman(
    x: Floats,
    y: Floats,
    x_order: Ints,
    y_order: Ints,
    sizes: Ints,
    rows: Ints,
    counts: Lanes,
    out: Floats,
) -> None:
    """Fill `out` (targets by resamples). `rows` gives each cell's row of `counts`.

    Each target's first `sizes` cells in either order are its complete pairs.
    """
    lanes = counts.shape[2]
    x_ranks = np.empty((x.shape[1], lanes), np.int32)
    y_ranks = np.empty((x.shape[1], lanes), np.int32)
    sums = np.empty((2, lanes), np.int32)
    x_cubes, y_cubes, cross = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for block in range(len(counts)):
        drawn = counts[block]
        for target in range(len(x)):
            by_x, by_y = x_order[target, : sizes[target]], y_order[target, : sizes[target]]
            _midranks(x[target], by_x, rows, drawn, x_ranks, sums, x_cubes)
            _midranks(y[target], by_y, rows, drawn, y_ranks, sums, y_cubes)
            for lane in range(lanes):
                cross[lane] = 0.0
            for cell in by_y:
                row = rows[cell]
                for lane in range(lanes):
                    weighted = np.int32(drawn[row, lane] * x_ranks[cell, lane])
                    cross[lane] += np.float64(weighted) * np.float64(y_ranks[cell, lane])
            for lane in range(lanes):
                out[target, block * lanes + lane] = _correlation(
                    np.float64(sums[0, lane]), cross[lane], x_cubes[lane], y_cubes[lane]
                )


@kernel
def permuted_spearman(
    x: Floats, y: Floats, x_order: Ints, y_order: Ints, sizes: Ints, sources: Lanes, out: Floats
) -> None:
    """Fill `out` (targets by permutations). `sources` gives the row of `y` that each row takes.

    `x` is complete. The gaps of `y` move with it, so `x` is ranked anew in each permutation.
    """
    n, lanes = sources.shape[1], sources.shape[2]
    rows, once = np.empty(n, np.intp), np.empty((n, 1), np.uint8)
    for row in range(n):
        rows[row], once[row, 0] = row, 1
    y_ranks, sums, y_cubes = np.empty((n, 1), np.int32), np.empty((2, 1), np.int32), np.empty(1)
    moved = np.empty(lanes, np.int32)
    below, tied, total = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    x_cubes, cross = np.empty(lanes), np.empty(lanes)
    for target in range(len(x)):
        for row in range(n):
            y_ranks[row, 0] = 0  # marks a gap: a rank is at least 1
        _midranks(y[target], y_order[target, : sizes[target]], rows, once, y_ranks, sums, y_cubes)
        ranks, values, order = y_ranks.reshape(n), x[target], x_order[target]
        for block in range(len(sources)):
            for lane in range(lanes):
                below[lane] = x_cubes[lane] = cross[lane] = tied[lane] = total[lane] = 0.0
            for position in range(n):
                row = order[position]
                for lane in range(lanes):
                    moved[lane] = ranks[sources[block, row, lane]]
                for lane in range(lanes):
                    tied[lane] += np.float64(np.int32(min(moved[lane], np.int32(1))))
                    total[lane] += np.float64(moved[lane])
                if position == n - 1 or values[order[position + 1]] != values[row]:
                    for lane in range(lanes):
                        size = tied[lane]
                        cross[lane] += (2.0 * below[lane] + size) * total[lane]
                        x_cubes[lane] += size * size * size
                        below[lane] += size
                        tied[lane] = total[lane] = 0.0
            for lane in range(lanes):
                out[target, block * lanes + lane] = _correlation(
                    below[lane], cross[lane], x_cubes[lane], y_cubes[0]
                )
