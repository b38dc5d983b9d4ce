"""Learners and screens. They are given arrays of training rows, never a study."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

from auditkit.contracts.base import Bools, Floats, Ints, Plugin
from auditkit.contracts.links import Link, inverse_link
from auditkit.contracts.outcomes import CONTINUOUS, CONTINUOUS_ONLY, OutcomeType
from auditkit.errors import PluginError

Setting: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Features:
    """Screened features, imputed and standardised with the training rows' statistics."""

    x: Floats
    """Rows by features, C-contiguous and finite. A learner must not change it."""
    missing: Bools | None = None
    """Where `x` was imputed, or None if nowhere."""


@dataclass(frozen=True, kw_only=True)
class Training(Features):
    """Training rows. Each column of `x` has (weighted) mean 0, and variance 1 unless constant."""

    y: Floats
    weights: Floats | None
    """How many identical rows each row stands for; None unless the learner `collapses`."""
    y_scatter: float = 0.0
    """The sum of squares of `y` that collapsing averaged away."""
    groups: Ints
    """Each row's patient, as a code."""
    blocks: Ints
    """Each column's block, as a position in the candidate's list of blocks."""
    centres: Floats
    scales: Floats
    """`x * scales + centres` gives back the imputed values."""
    seed: int
    target: str | None = None
    """The gene or drug whose outcome is `y`; None for a model pooled over all targets."""
    feature_names: Sequence[str] = ()
    """Each column's label, such as `KRAS (3845)`."""
    outcome_type: OutcomeType = CONTINUOUS
    """The type of `y`. Survival times are signed, and already censored at the horizon."""


class Fit(ABC):
    """One setting of a learner, fitted to one set of training rows."""

    converged: bool = True

    @abstractmethod
    def predict(self, features: Features) -> Floats: ...


@dataclass
class LinearFit(Fit):
    """Coefficients on the standardised features. The host freezes these itself."""

    coefficients: Floats
    intercept: float
    converged: bool = True
    link: Link = "identity"
    """The scale of the coefficients: `logit` predicts a probability, and `cloglog` a risk."""

    def predict(self, features: Features) -> Floats:
        return inverse_link(self.link, features.x @ self.coefficients + self.intercept)


class Learner(Plugin):
    """Fits one outcome. Called from several threads at once, so it keeps no state."""

    outcome_types: ClassVar[frozenset[str]] = CONTINUOUS_ONLY
    """The types of outcome that it can learn. A protocol that gives it another is refused."""
    collapses: ClassVar[bool] = False
    """True if identical rows may be merged into one weighted row that holds their mean outcome."""
    clips: ClassVar[bool] = True
    """False if its fits must be given values far outside the training range as they are."""
    is_linear: ClassVar[bool] = False
    """True if its fits are weighted sums, and so cannot follow a curve."""
    always_fits: ClassVar[bool] = False
    """True if a fit to continuous outcomes cannot fail, so that no refit needs a trial."""
    discloses_outcomes: ClassVar[bool] = False
    """True if a prediction can be one training patient's outcome. An export withholds it."""
    if_not_converged: ClassVar[str] = "Allow the learner more iterations or stronger penalties."
    """The remedy that a user is given when a fit has not converged."""

    def for_blocks(self, blocks: Sequence[str]) -> Self:
        """This learner for a model of these blocks; override it if the grid depends on them."""
        return self

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        """This learner for that type of outcome; override it if more than `fit` depends on it."""
        return self

    def selects_features(self) -> bool:
        """False if every fit weighs all its features, as a ridge does. Selecting makes scores vary
        more in small folds, so it widens their intervals."""
        return True

    def check(self) -> None:
        """Raise an InputError for anything that would stop `fit`. Called before registering."""

    def settings(self) -> list[Setting]:
        """The grid, under the protocol's keys. A tie goes to the earlier setting."""
        return [{}]

    @abstractmethod
    def fit(self, training: Training, settings: Sequence[Setting]) -> Sequence[Fit]:
        """One fit for each of `settings`, which are some or all of the grid."""

    def imports(self) -> list[str]:
        """Import paths that the protocol makes this learner run; an auditor must allow each."""
        return []

    def dump(self, fit: Fit) -> bytes:
        """Freeze a fit other than a `LinearFit`, as data: never a pickle."""
        raise PluginError(
            f"{type(self).__name__} must return a LinearFit, or define dump and load."
        )

    def load(self, frozen: bytes) -> Fit:
        """Rebuild a fit from the bytes that `dump` made of it."""
        raise PluginError(
            f"{type(self).__name__} must return a LinearFit, or define dump and load."
        )


@dataclass(frozen=True)
class BlockStatistics:
    """One block's features, measured on one target's training rows before imputation."""

    name: str
    missing: Floats
    """The share of rows that lack each feature."""
    variance: Floats
    correlation: Floats
    """Pearson's r with the outcome, gaps filled with the mean; 0 where it is undefined.

    For survival it is r with these rows' martingale residuals. So for every type it ranks features
    as a score test does."""
    feature_names: Sequence[str] = ()
    """Each feature's label, such as `KRAS (3845)`."""
    target: str | None = None
    """The gene or drug that is predicted; None for a model pooled over all targets."""
    outcome_type: OutcomeType = CONTINUOUS


class Screen(Plugin):
    """Chooses a model's features from statistics that the host computes once for each fold."""

    outcome_types: ClassVar[frozenset[str]] = CONTINUOUS_ONLY
    """The types of outcome that it suits. A protocol that gives it another is refused."""
    keeps_all: ClassVar[bool] = False
    """True if it drops no feature, so that a `JointLearner` may fit all targets together."""

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        """This screen for that type of outcome; override it if its description depends on it."""
        return self

    @abstractmethod
    def select(self, blocks: Sequence[BlockStatistics]) -> list[Ints]:
        """For each block, the positions of the features to keep, in ascending order."""
