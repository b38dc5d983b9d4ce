"""Fits of a model of the stratum alone, such as a lineage reference, for many targets at once.

Such a fit follows from each stratum's count and total. The results are those of `run_fold` and
`run_final`.
"""

from collections.abc import Sequence

import numpy as np

from auditkit import rounding, stats
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.joint import StrataLearner
from auditkit.contracts.learner import Features, LinearFit
from auditkit.contracts.names import STRATUM_BLOCK
from auditkit.modelling.blank_fold import blank_fold
from auditkit.modelling.dataset import Dataset, ModelRecipe
from auditkit.modelling.fold_ranks import is_categorical, mid_ranks, ranked
from auditkit.modelling.leading import CHOICE, linear_choices
from auditkit.modelling.preprocessing import Scaling, limited
from auditkit.modelling.training_fits import training_fits
from auditkit.modelling.tuning import (
    MIN_TRAINING_ROWS,
    FinalTask,
    FittedModel,
    FoldTask,
    best_on_average,
    run_final,
)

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
    features = data.space.spans[STRATUM_BLOCK]
    slots, predicted, training, records = blank_fold(data, task, len(features))
    choices, ranks = [np.empty(0, CHOICE)], []
    if len(slots):
        targets, member = targets[slots], _indicators(data)
        observed, strata = data.observed[:, targets], member.argmax(axis=0)
        if task.settings:
            records["setting"][slots] = np.array(task.settings[recipe.name])[slots]
        elif len(recipe.learner.settings()) > 1:
            tuned = _tuned(task, member, observed)
            records["setting"][slots], records["inner_score"][slots] = zip(*tuned, strict=True)
        levels = _levels(recipe, member[:, rows], observed[rows])
        levels = levels[:, np.arange(len(slots)), records["setting"][slots]]
        predicted[:, slots] = rounding.tied(levels[strata[task.test.rows]])
        training[:, slots] = training_fits(data, rows, targets, levels[strata[rows]])
        if is_categorical(data, np.array(features), len(observed)):
            ranks.append((targets, mid_ranks(levels, member @ np.isfinite(observed))[strata]))
        if task.explains:
            shares = member[:-1, rows] @ np.isfinite(observed[rows]) / records["rows"][slots]
            weights = (levels[:-1] - levels[-1]) * np.sqrt(shares * (1 - shares))
            numbers, pairs = np.array(features), zip(targets.tolist(), weights.T, strict=True)
            choices += [linear_choices(target, numbers, own) for target, own in pairs]
    return {
        "predicted0": predicted,
        "fits0": records,
        "training0": training,
        "features0": np.tile(np.array(features, np.int32), len(slots)),
        "choices0": np.concatenate(choices),
    } | ranked(data, 0, ranks)


def run_strata_final(data: Dataset, task: FinalTask) -> list[FittedModel]:
    """The final fits of the task's one recipe."""
    [recipe], features = task.recipes, np.array(data.space.spans[STRATUM_BLOCK], np.intp)
    if not all(np.array_equal(fixed, features) for fixed in (task.features or {}).values()):
        return run_final(data, task)
    settings = np.array(task.settings[recipe.name])
    targets, settings = np.array(task.targets)[settings >= 0], settings[settings >= 0]
    member, observed = _indicators(data), data.observed[:, targets]
    levels = _levels(recipe, member, observed)[:, np.arange(len(targets)), settings].T
    counts = np.isfinite(observed).T @ member.T
    rows = counts.sum(axis=1)
    fitted = []
    for target, own, shares, count in zip(
        targets.tolist(), levels, counts[:, :-1] / rows[:, None], rows.tolist(), strict=True
    ):
        effects = own[:-1] - own[-1]
        fit = LinearFit(effects * np.sqrt(shares * (1 - shares)), float(own[-1] + effects @ shares))
        scaling = _scaling(data, recipe, features, shares)
        fitted.append(FittedModel(recipe.name, target, scaling, fit, int(count)))
    return fitted


def _scaling(data: Dataset, recipe: ModelRecipe, features: Ints, shares: Floats) -> Scaling:
    """What `prepare` learns from indicators that are 1 in these `shares` of the rows."""
    varies, medians = (shares > 0) & (shares < 1), (1 + np.sign(shares - 0.5)) / 2
    scaling = Scaling(features, medians, shares, np.where(varies, np.sqrt(shares - shares**2), 1))
    extremes = (np.array([np.floor(shares), np.ceil(shares)]) - shares) / scaling.scales
    return limited(data, recipe, scaling, Features(extremes, None))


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
