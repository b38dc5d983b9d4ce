"""Ranks each tested row among all rows, by its own fold's model, for a model of categories.

Such a model ties the rows of a category. Another fold's model gives that category a slightly
different value, which is lower when its own tested outcomes are higher, so pooled predictions
would break every tie against the model. Folds that agree on the order give exactly equal ranks.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.layer import Fold
from auditkit.modelling.dataset import Dataset

_MOST_LEVELS = 5
_FIRST_LOOK = 32
_WILD_TYPE, _RARE = 0.5, 0.85  # a rank, and the share of rows that lack one rare marker
_PUSH = 6
"""See `RankTally.of`. Set by simulation, as the least that leaves no score too high."""


def has_few_profiles(data: Dataset, features: Ints, most: float) -> bool:
    """Whether the features take at most so many combinations of values."""
    own = features[features < len(data.values)]
    return all(
        len({column.tobytes() for column in data.values[some].T}) <= most
        for some in (own[:_FIRST_LOOK], own)
    )


def _many_share_a_profile(data: Dataset, own: Ints) -> bool:
    """Whether a third of the samples do, as with a marker that most do not express."""
    return all(
        3 * max(Counter(one.tobytes() for one in data.values[some].T).values())
        >= len(data.values.T)
        for some in (own[:1], own)
    )


def is_categorical(
    data: Dataset, features: Ints, measured: int, fitted: Floats | None = None
) -> bool:
    """Whether a linear fit ties many rows, or has few features, a tenth of them categories.

    `measured` counts the outcomes of its target, since a few features overfit a few outcomes.
    `fitted` holds its predictions for its training rows, where it may have dropped features.
    """
    own, groups = features[features < len(data.values)], min(data.groups.max() + 1, measured)
    if not data.ranks_folds or not len(own):
        return False
    if fitted is not None and 2 * len(np.unique(fitted)) <= min(len(fitted), groups):
        return True
    if 4 * len(own) > groups:
        return has_few_profiles(data, own, groups / 2)
    if _many_share_a_profile(data, own):
        return True
    for columns in (slice(_FIRST_LOOK), slice(None)):
        steps = np.diff(np.sort(data.values[own, columns]), axis=1)
        levels = 1 + (steps > 0).sum(axis=1)
        own = own[levels <= _MOST_LEVELS]
    return 10 * (levels[levels <= _MOST_LEVELS] > 1).sum() >= len(features)


def categorical_targets(data: Dataset, features: Ints, targets: Ints) -> Bools:
    """`is_categorical`, for each of some targets that share their features."""
    measured = np.isfinite(data.observed[:, targets]).sum(axis=0)
    counts = np.unique(measured)
    # More outcomes never turn a yes into a no, so a few trials find where it begins.
    first = bisect_left(counts, True, key=lambda count: is_categorical(data, features, count))
    return np.isin(measured, counts[first:])


def mid_ranks(predicted: Floats, counts: Floats | Bools) -> Floats:
    """The share of a column's counted rows that lie below each prediction, plus half its ties."""
    predicted = rounding.tied(predicted)
    order = np.argsort(predicted, axis=0)
    rising, sizes = (np.take_along_axis(side, order, axis=0) for side in (predicted, counts))
    through = np.cumsum(sizes, axis=0, dtype=float)
    steps = np.pad(rising[1:] != rising[:-1], ((1, 1), (0, 0)), constant_values=True)
    below = np.maximum.accumulate(np.where(steps[:-1], through - sizes, 0))
    up_to = np.minimum.accumulate(np.where(steps[1:], through, np.inf)[::-1])[::-1]
    ranks = np.empty(predicted.shape, np.float32)
    np.put_along_axis(ranks, order, (below + up_to) / np.maximum(2 * through[-1], 1), axis=0)
    return np.where(np.isnan(predicted), np.nan, ranks)


def ranked(
    data: Dataset, place: int, found: Sequence[tuple[Ints, Floats]]
) -> dict[str, np.ndarray]:
    """A recipe's part of a fold's result, from pairs of targets and their ranks in all rows."""
    nothing = np.empty(0, np.intp), np.empty((len(data.observed), 0), np.float32)
    targets, ranks = zip(nothing, *found, strict=True)
    return {f"ranked{place}": np.concatenate(targets), f"ranks{place}": np.hstack(ranks)}


class RankTally:
    """Gathers one model's ranks, fold by fold."""

    def __init__(self, observed: Floats) -> None:
        self._observed = observed
        self._tested: dict[str, tuple[Ints, Floats, Floats]] = {}
        self._total, self._wild_total = np.zeros(observed.shape), np.zeros(observed.shape[1])
        self._ranked, self._varied, self._sparse = np.zeros((3, observed.shape[1]), np.intp)

    def add(self, fold: Fold, varies: Bools, targets: Ints, ranks: Floats) -> None:
        """`ranks` is all rows by `targets`. `varies` marks the fits that are not constant."""
        self._varied += varies
        if len(targets := targets[kept := varies[targets]]):
            wild, is_sparse = _wild_type(ranks := ranks[:, kept])
            self._total[:, targets] += ranks
            self._wild_total[targets] += wild
            self._ranked[targets] += 1
            self._sparse[targets] += is_sparse
            self._tested[fold.name] = targets, ranks[fold.test_rows], wild

    def of(self, fold: Fold) -> Floats | None:
        """The fold's tested cells, for the targets that most folds ranked; None if there are none.

        A row with a high outcome pushes others down in the folds that it trains, which would
        flatter a model by up to 3 / rows, and by less the larger the folds. So each rank moves
        slightly away from its mean over all folds. Rows that were tied stay tied.

        With rare markers, how many carriers lie above the wild type turns on the training mean, and
        so on the fold's outcomes. There the wild type has the same rank in every fold.
        """
        if fold.name not in self._tested:
            return None
        targets, own, wild = self._tested[fold.name]
        count = self._ranked[targets]
        # Other folds may have picked a rare marker for one tied row's own outcome.
        usual = _mean_over_ties(self._total[np.ix_(fold.test_rows, targets)] / count, own)
        if (is_sparse := 2 * self._sparse[targets] > count).any():
            usual = usual - is_sparse * (self._wild_total[targets] / count - _WILD_TYPE)
            own = np.where(is_sparse, own - wild + _WILD_TYPE, own)
            usual = np.where(is_sparse & (own == _WILD_TYPE), own, usual)
        rows = np.isfinite(self._observed).sum(axis=0)[targets]
        ranks = np.full((len(own), len(self._ranked)), np.nan)
        ranks[:, targets] = own + _PUSH * fold.train_rows.mean() ** 2 / rows * (own - usual)
        ranks[:, 2 * self._ranked <= self._varied] = np.nan
        return None if np.isnan(ranks).all() else ranks[:, fold.test_targets]


def _mean_over_ties(values: Floats, ranks: Floats) -> Floats:
    """Each value's mean over the cells of its column that have the same rank."""
    level = np.nan_to_num(ranks, nan=2) + 3 * np.arange(ranks.shape[1])
    tie = np.unique(level.ravel(), return_inverse=True)[1]
    means = (np.bincount(tie, values.ravel()) / np.bincount(tie))[tie].reshape(values.shape)
    return np.where(rounding.gap(means, values) == 0, values, means)  # ties must stay exact


def _wild_type(ranks: Floats) -> tuple[Floats, Bools]:
    """Each column's rank that a third of the rows or more share, and whether it stands out as that
    of rare markers does."""
    rising = np.sort(ranks.T)
    likely = rising[:, [len(ranks) // 3, len(ranks) // 2, 2 * len(ranks) // 3]].T
    shares = np.array([(ranks == one).mean(axis=0) for one in likely])
    few_levels = (rising[:, 1:] > rising[:, :-1]).sum(axis=1) < _MOST_LEVELS
    commonest = np.take_along_axis(likely, shares.argmax(axis=0)[None], axis=0)[0]
    return commonest, shares.max(axis=0) >= np.where(few_levels, _RARE, 1 / 3)


def with_ranks(fold: Fold, tallies: Mapping[str, RankTally]) -> Fold:
    """The fold, with the ranks of each model that has any."""
    found = {model: tally.of(fold) for model, tally in tallies.items()}
    return replace(fold, ranks={model: own for model, own in found.items() if own is not None})
