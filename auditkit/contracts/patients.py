"""Gathers the rows of each patient."""

import numpy as np

from auditkit.contracts.base import Bools, Ints


def by_patient(cells: Bools, patients: Ints) -> Bools:
    """A row for each patient's code, which is true wherever any of the patient's rows is."""
    order = np.argsort(patients, kind="stable")
    return np.logical_or.reduceat(cells[order], np.unique(patients[order], return_index=True)[1])
