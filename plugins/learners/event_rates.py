"""References that give everyone the same risk: that of the training rows."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from auditkit.sdk import Binary, Learner, LinearFit, Setting, Survival, Training, apply_link


def overall_risk(training: Training) -> LinearFit:
    """The prevalence, or Kaplan and Meier's risk by the horizon, as a fit that uses no feature.

    Where nobody had the event, or everybody did, half a patient is added to each side.
    """
    kind, least = training.outcome_type, 0.5 / (len(training.y) + 1)
    if isinstance(kind, Survival):
        _, events, at_risk = kind.event_table(training.y)
        risk = 1 - np.prod(1 - events / at_risk)
    else:
        risk = training.y.mean()
    intercept = apply_link(kind.link, np.clip(risk, least, 1 - least))
    return LinearFit(np.zeros(training.x.shape[1]), float(intercept), link=kind.link)


class _OverallRisk(Learner):
    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        return [overall_risk(training)] * len(settings)


class Prevalence(_OverallRisk):
    """The share of the training rows that had the event."""

    outcome_types: ClassVar[frozenset[str]] = frozenset({Binary.name})


class KaplanMeier(_OverallRisk):
    """The Kaplan–Meier risk of the training rows by the horizon."""

    outcome_types: ClassVar[frozenset[str]] = frozenset({Survival.name})
