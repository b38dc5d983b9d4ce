"""The split scheme early-split."""

import numpy as np
from pydantic import Field

from auditkit import sdk


class EarlySplitSplit(sdk.SplitScheme):
    """Cross-validation over blocks of consecutive groups, such as patients by enrolment."""

    folds: int = Field(4, ge=2)
    """How many blocks."""

    def split(self, units: sdk.Units, seed: int) -> dict[str, sdk.Bools]:
        # Deal out groups, never single units. Take any random number from `seed`.
        groups = sorted(set(units.groups))
        if len(groups) < self.folds:
            raise sdk.InputError(f"{len(groups)} groups cannot make {self.folds} folds.")
        blocks = np.array_split(groups, self.folds)
        return {str(fold): np.isin(units.groups, block) for fold, block in enumerate(blocks, 1)}


@sdk.hookimpl
def register_splits(register: sdk.Register[sdk.SplitScheme]) -> None:
    register("early-split", EarlySplitSplit)
