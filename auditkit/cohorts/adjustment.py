"""The covariates and the treatment arm of a scored endpoint, as numbers."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.members import StudyCohort
from auditkit.contracts.base import Floats
from auditkit.data.endpoints import flag_of, is_among
from auditkit.data.readers.spelling import column_key
from auditkit.data.unknowns import says_unknown
from auditkit.errors import InputError, listing
from auditkit.modelling.features import positions
from auditkit.protocol.schema import EndpointKeys
from auditkit.record.matrices import cells_at

_BLOCK = "covariates"
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TOO_MANY_ARMS = 20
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
        # Grades beside "Unknown" are numbers, as they are beside a blank.
        if len(levels) > 1 and all(map(_PLAIN_NUMBER.fullmatch, levels)):
            columns[name] = np.sum([float(level) * one for level, one in levels.items()], axis=0)
            continue
        reference = max(levels, key=lambda level: np.nansum(levels[level]), default=None)
        own = {f"{name}={level}": one for level, one in levels.items() if level != reference}
        if not own:
            raise InputError(
                f'Every sample of {member.name} has the same "{name}" or none, so there is nothing '
                "to adjust for. Take it out of `adjust`."
            )
        columns |= own
    return columns


def _arms(member: StudyCohort, endpoint: EndpointKeys, samples: Sequence[str]) -> Floats:
    """1 for a sample in the treated arm, 0 in the comparison arm, and NaN in neither."""
    declared = [*endpoint.treated, *endpoint.control]
    levels = _levels(member, str(endpoint.treatment), samples, declared)
    if (numbers := levels.pop("", None)) is not None:
        codes = np.unique(numbers[~np.isnan(numbers)])[:_TOO_MANY_ARMS]
        levels = {f"{code:g}": numbers == code for code in codes}
    others = [level for level in levels if not is_among(level, endpoint.control)]
    if endpoint.treated:
        treated = [level for level in others if is_among(level, endpoint.treated)]
    elif all(flag_of(level) is not None for level in others) or endpoint.control:
        treated = [level for level in others if flag_of(level) == 1]
    else:
        treated = []
    holds = f'In {member.name}, "{endpoint.treatment}" holds {listing(levels) or "nothing"}.'
    if not treated or len(treated) == len(levels) or len(levels) == _TOO_MANY_ARMS:
        raise InputError(
            f"{holds} An interaction needs a treated arm and another: name the first with "
            "`treated = [...]`."
        )
    control = [level for level in levels if level not in (others if endpoint.control else treated)]
    plain = len(control) == 1 or all(flag_of(level) == 0 for level in control)
    if not control or not (plain or endpoint.control):
        raise InputError(
            f"{holds} It is unclear which of these make the comparison arm: list them in "
            "`control = [...]`, beside `treatment`. Patients with any other label are then left "
            "out of the comparison of arms."
        )
    first, second = (
        np.any([levels[one] == 1 for one in arm], axis=0) for arm in (treated, control)
    )
    return np.where(first | second, first, np.nan)


def _levels(
    member: StudyCohort, name: str, samples: Sequence[str], declared: Sequence[str] = ()
) -> dict[str, Floats]:
    """The indicator of each level that occurs or, under "", the covariate's numbers.

    A level such as "Unknown" is a gap, unless it is `declared`.
    """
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
    unknown = says_unknown(pl.Series(list(found))).to_numpy()
    unknown = unknown & [not is_among(level, declared) for level in found]
    values = np.where((values[:, unknown] == 1).any(axis=1, keepdims=True), np.nan, values)
    return {
        level: column
        for level, column in zip(found, values.T, strict=True)
        if not level or np.nansum(column)
    }
