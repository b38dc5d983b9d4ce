"""Parts and summaries of a layer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Fold, Layer, out_of_fold
from auditkit.errors import PluginError
from auditkit.memo import remembered
from auditkit.stats.metrics import complete, constant

MIN_FOLD_OUTCOMES = 3
"""A target that is evaluable in its layer is scored in each fold that has this many outcomes."""


def outcomes(layer: Layer) -> Floats:
    """The layer's observed values, which must be open."""
    if layer.observed is None:
        raise PluginError(f'"{layer.cohort}" has no open outcomes, so it cannot be scored.')
    return layer.observed


def models(layer: Layer) -> list[str]:
    """The models that the layer holds predictions of."""
    return list(layer.folds[0].predicted if layer.repeated else layer.predicted)


def evaluable(layer: Layer, model: str | None = None) -> Bools:
    """Which targets have enough outcomes that vary (and, given `model`, its predictions)."""
    return _evaluable(layer, model).copy()


@remembered
def _evaluable(layer: Layer, model: str | None) -> Bools:
    observed = outcomes(layer)
    if model is not None:
        observed = np.where(np.isfinite(layer.predicted[model]), observed, np.nan)
    enough = layer.outcome_type.information(observed) >= max(layer.min_outcomes, 2)
    return enough & ~constant(observed, np.isfinite(observed), axis=0)


def has_lineages(samples: pl.DataFrame) -> bool:
    """Whether there are two lineages, and one recurs, so that a model could learn from them."""
    named = samples.filter(pl.col("lineage") != "").select("lineage", "group").unique()
    return 2 <= named["lineage"].n_unique() < len(named)


def subset(layer: Layer, rows: Bools | Ints | Sequence[int]) -> Layer:
    """The layer with only `rows`, given as a mask or as positions."""
    kept = np.arange(len(layer.samples))[rows]

    def part(fold: Fold) -> Fold:
        tested = (np.cumsum(fold.test_rows) - 1)[kept[fold.test_rows[kept]]]
        return replace(
            fold.with_cells(lambda values: values[tested]),
            train_rows=fold.train_rows[kept],
            test_rows=fold.test_rows[kept],
        )

    return replace(
        layer,
        samples=layer.samples[kept],
        predicted={model: values[kept] for model, values in layer.predicted.items()},
        observed=None if layer.observed is None else layer.observed[kept],
        scored=layer.scored and layer.scored.of_rows(kept),
        folds=[part(fold) for fold in layer.folds],
        further_repeats=[list(map(part, folds)) for folds in layer.further_repeats],
    )


def only_cells(layer: Layer, cells: Bools) -> Layer:
    """The layer with the outcomes outside `cells` (or outside these targets) left out."""
    observed = outcomes(layer)
    if not (np.isfinite(observed) & ~cells).any():
        return layer
    return replace(layer, observed=np.where(cells, observed, np.nan))


def with_default_methods(layer: Layer) -> Layer:
    """The layer itself, unless it asks for percentiles, fixed strata or plain pooling."""
    options = layer.resampling
    is_wide = options.intervals != "percentile" and options.bootstrap == "groups"
    return layer if is_wide and layer.pooling != "plain" else _with_default_methods(layer)


@remembered
def _with_default_methods(layer: Layer) -> Layer:
    resampling = replace(layer.resampling, intervals="jackknife", bootstrap="groups")
    return replace(layer, resampling=resampling, pooling="centred")


@remembered
def without_guesses(layer: Layer, model: str) -> Layer | None:
    """The layer without the outcomes that `model` could only guess; None if there are none."""
    if layer.guesses is None:
        return None
    rows = layer.samples.select("origin", "sample").with_row_index("row")
    guessed = layer.guesses.filter(model=model).join(rows, on=["origin", "sample"])
    targets = [layer.scored.score] if layer.scored else layer.targets
    columns = pl.DataFrame({"target": targets}).with_row_index("column")
    single = guessed.join(columns, on="target")
    known = np.ones((len(rows), len(targets)), dtype=bool)
    known[guessed.filter(pl.col("target").is_null())["row"].to_numpy()] = False
    known[single["row"].to_numpy(), single["column"].to_numpy()] = False
    return None if (kept := only_cells(layer, known)) is layer else kept


@remembered
def group_codes(layer: Layer) -> tuple[Ints, Ints]:
    """The first row of each group, in the order of their ids, and each row's group."""
    groups = layer.samples["group"].rank("dense").to_numpy()
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return first, codes


@remembered
def group_means(layer: Layer) -> Layer:
    """One row for each group, described by its first sample.

    Outcomes are averaged within each group. So are predictions: over the samples that have an
    outcome, if the group has any. Where the outcome type forbids averaging, each group is
    represented by its first sample alone.
    """
    first, codes = group_codes(layer)
    if len(first) == len(codes) or not layer.outcome_type.can_average:
        return subset(layer, first)
    measured = None if layer.observed is None else np.isfinite(layer.observed)

    def matched(values: Floats, groups: Ints, cells: Bools | None) -> Floats:
        means = means_by_group(values, groups)
        if cells is None or cells.all():
            return means
        paired = means_by_group(np.where(cells, values, np.nan), groups)
        return np.where(np.isnan(paired), means, paired)

    def part(fold: Fold) -> Fold:
        cells = None if measured is None else measured[np.ix_(fold.test_rows, fold.test_targets)]
        return replace(
            fold.with_cells(lambda values: matched(values, codes[fold.test_rows], cells)),
            train_rows=np.bincount(codes, fold.train_rows) > 0,
            test_rows=np.bincount(codes, fold.test_rows) > 0,
        )

    return replace(
        layer,
        samples=layer.samples[first],
        predicted={
            model: matched(values, codes, measured) for model, values in layer.predicted.items()
        },
        observed=None if layer.observed is None else means_by_group(layer.observed, codes),
        folds=[part(fold) for fold in layer.folds],
        further_repeats=[list(map(part, folds)) for folds in layer.further_repeats],
    )


def means_by_group(values: Floats, groups: Ints) -> Floats:
    """A row for each group that occurs, in rising order. Gaps are left out of a mean."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    means = values[order[starts]]
    for group in np.flatnonzero(sizes > 1):
        members = values[order[starts[group] : starts[group] + sizes[group]]]
        # Averaging offsets from the least value leaves equal values equal, so ties stay ties.
        least = np.fmin.reduce(members, axis=0)
        means[group] = least + defined_mean(members - least)
    return means


def defined_mean(values: Floats) -> Floats:
    """The mean along the first axis of the values that are not NaN; NaN if there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.sum(~np.isnan(values), axis=0)


def each_repeat(layer: Layer) -> list[Layer]:
    """Each repeat of a cross-validation as a layer of its own; any other layer as it is."""
    return _repeats(layer) if layer.folds and layer.further_repeats else [layer]


@remembered
def _repeats(layer: Layer) -> list[Layer]:
    first = replace(layer, further_repeats=())
    others = (
        replace(first, folds=one, predicted=out_of_fold(one)) for one in layer.further_repeats
    )
    return [first, *others]


def fold_layer(layer: Layer, fold: Fold | str) -> Layer:
    """The test rows and test targets of one fold, as a layer without folds."""
    return _fold_layers(layer)[fold if isinstance(fold, str) else fold.name]


@remembered
def _fold_layers(layer: Layer) -> dict[str, Layer]:
    observed = layer.observed
    if observed is not None and not layer.pooled:
        observed = only_cells(layer, evaluable(layer)).observed

    def part(fold: Fold) -> Layer:
        cells = np.ix_(fold.test_rows, fold.test_targets)
        return replace(
            layer,
            samples=layer.samples.filter(fold.test_rows),
            targets=list(compress(layer.targets, fold.test_targets)),
            predicted=fold.predicted
            or {model: values[cells] for model, values in layer.predicted.items()},
            observed=None if observed is None else observed[cells],
            min_outcomes=min(layer.min_outcomes, MIN_FOLD_OUTCOMES),
            folds=(),
            further_repeats=(),
            repeated=False,
        )

    return {fold.name: part(fold) for fold in layer.every_fold}


@remembered
def flat_in_folds(layer: Layer, model: str, pooled: bool) -> Bools:
    """For each target (or once, if `pooled`): is the prediction constant within each fold?

    Such predictions differ only by the folds' training means, which fall as the tested outcomes
    rise, so their pooled correlation would be negative by construction.
    """
    observed, predicted = outcomes(layer), layer.predicted[model]
    width = 1 if pooled else len(layer.targets)
    if not layer.folds:
        return np.zeros(width, bool)
    kept = complete(observed, predicted)
    flat, shown = np.ones(width, bool), np.zeros(width, bool)
    for fold in layer.folds:
        cells = kept[fold.test_rows] & fold.test_targets
        flat &= constant(predicted[fold.test_rows], cells, axis=None if pooled else 0)
        shown |= (cells.any(axis=1) if pooled else cells).sum(axis=0) > 1
    if (flat & ~shown).any():
        # Any prediction is constant in a fold of one row: there, only the training mean is flat.
        values, counts = np.where(kept, observed, 0.0), kept.astype(np.intp)
        if pooled:
            values, counts = values.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
        others = (values.sum(axis=0) - values) / np.maximum(counts.sum(axis=0) - counts, 1)
        same = np.isclose(predicted, others, rtol=1e-9, atol=0) | ~kept
        flat &= shown | same.all(axis=None if pooled else 0)
    if layer.pooled and not pooled:
        flat |= flat_in_folds(layer, model, True)
    return flat
