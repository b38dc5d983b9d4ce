"""The keys that say which features a model has: `features`, `keep`, `[derived]`, `[signatures]`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from auditkit.contracts.field_docs import Documented

SHARED: Final = "shared"
"""The features that every cohort measures."""
ALL: Final = "all"
OWN_GENE = "{target}"
"""In a list of features, it stands for the target's own gene."""
SIGNATURE_SCORE = "score"
"""The one feature of a signature's block, unless each target has weights of its own."""
SIGNATURE_LEARNER = "fixed"


class _Table(Documented):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


class FeatureFile(_Table):
    """A table of features."""

    file: str
    """It has the column "feature", and "target" too if each target has features of its own."""


def _as_entries(value: Any) -> list[Any]:
    entries = list(value) if isinstance(value, list | tuple) else [value]
    entries = [str(one) if type(one) is int else one for one in entries]  # an Entrez id
    for entry in entries:
        is_file = isinstance(entry, Mapping) and list(entry) == ["file"]
        if not isinstance(entry["file"] if is_file else entry, str | FeatureFile):
            raise ValueError('should list names, "{target}" or { file = "features.csv" }')
    return entries


def _as_features(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in (SHARED, ALL):
        return value.lower()
    if not (entries := _as_entries(value)):
        raise ValueError('should name at least one feature, or be "shared"')
    return entries


_Entry = str | FeatureFile
Listed = Sequence[_Entry]
Kept = Annotated[list[_Entry], BeforeValidator(_as_entries, list[_Entry] | _Entry)]
Features = Annotated[
    list[_Entry] | Literal["shared", "all"], BeforeValidator(_as_features, list[_Entry] | _Entry)
]


class DerivedKeys(_Table):
    """A block that is worked out within each sample, so it needs no cohort to align."""

    ranks_of: str
    """The block whose features are ranked within each sample, from 0 to 1."""
    features: Features = SHARED
    """The list that is ranked: those that every cohort measures, or names as for a model."""
    gene_sets: str | None = None
    """A GMT file. The block then has a score for each set: the mean rank of its genes."""
    min_genes: int = Field(5, ge=1)
    """A set with fewer genes among the ranked features is left out."""


class SignatureKeys(_Table):
    """A published model with fixed weights. It is a reference, and its score is also a block."""

    blocks: list[str] = Field(min_length=1)
    """The blocks that hold its features."""
    weights: str
    """A table with the columns feature and weight, and target if each target has its own."""
    intercept: float = 0.0
    """Added to the weighted sum, unless the table has a row named intercept."""
    link: Literal["identity", "logit", "cloglog"] = "identity"
    """With "logit" the sum is the log odds, and with "cloglog" the log cumulative hazard."""


def files_in(*lists: Listed | str | None) -> list[str]:
    return [one.file for entries in lists for one in entries or () if isinstance(one, FeatureFile)]
