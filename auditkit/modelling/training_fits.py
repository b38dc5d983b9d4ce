"""What a fold's model predicts for its own training rows, which pooling the folds needs."""

import numpy as np

from auditkit import rounding
from auditkit.contracts.base import Floats
from auditkit.modelling.dataset import Cells, Dataset

COLUMNS = ("mean", "spread", "correlation")


def training_fit(data: Dataset, cells: Cells, predicted: Floats) -> Floats:
    """`COLUMNS` by target: for all targets of a pooled task, and otherwise for the cells' one.

    The correlation is Pearson's, with the outcome or with whether its event occurred.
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
        return np.array([level, spread, np.where(scale > 0, mean(x * y) / scale, 0.0)])
