"""Measured against predicted values, in bins that disclose no sample's outcome."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.sdk import Floats, Ints, Layer, StudyView, Table, rounding, say, selects, stats

MOST_BINS = 10
LEAST_GROUPS = 5
"""Donors in a bin. Fewer could work out each other's outcomes from its mean and spread."""
_TARGETS_AT_ONCE = 256


def binned_outcomes(layer: Layer, study: StudyView) -> Iterator[Table]:
    """Each target's samples are put in order of prediction, and cut into bins of equal size."""
    # A second split would bin the same outcomes otherwise, and the difference could disclose one.
    if not layer.predicted or (layer.role == "development" and not selects(layer, study)):
        return
    model = stats.main_model(layer, study)
    columns = np.flatnonzero(stats.evaluable(layer, model))
    if layer.observed is None or not len(columns):
        return

    def centred(some: Ints) -> Floats:
        return rounding.tied(stats.centred(layer, model, some))

    predicted = np.hstack([own for _, own in stats.over_chunks(centred, columns, _TARGETS_AT_ONCE)])
    groups = layer.samples["group"].rank("dense").to_numpy()
    bins = bin_means(predicted, layer.observed[:, columns], groups, same_scale=not layer.rank_only)
    if bins is not None:
        table = bins.select(pl.lit(model).alias("model"), pl.all())
        note = say("binned-note", least=LEAST_GROUPS)
        yield Table("binned_outcomes", table, say("binned-title"), note, place="data")


def bin_means(
    predicted: Floats, measured: Floats, groups: np.ndarray, *, same_scale: bool
) -> pl.DataFrame | None:
    """By bin: the mean prediction, and the mean and standard deviation of the outcomes.

    Several targets are pooled as distances from their own mean outcome, in its standard deviations.
    Predictions on another scale than the outcomes are standardised by themselves.
    """
    paired = ~np.isnan(predicted) & ~np.isnan(measured)
    highest = np.max(predicted, axis=0, where=paired, initial=-np.inf)
    varies = highest > np.min(predicted, axis=0, where=paired, initial=np.inf)
    usable = np.flatnonzero(varies & (paired.sum(axis=0) >= 2 * LEAST_GROUPS))
    if not len(usable):
        return None

    def cells_of(columns: Ints) -> pl.DataFrame:
        kept = paired[:, columns]
        x, y = (np.where(kept, side[:, columns], np.nan) for side in (predicted, measured))
        targets, rows = np.nonzero(kept.T)
        # Equal predictions share a bin: the order of the rows must not part them.
        ranks = pl.DataFrame({"x": x[rows, targets], "target": targets})
        middle = ranks.select(pl.col("x").rank().over("target") - 0.5).to_series().to_numpy()
        if len(usable) > 1:
            unit = y if same_scale else x
            x = (x - np.nanmean(unit, axis=0)) / np.nanstd(unit, axis=0)
            y = (y - np.nanmean(y, axis=0)) / np.nanstd(y, axis=0)
        values = {"x": x[rows, targets], "y": y[rows, targets], "group": groups[rows]}
        return pl.DataFrame({"share": middle / kept.sum(axis=0)[targets], **values})

    cells = pl.concat(own for _, own in stats.over_chunks(cells_of, usable, _TARGETS_AT_ONCE))
    counts = paired.sum(axis=0)[usable]
    for number in range(min(MOST_BINS, int(np.median(counts)) // LEAST_GROUPS), 1, -1):
        bins = cells.group_by(bin=(pl.col("share") * number).cast(pl.Int64) + 1).agg(
            targets=pl.lit(len(counts)),
            values=pl.len(),
            groups=pl.col("group").n_unique(),
            predicted=pl.col("x").mean(),
            measured=pl.col("y").mean(),
            measured_sd=pl.col("y").std(),
            alike=pl.col("y").min() == pl.col("y").max(),
        )
        # A bin of equal outcomes would state every one of them.
        discloses = (bins["groups"] < LEAST_GROUPS) | bins["alike"]
        if bins.height > 1 and not discloses.any():
            return bins.drop("alike").sort("bin")
    return None
