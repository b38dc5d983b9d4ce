"""What a fold's model predicts for its own training rows, which pooling the folds needs."""

from dataclasses import replace

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.learner import Features, Fit, LinearFit
from auditkit.modelling.dataset import Cells, Dataset, ModelRecipe
from auditkit.modelling.preprocessing import Scaling

COLUMNS = ("mean", "spread", "correlation")


def like_new_rows(
    data: Dataset, recipe: ModelRecipe, scaling: Scaling, fit: Fit, cells: Cells, seed: int
) -> Floats | None:
    """Predictions for the training rows with each feature shuffled, so that none is remembered.

    A kernel model repeats its training outcomes, yet falls back towards 0 for new rows. Only the
    level that it gives to new rows may be removed from them. None for a fit whose mean over the
    training rows is that level already, as a weighted sum's is.
    """
    if type(fit) is LinearFit or recipe.learner.collapses:
        return None
    known = scaling.apply(data, cells)
    rows = np.repeat(np.arange(len(known.x))[:, None], known.x.shape[1], axis=1)
    own = scaling.features < len(data.values)  # a pooled task's target features stay in place
    rows[:, own] = np.random.default_rng(seed).permuted(rows[:, own], axis=0)
    missing = None if known.missing is None else np.take_along_axis(known.missing, rows, axis=0)
    return fit.predict(Features(np.take_along_axis(known.x, rows, axis=0), missing))


def training_fit(
    data: Dataset, cells: Cells, predicted: Floats, unseen: Floats | None = None
) -> Floats:
    """`COLUMNS` by target: for all targets of a pooled task, and otherwise for the cells' one.

    The correlation is Pearson's, with the outcome or with whether its event occurred. The mean is
    that of `unseen`, from `like_new_rows`, if there is any.
    """
    observed = data.outcome_type(cells.targets[0]).as_numbers(data.outcomes(cells))
    width = data.observed.shape[1] if data.pooled else 1
    targets = cells.targets if data.pooled else np.zeros(len(predicted), np.intp)
    counts = np.bincount(targets, minlength=width)

    def mean(values: Floats) -> Floats:
        return np.bincount(targets, values, width) / counts

    with np.errstate(divide="ignore", invalid="ignore"):
        level = mean(predicted)
        x, y = predicted - level[targets], observed - mean(observed)[targets]
        spread = np.sqrt(mean(x * x))
        spread[spread <= rounding.NOISE * np.abs(level)] = 0.0
        scale = spread * np.sqrt(mean(y * y))
        level = level if unseen is None else mean(unseen)
        return np.array([level, spread, np.where(scale > 0, mean(x * y) / scale, 0.0)])


def training_fits(data: Dataset, rows: Ints, targets: Ints, fitted: Floats) -> Floats:
    """`training_fit` for many targets at once, from predictions as `rows` by `targets`."""
    together = replace(data, observed=data.observed[np.ix_(rows, targets)], pooled=True)
    measured = np.isfinite(together.observed)
    return training_fit(together, Cells(*np.nonzero(measured)), fitted[measured])
