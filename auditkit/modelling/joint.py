"""The tasks of a learner that fits many targets at once, on features that they all share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.joint import JointLearner, LinearFits
from auditkit.modelling.blank_fold import blank_fold
from auditkit.modelling.dataset import Cells, Dataset, ModelRecipe
from auditkit.modelling.fold_ranks import categorical_targets, mid_ranks, ranked
from auditkit.modelling.joint_fits import JointFit, leading_coefficients
from auditkit.modelling.leading import CHOICE, MOST_CHOSEN, linear_choices
from auditkit.modelling.preprocessing import Scaling, prepare
from auditkit.modelling.strata import (
    fits_by_strata,
    run_strata_final,
    run_strata_fold,
    strata_chunks,
)
from auditkit.modelling.training_fits import training_fits
from auditkit.modelling.tuning import (
    FinalTask,
    FittedModel,
    FoldTask,
    blaming,
    finite,
    run_final,
    run_fold,
)

_TARGETS_IN_A_TASK = 4500


def is_joint(data: Dataset, recipe: ModelRecipe) -> bool:
    """Whether the model's learner can fit targets together, and they have the same features."""
    learner, listed = recipe.learner, data.listed.get(recipe.name)
    if not isinstance(learner, JointLearner) or not recipe.screen.keeps_all:
        return False
    if data.pooled or data.has_events:
        return False
    if learner.fewest_targets > 1 and (
        data.fitted_apart or len(data.targets) < learner.fewest_targets
    ):
        return False
    own_features = listed and listed.offered and listed.offered.by_target
    return not own_features and not _keeps_own(data, recipe)


def _keeps_own(data: Dataset, recipe: ModelRecipe) -> bool:
    """Whether `keep` adds, for some target, a feature that is not on offer to all."""
    listed = data.listed.get(recipe.name)
    if not listed or not listed.offered or not listed.kept.by_target:
        return False
    return not np.isin(listed.kept.named, _features(data, recipe)).all()


def batches(
    data: Dataset, recipes: Sequence[ModelRecipe]
) -> Iterator[tuple[list[ModelRecipe], list[list[int]]]]:
    """Recipes that share their tasks, with each task's targets. A joint one has its own tasks."""
    own_tasks = {one.name: strata_chunks(data) for one in recipes if fits_by_strata(data, one)}
    own_tasks |= {one.name: _chunks(data) for one in recipes if is_joint(data, one)}
    if separate := [recipe for recipe in recipes if recipe.name not in own_tasks]:
        yield separate, data.chunks()
    yield from (([one], own_tasks[one.name]) for one in recipes if one.name in own_tasks)


def _chunks(data: Dataset) -> list[list[int]]:
    """Every task decomposes the features anew, so it takes many targets: more with more rows."""
    rows, count = data.observed.shape
    tasks = -(-count // max(_TARGETS_IN_A_TASK, 4 * rows))
    return [chunk.tolist() for chunk in np.array_split(np.arange(count), tasks)]


def run_any_fold(data: Dataset, task: FoldTask) -> dict[str, np.ndarray]:
    """One fold of one of the `batches`, as `run_fold` returns it."""
    recipe, rows = task.recipes[0], task.train.rows
    if not is_joint(data, recipe):
        return (run_strata_fold if fits_by_strata(data, recipe) else run_fold)(data, task)
    features, targets = _features(data, recipe), np.array(task.targets)
    slots, predicted, training, records = blank_fold(data, task, len(features))
    choices, ranks = [np.empty(0, CHOICE)], []
    if len(slots):
        targets = targets[slots]
        scaling, fits, x = _fit(data, recipe, features, rows, targets, task.seeds[0])
        test = scaling.apply(data, Cells(task.test.rows, np.zeros_like(task.test.rows)))
        predicted[:, slots] = rounding.tied(finite(fits.predict(test.x), recipe.name))
        training[:, slots] = training_fits(data, rows, targets, fits.predict(x))
        if (own := categorical_targets(data, features, targets)).any():
            every = np.arange(len(data.observed))
            values = fits.predict(scaling.apply(data, Cells(every, np.zeros_like(every))).x)
            measured = np.isfinite(data.observed[:, targets[own]])
            ranks.append((targets[own], mid_ranks(values[:, own], measured)))
        if task.explains:
            leading = zip(targets.tolist(), leading_coefficients(fits, MOST_CHOSEN), strict=True)
            choices += [linear_choices(one, features[at], own) for one, (at, own) in leading]
    return {
        "predicted0": predicted,
        "fits0": records,
        "training0": training,
        "features0": np.empty(0, np.int32),  # nothing was screened, so no set can be unstable
        "choices0": np.concatenate(choices),
    } | ranked(data, 0, ranks)


def run_any_final(data: Dataset, task: FinalTask) -> list[FittedModel]:
    """The final fits of one of the `batches`."""
    recipe = task.recipes[0]
    if not is_joint(data, recipe):
        return (run_strata_final if fits_by_strata(data, recipe) else run_final)(data, task)
    targets = np.array(task.targets)[np.array(task.settings[recipe.name]) >= 0]
    if not len(targets):
        return []
    features = task.features[recipe.name, targets[0]] if task.features else _features(data, recipe)
    rows = np.arange(len(data.observed))
    scaling, fits, _ = _fit(data, recipe, features, rows, targets, task.seeds[0], frozen=True)
    counts = np.isfinite(data.observed[:, targets]).sum(axis=0).tolist()
    return [
        FittedModel(recipe.name, target, scaling, JointFit(fits, place), counts[place])
        for place, target in enumerate(targets.tolist())
    ]


def _features(data: Dataset, recipe: ModelRecipe) -> Ints:
    spans = (data.space.spans[name] for name in recipe.blocks if name in data.space.spans)
    every = np.concatenate([np.arange(0), *(np.arange(one.start, one.stop) for one in spans)])
    listed = data.listed.get(recipe.name)
    if not listed or not listed.offered:
        return every
    return every[np.isin(every, np.union1d(listed.offered.common, listed.kept.common))]


def _fit(
    data: Dataset,
    recipe: ModelRecipe,
    features: Ints,
    rows: Ints,
    targets: Ints,
    seed: int,
    *,
    frozen: bool = False,
) -> tuple[Scaling, LinearFits, Floats]:
    """The fits, with the scaling that all training rows give, and those rows as scaled."""
    assert isinstance(recipe.learner, JointLearner)
    cells = Cells(rows, np.full(len(rows), targets[0]))
    training, scaling = prepare(data, recipe, features, cells, seed, frozen=frozen)
    training = replace(training, y=data.observed[np.ix_(rows, targets)], target=None)
    with blaming(recipe):
        return scaling, recipe.learner.fit_all(training), training.x
