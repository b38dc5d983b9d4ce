"""Checks the point estimates in the table `metrics`, taking the evaluable targets as sealed.

A target's sealed score must be the one that this version computes, or the plain statistic of its
sealed predictions. The score over targets must be the mean of the sealed ones. A later version
may leave more targets out of that mean, but a sealed mean may lack none that is still scored.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from auditkit import stats
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.layer import Layer
from auditkit.modelling.features import positions
from auditkit.operations.replay.result import Difference
from auditkit.operations.replay.values import near

_SUBJECT = "the table metrics"


@dataclass(frozen=True)
class Scores:
    """One model's values of one metric: over all targets first, and then for each target."""

    layer: Layer
    fold: str | None
    model: str
    metric: str
    sealed: Floats
    today: Floats

    @property
    def headline(self) -> bool:
        return self.fold is None and self.metric == self.layer.metric


def sealed_scores(layer: Layer, table: pl.DataFrame | None) -> list[Scores]:
    """The layer's rows of the sealed `metrics`, beside what this version computes for them.

    In a study without that table, the plain statistic stands in for the sealed values.
    """
    groups: dict[tuple[str | None, str, str], pl.DataFrame | None]
    groups = {(None, model, layer.metric): None for model in stats.models(layer)}
    if table is not None:
        about = pl.col("target").is_in(list(layer.targets)).fill_null(layer.part is None)
        own = table.filter(pl.col("split").eq_missing(layer.split), about)
        groups |= own.partition_by("fold", "model", "metric", as_dict=True)
    found = []
    for (fold, model, metric), rows in groups.items():
        part = layer if fold is None else stats.fold_layer(layer, fold)
        estimate = stats.estimate(part, model, metric, intervals=False)
        today = _spread(layer, [None, *part.targets], np.append(estimate.overall, estimate.targets))
        if rows is not None:
            sealed = _spread(layer, rows["target"].to_list(), rows["estimate"].to_numpy())
            if layer.part:  # only a cohort's first layer has a row over all its targets
                sealed[0] = stats.defined_mean(sealed[1:])
        elif table is None and not layer.repeated:
            sealed = _plain(layer, None, model, metric)
        else:
            sealed = today if table is None else np.full_like(today, np.nan)
        found.append(Scores(layer, fold, model, metric, sealed, today))
    return found


def estimate_differences(scores: list[Scores], table: pl.DataFrame) -> Iterator[Difference]:
    if table.select("split", "fold", "model", "metric", "target").is_duplicated().any():
        yield Difference(_SUBJECT, "it gives one estimate twice")
    for one in scores:
        if near(one.sealed, one.today).all():
            continue
        for at in np.flatnonzero(~_accounted_for(one, scores))[:1].tolist():
            target = one.layer.targets[at - 1] if at else "all targets"
            names = filter(None, [one.layer.split, one.fold, one.model, target])
            yield Difference(
                _SUBJECT,
                f"{one.metric} is sealed as {one.sealed[at]}, which the sealed predictions do not "
                f"give; this version computes {one.today[at]} ({', '.join(names)})",
            )


def _accounted_for(one: Scores, scores: list[Scores]) -> Bools:
    layer, sealed, today = one.layer, one.sealed, one.today
    metric = stats.metric_of(layer, one.metric)
    fine = near(sealed, today)
    if layer.repeated and one.fold is None:
        same = (
            s for s in scores if s.layer is layer and (s.model, s.metric) == (one.model, one.metric)
        )
        folds = np.array([s.sealed for s in same if s.fold is not None]).reshape(-1, len(sealed))
        return fine | near(sealed, stats.defined_mean(folds))
    chance = np.nan if metric.chance is None else metric.chance
    plain = _plain(layer, one.fold, one.model, one.metric)
    # A constant prediction scores chance in every version, whatever pooling its folds would give.
    fine |= near(sealed, plain) & (today != chance)
    fine |= np.isnan(today) & near(sealed, chance)
    if not metric.better:
        fine |= np.isnan(sealed)
    if not layer.pooled:
        fine[0] = near(sealed[0], stats.defined_mean(sealed[1:]))
    return fine


def _plain(layer: Layer, fold_name: str | None, model: str, metric: str) -> Floats:
    """The statistic of the sealed values, with no rule on which targets or folds may be pooled."""
    if fold_name is None and layer.further_repeats:
        repeats = [_plain(one, None, model, metric) for one in stats.each_repeat(layer)]
        return stats.defined_mean(np.array(repeats))
    observed = stats.outcomes(layer)
    if fold_name is None:
        predicted = layer.predicted[model]
    else:
        fold = next(fold for fold in layer.every_fold if fold.name == fold_name)
        predicted = np.full(observed.shape, np.nan)
        predicted[np.ix_(fold.test_rows, fold.test_targets)] = fold.predicted[model]
    scorer = stats.metric_of(layer, metric)
    targets = stats.score(scorer, observed, predicted)
    targets[np.isfinite(observed).sum(axis=0) < (0 if fold_name else layer.min_outcomes)] = np.nan
    if layer.pooled:
        return np.append(stats.score(scorer, observed.ravel(), predicted.ravel()), targets)
    return np.append(stats.defined_mean(targets), targets)


def _spread(layer: Layer, targets: list[str | None], values: Floats) -> Floats:
    """`values` in the order of `Scores`. None stands for all targets, and NaN for no value."""
    named = ["" if target is None else target for target in targets]
    return np.append(values, np.nan)[positions(["", *layer.targets], named)]
