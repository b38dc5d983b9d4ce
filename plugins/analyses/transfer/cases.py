"""A projection's cases: samples averaged within each donor and condition."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from auditkit.sdk import Analysis, Floats, Ints, Layer, stats

from .contrasts import UNPAIRED

ALL_CASES = "All"
FEWEST_CASES = 3


@dataclass(frozen=True)
class Cases:
    """A projection's predictions, averaged into one case for each donor and condition."""

    values: dict[str, Floats]
    """For each condition, a matrix of cases by targets."""
    focus: str
    """The condition that is summarised."""
    control: str | None
    """The condition that the focus is compared with, if both have enough cases."""
    pairs: Ints
    """For each donor with a case in both the focus and the control condition, the two rows."""


class ByCondition(Analysis):
    """A base for analyses that group a cohort's samples by condition, such as tumour or normal."""

    by_default = True
    needs = frozenset()

    column: str = "condition"
    """The column of the samples that holds their condition."""
    case: str = "Tumor"
    """The condition of interest, in any letter case. If absent, the commonest is used."""
    control: str = "Normal"
    """The condition that `case` is compared with."""

    def cases(self, layer: Layer, predicted: Floats) -> Cases:
        conditions = self.conditions(layer.samples)
        values, donors = {}, {}
        for name in conditions.unique().sort():
            part = replace(layer, predicted={"": predicted}, observed=None)
            means = stats.group_means(stats.subset(part, (conditions == name).to_numpy()))
            values[name], donors[name] = means.predicted[""], means.samples["group"].to_numpy()
        focus = self.case if self.case in values else max(values, key=lambda n: len(values[n]))
        sizes = [len(values.get(name, ())) for name in (self.case, self.control)]
        if min(sizes) < FEWEST_CASES or self.case == self.control:
            return Cases(values, focus, None, UNPAIRED)
        _, *rows = np.intersect1d(donors[focus], donors[self.control], return_indices=True)
        return Cases(values, focus, self.control, np.column_stack(rows))

    def conditions(self, samples: pl.DataFrame) -> pl.Series:
        if self.column not in samples.columns:
            return pl.Series([ALL_CASES] * len(samples))
        given = samples[self.column].fill_null("").str.strip_chars()
        if (given == "").all():
            return given.replace("", ALL_CASES)
        known = {name.casefold(): name for name in (self.case, self.control)}
        return pl.Series([known.get(name.casefold(), name or "Unspecified") for name in given])


def complete_targets(predicted: Floats) -> list[int]:
    """The column numbers of the targets that have a prediction for every sample."""
    return np.flatnonzero(np.isfinite(predicted).all(axis=0)).tolist()
