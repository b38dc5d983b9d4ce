"""The training mean of a pooled task: each target's own, and the overall one for a new target.

Drugs differ in their means, so any model that can tell them apart would beat one overall mean.
"""

from dataclasses import replace

import numpy as np

from auditkit.contracts.layer import Fold
from auditkit.contracts.learner import LinearFit
from auditkit.contracts.names import MEAN
from auditkit.modelling.dataset import Dataset
from auditkit.modelling.preprocessing import Scaling
from auditkit.modelling.tuning import FittedModel
from auditkit.stats import defined_mean


def with_own_means(data: Dataset, fold: Fold) -> Fold:
    """The fold, with the training mean of each tested target that it was trained on."""
    if not data.own_means or MEAN not in fold.predicted:
        return fold
    means = np.where(fold.train_targets, defined_mean(data.observed[fold.train_rows]), np.nan)
    own, overall = means[fold.test_targets], fold.predicted[MEAN]
    predicted = np.where(np.isnan(own + overall), overall, own)
    return replace(fold, predicted={**fold.predicted, MEAN: predicted})


def own_mean_fits(data: Dataset) -> list[FittedModel]:
    """A constant fit for each measured target. Placed after the pooled fit, they overrule it."""
    nothing = np.empty(0)
    scaling = Scaling(np.empty(0, np.intp), nothing, nothing, nothing)
    means, counts = defined_mean(data.observed), np.isfinite(data.observed).sum(axis=0)
    return [
        FittedModel(MEAN, target, scaling, LinearFit(nothing, means[target]), int(counts[target]))
        for target in np.flatnonzero(counts).tolist()
    ]
