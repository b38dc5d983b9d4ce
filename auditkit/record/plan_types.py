"""The fields of a sealed plan and of its cohorts.json, for readers and for the type checker."""

from typing import NotRequired, TypedDict

from auditkit.contracts.layer import Role


class PlannedCohort(TypedDict):
    """What the plan holds on development, the holdout or an external cohort."""

    role: Role
    exposed: bool
    """True if the authors had seen its outcomes before the study."""
    evaluation: str
    """A digest of how it is scored: the primary metric, the resampling and the seed."""


class Plan(TypedDict):
    """The `plan` of a register or amend entry."""

    stages: dict[str, str]
    """Each stage's key, which changes whenever its result could."""
    panel: str
    """How the targets were chosen: "preselected", "author-declared", "development" or "all"."""
    analyses: dict[str, str]
    """A digest of each analysis's options and, for an outside plugin, of its code."""
    cohorts: dict[str, PlannedCohort]
    hypotheses: NotRequired[list[dict[str, str | None]]]
    """In order, each with its `name`, `key`, `cohort`, `model` and `versus`."""


class BlockFacts(TypedDict):
    """One block of a cohort's features."""

    features: int
    unit: str | None
    note: str
    """What was done to bring the values to that unit."""


class CohortFacts(TypedDict):
    """What cohorts.json holds on one cohort. It counts the included samples only."""

    role: Role
    samples: int
    groups: int
    groups_unknown: int
    """How many samples have no known patient or donor."""
    provider: dict[str, str]
    """The fields of the source's `Provider`."""
    synthetic: bool
    scale: str | None
    rank_only: bool
    """True if its outcomes are not on the training scale, so only ranks can be compared."""
    blocks: dict[str, BlockFacts]
    targets: int
    absent_targets: list[str]
    endpoints: NotRequired[list[str]]
    """The endpoints that its outcomes hold, learned and scored. `targets` counts no scored one."""
    outcomes_note: NotRequired[str]
