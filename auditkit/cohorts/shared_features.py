"""The features that every cohort measures. Once sealed, a later cohort does not change them."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from auditkit.cohorts.loading import LoadedCohorts
from auditkit.cohorts.members import StudyCohort, included
from auditkit.contracts.base import Bools
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.data.covariates import as_in_training
from auditkit.data.ids import match_features
from auditkit.errors import InputError, listing
from auditkit.modelling.features import joined_labels, positions
from auditkit.protocol.feature_keys import SHARED


def shared_features(cohorts: LoadedCohorts) -> Mapping[str, list[str]]:
    """For each block that needs one, its list. A sealed list stands while development has it."""
    protocol, sealed, found = cohorts.protocol, cohorts.settled.shared, {}
    models = (model for model in protocol.models.values() if model.features == SHARED)
    blocks = [block for model in models for block in model.blocks]
    blocks += (keys.ranks_of for keys in cohorts.keys.derived.values() if keys.features == SHARED)
    for name in (one for one in measured_blocks(blocks) if one not in cohorts.keys.derived_from):
        if cohorts.absent.keys() & protocol.development:
            found[name] = sealed[name]
            continue
        development = [cohorts.members[one] for one in protocol.development]
        labels = joined_labels((one.blocks[name] for one in development), development[0].aliases)
        if name in sealed and (positions(sealed[name], labels) >= 0).all():
            found[name] = sealed[name]
        else:
            others = [cohorts.members[one] for one in protocol.external]
            found[name] = _shared_by([*development, *others], name, labels)
    return found


def measures(member: StudyCohort, name: str, labels: Sequence[str]) -> Bools:
    """Which of these features of the block `name` have a value in some sample of the cohort."""
    block = member.blocks[name]
    if name == COVARIATE_BLOCK:
        block = as_in_training(block, labels)
    rows = positions(block.samples, included(member.cohort.samples)["sample"]) >= 0
    some: Bools = np.zeros(len(block.features), dtype=bool)
    some |= ~np.isnan(block.values[np.flatnonzero(rows)[:1]]).all(axis=0)  # mostly, one row tells
    some[~some] = ~np.isnan(block.values[:, ~some])[rows].all(axis=0)
    return np.append(some, False)[match_features(labels, block.features, member.aliases)]


def _shared_by(members: Sequence[StudyCohort], name: str, labels: Sequence[str]) -> list[str]:
    """Those of the development's `labels` that every cohort with the block `name` measures."""
    shared = np.ones(len(labels), dtype=bool)
    for member in (member for member in members if name in member.blocks):
        if not (own := shared & measures(member, name, labels)).any():
            others = compress(labels, shared)
            raise InputError(
                f"No {name} feature is shared by every cohort. {member.name} has "
                f"{listing(member.blocks[name].features, 3)}, and those before it share "
                f"{listing(others, 3)}. Name features alike."
            )
        shared = own
    return list(compress(labels, shared))
