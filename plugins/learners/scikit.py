"""Any scikit-learn regressor, classifier or pipeline, named by import path."""

import inspect
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, JsonValue, PrivateAttr, model_validator

from auditkit.sdk import (
    Binary,
    Continuous,
    Features,
    Fit,
    Floats,
    InputError,
    Learner,
    OutcomeType,
    RefusedError,
    Setting,
    Training,
    listing,
    suggest,
)

from .grid import ONE_OR_MORE, combinations, spell
from .means import mean_fit, uninformative

ImportPath = Annotated[str, Field(pattern=r"^\w+(\.\w+)*[.:]\w+$")]


@dataclass
class EstimatorFit(Fit):
    estimator: Any
    converged: bool = True

    def predict(self, features: Features) -> Floats:
        from sklearn.base import is_classifier

        if not len(features.x):
            return np.zeros(0)
        # An estimator may be told to work in place, so it gets a copy.
        x = features.x.copy()
        if is_classifier(self.estimator):
            return np.asarray(self.estimator.predict_proba(x)[:, 1], dtype=float)
        return np.asarray(self.estimator.predict(x), dtype=float).ravel()


class Scikit(Learner):
    """A scikit-learn regressor, classifier or pipeline."""

    outcome_types: ClassVar[frozenset[str]] = frozenset({Continuous.name, Binary.name})

    estimator: Annotated[list[ImportPath], *ONE_OR_MORE]
    """The import path of an estimator's class, or of a function without arguments that returns
    one: a regressor, or a classifier for a binary outcome. A list gives a pipeline's steps."""
    parameters: dict[str, JsonValue] = Field(default={})
    """Fixed parameters. In a pipeline, prefix the step's class in lower case: `svr__kernel`."""
    grid: dict[str, Annotated[list[JsonValue], *ONE_OR_MORE]] = Field(default={})
    """Parameters to tune, each with its values; a tie goes to the earlier value."""
    _binary: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _fixed_or_tuned(self) -> Self:
        if both := sorted(self.parameters.keys() & self.grid.keys()):
            raise ValueError(f"{listing(both)} is in both parameters and grid; keep one")
        return self

    def for_outcomes(self, outcome_type: OutcomeType) -> Self:
        learner = self.model_copy()
        learner._binary = isinstance(outcome_type, Binary)
        return learner

    def describe(self) -> str:
        options = {name: [value] for name, value in self.parameters.items()} | self.grid
        words = ", ".join(spell(name, values) for name, values in options.items())
        return " followed by ".join(self.estimator) + (f" ({words})" if words else "")

    def imports(self) -> list[str]:
        return list(self.estimator)

    def settings(self) -> list[Setting]:
        return combinations(self.grid)

    def check(self) -> None:
        """Import the estimator, and refuse it if it lacks a parameter or suits other outcomes."""
        from sklearn.base import is_classifier, is_regressor

        named = f'The estimator "{self.estimator[-1]}"'
        first = self._build(self.settings()[0], seed=0)
        if not self._binary:
            if not is_regressor(first):
                raise InputError(
                    f"{named} is not a regressor. "
                    'Name one that predicts a number, such as "sklearn.svm.SVR".'
                )
        elif not is_classifier(first):
            raise InputError(
                f"{named} is not a classifier, and the outcome is binary. "
                'Name one such as "sklearn.ensemble.ExtraTreesClassifier".'
            )
        elif not all(hasattr(self._build(s, seed=0), "predict_proba") for s in self.settings()):
            raise InputError(
                f"{named} gives no probabilities with these parameters. Choose one that does, or "
                "name a function that wraps it in scikit-learn's CalibratedClassifierCV."
            )

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[Fit]:
        if uninformative(training):
            return [mean_fit(training)] * len(settings)
        return [self._fit_one(training, setting) for setting in settings]

    def dump(self, fit: Fit) -> bytes:
        import skops.io

        if not isinstance(fit, EstimatorFit):
            return super().dump(fit)
        frozen: bytes = skops.io.dumps({"estimator": fit.estimator, "converged": fit.converged})
        self._allowed_types(frozen)
        return frozen

    def load(self, frozen: bytes) -> Fit:
        import skops.io

        return EstimatorFit(**skops.io.loads(frozen, trusted=self._allowed_types(frozen)))

    def _fit_one(self, training: Training, setting: Setting) -> Fit:
        from .convergence import converges

        estimator = self._build(setting, training.seed)
        try:
            converged = converges(lambda: estimator.fit(training.x.copy(), training.y.copy()))
            fit = EstimatorFit(estimator, converged)
            fit.predict(Features(training.x[:1]))  # nearest neighbours object only now
        except (TypeError, ValueError) as error:
            rows, columns = training.x.shape
            raise InputError(
                f"{self.describe()} could not be fitted to {rows:,} rows and {columns:,} "
                f"features: {error} Change the learner's parameters or grid in the protocol."
            ) from error
        return fit

    def _build(self, setting: Setting, seed: int) -> Any:
        from sklearn.pipeline import make_pipeline

        steps = [_make(path) for path in self.estimator]
        for path, step in zip(self.estimator, steps[:-1], strict=False):
            if not hasattr(step, "transform"):
                raise InputError(f'"{path}" is not a transformer, so it can only be the last step.')
        estimator = make_pipeline(*steps) if len(steps) > 1 else steps[0]
        known, chosen = estimator.get_params(), {**self.parameters, **setting}
        if unknown := sorted(chosen.keys() - known.keys()):
            raise InputError(
                f'The estimator {listing(self.estimator)} has no parameter "{unknown[0]}". '
                + suggest(unknown[0], known)
            )
        seeds = {
            name: seed
            for name, value in known.items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        return estimator.set_params(**seeds | chosen)

    def _allowed_types(self, frozen: bytes) -> list[str]:
        """The types in `frozen` that skops distrusts; refused unless the protocol explains them.

        That is whatever the unfitted estimator holds, and the classes of its packages.
        """
        import skops.io

        def untrusted(data: bytes) -> list[str]:
            return list(skops.io.get_untrusted_types(data=data))

        declared = set(untrusted(skops.io.dumps(self._build(self.settings()[0], seed=0))))
        packages = {"sklearn", *map(_package, [*declared, *self.estimator])}
        names = untrusted(frozen)
        if strange := [n for n in names if n not in declared and not _is_class_of(n, packages)]:
            raise RefusedError(
                f"The frozen model holds {listing(strange)}, which is not part of "
                f"{listing(self.estimator)}. Choose an estimator that holds only data and classes."
            )
        return names


def _package(path: str) -> str:
    return path.replace(":", ".").partition(".")[0]


def _is_class_of(path: str, packages: set[str]) -> bool:
    if _package(path) not in packages:
        return False
    found = _resolve(path)
    return inspect.isclass(found) and _package(found.__module__) in packages


def _resolve(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(
            f'The estimator "{path}" cannot be imported: {error}. '
            "Check its spelling, and that its package is installed."
        ) from error


def _make(path: str) -> Any:
    """Build the estimator at an import path, passing it nothing from the protocol."""
    from sklearn.base import clone

    maker = _resolve(path)
    refusal = f'"{path}" is neither an estimator class nor a function that returns an estimator'
    if not (hasattr(maker, "fit") if inspect.isclass(maker) else inspect.isfunction(maker)):
        raise InputError(f'{refusal}. Name one such as "sklearn.svm.SVR".')
    try:
        return clone(maker())
    except TypeError as error:
        raise InputError(
            f"{refusal} when called without arguments: {error}. "
            "Name a function of your own that builds the estimator."
        ) from error
