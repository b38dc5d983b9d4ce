"""Alerts for a high score that has a plainer cause than prediction."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import Floats, Guardrail, Layer, StudyView, metric_name, present, stats

from .events.risks import CLEAR_TREND
from .rules import Score, doubted

_EXPLAINED = 0.8
"""The share of a model's lead over chance that its averages must keep to explain it."""
_NEXT_TO_PERFECT = 0.995


def shortcuts(layer: Layer, study: StudyView, score: Score) -> Iterator[Guardrail]:
    """Whether the model only tells lineages or pooled cohorts apart, or is too good to be true."""
    model, metric = score.model, stats.metric_of(layer, stats.rank_metric(layer))
    if metric.chance is None or layer.pooled:
        return
    own = stats.compare(layer, model, metric.chance, metric=metric.name)
    chance = stats.metric_of(layer).chance
    primary = own if chance is None else stats.compare(layer, model, chance)
    if primary.doubt:
        titled = replace(score, title=metric_name(layer, primary.metric.name))
        yield doubted(titled, None, primary)
    elif stats.follow_up_trend(layer, model) > CLEAR_TREND:
        yield Guardrail.from_rule(
            "follow-up-goes-with-predictions", models=[model], **score.values()
        )
    if own.side <= 0:
        return
    values: dict[str, Any] = score.values() | {"metric": metric_name(layer, metric.name)}
    reached = stats.estimate(layer, model, metric.name).overall
    if metric.plugin.value_range[1] == 1 and reached >= _NEXT_TO_PERFECT:
        perfect: dict[str, Any] = values | {"score": reached}
        yield Guardrail.from_rule("next-to-perfect", models=[model], **perfect)
    for rule, column in (("explained-by-cohort", "origin"), ("explained-by-lineage", "lineage")):
        if column not in layer.samples.columns or layer.samples[column].n_unique() < 2:
            continue
        means = _means_of_others(stats.centred(layer, model), layer.samples, column)
        averaged = replace(layer, predicted={model: means}, folds=())
        found = stats.estimate(averaged, model, metric.name, intervals=False).overall
        if not metric.better * (found - metric.chance) >= _EXPLAINED * own.gain.estimate:
            continue
        if column == "lineage" and _has_a_fair_rival(layer, averaged, study, model, metric.name):
            continue
        if stats.compare(averaged, model, metric.chance, metric=metric.name).side > 0:
            yield Guardrail.from_rule(rule, models=[model], averaged=found, **values)


def _has_a_fair_rival(
    layer: Layer, averaged: Layer, study: StudyView, model: str, metric: str
) -> bool:
    """Whether a lineage reference is the better test. One that loses to the model, and even to its
    averages within lineages, has failed to learn them."""
    if "references" not in study.keys.analyses:  # nothing would then tell of the comparison
        return False
    references = present(layer, dict.fromkeys(stats.lineage_references(study)))
    theirs = {one: stats.centred(layer, one) for one in references}
    beside = replace(averaged, predicted={**averaged.predicted, **theirs})
    return any(
        stats.compare(part, model, one, metric=metric).side <= 0
        for one in references
        for part in (layer, beside)
    )


def _means_of_others(predicted: Floats, samples: pl.DataFrame, column: str) -> Floats:
    """For each row, the mean prediction for the other patients who share its value of `column`.

    A patient's own are left out, or a lineage of one patient would repeat the model.
    """
    known = np.isfinite(predicted)

    def of_others(terms: Floats) -> Floats:
        return _totals(terms, samples, column) - _totals(terms, samples, column, "group")

    total, count = of_others(np.where(known, predicted, 0.0)), of_others(known * 1.0)
    means = np.where(count > 0, total / np.maximum(count, 1), stats.defined_mean(predicted))
    return np.where(known, means, np.nan)


def _totals(terms: Floats, samples: pl.DataFrame, *by: str) -> Floats:
    first = samples.select(pl.int_range(pl.len()).alias("row"), *by)
    codes = first.select(pl.col("row").min().over(by).rank("dense") - 1).to_series().to_numpy()
    totals = np.zeros((codes.max() + 1, terms.shape[1]))
    np.add.at(totals, codes, terms)
    return totals[codes]
