"""A screen of survival sees residuals made from its own fold's training rows alone."""

import numpy as np
import pytest
from support_learners import events_for

from auditkit.modelling.dataset import Dataset, ModelRecipe, Part
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.screening import Screening
from auditkit.sdk import BINARY, Survival
from auditkit_plugins.learners import Cox
from auditkit_plugins.screens import KeepAll

ROWS = np.arange(60)
TYPES = [Survival(3), BINARY, Survival(6)]


def correlations(raw, observed, target, left_out):
    """What a screen is told when rows 45 and up are the outer test part."""
    told = []

    class Listening(KeepAll):
        def select(self, blocks):
            told.extend(blocks)
            return super().select(blocks)

    data = Dataset(
        space=FeatureSpace({"genes": list("abcde")}),
        values=raw.T.copy(),
        column=ROWS,
        target_values=np.empty((0, 3)),
        observed=observed,
        groups=ROWS,
        pooled=False,
        targets=list("xyz"),
        target_features=[],
        outcome_types=TYPES,
    )
    parts = [Part(ROWS[part:45:3], np.ones(3, dtype=bool)) for part in range(3)]
    recipe = ModelRecipe("model", ("genes",), Listening(), Cox())
    Screening(data, parts, [0, 1, 2], ["genes"]).select([recipe], target, np.arange(3) != left_out)
    assert told[0].outcome_type == TYPES[target]
    return told[0].correlation


@pytest.mark.parametrize("target", range(3))
@pytest.mark.parametrize("left_out", [0, 2, None])
def test_correlations_are_those_of_the_training_rows_whatever_the_others_hold(target, left_out):
    raw, times = events_for(Survival(), 60, 5)
    observed = np.c_[times, times > 0, -times]
    observed[4] = raw[7, 1] = np.nan
    training = (ROWS < 45) & (left_out != ROWS % 3) & (ROWS != 4)
    x, y = raw[training], TYPES[target].censored(observed[training, target])
    if TYPES[target] != BINARY:
        at_risk = np.abs(y)[:, None] >= y[y > 0]
        y = (y > 0) - (at_risk / at_risk.sum(axis=0)).sum(axis=1)
    expected = np.corrcoef(np.where(np.isnan(x), np.nanmean(x, axis=0), x).T, y)[-1, :-1]
    np.testing.assert_allclose(correlations(raw, observed, target, left_out), expected)
    observed[~training & (ROWS != 4)] = 1.0
    np.testing.assert_allclose(correlations(raw, observed, target, left_out), expected)
