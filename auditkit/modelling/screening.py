"""Statistics for screening, for many targets and folds at once.

Sums over disjoint parts add up. So one matrix product for each inner test part gives the
statistics of every inner training fold and of the outer one, and no fold sees a row of its test
part. A survival outcome is screened by its martingale residuals, each of which depends on other
rows. So it takes a further slot for each inner fold, with the residuals of that fold's rows alone.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.learner import BlockStatistics
from auditkit.contracts.outcomes import Survival
from auditkit.errors import PluginError
from auditkit.jit import kernel
from auditkit.modelling.dataset import Dataset, ModelRecipe, Part
from auditkit.modelling.feature_lists import NO_FEATURES, ListedFeatures, narrowed

_TILE = 512


class Screening:
    """Chooses features for some targets, from all of `parts` or from all but one."""

    def __init__(
        self, data: Dataset, parts: Sequence[Part], targets: Sequence[int], blocks: Iterable[str]
    ) -> None:
        self.data, self.spans = data, data.space.spans
        self.slot = {target: slot for slot, target in enumerate(targets)}
        outcomes, self.fold_slots = _screened_outcomes(data, parts, targets)
        columns, weights, self.totals = _outcome_sums(data, parts, outcomes)
        self.sums = {
            name: _feature_sums(data, self.spans[name], columns, weights)
            for name in set(blocks) & set(self.spans)
        }
        self.target_features = len(data.space) + np.arange(len(data.target_values))

    def select(self, recipes: Sequence[ModelRecipe], target: int, parts: Bools) -> list[Ints]:
        """The features that each recipe's screen keeps, judged on the parts marked True."""
        statistics: dict[str, BlockStatistics] = {}
        chosen, slot = [], self.slot[target]
        if target in self.fold_slots and not parts.all():
            slot = self.fold_slots[target] + np.flatnonzero(~parts).item()
        for recipe in recipes:
            names = [name for name in recipe.blocks if name in self.spans]
            for name in set(names) - set(statistics):
                arrays = _statistics(*self.sums[name], self.totals, slot, parts)
                statistics[name] = BlockStatistics(
                    name,
                    *arrays,
                    self.data.space.blocks[name],
                    self.data.target_name(target),
                    self.data.outcome_type(target),
                )
            blocks = [statistics[name] for name in names]
            if listed := self.data.listed.get(recipe.name):
                kept = self._among_listed(recipe, blocks, listed)
            else:
                kept = _screened(recipe, blocks)
            features = [self._numbered(name, at) for name, at in zip(names, kept, strict=True)]
            if len(names) < len(recipe.blocks):
                features.append(self.target_features)
            chosen.append(np.concatenate([np.empty(0, np.intp), *features]))
        return chosen

    def _numbered(self, block: str, kept: Ints) -> Ints:
        return kept + self.spans[block].start

    def _among_listed(
        self, recipe: ModelRecipe, blocks: Sequence[BlockStatistics], listed: ListedFeatures
    ) -> list[Ints]:
        """The screen sees only the features on offer, and those of `keep` are added to its own."""
        if listed.offered is None:
            chosen = _screened(recipe, blocks)
        else:
            offered = [listed.offered.within(b.target, self.spans[b.name]) for b in blocks]
            seen = [narrowed(b, at) for b, at in zip(blocks, offered, strict=True) if len(at)]
            picks = iter(_screened(recipe, seen))
            chosen = [at[next(picks)] if len(at) else NO_FEATURES for at in offered]
        return [
            np.union1d(at, listed.kept.within(block.target, self.spans[block.name]))
            for block, at in zip(blocks, chosen, strict=True)
        ]


def _screened(recipe: ModelRecipe, blocks: Sequence[BlockStatistics]) -> list[Ints]:
    """The positions that the recipe's screen keeps in each block."""
    kept = [np.asarray(at, np.intp) for at in recipe.screen.select(blocks)] if blocks else []
    if len(kept) != len(blocks):
        raise PluginError(f"The screen of {recipe.name} must return one array per block.")
    for block, at in zip(blocks, kept, strict=True):
        # The kernels do not check bounds.
        if len(at) and not 0 <= at.min() <= at.max() < len(block.variance):
            raise PluginError(
                f'A screen chose a feature that the block "{block.name}" does not have.'
            )
    return kept


def _screened_outcomes(
    data: Dataset, parts: Sequence[Part], targets: Sequence[int]
) -> tuple[Floats, dict[int, int]]:
    """What features are correlated with, as slots by the parts' rows by cells; and for each
    survival target, the first of its slots that leave out one part each."""
    outcomes = [
        np.where(part.targets, data.observed[part.rows], np.nan)[None]
        if data.pooled
        else data.observed[np.ix_(part.rows, np.array(targets))].T[:, :, None]
        for part in parts
    ]
    joined, fold_slots = np.concatenate(outcomes, axis=1), {}
    owner = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])[:, None]
    by_fold: list[Floats] = []
    for slot, target in enumerate(targets):
        if isinstance(survival := data.outcome_type(target), Survival):
            fold_slots[target] = len(targets) + len(by_fold)
            by_fold += [
                survival.martingale_residuals(np.where(owner == part, np.nan, joined[slot]))[None]
                for part in range(len(parts))
            ]
            joined[slot] = survival.martingale_residuals(joined[slot])
    return np.concatenate([joined, *by_fold]), fold_slots


def _outcome_sums(
    data: Dataset, parts: Sequence[Part], everything: Floats
) -> tuple[list[Ints], list[Floats], Floats]:
    """For each part: its columns, their counts and outcome sums, and totals of 1, y and y²."""
    outcomes = np.split(
        everything, np.cumsum([len(part.rows) for part in parts[:-1]], dtype=int), axis=1
    )
    counts = np.isfinite(everything).sum(axis=(1, 2))
    centre = np.nansum(everything, axis=(1, 2)) / np.maximum(counts, 1)
    columns, weights, totals = [], [], []
    for part, y in zip(parts, outcomes, strict=True):
        y = y - centre[:, None, None]
        count, total = np.isfinite(y).sum(axis=2), np.nansum(y, axis=2)
        used, inverse = np.unique(data.column[part.rows], return_inverse=True)
        merged = np.zeros((len(used), 2 * len(y)))
        np.add.at(merged, inverse, np.concatenate([count, total]).T)
        columns.append(used)
        weights.append(merged.T.copy())
        totals.append([count.sum(axis=1), total.sum(axis=1), np.nansum(y * y, axis=(1, 2))])
    return columns, weights, np.array(totals, dtype=float)


def _feature_sums(
    data: Dataset, span: range, columns: Sequence[Ints], weights: Sequence[Floats]
) -> tuple[Floats, Ints, Floats]:
    """Sums of x, xy and x² by part and target; and, where a feature has gaps, of 1 and y."""
    count = len(weights[0]) // 2
    gappy = np.flatnonzero(np.isnan(data.means[span.start : span.stop]))
    sums = np.empty((len(columns), 3 * count, len(span)))
    gap_sums = np.empty((len(columns), 2 * count, len(gappy)))
    for start in range(0, len(span), _TILE):
        tile = slice(start, min(start + _TILE, len(span)))
        values = data.values[span.start + tile.start : span.start + tile.stop]
        gaps = slice(*np.searchsorted(gappy, [tile.start, tile.stop]))
        for part, (used, weight) in enumerate(zip(columns, weights, strict=True)):
            x, squares = _shifted(values, used)
            sums[part, : 2 * count, tile] = weight @ x.T
            sums[part, 2 * count :, tile] = weight[:count] @ squares.T
            if gaps.stop > gaps.start:
                lacking = np.isnan(values[gappy[gaps] - start][:, used])
                gap_sums[part, :, gaps] = weight @ lacking.T.astype(float)
    return sums, gappy, gap_sums


@kernel
def _shifted(values: Floats, used: Ints) -> tuple[Floats, Floats]:
    """The used columns and their squares, less each feature's first value to keep precision."""
    x, squares = np.empty((len(values), len(used))), np.empty((len(values), len(used)))
    for feature in range(len(values)):
        row, shift = values[feature], 0.0
        for value in row:
            if not np.isnan(value):
                shift = value
                break
        for i in range(len(used)):
            value = row[np.uintp(used[i])] - shift
            value = 0.0 if np.isnan(value) else value
            x[feature, i], squares[feature, i] = value, value * value
    return x, squares


@kernel
def _statistics(
    sums: Floats, gappy: Ints, gap_sums: Floats, totals: Floats, slot: int, parts: Bools
) -> tuple[Floats, Floats, Floats]:
    count, width = totals.shape[2], sums.shape[2]
    sx, sxy, sxx = np.zeros(width), np.zeros(width), np.zeros(width)
    lacking, y_lacking = np.zeros(width), np.zeros(width)
    n = sy = syy = 0.0
    for part in range(len(parts)):
        if parts[part]:
            n += totals[part, 0, slot]
            sy += totals[part, 1, slot]
            syy += totals[part, 2, slot]
            x, xy, xx = sums[part, slot], sums[part, count + slot], sums[part, 2 * count + slot]
            for j in range(width):
                sx[j] += x[j]
                sxy[j] += xy[j]
                sxx[j] += xx[j]
            for j in range(len(gappy)):
                lacking[gappy[j]] += gap_sums[part, slot, j]
                y_lacking[gappy[j]] += gap_sums[part, count + slot, j]
    y_scatter = syy - sy * sy / n
    y_varies = y_scatter > 1e-13 * syy
    for j in range(width):
        present = max(n - lacking[j], 1.0)
        mean = sx[j] / present
        scatter = sxx[j] - mean * sx[j]
        varies = scatter > 1e-13 * sxx[j]
        r = (sxy[j] - mean * (sy - y_lacking[j])) / np.sqrt(scatter * y_scatter)
        sxx[j] = scatter / present if varies else 0.0
        sxy[j] = r if varies and y_varies else 0.0
        lacking[j] /= n
    return lacking, sxx, sxy
