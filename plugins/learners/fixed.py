"""The learner of a published signature, which learns nothing."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from auditkit.sdk import EVERY_OUTCOME_TYPE, Learner, LinearFit, Setting, Training


class Fixed(Learner):
    """Predicts the sum of its features as they were given. It never looks at an outcome."""

    outcome_types: ClassVar[frozenset[str]] = EVERY_OUTCOME_TYPE
    clips: ClassVar[bool] = False

    link: Literal["identity", "logit", "cloglog"] | None = None
    """The scale of that sum. By default the outcome's own: log odds for a binary one."""

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        # The host standardises features, which these coefficients undo.
        link, intercept = self.link or training.outcome_type.link, float(training.centres.sum())
        return [LinearFit(training.scales.copy(), intercept, link=link)] * len(settings)

    def describe(self) -> str:
        return "fixed weights, with nothing fitted"
