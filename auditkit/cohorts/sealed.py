"""What a study has sealed already, in the form in which an assembly takes it over."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import polars as pl

from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.block import Block
from auditkit.data.readers.inputs import InputFile
from auditkit.errors import InputError


class FilesAbsentError(InputError):
    """Something asked for the features or outcomes of an absent cohort."""

    def __init__(self, cohort: str) -> None:
        super().__init__(f"This step needs the files of the cohort {cohort}. Put them back.")
        self.cohort = cohort


class Members(dict[str, StudyCohort]):
    """The cohorts whose files were read."""

    def __missing__(self, name: str) -> NoReturn:
        raise FilesAbsentError(name)


@dataclass(frozen=True)
class AbsentCohort:
    """A finished cohort whose files are gone, as far as the study sealed it."""

    inputs: list[InputFile]
    outcome_digests: list[str]
    facts: Mapping[str, Any]
    """Its entry in cohorts.json."""
    sketch: Mapping[str, Block]
    """Some features of each block. It is empty in format 1, and in an export."""
    typical: Mapping[str, Block]
    """For a development cohort, low, central and high values of the frozen model's features."""


@dataclass(frozen=True)
class Settled:
    """What the finished stages decided. It is empty for a new study."""

    targets: list[str] | None = None
    internal: pl.DataFrame | None = None
    splits: list[pl.DataFrame] | None = None
    samples: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Of each sealed external cohort."""
    overlap: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Values of cohorts.json that stand as they were sealed."""
    order: list[str] = field(default_factory=list)
    """The sealed external cohorts, earliest first."""
    developed: bool = False
    shared: Mapping[str, list[str]] = field(default_factory=dict)
    """By block, the features that every cohort measured when the list was first needed."""
    derived: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """How each derived block was made."""
