"""Finds the patients whose outcomes follow from sums over the training sets of several fits."""

import numpy as np

from auditkit.contracts.base import Bools


def distinct_columns(cells: Bools) -> list[Bools]:
    """Targets are mostly measured in the same patients, and each such set is judged once."""
    return list({column.tobytes(): column for column in np.ascontiguousarray(cells.T)}.values())


def singled_out(trained: Bools, members: Bools) -> Bools:
    """Which patients' outcomes can be solved for, if each fit tells the sum over its `members`.

    `trained` is patients by fits. A patient is exposed if some combination of the sums holds
    nobody else, which is when that patient's leverage is 1.
    """
    found = np.zeros(len(members), dtype=bool)
    if (sums := trained[members]).size:
        directions, sizes, _ = np.linalg.svd(sums.astype(float), full_matrices=False)
        found[members] = np.square(directions[:, sizes > 1e-8]).sum(axis=1) > 1 - 1e-8
    return found
