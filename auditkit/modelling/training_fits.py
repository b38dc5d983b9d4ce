"""What a fold's model predicts for its own training rows, which pooling the folds needs."""

from dataclasses import replace

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.learner import Features, Fit, LinearFit
from auditkit.contracts.links import Link, apply_link
from auditkit.modelling.dataset import Cells, Dataset
from auditkit.modelling.fold_ranks import has_few_profiles
from auditkit.modelling.preprocessing import Scaling

COLUMNS = ("mean", "spread", "correlation")
_MOST_PAIRS = 200
_PART_WAY = 0.3
_LEAST_IN_A_CATEGORY = 8


def is_linear(data: Dataset, scaling: Scaling, fit: Fit, cells: Cells) -> bool:
    """Whether a fit is a weighted sum of its features, on the scale of the outcome or of its link.

    It is if its predictions between pairs of training rows lie on the line between theirs. Any
    model of a few large categories counts, since it is a weighted sum of their indicators.
    """
    if type(fit) is LinearFit:
        return True
    categories = (data.groups.max() + 1) / _LEAST_IN_A_CATEGORY
    if data.ranks_folds and has_few_profiles(data, scaling.features, categories):
        return True
    known = scaling.apply(data, cells)
    ends = known.x[:: 1 + len(known.x) // _MOST_PAIRS]
    others = np.roll(ends, 1, axis=0)
    tried = np.vstack([ends, others, ends + _PART_WAY * (others - ends)])
    missing = None if known.missing is None else np.zeros(tried.shape, known.missing.dtype)
    predicted = fit.predict(Features(tried, missing))

    def on_a_line(link: Link) -> bool:
        start, end, between = apply_link(link, predicted).reshape(3, -1)
        allowed = 1e-4 * np.ptp(start) + rounding.NOISE * np.abs(start).max()
        return bool(np.abs(start + _PART_WAY * (end - start) - between).max() <= allowed)

    return on_a_line("identity") or on_a_line(data.outcome_type(cells.targets[0]).link)


def training_fit(data: Dataset, cells: Cells, predicted: Floats, *, linear: bool = True) -> Floats:
    """`COLUMNS` by target: for all targets of a pooled task, and otherwise for the cells' one.

    The correlation is Pearson's, with the outcome or with whether its event occurred. The mean is
    NaN unless the fit is `linear`, since no other fit adds it to all its predictions alike.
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
        level = level if linear else np.full_like(level, np.nan)
        return np.array([level, spread, np.where(scale > 0, mean(x * y) / scale, 0.0)])


def training_fits(data: Dataset, rows: Ints, targets: Ints, fitted: Floats) -> Floats:
    """`training_fit` for many targets at once, from predictions as `rows` by `targets`."""
    together = replace(data, observed=data.observed[np.ix_(rows, targets)], pooled=True)
    measured = np.isfinite(together.observed)
    return training_fit(together, Cells(*np.nonzero(measured)), fitted[measured])
