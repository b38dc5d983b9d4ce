"""The external cohorts' target correlations, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import polars as pl

from auditkit.sdk import Bools, Floats, Interval, Layer, StudyView, stats

from .pooling import target_mean, z_errors
from .scope import external

COMBINED = "Combined"


def aligned(values: Floats, layer: Layer, targets: Sequence[str]) -> Floats:
    """Reorder the last axis of `values` from the layer's targets to `targets`; NaN if absent."""
    position = {target: index for index, target in enumerate(layer.targets)}
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return padded[..., [position.get(target, -1) for target in targets]]


def with_repeats(study: StudyView) -> list[tuple[Layer, Bools]]:
    """Each measured external cohort, and its rows whose donor an earlier one has too."""
    layers, identity = external(study, measured=True), study.table("identity")
    found = []
    for at, layer in enumerate(layers):
        linked = [name for other in layers[:at] for name in _linked(layer, other, identity)]
        donors = layer.samples.filter(pl.col("sample").is_in(linked))["group"]
        found.append((layer, layer.samples["group"].is_in(donors.to_list()).to_numpy()))
    return found


def _linked(one: Layer, other: Layer, identity: pl.DataFrame) -> list[str]:
    """One cohort's samples that the identity audit links to samples that another uses."""
    if identity.is_empty():
        return []
    both_ways = pl.concat(
        identity.select(cohort=f"{a}cohort", sample=f"{a}sample", by=f"{b}cohort", to=f"{b}sample")
        for a, b in (("", "other_"), ("other_", ""))
    )
    used = pl.col("to").is_in(other.samples["sample"].to_list())
    return both_ways.filter(used, cohort=one.cohort, by=other.cohort)["sample"].to_list()


@dataclass(frozen=True)
class Evidence:
    """The model's Spearman correlation for each target in each external cohort.

    Matrices are cohorts by targets, with NaN where a cohort cannot score a target.
    """

    layers: Sequence[Layer]
    model: str
    targets: list[str]
    correlations: Floats
    errors: Floats
    """Standard errors on Fisher's z scale, from the intervals."""

    @classmethod
    def gather(cls, study: StudyView, fewest: int) -> Self | None:
        """The evidence on the targets that at least `fewest` cohorts can score, if any.

        Where it takes several cohorts, a sample that two of them share counts in the first alone.
        """
        layers = external(study, measured=True)
        if fewest > 1:
            layers = [
                stats.subset(layer, ~repeats) if repeats.any() else layer
                for layer, repeats in with_repeats(study)
                if not repeats.all()
            ]
            layers = [layer for layer in layers if stats.evaluable(layer).any()]
        if len(layers) < fewest:
            return None
        return cls.of(layers, stats.main_model(layers[0], study), fewest)

    @classmethod
    def of(cls, layers: Sequence[Layer], model: str, fewest: int) -> Self | None:
        """As `gather`, from layers that share no donor."""
        targets = list(dict.fromkeys(target for layer in layers for target in layer.targets))
        rows = []
        for layer in layers:
            found = stats.estimate(layer, model, "spearman")
            errors = z_errors(found.target_low, found.target_high)
            rows.append(aligned(np.array([found.targets, errors]), layer, targets))
        correlations, errors = np.swapaxes(rows, 0, 1)
        kept = np.flatnonzero(np.isfinite(correlations).sum(axis=0) >= fewest)
        if not len(kept):
            return None
        names = [targets[column] for column in kept]
        return cls(layers, model, names, correlations[:, kept], errors[:, kept])

    def combined(self, pooled: Floats, resamples: int | None, seed: int) -> Interval:
        """The mean of the targets' `pooled` correlations. `resamples` is as for `target_mean`."""
        mean = target_mean(pooled, resamples, seed)
        if mean.low is None or mean.high is None:
            return mean
        low, high = mean.low, mean.high
        if resamples is None:
            below, above = (mean.estimate + self._sampling_reach()).tolist()
            low, high = min(low, below), max(high, above)
        return Interval(mean.estimate, max(low, -1), min(high, 1))

    def _sampling_reach(self) -> Floats:
        """How far below and above the mean pooled correlation its limits for new samples lie.

        Targets share their samples, so their luck does not average out as Student's t assumes.
        """
        weights = np.nan_to_num(self.errors**-2)
        weights = weights[:, (weights > 0).sum(axis=0) > 1]
        shares = (weights / weights.sum(axis=0)).mean(axis=1)
        reaches = np.zeros((len(self.layers), 2))
        for at, layer in enumerate(self.layers):
            pooled = stats.only_cells(layer, np.isin(list(layer.targets), self.targets))
            found = stats.estimate(pooled, self.model, "spearman")
            if found.low is not None and found.high is not None:
                reaches[at] = shares[at] * (np.array([found.low, found.high]) - found.overall)
        half = np.linalg.norm(np.diff(reaches)) / 2
        return reaches.mean(axis=1).sum() + np.array([-half, half])

    @property
    def names(self) -> list[str]:
        return [layer.cohort for layer in self.layers]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self.layers)), 2))
