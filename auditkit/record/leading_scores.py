"""Gives a score as it may lead an account of the study, where the sealed one would flatter."""

import polars as pl

from auditkit.contracts.names import MEAN

SELECTED_SCORE = "selected_score"
"""The table that has the selected candidate's score with the optimism of its selection removed."""


def without_optimism(scores: pl.DataFrame, corrected: pl.DataFrame) -> pl.DataFrame:
    """Rows of `metrics`, where the selected candidate's gain a `corrected` score and its interval.

    `estimate` stays the plain statistic, so the interval is stretched to hold it.
    """
    keys = ["cohort", "split", "model", "target", "metric"]
    if "part" in corrected.columns:  # in `metrics`, only the first layer has an overall row
        corrected = corrected.filter(pl.col("part").is_null() | pl.col("target").is_not_null())
    own = corrected.select(*keys, "corrected", _low="corrected_low", _high="corrected_high")
    joined = scores.join(own, on=keys, how="left", nulls_equal=True, maintain_order="left")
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
