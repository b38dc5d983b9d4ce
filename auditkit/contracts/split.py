"""Split schemes. They see ids, groups and strata, and never an outcome."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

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
    """True if the folds are seeded repeats; otherwise each unit is tested exactly once."""

    @abstractmethod
    def split(self, units: Units, seed: int) -> dict[str, Bools]:
        """For each fold, by name, which units are tested; the rest train."""
