"""The checks that every kind of plugin must pass."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, Generic, NamedTuple, Self

import numpy as np
import polars as pl

from auditkit.contracts.base import P
from auditkit.contracts.field_docs import field_docs
from auditkit.contracts.outcomes import BINARY, CONTINUOUS, OutcomeType, Survival
from auditkit.errors import listing


class ConformanceError(AssertionError):
    """A plugin breaks its contract."""


def require(kept: object, otherwise: str) -> None:
    if not kept:
        raise ConformanceError(otherwise)


@contextmanager
def scratch_home() -> Iterator[None]:
    """Use a temporary AUDITKIT_HOME, to leave the user's cache and exposure log alone."""
    from unittest.mock import patch

    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        patch.dict(os.environ, AUDITKIT_HOME=folder),
    ):
        yield


def snapshot(value: Any) -> Any:
    """A copy that `==` compares exactly, with NaN equal to NaN."""
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes() if value.dtype != object else snapshot(value.tolist())
    if isinstance(value, pl.DataFrame):
        return snapshot(value.to_dict(as_series=False))
    if isinstance(value, pl.Series):
        return snapshot(value.to_list())
    if is_dataclass(value):
        return [snapshot(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, Mapping):
        return [(key, snapshot(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return repr(value) if isinstance(value, float) else value


class Run(NamedTuple):
    inputs_changed: bool
    output: Any


class Trial(ABC, Generic[P]):
    """Puts one plugin to work on examples. Each method `check_*` is one promise of its contract."""

    def __init__(self, plugin: P, measure: str) -> None:
        self.plugin, self.measure = plugin, measure
        self.subject = type(plugin).__name__

    @classmethod
    def all_for(cls, plugin: P, measure: str) -> list[Self]:
        """The trials that the plugin must pass."""
        return [cls(plugin, measure)]

    @classmethod
    def promises(cls) -> list[str]:
        methods = (name for base in reversed(cls.__mro__) for name in vars(base))
        checks = dict.fromkeys(name for name in methods if name.startswith("check_"))
        return [name.removeprefix("check_") for name in checks]

    @abstractmethod
    def inputs(self) -> Any:
        """A new copy of what the plugin is given."""

    @abstractmethod
    def output(self, inputs: Any) -> Any:
        """The plugin's result for these `inputs`."""

    def state(self, inputs: Any) -> Any:
        return snapshot(inputs)

    @cached_property
    def first(self) -> Run:
        inputs = self.inputs()
        before = self.state(inputs)
        output = self.output(inputs)
        return Run(self.state(inputs) != before, output)

    def check_documented(self) -> None:
        kind = type(self.plugin)
        require(kind.__doc__ and self.plugin.describe().strip(), "Give the class a docstring.")
        bare = [name for name, text in field_docs(kind).items() if text == ""]
        require(not bare, f"Write a docstring under each option: {listing(bare)}.")

    def check_deterministic(self) -> None:
        expected = snapshot(self.first.output)
        with ThreadPoolExecutor(1) as pool:
            again = pool.submit(self.output, self.inputs()).result()
        require(
            snapshot(again) == expected,
            "The same inputs gave another result. Take every random number from the seed that "
            "the host gives, and keep no state between calls.",
        )

    def check_inputs_unchanged(self) -> None:
        require(not self.first.inputs_changed, "It changed what it was given. Work on a copy.")


class TypedTrial(Trial[P]):
    """A trial of a learner or a screen, held once for each type of outcome that it lists."""

    outcome_type: OutcomeType = CONTINUOUS

    @classmethod
    def all_for(cls, plugin: Any, measure: str) -> list[Self]:
        trials = []
        for outcome_type in (CONTINUOUS, BINARY, Survival(horizon=4.0)):
            if outcome_type.name in plugin.outcome_types:
                trials.append(trial := cls(plugin.for_outcomes(outcome_type), measure))
                trial.outcome_type = outcome_type
                if outcome_type != CONTINUOUS:
                    trial.subject += f"-{outcome_type.name}"
        require(trials, "List continuous, binary or survival in `outcome_types`.")
        return trials
