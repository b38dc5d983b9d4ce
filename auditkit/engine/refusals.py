"""What would stop a run at a seal, found before it starts."""

import numpy as np

from auditkit.contracts.names import measured_blocks
from auditkit.data.ids import match_features
from auditkit.engine.assembly import Assembly
from auditkit.engine.sealing import nothing_evaluable, shift_guardrails, too_few
from auditkit.errors import RefusedError, listing


def refusals(assembly: Assembly) -> list[str]:
    """What would stop development, or a cohort's seal even with the simplest candidate."""
    found: list[str] = []
    if assembly.protocol.development:
        rows = assembly.rows("development")
        found += filter(None, [nothing_evaluable(assembly, "development", rows)])
    for name in assembly.protocol.external:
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
            if not matched(assembly, name, block).any()
        )
        try:
            if blocks:
                shift_guardrails(assembly, name, blocks)
        except RefusedError as error:
            found.append(str(error))
    return found


def simplest_served(assembly: Assembly, name: str) -> tuple[str, ...] | None:
    candidates, unserved = assembly.protocol.candidates.values(), assembly.unserved(name)
    return next((model.blocks for model in candidates if model.name not in unserved), None)


def matched(assembly: Assembly, name: str, block: str) -> np.ndarray:
    member = assembly.members[name]
    wanted, held = assembly.space.blocks[block], member.blocks[block].features
    return match_features(wanted, held, member.aliases) >= 0
