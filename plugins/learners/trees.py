"""Scikit-learn's tree ensembles, kept as plain arrays once they are grown."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr

from auditkit.sdk import (
    Binary,
    Continuous,
    Features,
    Fit,
    Floats,
    Ints,
    Link,
    OutcomeType,
    Setting,
    Training,
    inverse_link,
)

from .arrays import ArrayFit, ArrayLearner
from .grid import ONE_OR_MORE, combinations, descending, spell
from .means import mean_fit, uninformative

_TINY = 0.01
"""Outcomes whose range is smaller are stretched before the trees are grown."""

Counts = Annotated[list[Annotated[int, Field(ge=1, le=100_000, strict=True)]], *ONE_OR_MORE]
Fractions = Annotated[list[Annotated[float, Field(gt=0, le=1, strict=True)]], *ONE_OR_MORE]


@dataclass
class TreeSum(ArrayFit):
    """The nodes of all trees, end to end. A prediction is the sum of the leaves reached."""

    roots: Ints
    children: Ints
    """Each node's left and right child, which come after it. A leaf is its own child."""
    features: Ints
    thresholds: Floats
    values: Floats
    link: Any = None
    """For a binary outcome, the name of the link through which the sum is a probability."""

    def predict(self, features: Features) -> Floats:
        total = self._total(features)
        return total if self.link is None else inverse_link(self.link.item(), total).clip(0, 1)

    def _total(self, features: Features) -> Floats:
        x = features.x.astype(np.float32)  # as scikit-learn compares
        rows = np.arange(len(x))[:, None]
        nodes = np.tile(self.roots, (len(x), 1))
        while True:
            right = x[rows, self.features[nodes]] > self.thresholds[nodes]
            below = np.maximum(self.children[nodes, right.astype(np.intp)], nodes)
            if np.array_equal(below, nodes):
                return self.values[nodes].sum(axis=1)
            nodes = below


def sum_of(estimators: Sequence[Any], scale: float, offset: float, link: Link | None) -> TreeSum:
    """The model that predicts `offset` plus `scale` times the sum of the trees' predictions."""
    trees = [estimator.tree_ for estimator in estimators]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    own = np.arange(len(children))[:, None]
    values = scale * np.concatenate([tree.value.ravel() for tree in trees])
    values[: sizes[0]] += offset
    return TreeSum(
        roots=roots,
        children=np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None]),
        features=np.concatenate([tree.feature for tree in trees]).clip(min=0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        values=values,
        link=None if link is None else np.array(link),
    )


class TreeEnsemble(ArrayLearner):
    """Every key is scikit-learn's, and a list is tuned."""

    fit_class: ClassVar[type[ArrayFit]] = TreeSum
    outcome_types: ClassVar[frozenset[str]] = frozenset({Continuous.name, Binary.name})
    binary_method: ClassVar[str]

    n_estimators: Counts = Field(default=[200])
    """How many trees to grow. A list costs no more than its largest number."""
    min_samples_leaf: Counts = Field(default=[5])
    """The fewest rows in a leaf."""
    max_features: Fractions = Field(default=[0.3])
    """The share of features tried at each split."""
    _binary: bool = PrivateAttr(False)

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        learner = self.model_copy()
        learner._binary = isinstance(outcome_type, Binary)
        return learner

    def describe(self) -> str:
        options = ", ".join(spell(name, values) for name, values in self.model_dump().items())
        return f"{self.binary_method if self._binary else super().describe()} ({options})"

    def settings(self) -> list[Setting]:
        grid = {name: sorted(set(values)) for name, values in self.model_dump().items()}
        return combinations(grid | {"min_samples_leaf": descending(self.min_samples_leaf)})

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[Fit]:
        if uninformative(training):
            return [mean_fit(training)] * len(settings)
        # With one seed, a smaller ensemble is the start of a larger one.
        most = max(setting["n_estimators"] for setting in settings)
        grown: dict[str, Sequence[Any]] = {}
        fits: list[Fit] = []
        # scikit-learn splits no node whose variance is under 2e-16, as that of an IC50 in moles is.
        # A power of two changes no rounding.
        unit = 2.0 ** np.frexp(span)[1] if (span := np.ptp(training.y)) < _TINY else 1.0
        training = replace(training, y=training.y / unit)
        for setting in settings:
            options = {**setting, "n_estimators": most, "random_state": training.seed}
            if (key := repr(options)) not in grown:
                grown[key] = self._grow(training, options)
            fit = self._combine(grown[key][: setting["n_estimators"]], training, setting)
            fits.append(replace(fit, values=unit * fit.values))
        return fits

    @abstractmethod
    def _grow(self, training: Training, options: Setting) -> Sequence[Any]: ...

    @abstractmethod
    def _combine(self, trees: Sequence[Any], training: Training, setting: Setting) -> TreeSum: ...


class RandomForest(TreeEnsemble):
    """Random forest regression."""

    # On outcomes of 0 and 1, a regression tree splits by Gini impurity and its leaves are shares.
    binary_method: ClassVar[str] = "Random forest of probability trees"

    def _grow(self, training: Training, options: Setting) -> Sequence[Any]:
        from sklearn.ensemble import RandomForestRegressor

        return RandomForestRegressor(**options).fit(training.x, training.y).estimators_

    def _combine(self, trees: Sequence[Any], training: Training, setting: Setting) -> TreeSum:
        binary = isinstance(training.outcome_type, Binary)
        return sum_of(trees, 1 / len(trees), 0.0, "identity" if binary else None)


class GradientBoosting(TreeEnsemble):
    """Gradient-boosted regression trees."""

    binary_method: ClassVar[str] = "Gradient-boosted trees under the logistic loss"

    n_estimators: Counts = Field(default=[50, 100, 200])
    """How many trees to grow. A list costs no more than its largest number."""
    learning_rate: Fractions = Field(default=[0.05])
    """The share of each tree's prediction that is added."""
    max_depth: Counts = Field(default=[3])
    """The most splits on the way to a leaf."""

    def _grow(self, training: Training, options: Setting) -> Sequence[Any]:
        from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

        binary = isinstance(training.outcome_type, Binary)
        booster = GradientBoostingClassifier if binary else GradientBoostingRegressor
        return booster(**options).fit(training.x, training.y).estimators_[:, 0]

    def _combine(self, trees: Sequence[Any], training: Training, setting: Setting) -> TreeSum:
        start = mean_fit(training)
        link = None if start.link == "identity" else start.link
        return sum_of(trees, setting["learning_rate"], start.intercept, link)
