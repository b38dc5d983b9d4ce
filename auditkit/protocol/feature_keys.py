"""The values of the keys `features` and `keep`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

SHARED: Final = "shared"
"""The features that every cohort measures."""
ALL: Final = "all"
OWN_GENE = "{target}"
"""In a list of features, it stands for the target's own gene."""


class FeatureFile(BaseModel):
    """A table of features."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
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


def files_in(*lists: Listed | str | None) -> list[str]:
    return [one.file for entries in lists for one in entries or () if isinstance(one, FeatureFile)]
