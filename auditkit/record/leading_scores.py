"""Gives a score as it may lead an account of the study, where the sealed one would flatter."""

import polars as pl

from auditkit.contracts.names import MEAN

SELECTED_SCORE = "selected_score"
"""The table that has the selected candidate's score with the optimism of its selection removed."""
NO_SCORES = pl.DataFrame(
    schema=dict.fromkeys(("cohort", "split", "fold", "model", "target", "metric"), pl.String)
    | dict.fromkeys(("estimate", "low", "high"), pl.Float64)
    | {"evidence": pl.String}
)
"""The table `metrics` before anything is evaluated."""
_KEYS = ("cohort", "split", "model", "target", "metric")


def over_folds(metrics: pl.DataFrame, by_dataset: list[str]) -> pl.DataFrame:
    """The rows of `metrics` that are of no single fold.

    A split in `by_dataset` gets the mean of its datasets' own scores, over those in which every
    model has one. That has no interval, since resampling samples says nothing of new datasets.
    """
    whole = pl.col("fold").fill_null("") == ""
    if not by_dataset:
        return metrics.filter(whole)
    keys = [key for key in _KEYS if key in metrics.columns]
    alike = [key for key in keys if key != "model"]
    folds = metrics.filter(~whole, pl.col("split").is_in(by_dataset)).drop_nulls("estimate")
    complete = folds.filter(pl.len().over(*alike, "fold") == pl.col("model").n_unique().over(alike))
    means = complete.group_by(keys).agg(_mean=pl.col("estimate").mean())
    rows = metrics.filter(whole).join(
        means, on=keys, how="left", nulls_equal=True, maintain_order="left"
    )
    return rows.with_columns(
        pl.when(pl.col("_mean").is_null()).then(pl.col("low", "high")),
        estimate=pl.coalesce("_mean", "estimate"),
    ).drop("_mean")


def corrected_over_folds(
    corrected: pl.DataFrame, metrics: pl.DataFrame, by_dataset: list[str]
) -> pl.DataFrame:
    """The table `SELECTED_SCORE`, with the same optimism taken off the scores of `over_folds`."""
    sealed, leading = (over_folds(metrics, splits) for splits in ([], by_dataset))
    moves = sealed.select(*_KEYS, _move=leading["estimate"] - pl.col("estimate"))
    rows = corrected.join(moves, on=_KEYS, how="left", nulls_equal=True, maintain_order="left")
    limits = pl.col("corrected_low", "corrected_high")
    return rows.with_columns(
        pl.when(~pl.col("split").is_in(by_dataset)).then(limits),
        pl.col("corrected") + pl.col("_move").fill_null(0),
    ).drop("_move")


def without_optimism(scores: pl.DataFrame, corrected: pl.DataFrame) -> pl.DataFrame:
    """Rows of `metrics`, where the selected candidate's gain a `corrected` score and its interval.

    `estimate` stays the plain statistic, so the interval is stretched to hold it.
    """
    if "part" in corrected.columns:  # in `metrics`, only the first layer has an overall row
        corrected = corrected.filter(pl.col("part").is_null() | pl.col("target").is_not_null())
    own = corrected.select(*_KEYS, "corrected", _low="corrected_low", _high="corrected_high")
    joined = scores.join(own, on=_KEYS, how="left", nulls_equal=True, maintain_order="left")
    low, high = pl.min_horizontal("_low", "estimate"), pl.max_horizontal("_high", "estimate")
    limited = pl.when(pl.col("_low").is_not_null())
    return joined.with_columns(
        low=limited.then(low).otherwise("low"), high=limited.then(high).otherwise("high")
    ).select(pl.col(scores.columns).exclude("evidence"), "corrected", "evidence")


def within_targets(metrics: pl.DataFrame, correlations: list[str]) -> pl.DataFrame:
    """Overall rows for one layer that 0.1.0 scored over all pairs: the means of its targets' rows.

    A correlation is taken within folds, as that version's pooling of folds understates it. The
    constant reference is left out, because it was one mean for all targets.
    """
    rows = metrics.filter(pl.col("target").is_not_null(), pl.col("model") != MEAN)
    keys = [name for name in rows.columns if name not in ("target", "estimate", "low", "high")]
    means = rows.group_by(keys, maintain_order=True).agg(pl.col("estimate").mean())
    of_folds = pl.col("estimate").filter(pl.col("fold").is_not_null()).mean()
    by_folds = pl.col("fold").is_null() & pl.col("metric").is_in(correlations)
    estimate = pl.when(by_folds).then(of_folds.over("model", "metric"))
    means = means.with_columns(estimate=estimate.fill_null(pl.col("estimate")))
    return pl.concat([metrics.clear(), means], how="diagonal")
