"""Split schemes. What they hold out (patients, lineages, targets, cohorts) is the key `by`."""

from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from auditkit.sdk import (
    Bools,
    InputError,
    Register,
    SplitScheme,
    Units,
    derive_seed,
    grouped_folds,
    hookimpl,
)


class GroupKFold(SplitScheme):
    """Grouped k-fold cross-validation, stratified."""

    folds: int = Field(5, ge=2)
    """How many folds."""
    rare_below: int = Field(5, ge=1)
    """Strata with fewer samples are merged, for balancing only."""
    repeats: int = Field(1, ge=1, le=100)
    """How many times the groups are dealt into folds afresh. Scores are averaged over them."""

    def split(self, units: Units, seed: int) -> dict[str, Bools]:
        first = grouped_folds(units, self.folds, seed, self.rare_below)
        if self.repeats == 1:
            return first
        seeds = (derive_seed(seed, repeat) for repeat in range(1, self.repeats))
        dealt = [first, *(grouped_folds(units, self.folds, one, self.rare_below) for one in seeds)]
        return {
            f"r{repeat}f{fold}": test
            for repeat, folds in enumerate(dealt, 1)
            for fold, test in folds.items()
        }

    def describe(self) -> str:
        repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
        return (
            f"grouped, stratified {self.folds}-fold cross-validation{repeated} (strata with fewer "
            f"than {self.rare_below} samples merged for balancing only)"
        )


class GroupShuffle(SplitScheme):
    """Seeded random splits of whole groups, equal to scikit-learn's GroupShuffleSplit."""

    repeated = True
    test_fraction: float = Field(0.2, gt=0, lt=1)
    """The share of groups that is tested, rounded up."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    """One split for each seed."""

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    def split(self, units: Units, seed: int) -> dict[str, Bools]:
        # scikit-learn's recipe, which spares every run a second of importing it.
        names, codes = np.unique(np.array(units.groups), return_inverse=True)
        tested = int(np.ceil(self.test_fraction * len(names)))
        if tested >= len(names):
            raise InputError(f"Testing {tested} of {len(names)} groups leaves none to train on.")
        return {
            str(one): np.isin(codes, np.random.RandomState(one).permutation(len(names))[:tested])
            for one in self.seeds
        }

    def describe(self) -> str:
        return f"{len(self.seeds)} seeded splits that each test {self.test_fraction:.0%} of groups"


class LeaveOneOut(SplitScheme):
    """Each group is left out in turn."""

    def split(self, units: Units, seed: int) -> dict[str, Bools]:
        groups = np.array(units.groups)
        return {name or "unknown": groups == name for name in sorted(set(units.groups))}

    def describe(self) -> str:
        return "leaving each group out in turn"


@hookimpl
def register_splits(register: Register[SplitScheme]) -> None:
    register("group-kfold", GroupKFold)
    register("group-shuffle", GroupShuffle)
    register("leave-one-out", LeaveOneOut)
