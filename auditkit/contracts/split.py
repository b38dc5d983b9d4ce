"""Split schemes. They see ids, groups and strata, and never an outcome."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from auditkit.contracts.base import Bools, Plugin


@dataclass(frozen=True)
class Units:
    """The things to split (samples, targets or cohorts), sorted by id."""

    ids: Sequence[str]
    groups: Sequence[str]
    """Units of one group stay on one side: a patient, a lineage, a compound."""
    strata: Sequence[str]
    """What to balance across folds; all empty if there is nothing to balance."""


class SplitScheme(Plugin):
    """Divides units into folds."""

    repeated: ClassVar[bool] = False
    """True if the folds are seeded repeats; otherwise each unit is tested exactly once, or
    once in each of several successive runs of folds."""

    @abstractmethod
    def split(self, units: Units, seed: int) -> dict[str, Bools]:
        """For each fold, by name, which units are tested; the rest train."""


def tests_in_turn(folds: Mapping[str, Bools]) -> bool:
    """Whether all units are tested equally often, and none again before every other has been."""
    times = np.zeros((), dtype=np.intp)
    for test in folds.values():
        times = times + test
        if np.ptp(times) > 1 or len(set(times[test].tolist())) > 1:
            return False
    return bool(folds) and not np.ptp(times)
