"""A pooled linear model of samples' and targets' features, fitted as a sum of two parts.

A row for every outcome, with every feature of its sample, would fit no memory. But the samples'
part needs one row for each sample once the targets' means are set aside, and the targets' part
needs only their own few features.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.joint import JointLearner
from auditkit.contracts.learner import Fit, LinearFit
from auditkit.modelling.dataset import Cells, Dataset, ModelRecipe
from auditkit.modelling.preprocessing import Scaling, predict


def is_additive(data: Dataset, recipe: ModelRecipe, features: Ints) -> bool:
    """Whether the learner allows it, and the model has features of both kinds."""
    allowed = isinstance(recipe.learner, JointLearner) and recipe.learner.fits_blocks_apart
    of_samples = int((features < len(data.values)).sum())
    return allowed and not data.has_events and 0 < of_samples < len(features)


def fit_additive(
    data: Dataset,
    features: Ints,
    cells: Cells,
    fit: Callable[[Dataset, Ints], tuple[Scaling, Sequence[Fit]]],
) -> tuple[Scaling, LinearFit]:
    """`fit` fits the same cells of other outcomes, with some of the features."""

    def fitted(outcomes: Floats, own: Ints) -> tuple[Scaling, LinearFit]:
        observed = np.full_like(data.observed, np.nan)
        observed[cells.rows, cells.targets] = outcomes
        scaling, [found] = fit(replace(data, observed=observed), own)
        assert isinstance(found, LinearFit)
        return scaling, found

    y, of_samples = data.outcomes(cells), features < len(data.values)
    means = np.bincount(cells.targets, y) / np.maximum(np.bincount(cells.targets), 1)
    first, samples = fitted(y - means[cells.targets], features[of_samples])
    second, targets = fitted(
        y - predict(data, first, [samples], cells)[:, 0], features[~of_samples]
    )
    parts = ([getattr(one, field.name) for one in (first, second)] for field in fields(Scaling))
    scaling = Scaling(*(None if both[0] is None else np.concatenate(both) for both in parts))  # type: ignore[arg-type]
    coefficients = np.concatenate([samples.coefficients, targets.coefficients])
    return scaling, LinearFit(coefficients, samples.intercept + targets.intercept)
