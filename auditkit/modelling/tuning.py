"""The pure tasks of development: one outer fold, or the final fit, for a chunk of targets."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from auditkit import rounding, stats
from auditkit.contracts.base import Floats, Ints, derive_seed
from auditkit.contracts.learner import Fit, Setting
from auditkit.contracts.metrics import NamedMetric
from auditkit.errors import PluginError, plugin_at_work
from auditkit.modelling.additive import fit_additive, is_additive
from auditkit.modelling.dataset import POOLED, Cells, Dataset, ModelRecipe, Part
from auditkit.modelling.fold_ranks import is_categorical, mid_ranks, ranked
from auditkit.modelling.leading import CHOICE, fold_choices
from auditkit.modelling.preprocessing import Scaling, predict, prepare
from auditkit.modelling.screening import Screening
from auditkit.modelling.training_fits import COLUMNS, is_linear, training_fit

MIN_TRAINING_ROWS = 3
FIT_RECORD = np.dtype(
    [("setting", "i4"), ("inner_score", "f8"), ("converged", "?"), ("rows", "i4"), ("width", "i4")]
)


@dataclass(frozen=True)
class FoldTask:
    """One outer fold to tune, fit and predict. `inner` has the inner folds' test parts."""

    name: str
    train: Part
    test: Part
    inner: Sequence[Part]
    targets: Sequence[int]
    recipes: Sequence[ModelRecipe]
    metric: NamedMetric
    seeds: Sequence[int]
    settings: Mapping[str, Sequence[int]] | None = None
    """By model, each target's place in the grid, if that is settled and needs no tuning."""
    explains: bool = False
    """Whether to find the features that each fit leans on."""


@dataclass(frozen=True)
class FinalTask:
    """The final fits on every row, with fixed settings, and fixed features if they are given."""

    targets: Sequence[int]
    recipes: Sequence[ModelRecipe]
    settings: Mapping[str, Sequence[int]]
    features: Mapping[tuple[str, int], Ints] | None
    seeds: Sequence[int]


@dataclass(frozen=True)
class FittedModel:
    """One target's final fit under one model, with the scaling that its features need."""

    model: str
    target: int
    scaling: Scaling
    fit: Fit
    rows: int


def run_fold(data: Dataset, task: FoldTask) -> dict[str, np.ndarray]:
    """Run one fold. Recipe N gives `predictedN`, `fitsN`, `featuresN`, `trainingN`, `choicesN`,
    `rankedN` and `ranksN`."""
    parts = task.inner or [task.train]
    screening = Screening(data, parts, task.targets, (b for r in task.recipes for b in r.blocks))
    width = data.observed.shape[1] if data.pooled else len(task.targets)
    predicted = np.full((len(task.recipes), len(task.test.rows), width), np.nan)
    training = np.full((len(task.recipes), len(COLUMNS), width), np.nan)
    records = np.zeros((len(task.recipes), len(task.targets)), FIT_RECORD)
    records["setting"], records["inner_score"] = -1, np.nan
    features: list[list[Ints]] = [[np.empty(0, np.intp)] for _ in task.recipes]
    choices = [[np.empty(0, CHOICE)] for _ in task.recipes]
    ranks: list[list[tuple[Ints, Floats]]] = [[] for _ in task.recipes]
    grids = [recipe.learner.settings() for recipe in task.recipes]
    for slot, (target, seed) in enumerate(zip(task.targets, task.seeds, strict=True)):
        train = data.cells(task.train, target)
        if len(train.rows) < MIN_TRAINING_ROWS:
            continue
        if target == POOLED:
            test = data.cells(task.test, target)
        else:
            test = Cells(task.test.rows, np.full(len(task.test.rows), target))
        at = np.searchsorted(task.test.rows, test.rows), test.targets if data.pooled else slot
        measured = int(
            np.isfinite(data.observed if data.pooled else data.observed[:, target]).sum()
        )
        tuned = {} if task.settings else _tune(data, task, screening, grids, target, seed)
        chosen = screening.select(task.recipes, target, np.ones(len(parts), dtype=bool))
        for place, recipe in enumerate(task.recipes):
            settled = task.settings[recipe.name][slot] if task.settings else 0
            setting, score = tuned.get(place, (settled, np.nan))
            scaling, fits = _fit(data, recipe, chosen[place], train, [grids[place][setting]], seed)
            predicted[place][at] = rounding.tied(
                finite(predict(data, scaling, fits, test)[:, 0], recipe.name)
            )
            own = slice(None) if data.pooled else slice(slot, slot + 1)
            fitted = predict(data, scaling, fits, train)[:, 0]
            linear = is_linear(data, scaling, fits[0], train)
            training[place, :, own] = training_fit(data, train, fitted, linear=linear)
            if linear and np.ptp(fitted) and is_categorical(data, chosen[place], measured, fitted):
                ranks[place] += _ranks(data, task, scaling, fits, target)
            records[place, slot] = (
                setting, score, fits[0].converged, len(train.rows), len(chosen[place])
            )  # fmt: skip
            features[place].append(chosen[place])
            if task.explains:
                metric, cells = _tuning_metric(data, task, target), (train, test)
                choices[place].append(fold_choices(data, scaling, fits[0], cells, metric, seed))
    result = {}
    for place in range(len(task.recipes)):
        result[f"predicted{place}"], result[f"fits{place}"] = predicted[place], records[place]
        result[f"training{place}"] = training[place]
        result[f"features{place}"] = np.concatenate(features[place]).astype(np.int32)
        result[f"choices{place}"] = np.concatenate(choices[place])
        result |= ranked(data, place, ranks[place])
    return result


def _ranks(
    data: Dataset, task: FoldTask, scaling: Scaling, fits: Sequence[Fit], target: int
) -> Iterator[tuple[Ints, Floats]]:
    """A fit's targets and their ranks in all rows, unless each target is tested in one fold."""
    if task.test.targets.all():
        targets = np.flatnonzero(task.test.targets) if target == POOLED else np.array([target])
        measured = np.isfinite(data.observed[:, targets])
        rows, columns = np.nonzero(measured | (target != POOLED))
        values = np.full(measured.shape, np.nan)
        values[rows, columns] = predict(data, scaling, fits, Cells(rows, targets[columns]))[:, 0]
        yield targets, mid_ranks(values, measured)


def run_final(data: Dataset, task: FinalTask) -> list[FittedModel]:
    everything = Part(np.arange(len(data.observed)), np.ones(data.observed.shape[1], dtype=bool))
    blocks = [] if task.features else [b for recipe in task.recipes for b in recipe.blocks]
    screening = Screening(data, [everything], task.targets, blocks)
    fitted = []
    for slot, (target, seed) in enumerate(zip(task.targets, task.seeds, strict=True)):
        train = data.cells(everything, target)
        recipes = [recipe for recipe in task.recipes if task.settings[recipe.name][slot] >= 0]
        if task.features:
            chosen = [task.features[recipe.name, target] for recipe in recipes]
        else:
            chosen = screening.select(recipes, target, np.ones(1, dtype=bool))
        for recipe, features in zip(recipes, chosen, strict=True):
            setting = recipe.learner.settings()[task.settings[recipe.name][slot]]
            scaling, fits = _fit(data, recipe, features, train, [setting], seed, frozen=True)
            fitted.append(FittedModel(recipe.name, target, scaling, fits[0], len(train.rows)))
    return fitted


def best_setting(converged: Ints, scores: Floats, better: int) -> int:
    """The best setting's place: by convergence first, then by score, then the earliest."""
    merit = np.nan_to_num(better * scores, nan=-np.inf)
    merit[converged < converged.max()] = np.nan
    return int(rounding.order(-merit)[0])


def best_on_average(converged: Ints, scores: Floats, better: int) -> tuple[int, float]:
    """The best setting's place and its mean score, from scores as inner folds by settings."""
    scored = np.isfinite(scores).sum(axis=0)
    mean = np.nansum(scores, axis=0) / np.where(scored, scored, np.nan)
    setting = best_setting(converged, mean, better)
    return setting, float(mean[setting])


def finite(predicted: Floats, model: str) -> Floats:
    if not np.isfinite(predicted).all():
        raise PluginError(f'The learner of "{model}" predicted a number that is not finite.')
    return predicted


def _tuning_metric(data: Dataset, task: FoldTask, target: int) -> NamedMetric:
    return data.metrics[target] if data.metrics else task.metric


def _tune(
    data: Dataset,
    task: FoldTask,
    screening: Screening,
    grids: Sequence[Sequence[Setting]],
    target: int,
    seed: int,
) -> dict[int, tuple[int, float]]:
    """The chosen setting and its mean inner score, for each recipe that has a grid."""
    metric = _tuning_metric(data, task, target)
    places = [place for place, grid in enumerate(grids) if len(grid) > 1]
    recipes = [task.recipes[place] for place in places]
    scores = [np.full((len(task.inner), len(grids[place])), np.nan) for place in places]
    converged = [np.zeros(len(grids[place]), dtype=np.intp) for place in places]
    pieces = [data.cells(part, target) for part in task.inner] if places else []
    for fold, test in enumerate(pieces):
        others = pieces[:fold] + pieces[fold + 1 :]
        rows = np.concatenate([cells.rows for cells in others])
        if len(rows) < MIN_TRAINING_ROWS or len(test.rows) < 2:
            continue
        order = np.argsort(rows, kind="stable")
        train = Cells(rows[order], np.concatenate([cells.targets for cells in others])[order])
        chosen = screening.select(recipes, target, np.arange(len(pieces)) != fold)
        for i, place in enumerate(places):
            grid = grids[place]
            scaling, fits = _fit(data, recipes[i], chosen[i], train, grid, derive_seed(seed, fold))
            predicted = rounding.tied(predict(data, scaling, fits, test))
            scores[i][fold] = _inner_scores(data, metric, train, test, predicted)
            converged[i] += [fit.converged for fit in fits]
    tried = zip(places, converged, scores, strict=True)
    return {place: best_on_average(count, score, metric.better) for place, count, score in tried}


def _inner_scores(
    data: Dataset, metric: NamedMetric, train: Cells, test: Cells, predicted: Floats
) -> Floats:
    """Each setting's score. Like its headline, a pooled task's is the mean within targets,
    unless all the tested targets are new."""
    observed = data.outcomes(test)
    if not data.own_means or not np.isin(test.targets, train.targets).any():
        return stats.score(metric, np.repeat(observed[:, None], predicted.shape[1], 1), predicted)
    rows, targets = (np.unique(at, return_inverse=True)[1] for at in (test.rows, test.targets))

    def by_target(values: Floats) -> Floats:
        matrix = np.full((rows.max() + 1, targets.max() + 1), np.nan)
        matrix[rows, targets] = values
        return matrix

    outcomes = by_target(observed)
    scores = [stats.score(metric, outcomes, by_target(own)) for own in predicted.T]
    return stats.defined_mean(np.array(scores).T)


def blaming(recipe: ModelRecipe) -> AbstractContextManager[None]:
    return plugin_at_work(f'The learner of "{recipe.name}"')


def _fit(
    data: Dataset,
    recipe: ModelRecipe,
    features: Ints,
    cells: Cells,
    settings: Sequence[Setting],
    seed: int,
    *,
    frozen: bool = False,
) -> tuple[Scaling, Sequence[Fit]]:
    if len(settings) == 1 and is_additive(data, recipe, features):
        scaling, fit = fit_additive(
            data,
            features,
            cells,
            lambda part, own: _fit(part, recipe, own, cells, settings, seed, frozen=frozen),
        )
        return scaling, [fit]
    training, scaling = prepare(data, recipe, features, cells, seed, frozen=frozen)
    with blaming(recipe):
        fits = recipe.learner.fit(training, settings)
    if len(fits) != len(settings):
        raise PluginError(f'The learner of "{recipe.name}" must return one fit for each setting.')
    return scaling, fits
