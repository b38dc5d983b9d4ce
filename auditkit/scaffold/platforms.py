"""Drafts the keys that a study across platforms needs, from a look at the cohorts' features."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from auditkit.catalog import Catalog
from auditkit.cohorts.platforms import platform_gap
from auditkit.contracts.block import Block
from auditkit.data.cohort import CohortReader
from auditkit.errors import InputError, listing
from auditkit.modelling.alignment import LEAST_SAMPLES
from auditkit.scaffold.guess import ANY_MEASURE, Guess


def add_platform_keys(
    cohorts: Mapping[str, tuple[dict[str, Any], Guess]],
    blocks: Sequence[str],
    base: Path,
    catalog: Catalog,
    notes: list[str],
) -> bool:
    """Add `units` and `align` to the cohorts' keys. True if the models need shared features."""

    def read(name: str) -> dict[str, Block]:
        keys, guess = cohorts[name]
        options = {key: value for key, value in keys.items() if key not in ("role", "source")}
        source = catalog.find("source", keys["source"]).value.model_validate(options)
        with suppress(InputError):  # `check` will say what is wrong
            reader = CohortReader(name, source, base=base, measure=ANY_MEASURE)
            return {block: reader.block(block) for block in blocks if block in guess.blocks}
        return {}

    first, *others = cohorts
    training, lacking = read(first) if others else {}, []
    for name in others if training else ():
        keys, guess = cohorts[name]
        gap = platform_gap(training, read(name))
        if gap.lacks_features:
            lacking.append(name)
        if gap.units and keys["source"] == "table":
            keys["units"] = keys.get("units", {}) | gap.units
            notes.append(f"{name} seems to hold {listing(gap.units.values())}. Check its `units`.")
        if gap.shifted and guess.samples >= LEAST_SAMPLES:
            keys["align"] = "standardise"
            notes.append(f"{name} is on another scale than {first}, so `align` maps it there.")
    if lacking:
        notes.append(f"Models use the shared features, as some are not in {listing(lacking)}.")
    return bool(lacking)
