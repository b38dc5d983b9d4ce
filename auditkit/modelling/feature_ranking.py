"""Tallies the features that folds chose, and ranks each model's leading ones.

Frames here name a target by its `slot` and a feature by its `number`, as `leading.CHOICE` does.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats, Ints
from auditkit.modelling.cross_validation import FoldResult
from auditkit.modelling.fit_groups import grouped
from auditkit.modelling.leading import largest
from auditkit.modelling.tuning import FittedModel

MOST_LISTED = 20
_KEYS = ["slot", "number"]


def tally(results: Sequence[FoldResult], model: str) -> pl.DataFrame:
    """For each feature that a fold chose: in how many of the `folds` its sign was `positive` and
    `negative`, and its mean `weight` over all of them, if it could be among the `listed`."""
    fits = np.stack([result.fits[model] for result in results])
    folds = (fits["setting"] >= 0).sum(axis=0)
    choices = np.concatenate([result.choices[model] for result in results])
    permuted = np.bincount(choices["slot"], choices["permuted"], len(folds)) > 0
    choices = choices[choices["permuted"] == permuted[choices["slot"]]]
    keys, which = np.unique(
        choices["slot"].astype(np.int64) << 32 | choices["feature"], return_inverse=True
    )
    slots = keys >> 32
    weights = np.bincount(which, choices["weight"]) / folds[slots]
    kept = permuted[slots]
    for _, at in _by_slot(slots):
        kept[at.start + largest(np.abs(weights[at]), MOST_LISTED)] = True
    listed = np.array([min(map(_most_listed, one["rows"], one["width"])) for one in fits.T])
    return pl.DataFrame(
        {
            "slot": slots.astype(np.int32),
            "number": keys.astype(np.int32),
            "weight": pl.Series(np.where(kept, weights, np.nan), nan_to_null=True),
            "positive": np.bincount(which, choices["sign"] > 0).astype(np.uint16),
            "negative": np.bincount(which, choices["sign"] < 0).astype(np.uint16),
            "folds": folds.astype(np.uint16)[slots],
            "listed": listed.astype(np.uint8)[slots],
            "permuted": permuted[slots],
        }
    )


def ranked(tallied: pl.DataFrame, final: Mapping[int, FittedModel]) -> pl.DataFrame:
    """One model's leading features. `final` has its final fits by slot, if it has any."""
    found = sorted(_leaders(tallied, final), key=lambda one: one[0])
    sizes = [len(numbers) for _, numbers, _, _ in found]
    leaders = pl.DataFrame(
        {
            "slot": np.repeat([one[0] for one in found], sizes).astype(np.int32),
            "number": np.concatenate([[], *(one[1] for one in found)]).astype(np.int32),
            "weight": np.concatenate([[], *(one[2] for one in found)]),
            "basis": pl.Series([one[3] for one in found], dtype=pl.String).gather(
                np.repeat(np.arange(len(found)), sizes)
            ),
        }
    )
    counts = tallied.select(*_KEYS, "positive", "negative", "folds")
    positive, negative = pl.col("positive").cast(pl.Int64), pl.col("negative").cast(pl.Int64)
    signed = pl.when(basis="permutation").then(positive - negative).otherwise("weight")
    agreeing = pl.when(signed > 0).then(positive).otherwise(negative)
    return leaders.join(counts, on=_KEYS, how="left", maintain_order="left").select(
        *_KEYS,
        rank=pl.int_range(1, pl.len() + 1).over("slot"),
        weight="weight",
        fold_share=((positive + negative) / pl.col("folds")).fill_null(0.0),
        sign_agreement=agreeing / (positive + negative),
        sign=signed.sign().cast(pl.Int64),
        basis="basis",
    )


def _leaders(
    tallied: pl.DataFrame, final: Mapping[int, FittedModel]
) -> Iterator[tuple[int, Ints, Floats, str]]:
    """For each slot: the leading features in order, their weights, and what those weights are."""
    linear = set()
    for group in (one for one in grouped(list(final.values())) if one.is_linear):
        for one, (columns, weights) in zip(group.members, group.leading(MOST_LISTED), strict=True):
            linear.add(slot := max(one.target, 0))
            at = largest(np.abs(weights), _most_listed(one.rows, len(one.scaling.features)))
            yield slot, one.scaling.features[columns[at]], weights[at], "final"
    rest = tallied.drop_nulls("weight").remove(pl.col("slot").is_in(linear)).sort(_KEYS)
    slots, numbers, means, listed, permuted = (
        rest[name].to_numpy() for name in (*_KEYS, "weight", "listed", "permuted")
    )
    for slot, rows in _by_slot(slots):
        sizes = np.where(permuted[rows], means[rows], np.abs(means[rows]))
        if slot in final:
            sizes *= np.isin(numbers[rows], final[slot].scaling.features)
        at = rows.start + largest(sizes, int(listed[rows.start]))
        yield slot, numbers[at], means[at], "permutation" if permuted[rows.start] else "folds"


def _most_listed(rows: int, features: int) -> int:
    """As many weights of a wide model as it has training rows could give their outcomes away."""
    return min(MOST_LISTED, max(rows // 4, 1)) if features > rows else MOST_LISTED


def _by_slot(slots: Ints) -> Iterator[tuple[int, slice]]:
    """Each slot's run in a sorted array."""
    distinct, starts, counts = np.unique(slots, return_index=True, return_counts=True)
    for slot, start, count in zip(distinct.tolist(), starts.tolist(), counts.tolist(), strict=True):
        yield slot, slice(start, start + count)
