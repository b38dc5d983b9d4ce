"""A layer of evidence: one set of sealed predictions, with its outcomes once they are open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.endpoints import Scored
from auditkit.contracts.metrics import NamedMetric
from auditkit.contracts.outcomes import CONTINUOUS, OutcomeType

Role: TypeAlias = Literal["development", "holdout", "validation", "exploratory", "projection"]


@dataclass(frozen=True)
class Fold:
    """An outer fold. Its training and test cells are its rows crossed with its targets."""

    name: str
    train_rows: Bools
    test_rows: Bools
    train_targets: Bools
    test_targets: Bools
    predicted: Mapping[str, Floats] = field(default_factory=dict)
    """By model: test rows by test targets."""
    ranks: Mapping[str, Floats] = field(default_factory=dict)
    """The same, for a model of categories such as lineages: each row's rank, from about 0 to 1,
    among this fold's predictions for all rows. NaN for a target that needs none."""

    def with_cells(self, change: Callable[[Floats], Floats]) -> Self:
        """The fold, with `change` made to each matrix of predictions or ranks."""
        predicted, ranks = (
            {model: change(values) for model, values in matrices.items()}
            for matrices in (self.predicted, self.ranks)
        )
        return replace(self, predicted=predicted, ranks=ranks)


USUAL_FOLDS = 5.5
"""With more folds than this, their models share so many rows that they select the same features."""


def folds_per_repeat(folds: Sequence[Fold]) -> float:
    """How many folds of this size would test every row once."""
    return len(folds) / sum(float(fold.test_rows.mean()) for fold in folds)


def out_of_fold(folds: Sequence[Fold]) -> dict[str, Floats]:
    """By model, every fold's predictions in one matrix. Each cell must be tested once."""
    shape = len(folds[0].test_rows), len(folds[0].test_targets)
    predicted = {model: np.full(shape, np.nan) for model in folds[0].predicted}
    for fold in folds:
        for model, values in fold.predicted.items():
            predicted[model][np.ix_(fold.test_rows, fold.test_targets)] = values
    return predicted


@dataclass(frozen=True)
class Resampling:
    """How the protocol asks for this layer's intervals and tests."""

    seed: int
    bootstrap: Literal["groups", "within-strata"] = "groups"
    """Whole groups are always drawn; "within-strata" also keeps each stratum's count of them."""
    resamples: int = 2000
    permutations: int = 2000
    alternative: Literal["two-sided", "greater"] = "two-sided"
    intervals: Literal["jackknife", "percentile", "bootstrap"] = "jackknife"
    """While a metric that is not `smooth` is scored, "bootstrap" replaces "jackknife"."""
    planned_percentiles: bool = False
    """True in a study that version 0.1.0 began, whose only intervals were percentiles."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Matrices are rows by targets, with NaN for what was not measured or not predicted."""

    cohort: str
    """The protocol's name for it, or "development" or "holdout"."""
    role: Role
    samples: pl.DataFrame
    """A row for each matrix row: `origin`, `sample`, `group`, `group_known` (else the group is
    the sample's own id), `stratum` (the provider's; "" if none), `lineage` (the stratum as
    models see it) and the source's further columns. Development cohorts may share samples, so
    the key is (`origin`, `sample`)."""
    targets: Sequence[str]
    predicted: Mapping[str, Floats]
    """By model. Empty where folds are seeded repeats: use `folds`."""
    observed: Floats | None
    """None before the unlock, and for a projection."""
    resampling: Resampling
    outcome_type: OutcomeType = CONTINUOUS
    """What kind of values `observed` holds."""
    scored: Scored | None = None
    """Set where the one target is a scored endpoint, which judges another target's predictions."""
    part: str | None = None
    """A cohort has a layer for each type of target, and one for each scored endpoint. This is None
    for the first of them, and otherwise the name of the layer's first target."""
    metric: str = CONTINUOUS.metrics[0]
    """The metric that judges this layer: the primary one or, if the layer is `rank_only` and that
    needs a common scale, the study's first metric that is free of scale."""
    metrics: Mapping[str, NamedMetric] = field(default_factory=dict)
    """The study's metrics, by name. Read them with `stats.metric_of` and `stats.metrics_of`."""
    pooled: bool = False
    """True if all sample-target rows are scored together, False if each target is scored apart."""
    shared_model: bool = False
    """True in a pooled task. Its rows are scored together only if no tested target was learned."""
    rank_only: bool = False
    """True if the outcomes are on another scale than the training outcomes."""
    min_outcomes: int = 10
    """A target with fewer outcomes, as `outcome_type` counts them, is not evaluable."""
    split: str | None = None
    by: str | None = None
    """What the split holds out: "group", "stratum", "target", "class" or "cohort"."""
    folds: Sequence[Fold] = ()
    repeated: bool = False
    """True if the folds are seeded random splits, which need not test every row."""
    further_repeats: Sequence[Sequence[Fold]] = ()
    """In repeated k-fold cross-validation, `folds` and `predicted` are the first repeat's, and
    these are the others' folds. `stats` averages every score over all the repeats."""
    pooling: Literal["centred", "plain"] = "centred"
    """Whether each fold's training mean is removed before a correlation pools the folds."""
    training_fits: pl.DataFrame | None = None
    """By `fold`, `model` and `target`: the `mean` and `spread` of the fold model's predictions for
    its own training rows, and their `correlation` with those rows' outcomes. The mean is
    missing for a model that is not linear. With over five folds, `search` gives the features that
    were on offer for each one used."""
    guesses: pl.DataFrame | None = None
    """The `model`, `origin`, `sample` and `target` (null for all) of each prediction for which a
    reference lacked all its inputs, or a covariate or lineage that it relies on."""
    comparisons: int = 1
    """A win here counts only if its p-value, times this number, is below 0.05. It is 1 for the
    study's primary comparison, and otherwise the number of layers that could claim a win."""
    tries: int = 1
    """The author had tried for this result `tries` - 1 times before: see `after_tries`."""
    label: str = ""
    """The evidence label, derived from the ledger."""

    @property
    def every_fold(self) -> list[Fold]:
        """The folds of all the repeats."""
        return [fold for folds in (self.folds, *self.further_repeats) for fold in folds]

    @property
    def pooled_task(self) -> bool:
        """True if one model serves all targets, however they are scored."""
        return self.pooled or self.shared_model
