"""Checks of a learner, on synthetic training rows."""

import json
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.contracts.joint import JointLearner, StrataLearner
from auditkit.contracts.learner import Features, Fit, Learner, LinearFit, Training
from auditkit.contracts.outcomes import BINARY, CONTINUOUS, OutcomeType, Survival
from auditkit.errors import AuditkitError, InputError
from auditkit.testing.trial import TypedTrial, require

_ROWS, _NEW, _COLUMNS = 48, 9, 6
_COPIES = 1 + np.arange(_ROWS) % 3
_watched: ContextVar[list[str] | None] = ContextVar("unpickled", default=None)


def _outcomes(outcome_type: OutcomeType, levels: Floats) -> Floats:
    """Outcomes of that type which follow `levels`. Survival times are tied and censored."""
    if isinstance(outcome_type, Survival):
        times = np.ceil(np.exp(4 - levels))
        return outcome_type.censored(Survival.pack(times, np.arange(len(times)) % 4 > 0))
    return (levels > 3).astype(float) if outcome_type == BINARY else levels


def _example(outcome_type: OutcomeType, indicators: bool) -> tuple[Training, Features]:
    """Training rows, of which some are identical but for their outcome, and new rows."""
    rng = np.random.default_rng(0)
    raw = rng.normal(5, 2, (_ROWS + _NEW, _COLUMNS))
    missing = rng.random(raw.shape) < 0.1
    missing[::7, _COLUMNS // 2 :] = True
    raw[missing] = 5.0
    if indicators:
        raw, missing = np.eye(_COLUMNS)[raw.argmax(axis=1)], np.zeros_like(missing)
    rows = np.repeat(np.arange(_ROWS), _COPIES)
    centres, scales = raw[rows].mean(axis=0), raw[rows].std(axis=0)
    x = (raw - centres) / scales
    training = Training(
        x=x[rows],
        missing=missing[rows],
        y=_outcomes(outcome_type, 3 + x[rows, 0] - x[rows, -1] + rng.normal(size=len(rows))),
        weights=None,
        groups=rows,
        blocks=np.arange(_COLUMNS) * 2 // _COLUMNS,
        centres=centres,
        scales=scales,
        seed=1,
        target="G0",
        feature_names=[f"G{column}" for column in range(_COLUMNS)],
        outcome_type=outcome_type,
    )
    return training, Features(x[_ROWS:], missing[_ROWS:])


def _part(features: Any, at: Any, **changes: Any) -> Any:
    return replace(features, x=features.x[at], missing=features.missing[at], **changes)


def _first_columns(training: Training, count: int) -> Training:
    by_column = ("blocks", "centres", "scales", "feature_names")
    kept = {name: getattr(training, name)[:count] for name in by_column}
    return _part(training, np.s_[:, :count], **kept)


def _close(one: Floats, other: Floats, tolerance: float) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=tolerance)


class LearnerTrial(TypedTrial[Learner]):
    # A solver that starts from the last setting's solution stops at a slightly different point.
    SOLVER_TOLERANCE = 0.01

    @classmethod
    def all_for(cls, plugin: Any, measure: str) -> list[Self]:
        """Options may suit only some of a learner's types, as a classifier's name does."""
        trials, accepted = super().all_for(plugin, measure), []
        for trial in trials:
            with suppress(AuditkitError):
                if len(trials) == 1 or trial.learner:
                    accepted.append(trial)
        return accepted or trials

    @cached_property
    def learner(self) -> Learner:
        learner = self.plugin.for_blocks(("expression", "copy_number"))
        learner.check()
        return learner

    @cached_property
    def _needs_indicators(self) -> bool:
        try:
            self.learner.fit(_example(self.outcome_type, False)[0], self.learner.settings()[:1])
        except InputError:
            return True
        return False

    def inputs(self) -> tuple[Training, Features]:
        return _example(self.outcome_type, self._needs_indicators)

    def _fits(self, training: Training) -> Sequence[Fit]:
        return self.learner.fit(training, self.learner.settings())

    def output(self, inputs: tuple[Training, Features]) -> Floats:
        training, new = inputs
        return np.array([fit.predict(new) for fit in self._fits(training)])

    def check_settings_are_data(self) -> None:
        settings = [dict(setting) for setting in self.learner.settings()]
        require(settings, "The grid is empty. With nothing to tune, give one empty setting.")
        json.dumps(settings, allow_nan=False)

    def check_one_fit_for_each_setting(self) -> None:
        settings, predicted = self.learner.settings(), self.first.output
        advice = "Return one fit for each of the `settings` given, in their order."
        require(len(predicted) == len(settings), advice)
        for at in {0, len(settings) // 2, len(settings) - 1}:
            training, new = self.inputs()
            fits = self.learner.fit(training, [settings[at]])
            require(len(fits) == 1, advice)
            require(_close(fits[0].predict(new), predicted[at], self.SOLVER_TOLERANCE), advice)

    def check_finite_predictions(self) -> None:
        training, new = self.inputs()
        no_features = _first_columns(training, 0), _part(new, np.s_[:, :0])
        cases = {
            "": self.inputs(),
            " when the outcome is constant": (replace(training, y=np.ones_like(training.y)), new),
            " when no feature is kept": no_features,
        }
        if risks := self.outcome_type != CONTINUOUS:
            no_event = np.full_like(training.y, 0.0 if self.outcome_type == BINARY else -1.0)
            cases[" when nobody has the event"] = replace(training, y=no_event), new
        for when, inputs in cases.items():
            predicted = self.output(inputs)
            require(
                predicted.shape[1:] == (_NEW,) and np.isfinite(predicted).all(),
                f"A fit must predict one finite number for each row{when}.",
            )
            require(
                not risks or ((predicted >= 0) & (predicted <= 1)).all(),
                f"A fit must predict a risk from 0 to 1{when}. Give a LinearFit its `link`.",
            )

    def check_rows_predicted_independently(self) -> None:
        training, new = self.inputs()
        fit = self._fits(training)[-1]
        alone = np.concatenate([fit.predict(_part(new, [row])) for row in range(_NEW)])
        require(
            _close(alone, fit.predict(new), 1e-5),
            "A row's prediction depends on the other rows to be predicted, so test data leak "
            "into the model. Learn every statistic in `fit`.",
        )

    def check_frozen_without_pickle(self) -> None:
        training, new = self.inputs()
        fit = self._fits(training)[-1]
        if type(fit) is LinearFit:
            return
        frozen = self.learner.dump(fit)
        require(isinstance(frozen, bytes), "`dump` must return bytes.")
        thawed = self.learner.load(frozen)
        require(
            not _is_pickle(frozen) and not self._unpickles(frozen),
            "It freezes with pickle, so a study could run code on an auditor's machine. "
            "Store numbers, as JSON or with skops.",
        )
        require(
            _close(thawed.predict(new), fit.predict(new), 1e-9),
            "A fit predicts differently after `dump` and `load`.",
        )

    def _unpickles(self, frozen: bytes) -> bool:
        """Whether `load` unpickles anything, even inside an archive. Its imports must be done."""
        _watch_unpickling()
        classes: list[str] = []
        token = _watched.set(classes)
        try:
            self.learner.load(frozen)
        finally:
            _watched.reset(token)
        return bool(classes)

    def check_collapsed_rows_fit_alike(self) -> None:
        if not (self.learner.collapses and self.outcome_type.can_average):
            return
        training, new = self.inputs()
        means = np.bincount(training.groups, training.y) / _COPIES
        collapsed = _part(
            training,
            np.cumsum(_COPIES) - 1,
            y=means,
            weights=_COPIES.astype(float),
            y_scatter=float(np.square(training.y - means[training.groups]).sum()),
            groups=np.arange(_ROWS),
        )
        require(
            _close(self.output((collapsed, new)), self.first.output, self.SOLVER_TOLERANCE),
            "One weighted row fits differently from the rows that it stands for. "
            "Use `training.weights`, or leave `collapses` False.",
        )

    def check_targets_fit_independently(self) -> None:
        learner = self.learner
        if not isinstance(learner, JointLearner) or self.outcome_type != CONTINUOUS:
            return
        training, new = self.inputs()
        gappy = np.where(training.groups % 5, 2 * training.x[:, 1] - training.y, np.nan)
        y = np.column_stack([training.y, gappy])
        together, *apart = (
            learner.fit_all(replace(training, y=y[:, at], target=None)).predict(new.x)
            for at in ([0, 1], [0], [1])
        )
        require(np.isfinite(together).all(), "`fit_all` must pass over outcomes that are NaN.")
        require(
            _close(together, np.hstack(apart), self.SOLVER_TOLERANCE),
            "In `fit_all`, a target's fit depends on the other targets. Use only its own outcomes.",
        )
        require(
            _close(together[:, 0], self.first.output[0], self.SOLVER_TOLERANCE),
            "`fit_all` and `fit` give different fits for one target.",
        )

    def check_strata_fit_alike(self) -> None:
        learner = self.learner
        if not isinstance(learner, StrataLearner) or self.outcome_type != CONTINUOUS:
            return
        if "fit_strata" not in vars(type(learner)):  # the host calls none that is inherited
            return
        training = _example(CONTINUOUS, indicators=True)[0]
        strata, training = training.x.argmax(axis=1), _first_columns(training, _COLUMNS - 1)
        counts = np.bincount(strata).astype(float)[:, None]
        totals = np.bincount(strata, training.y).astype(float)[:, None]
        for setting, fit in zip(learner.settings(), self._fits(training), strict=True):
            levels = learner.fit_strata(counts, totals, setting)
            require(
                _close(levels[strata, 0], fit.predict(training), self.SOLVER_TOLERANCE),
                "`fit_strata` must predict for each stratum what `fit` does.",
            )


def _is_pickle(frozen: bytes) -> bool:
    return frozen.startswith(pickle.PROTO) and frozen.endswith(pickle.STOP)


@cache
def _watch_unpickling() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class" and (classes := _watched.get()) is not None:
            classes.append(arguments[1])

    sys.addaudithook(note)
