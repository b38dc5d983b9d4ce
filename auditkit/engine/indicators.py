"""The features that are 0 or 1, such as lineages, and how many patients hold each.

Whatever the penalty, an indicator's weight tells the sum of its holders' outcomes.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import group_codes
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.names import COVARIATE_BLOCK, STRATUM_BLOCK
from auditkit.contracts.patients import by_patient
from auditkit.data.covariates import covariate_of
from auditkit.modelling.features import FeatureSpace, positions

FEWEST_HOLDERS = 5
"""A sum over fewer patients says too much of each."""


@dataclass(frozen=True)
class Indicators:
    numbers: Ints
    """Their numbers in the study's feature space, in rising order."""
    variables: Ints
    """The levels of one covariate share a code, and so do the lineages."""
    sides: Bools
    """Patients by indicators by two: whether the patient has a 1, and whether a 0."""

    def sizes(self, patients: Bools, at: Ints) -> Ints:
        """For the indicators `at`, how many of `patients` are on the smaller side."""
        return self.sides[:, at][patients].sum(axis=0).min(axis=1)

    def telling(self, patients: Bools, numbers: Ints) -> Bools:
        """Which of these features have a weight that speaks of too few `patients`."""
        hidden: list[int] = []
        for variable in np.unique(self.variables[np.isin(self.numbers, numbers)]):
            levels = np.flatnonzero(self.variables == variable)
            sizes, covered = self.sizes(patients, levels), 0
            # The levels' sums add up, so a lone gap could be filled in by subtraction.
            for at in np.argsort(sizes, kind="stable"):
                if 0 < sizes[at] < FEWEST_HOLDERS or 0 < covered < FEWEST_HOLDERS:
                    hidden.append(self.numbers[levels[at]])
                    covered += sizes[at]
        return np.isin(numbers, hidden)


def indicators_of(assembly: Assembly, rows: pl.DataFrame) -> Indicators:
    """The indicators among the features of `rows`, whose patients are in the order of their ids."""
    whole = assembly.space
    labels = {name: own for name in whole.blocks if (own := _possible(assembly, name))}
    numbers = [
        whole.spans[name][at]
        for name, own in labels.items()
        for at in positions(own, whole.blocks[name])
    ]
    names = [f"{name}\n{_variable(name, one)}" for name, own in labels.items() for one in own]
    data = assembly.profiles(FeatureSpace(labels), rows)
    kept = _is_binary(data.values.T)
    values = data.values[kept].T[data.column]
    return Indicators(
        np.array(numbers, dtype=np.intp)[kept],
        np.unique(names, return_inverse=True)[1][kept],
        by_patient(np.stack([values == 1, values == 0], axis=2), group_codes(rows)),
    )


def _possible(assembly: Assembly, block: str) -> list[str]:
    """Judged on a few rows, so that a large matrix of measurements is never laid out."""
    labels = assembly.space.blocks[block]
    if block in (STRATUM_BLOCK, COVARIATE_BLOCK):
        return list(labels)
    found: set[str] = set()
    for name in assembly.protocol.development:
        own = assembly.members[name].blocks[block]
        found.update(
            own.features[at] for at in np.flatnonzero(_is_binary(own.values[:64])).tolist()
        )
    return [label for label in labels if label in found]


def _is_binary(values: Floats) -> Bools:
    return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)


def _variable(block: str, label: str) -> str:
    if block == STRATUM_BLOCK:
        return ""
    return covariate_of(label) if block == COVARIATE_BLOCK else label
