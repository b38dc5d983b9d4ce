"""Finds features and outcomes that were centred together, across training and tested samples.

After a plate is centred, its tested samples are minus the sum of its other samples. If that holds
for the features and the outcomes alike, a model learns it and predicts pure noise. Regressing out
covariates or principal components does the same.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import MEAN
from auditkit.data.likeness import FEWEST_FEATURES, are_calls
from auditkit.engine.gate import Gate
from auditkit.engine.guards.centring import (
    WIDE,
    as_centred,
    between_batches,
    runs_that_cancel,
    sets_that_cancel,
    slow_waves,
    sunken,
    vanishing,
)
from auditkit.engine.guards.contrasts import Test, are_given_away, lift_the_score, were_centred
from auditkit.engine.guards.feature_rows import feature_rows
from auditkit.modelling.features import positions
from auditkit.stats.subsets import means_by_group

CENTRED_TOGETHER = "features and outcomes were centred together with the tested samples"
"""The reason for which a result forfeits its label, if `batch_alerts` finds any."""

_TARGETS, _FEATURES = 32, 128
_MOST_GROUPS, _MOST_BATCHES = 20_000, 500
_MOST_UNNAMED, _FEATURES_PER_GROUP = 1500, 0.8  # for contrasts that no column names
_TO_SEE_THE_REST, _MOST_TO_SEE = 3, 2000  # features, for each group and in all, if it is inexact
_NO_BATCHES = ("sample", "group", "group_known", "part", "excluded", "stratum")


def batch_alerts(assembly: Assembly, layers: Sequence[Layer]) -> list[Guardrail]:
    """An alert if that lifts a model's score in `layers`."""
    development = assembly.protocol.development
    if not development or assembly.absent.keys() & development:
        return []
    if (groups := _Groups(assembly, layers[0])).count > _MOST_GROUPS:
        return []
    learned = [one for one in layers if one.observed is not None and not one.scored]
    for column, contrasts in groups.contrasts() if learned else ():
        if contrasts is None:
            continue
        for layer in learned:
            probes = np.arange(0, len(layer.targets), len(layer.targets) // _TARGETS + 1)
            outcomes = groups.outcomes(layer, probes)
            leaks = were_centred(outcomes, contrasts) or (
                not layer.folds and are_given_away(outcomes, contrasts, groups.tested(layer))
            )
            if leaks and any(
                lift_the_score(contrasts, outcomes, groups.tests(layer, model, probes))
                for model in (layer.folds[0] if layer.folds else layer).predicted
                if model != MEAN
            ):
                return [Guardrail.from_rule("centred-together", name=layer.cohort, column=column)]
    return []


class _Groups:
    """The patients of the development cohorts and of the cohort that is tested."""

    def __init__(self, assembly: Assembly, layer: Layer) -> None:
        self.assembly, self.rows = assembly, assembly.rows("development", "holdout")
        if layer.cohort not in ("development", "holdout"):
            self.rows = pl.concat([self.rows, layer.samples], how="diagonal_relaxed")
        self._names = self.rows["group"].cast(pl.String).unique(maintain_order=True)
        self.count = len(self._names)

    @cached_property
    def codes(self) -> Ints:
        return self.codes_of(self.rows)

    def codes_of(self, rows: pl.DataFrame) -> Ints:
        return positions(rows["group"].cast(pl.String), self._names.to_list())

    def tested(self, layer: Layer) -> Bools:
        return np.isin(np.arange(self.count), self.codes_of(layer.samples))

    def means(self, values: Floats, codes: Ints) -> Floats:
        """NaN for a group without values."""
        means = np.full((self.count, values.shape[1]), np.nan)
        means[np.unique(codes)] = means_by_group(values, codes)
        return means

    def outcomes(self, layer: Layer, probes: Ints) -> Floats:
        assert layer.observed is not None
        values, codes = layer.observed[:, probes], self.codes_of(layer.samples)
        if layer.cohort != "development":
            at = positions([layer.targets[one] for one in probes], self.assembly.targets)
            values = np.vstack([Gate(self.assembly).development()[:, at], values])
            codes = np.r_[self.codes_of(self.assembly.rows("development")), codes]
        return self.means(layer.outcome_type.as_numbers(values), codes)

    def tests(self, layer: Layer, model: str, probes: Ints) -> list[Test]:
        """One for each fold, or for the whole cohort."""
        codes, folds = self.codes_of(layer.samples), layer.folds
        each = [(one.predicted, codes[one.test_rows]) for one in folds if one.test_targets.all()]
        found: list[Test] = []
        for predicted, own in each if folds else [(layer.predicted, codes)]:
            means = self.means(predicted[model][:, probes], own)
            if len(kept := means[rows := np.isfinite(means).sum(axis=1) > 0]):
                found.append((rows, kept))
        return found

    def contrasts(self) -> Iterator[tuple[str | None, Floats | None]]:
        """Each block's contrasts, if it has any, with the column that names their batches."""
        for name, block in self.assembly.members[self.rows["origin"][0]].blocks.items():
            if len(block.features) < FEWEST_FEATURES:
                continue
            some = self._features(name, block.features, _FEATURES)
            for column, batch in self._batches:
                yield column, between_batches(some, batch)
            if self.count > _MOST_UNNAMED or are_calls(some).all():
                continue
            orders = list(self._orders(name))
            yield from ((None, slow_waves(some, order)) for order in orders)
            if len(block.features) < WIDE * self.count:
                for values in as_centred(some):
                    yield from ((None, one) for one in runs_that_cancel(values, orders))
                yield None, sets_that_cancel(some)
            if len(block.features) < _FEATURES_PER_GROUP * self.count:
                continue
            for values in as_centred(self._features(name, block.features, 2 * self.count)):
                yield None, vanishing(values)
            if len(block.features) >= _TO_SEE_THE_REST * self.count:
                most = max(_MOST_TO_SEE, _TO_SEE_THE_REST * self.count)
                yield None, sunken(self._features(name, block.features, most))

    def _orders(self, block: str) -> Iterator[Ints]:
        """The groups by their ids, and as the block's files list them."""
        members = (
            self.assembly.members[one] for one in self.rows["origin"].unique(maintain_order=True)
        )
        listed = [
            one
            for member in members
            if block in member.blocks
            for one in member.blocks[block].samples
        ]
        first = self.rows.unique("group", keep="first", maintain_order=True)
        yield np.arange(self.count)
        yield np.argsort(positions(first["sample"], list(dict.fromkeys(listed))), kind="stable")

    def _features(self, block: str, features: Sequence[str], most: int) -> Floats:
        places = np.linspace(0, len(features) - 1, min(most, len(features))).astype(int)
        values = feature_rows(self.assembly, self.rows, block, [features[at] for at in places])
        return self.means(values, self.codes)

    @cached_property
    def _batches(self) -> list[tuple[str, Ints]]:
        """The columns of the samples that could name batches."""
        first = self.rows.unique("group", keep="first", maintain_order=True)
        columns = first.drop(_NO_BATCHES, strict=False).select(~pl.selectors.nested())
        return [
            (
                "cohort" if one.name == "origin" else one.name,
                one.cast(pl.String).fill_null("").rank("dense").to_numpy() - 1,
            )
            for one in columns
            if 1 < one.n_unique() <= min(self.count // 2, _MOST_BATCHES)
        ]
