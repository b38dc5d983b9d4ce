"""What a fold of many targets holds before any of them is fitted."""

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.modelling.dataset import Dataset
from auditkit.modelling.training_fits import COLUMNS
from auditkit.modelling.tuning import FIT_RECORD, MIN_TRAINING_ROWS, FoldTask


def blank_fold(
    data: Dataset, task: FoldTask, width: int
) -> tuple[Ints, Floats, Floats, np.ndarray]:
    """The places of the targets that have rows enough to fit, empty predictions and training fits,
    and each target's record of a fit on `width` features with the first setting."""
    counts = np.isfinite(data.observed[np.ix_(task.train.rows, np.array(task.targets))]).sum(axis=0)
    slots = np.flatnonzero(counts >= MIN_TRAINING_ROWS)
    predicted = np.full((len(task.test.rows), len(counts)), np.nan)
    training = np.full((len(COLUMNS), len(counts)), np.nan)
    records = np.zeros(len(counts), FIT_RECORD)
    records["setting"], records["inner_score"] = -1, np.nan
    records[slots] = 0, np.nan, True, 0, width
    records["rows"][slots] = counts[slots]
    return slots, predicted, training, records
