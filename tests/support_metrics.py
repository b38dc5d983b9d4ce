"""A plugin that adds one metric from outside, as a user would write it."""

import numpy as np

from auditkit import sdk


class MedianError(sdk.Metric):
    """The median of the absolute errors."""

    title = "median absolute error"
    better = -1

    def score(self, observed, predicted, weights):
        return np.median(np.repeat(np.abs(observed - predicted), weights.astype(int)))


@sdk.hookimpl
def register_metrics(register):
    register("medae", MedianError)
