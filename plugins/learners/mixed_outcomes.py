"""The learner and the baseline of a study that has both binary and survival targets."""

from collections.abc import Sequence
from typing import ClassVar

from auditkit.sdk import Binary, LinearFit, Setting, Survival, Training

from .event_rates import Prevalence
from .risk_models import Cox, Logistic

_BOTH = frozenset({Binary.name, Survival.name})


class LogisticOrCox(Logistic):
    """Logistic regression for each binary target, and Cox regression for each survival one."""

    outcome_types: ClassVar[frozenset[str]] = _BOTH
    method: ClassVar[str] = "logistic regression or, for survival, Cox regression with Efron's ties"

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        if isinstance(training.outcome_type, Survival):
            return Cox(**self.model_dump()).fit(training, settings)
        return super().fit(training, settings)


class OverallRisk(Prevalence):
    """The training rows' prevalence or, for survival, their Kaplan–Meier risk by the horizon."""

    outcome_types: ClassVar[frozenset[str]] = _BOTH
