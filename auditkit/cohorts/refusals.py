"""What would stop a run at a seal, found before it starts."""

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included, reasons
from auditkit.cohorts.scale_shift import scale_shifts
from auditkit.cohorts.sketch import serves
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import measured_blocks
from auditkit.data.ids import match_features
from auditkit.errors import RefusedError, listing


def refusals(assembly: Assembly) -> list[str]:
    """What would stop development, or a cohort's seal even with the simplest candidate.

    What is sealed already is not judged again.
    """
    found: list[str] = []
    development_absent = assembly.absent.keys() & assembly.protocol.development
    if assembly.protocol.development and not assembly.settled.developed:
        rows = assembly.rows("development")
        found += filter(None, [nothing_evaluable(assembly, "development", rows)])
    for name in assembly.protocol.external:
        if assembly.is_settled(name):
            continue
        blocks = simplest_served(assembly, name)
        if blocks is None and assembly.protocol.candidates:
            lacking = listing(next(iter(assembly.unserved(name).values())))
            found.append(f"{name} can serve no candidate: it has no {lacking}. Add the data.")
        found += filter(
            None, [too_few(assembly, name, assembly.external_samples(name, blocks or ()))]
        )
        found += (
            f"{name} shares no {block} feature with the development cohort. Name them alike."
            for block in measured_blocks(blocks or ())
            if not development_absent and not matched(assembly, name, block).any()
        )
        try:
            if blocks:
                shift_guardrails(assembly, name, blocks)
        except RefusedError as error:
            found.append(str(error))
    return found


def too_few(assembly: Assembly, name: str, samples: pl.DataFrame) -> str | None:
    """Why a cohort that is yet to be sealed could not be evaluated, or None if it could."""
    if assembly.is_settled(name):
        return None
    rows, projection = included(samples), assembly.keys.cohorts[name].role == "projection"
    if len(rows) < (1 if projection else assembly.keys.outcome.min_outcomes):
        return (
            f"Only {len(rows)} of the {len(samples):,} samples of {name} can be used, too few to "
            f"evaluate. Excluded: {reasons(samples)}. Check the sample and patient ids."
        )
    return None if projection else nothing_evaluable(assembly, name, rows)


def nothing_evaluable(assembly: Assembly, name: str, rows: pl.DataFrame) -> str | None:
    counts = assembly.measured_cells(rows, assembly.targets).sum(axis=0)
    most = counts.sum() if assembly.protocol.pooled else counts.max()
    if most >= (least := assembly.keys.outcome.min_outcomes):
        return None
    return (
        f"Nothing could be evaluated in {name}: no target has more than {most} measured samples "
        f"there, and `min_outcomes` under [outcome] is {least}. Add samples, or lower it."
    )


def shift_guardrails(assembly: Assembly, name: str, blocks: tuple[str, ...]) -> list[Guardrail]:
    """Refuses a block on another scale, unless the protocol allows it."""
    member, first = assembly.members[name], assembly.protocol.development[0]
    if absent := assembly.absent.get(first):
        sketched = {b: absent.sketch[b] for b in member.blocks if serves(absent.sketch, member, b)}
        known = {**absent.typical, **sketched}
    else:
        known = assembly.members[first].blocks
    training = {block: known[block] for block in measured_blocks(blocks) if block in known}
    shifts = [how for _, how in scale_shifts(member.blocks, training)]
    if shifts and not member.keys.allow_shift and not assembly.is_settled(name):
        raise RefusedError(
            f"The cohort {name} seems to be on another scale: {'; '.join(shifts)}. Nothing was "
            "sealed for it. Declare the file's unit or convert it; if the difference is real, "
            "set `allow_shift = true`."
        )
    return [Guardrail.from_rule("scale-shift", name=name, how=how) for how in shifts]


def simplest_served(assembly: Assembly, name: str) -> tuple[str, ...] | None:
    candidates, unserved = assembly.protocol.candidates.values(), assembly.unserved(name)
    return next((model.blocks for model in candidates if model.name not in unserved), None)


def matched(assembly: Assembly, name: str, block: str) -> np.ndarray:
    member = assembly.members[name]
    wanted, held = assembly.space.blocks[block], member.blocks[block].features
    return match_features(wanted, held, member.aliases) >= 0
