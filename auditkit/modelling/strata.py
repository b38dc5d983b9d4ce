"""A fold of a model of the stratum alone, such as a lineage reference, for many targets at once.

Such a fit follows from each stratum's count and total. The results are those of `run_fold`.
"""

from collections.abc import Sequence

import numpy as np

from auditkit import rounding, stats
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.joint import StrataLearner
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.modelling.dataset import Dataset, ModelRecipe
from auditkit.modelling.leading import CHOICE, linear_choices
from auditkit.modelling.training_fits import COLUMNS, training_fits
from auditkit.modelling.tuning import FIT_RECORD, MIN_TRAINING_ROWS, FoldTask, best_on_average

_CELLS_IN_A_TASK = 500_000


def fits_by_strata(data: Dataset, recipe: ModelRecipe) -> bool:
    """Whether the model's only features are strata, and its learner can work from their totals."""
    if recipe.blocks != (STRATUM_BLOCK,) or not isinstance(recipe.learner, StrataLearner):
        return False
    if "fit_strata" not in vars(type(recipe.learner)):  # a subclass may have another `fit`
        return False
    if data.pooled or data.has_events or recipe.name in data.listed or not recipe.screen.keeps_all:
        return False
    return bool(np.isin(_indicators(data), (0, 1)).all())


def strata_chunks(data: Dataset) -> list[list[int]]:
    """The targets of each task."""
    count = data.observed.shape[1]
    tasks = min(count, data.observed.size // _CELLS_IN_A_TASK + 1)
    return [chunk.tolist() for chunk in np.array_split(np.arange(count), tasks)]


def run_strata_fold(data: Dataset, task: FoldTask) -> dict[str, np.ndarray]:
    """One fold of the task's one recipe."""
    [recipe], rows, targets = task.recipes, task.train.rows, np.array(task.targets)
    counts = np.isfinite(data.observed[np.ix_(rows, targets)]).sum(axis=0)
    slots, features = np.flatnonzero(counts >= MIN_TRAINING_ROWS), data.space.spans[STRATUM_BLOCK]
    predicted = np.full((len(task.test.rows), len(targets)), np.nan)
    training = np.full((len(COLUMNS), len(targets)), np.nan)
    records, choices = np.zeros(len(targets), FIT_RECORD), [np.empty(0, CHOICE)]
    records["setting"], records["inner_score"] = -1, np.nan
    if len(slots):
        targets, member = targets[slots], _indicators(data)
        observed, strata = data.observed[:, targets], member.argmax(axis=0)
        records[slots] = 0, np.nan, True, 0, len(features)
        records["rows"][slots] = counts[slots]
        if task.settings:
            records["setting"][slots] = np.array(task.settings[recipe.name])[slots]
        elif len(recipe.learner.settings()) > 1:
            tuned = _tuned(task, member, observed)
            records["setting"][slots], records["inner_score"][slots] = zip(*tuned, strict=True)
        levels = _levels(recipe, member[:, rows], observed[rows])
        levels = levels[:, np.arange(len(slots)), records["setting"][slots]]
        predicted[:, slots] = rounding.tied(levels[strata[task.test.rows]])
        training[:, slots] = training_fits(data, rows, targets, levels[strata[rows]])
        if task.explains:
            shares = member[:-1, rows] @ np.isfinite(observed[rows]) / counts[slots]
            weights = (levels[:-1] - levels[-1]) * np.sqrt(shares * (1 - shares))
            numbers, pairs = np.array(features), zip(targets.tolist(), weights.T, strict=True)
            choices += [linear_choices(target, numbers, own) for target, own in pairs]
    return {
        "predicted0": predicted,
        "fits0": records,
        "training0": training,
        "features0": np.tile(np.array(features, np.int32), len(slots)),
        "choices0": np.concatenate(choices),
    }


def _indicators(data: Dataset) -> Floats:
    """Strata by rows, with a last stratum for the rows that are in none."""
    span = data.space.spans[STRATUM_BLOCK]
    member = data.values[span.start : span.stop][:, data.column]
    return np.vstack([member, 1 - member.sum(axis=0)])


def _levels(recipe: ModelRecipe, member: Floats, observed: Floats) -> Floats:
    """The predictions from these training rows, as strata by targets by settings."""
    assert isinstance(recipe.learner, StrataLearner)
    least = np.fmin.reduce(observed)  # so that a constant outcome is predicted exactly
    counts, totals = member @ np.isfinite(observed), member @ np.nan_to_num(observed - least)
    grid = recipe.learner.settings()
    return np.stack([least + recipe.learner.fit_strata(counts, totals, one) for one in grid], -1)


def _tuned(task: FoldTask, member: Floats, observed: Floats) -> Sequence[tuple[int, float]]:
    """Each target's chosen setting and its mean inner score."""
    [recipe], strata = task.recipes, member.argmax(axis=0)
    width = len(recipe.learner.settings())
    scores = np.full((observed.shape[1], len(task.inner), width), np.nan)
    for fold, test in enumerate(task.inner):
        others = (part.rows for part in task.inner if part is not test)
        rows: Ints = np.concatenate([np.empty(0, np.intp), *others])
        able = np.isfinite(observed[rows]).sum(axis=0) >= MIN_TRAINING_ROWS
        able &= np.isfinite(observed[test.rows]).sum(axis=0) >= 2
        if able.any():
            levels = _levels(recipe, member[:, rows], observed[rows][:, able])
            predicted = rounding.tied(levels.reshape(len(member), -1))[strata[test.rows]]
            outcomes = np.repeat(observed[test.rows][:, able], width, axis=1)
            scores[able, fold] = stats.score(task.metric, outcomes, predicted).reshape(-1, width)
    converged = np.zeros(width, np.intp)
    return [best_on_average(converged, own, task.metric.better) for own in scores]
