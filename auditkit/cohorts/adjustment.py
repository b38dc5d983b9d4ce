"""The covariates and the treatment arm of a scored endpoint, as numbers."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.base import Floats
from auditkit.data.endpoints import flag_of, is_among
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, listing
from auditkit.modelling.features import positions
from auditkit.protocol.schema import EndpointKeys
from auditkit.record.matrices import cells_at

_BLOCK = "covariates"
TREATED = "treated"


def scored_columns(
    member: StudyCohort, name: str, endpoint: EndpointKeys, rows: pl.DataFrame
) -> dict[str, Floats]:
    """For these rows: `TREATED`, and each column to adjust for. NaN where `name` is unmeasured."""
    measured = member.measured_cells(rows["sample"].to_list(), [name])[:, 0]
    if not (samples := rows["sample"].filter(measured).to_list()):
        return {}
    found = {f"adjust {k}": v for k, v in _design(member, endpoint.adjust, samples).items()}
    if endpoint.treatment:
        found[TREATED] = _arms(member, endpoint, samples)
    columns = {label: np.full(len(rows), np.nan) for label in found}
    for label, values in found.items():
        columns[label][measured] = values
    return columns


def _design(member: StudyCohort, names: Sequence[str], samples: Sequence[str]) -> dict[str, Floats]:
    """A column for each number, and for each level of a text but its commonest. Gaps are NaN."""
    columns: dict[str, Floats] = {}
    for name in names:
        levels = _levels(member, name, samples)
        if "" in levels:
            columns[name] = levels[""]
            continue
        reference = max(levels, key=lambda level: np.nansum(levels[level]), default=None)
        own = {f"{name}={level}": one for level, one in levels.items() if level != reference}
        if not own:
            raise InputError(
                f'Every sample of {member.name} has the same "{name}", so there is nothing to '
                "adjust for. Take it out of `adjust`."
            )
        columns |= own
    return columns


def _arms(member: StudyCohort, endpoint: EndpointKeys, samples: Sequence[str]) -> Floats:
    """1 for a sample in the treated arm, 0 for any other, and NaN where the arm is not given."""
    levels = _levels(member, str(endpoint.treatment), samples)
    if (numbers := levels.pop("", None)) is not None:
        gaps = np.isnan(numbers)
        codes = np.unique(numbers[~gaps])[:20]
        levels = {f"{code:g}": np.where(gaps, np.nan, numbers == code) for code in codes}
    if endpoint.treated:
        treated = [level for level in levels if is_among(level, endpoint.treated)]
    elif all(flag_of(level) is not None for level in levels):
        treated = [level for level in levels if flag_of(level) == 1]
    else:
        treated = []
    if not treated or len(treated) == len(levels) or len(levels) == 20:
        raise InputError(
            f'In {member.name}, "{endpoint.treatment}" holds {listing(levels) or "nothing"}. An '
            "interaction needs a treated arm and another: name the first with `treated = [...]`."
        )
    return np.sum([levels[level] for level in treated], axis=0)


def _levels(member: StudyCohort, name: str, samples: Sequence[str]) -> dict[str, Floats]:
    """The indicator of each level that occurs or, under "", the covariate's numbers."""
    cohort, found = member.cohort, {}
    if _BLOCK in cohort.block_names:
        block = cohort.block(_BLOCK)
        for at, label in enumerate(block.features):
            covariate, _, level = (label, "", "") if label == name else label.partition("=")
            if column_key(covariate) == column_key(name):
                found[level.strip()] = at
    if not found:
        raise InputError(
            f'The cohort {member.name} has no covariate "{name}". List that column of the '
            f'table of samples in its keys: `covariates = ["{name}"]`.'
        )
    rows, columns = positions(samples, block.samples), np.array(list(found.values()))
    values = cells_at(block.values, rows, columns, np.nan)
    return {
        level: column
        for level, column in zip(found, values.T, strict=True)
        if not level or np.nansum(column)
    }
