"""What can be said of a study's endpoints before any of their values is read."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from auditkit.cohorts.adjustment import scored_columns
from auditkit.cohorts.members import StudyCohort, included
from auditkit.contracts.block import Block
from auditkit.errors import InputError, listing, suggest
from auditkit.protocol.problems import Place
from auditkit.protocol.schema import ProtocolKeys


def require_probabilities(keys: ProtocolKeys, imported: Block, file: object) -> None:
    """An endpoint's imported predictions are risks, and not scores or percentages."""
    for at, target in enumerate(imported.features):
        risks = imported.values[:, at]
        if target in keys.learned and (outside := (risks < 0) | (risks > 1)).any():
            row = int(np.argmax(outside))
            raise InputError(
                f'{file} gives {imported.samples[row]} {risks[row]:g} for "{target}", which must '
                "be a probability from 0 to 1. Divide percentages by 100. To judge a score that "
                "is no probability, give it a target of its own and name that as the endpoint's "
                "`score`."
            )


def require_covariates(keys: ProtocolKeys, member: StudyCohort) -> None:
    """Each scored endpoint of the cohort finds what it adjusts for, and its two arms."""
    for name in member.scored:
        scored_columns(member, name, keys.endpoints[name], included(member.listed))


def unfound_endpoints(
    keys: ProtocolKeys, members: Mapping[str, StudyCohort], held: set[str], targets: Sequence[str]
) -> Iterator[tuple[Place, str]]:
    """Endpoints that no cohort holds, and scores that are no target. Others are among `held`."""
    for name, endpoint in keys.endpoints.items():
        if endpoint.score and endpoint.score not in targets:
            hint = suggest(endpoint.score, targets)
            yield ("endpoints", name, "score"), f'"{endpoint.score}" is not a target. {hint}'
        learns = not endpoint.score and keys.cohorts_of("development")
        looked_in = learns or keys.cohorts_of("validation", "exploratory")
        readable = [members[n] for n in looked_in if n in members and members[n].measured]
        if name in held or len(readable) < len(looked_in):
            continue
        if any(one.measured and name in one.measured.targets for one in readable) or not readable:
            continue
        columns = endpoint.columns(name)
        offered = [c for one in readable if one.index for c in one.cohort.outcome_columns()]
        yield (
            ("endpoints", name),
            f"the outcomes of {listing(looked_in)} have no column "
            f"{' or '.join(columns)}. {suggest(columns[0], offered)}",
        )
