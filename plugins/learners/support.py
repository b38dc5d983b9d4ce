"""A Cholesky factor of the Gram matrix on the features in use, kept up as they come and go.

`members[slot]` is the feature in each of the factor's first `size` slots. A feature that leaves
turns its slot into an identity row, marked VACANT, so that nothing has to move.
"""

import math

import numpy as np

from auditkit.sdk import Floats, Ints, kernel

from .lapack import extend_cholesky

VACANT = -1


@kernel
def vacate(upper: Floats, members: Ints, size: int, slot: int) -> None:
    """Remove a feature by rotating its row into those below; late slots cost the least."""
    for i in range(slot + 1, size):
        if members[i] != VACANT:
            row, spill = upper[i, i:size], upper[slot, i:size]
            inverse = 1.0 / math.sqrt(row[0] * row[0] + spill[0] * spill[0])
            cos, sin = row[0] * inverse, spill[0] * inverse
            for j in range(len(row)):
                row[j], spill[j] = cos * row[j] + sin * spill[j], cos * spill[j] - sin * row[j]
    for i in range(slot):
        upper[i, slot] = 0.0
    for i in range(slot + 1, size):
        upper[slot, i] = 0.0
    upper[slot, slot] = 1.0
    members[slot] = VACANT


@kernel
def follow(upper: Floats, members: Ints, size: int, gram: Floats, shift: float, w: Floats) -> int:
    """Make the factor that of `gram + shift * I` on the support of `w`; returns its new size.

    The size is 0 if the support is empty or the factorisation failed.
    """
    held, joining = np.empty(len(w), np.bool_), np.empty(len(w), np.intp)
    for j in range(len(w)):
        held[j] = False
    for slot in range(size - 1, -1, -1):
        if members[slot] != VACANT and w[members[slot]] == 0.0:
            vacate(upper, members, size, slot)
        if members[slot] != VACANT:
            held[members[slot]] = True
        elif slot == size - 1:
            size -= 1
    count = 0
    for j in range(len(w)):
        if w[j] != 0.0 and not held[j]:
            count += 1
    if count == 0:
        return size
    if size + count > len(upper):
        size = 0
    count, heights = 0, np.empty(len(w))
    for j in range(len(w)):
        if w[j] != 0.0 and (size == 0 or not held[j]):
            joining[count], heights[count] = j, abs(w[j])
            count += 1
    # Small coefficients are the likeliest to leave, so they take the last slots.
    for i in range(count):
        rank = 0
        for j in range(count):
            rank += (heights[j] > heights[i]) | ((heights[j] == heights[i]) & (j < i))
        members[size + rank] = joining[i]
    end = size + count
    for i in range(end):
        first = i if i > size else size
        row, columns = upper[i, first:end], members[first:end]
        source, scale = gram[members[i]], 0.0 if members[i] == VACANT else 1.0
        for j in range(len(row)):
            row[j] = scale * source[np.uintp(columns[j])]
        if i >= size:
            row[0] += shift
    return end if extend_cholesky(upper, size, end) else 0
