"""What would stop a run at a seal, found before it starts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.hypotheses import hypothesis_refusals
from auditkit.cohorts.imported import imported_predictions
from auditkit.cohorts.learnable import offered_labels, unlearnable_models
from auditkit.cohorts.members import included, reasons
from auditkit.cohorts.platforms import platform_refusals
from auditkit.cohorts.scale_shift import scale_shifts
from auditkit.cohorts.shared_features import measures
from auditkit.cohorts.sketch import serves
from auditkit.contracts.base import Bools
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.contracts.outcomes import BINARY
from auditkit.errors import RefusedError, listing
from auditkit.memo import remembered
from auditkit.modelling.features import FeatureSpace
from auditkit.protocol.choosing import ChosenModel
from auditkit.protocol.schema import BY_TARGET

COVERAGE_REMEDY = (
    'Name its features as in the development cohort, or set `features = "shared"` under [model]. '
    "If such gaps are to be expected, lower the cohort's `min_coverage`."
)


def refusals(assembly: Assembly) -> list[str]:
    """What would stop development, or a cohort's seal even with the simplest candidate.

    What is sealed already is not judged again.
    """
    found: list[str] = []
    development_absent = assembly.absent.keys() & assembly.protocol.development
    if assembly.protocol.development and not assembly.settled.developed:
        rows = assembly.rows("development")
        found += filter(None, [nothing_evaluable(assembly, "development", rows)])
        if assembly.protocol.has_holdout and not found:
            held = assembly.rows("holdout")
            found += filter(None, [nothing_evaluable(assembly, "holdout", held)])
        found += unlearnable_models(assembly)
    for name in assembly.protocol.external:
        if assembly.is_settled(name):
            continue
        found += platform_refusals(assembly, name)
        blocks = simplest_served(assembly, name)
        if blocks is None and assembly.protocol.candidates:
            lacking = listing(next(iter(assembly.unserved(name).values())))
            found.append(f"{name} can serve no candidate: it has no {lacking}. Add the data.")
        found += filter(
            None, [too_few(assembly, name, assembly.external_samples(name, blocks or ()))]
        )
        found += (
            f"{name} shares no {block} feature with the development cohort. It has "
            f"{listing(assembly.members[name].blocks[block].features, 3)}, and development has "
            f"{listing(assembly.space.blocks[block], 3)}. Name them alike, or link genes' symbols "
            "and ids with `aliases`."
            for block in measured_blocks(blocks or ())
            if not development_absent and not matched(assembly, name, block).any()
        )
        try:
            if blocks:
                shift_guardrails(assembly, name, blocks)
        except RefusedError as error:
            found.append(str(error))
    return found or list(hypothesis_refusals(assembly))


def too_few(assembly: Assembly, name: str, samples: pl.DataFrame) -> str | None:
    """Why a cohort that is yet to be sealed could not be evaluated, or None if it could."""
    if assembly.is_settled(name):
        return None
    rows, projection = included(samples), assembly.keys.cohorts[name].role == "projection"
    if len(rows) < min(len(samples), 1 if projection else assembly.keys.outcome.min_outcomes):
        return (
            f"Only {len(rows)} of the {len(samples):,} samples of {name} can be used, too few to "
            f"evaluate. Excluded: {reasons(samples)}. Check the sample and patient ids."
        )
    return None if projection else nothing_evaluable(assembly, name, rows)


def nothing_evaluable(assembly: Assembly, name: str, rows: pl.DataFrame) -> str | None:
    """Why no target could be scored on these rows, or None if one could."""
    keys, least = assembly.keys, assembly.keys.outcome.min_outcomes
    measured = assembly.measured_cells(rows, assembly.targets)
    if name != "development":
        measured = measured & _predictable(assembly, name, rows)
    new_targets = name == "development" and any(one.by in BY_TARGET for one in keys.splits.values())
    together = keys.pooled and (new_targets or not keys.outcome.within_targets)
    most = measured.sum() if together else measured.sum(axis=0).max()
    two_classes = all(keys.type_of(target) == BINARY for target in _judged(assembly, name))
    if most >= (2 * least if two_classes else least):
        return None
    remedy = "Raise the development cohort's `holdout`, or set `holdout = 0`."
    return (
        f"Nothing could be evaluated in {name}: no target that can be predicted has more than "
        f"{most} measured samples there, and `min_outcomes` under [outcome] is {least}"
        f"{' for each of two classes' if two_classes else ''}. "
        f"{remedy if name == 'holdout' else 'Add samples, or lower it.'}"
    )


def _judged(assembly: Assembly, name: str) -> list[str]:
    """The targets and scored endpoints whose outcomes a part or a cohort holds."""
    member = assembly.members.get(name)
    if name in ("development", "holdout") or member is None or member.measured is None:
        return list(assembly.targets)
    return list(member.measured.targets)


def _predictable(assembly: Assembly, name: str, rows: pl.DataFrame) -> Bools | bool:
    """The cells, or the targets, that will have a prediction, as far as is known before a fit."""
    protocol, targets = assembly.protocol, assembly.targets
    if not protocol.development:
        imported = assembly.members[name].imported.get(str(assembly.keys.leading_import))
        return ~np.isnan(imported_predictions(imported, rows, targets)) if imported else True
    if protocol.pooled or assembly.absent.keys() & protocol.development:
        return True
    counts = assembly.measured_cells(assembly.rows("development"), targets).sum(axis=0)
    return counts >= assembly.keys.outcome.min_outcomes


def low_coverage(assembly: Assembly) -> Iterator[str]:
    """The cohorts that measure too little of every candidate's features.

    Only `check` refuses for this. A run first learns which of the features the models rely on.
    """
    if assembly.absent.keys() & assembly.protocol.development:
        return
    for name in assembly.protocol.external:
        if assembly.is_settled(name):
            continue
        unserved, minimum = assembly.unserved(name), assembly.keys.cohorts[name].min_coverage
        served = (one for one in assembly.protocol.candidates.values() if one.name not in unserved)
        best = None
        for model in served:
            best = max(best or 0.0, _measured_share(assembly, name, model))
            if best >= minimum:
                break
        if best and best < minimum:
            yield (
                f"{name} measures only {best:.0%} of the features that the models choose from, and "
                f"`min_coverage` is {minimum:.0%}, so a run is likely to stop before its first "
                f"unlock. {COVERAGE_REMEDY}"
            )


def _measured_share(assembly: Assembly, name: str, model: ChosenModel) -> float:
    """The share of the cohort's cells that hold a value, among development's usable features."""
    labels = offered_labels(assembly, model)
    space = FeatureSpace({b: own[:: len(own) // 2000 + 1] for b, own in labels.items()})
    rows = included(assembly.external_samples(name, model.blocks))
    if rows.is_empty():
        return 0.0
    known = assembly.profiles(space, assembly.rows("development")).values
    varies = np.fmax.reduce(known, axis=1) > np.fmin.reduce(known, axis=1)
    usable = varies & (np.isnan(known).mean(axis=1) <= 0.2)
    new = assembly.profiles(space, rows).values[usable]
    return float(np.isfinite(new).mean()) if new.size else 1.0


def shift_guardrails(assembly: Assembly, name: str, blocks: tuple[str, ...]) -> list[Guardrail]:
    """Refuses a block on another scale, unless the protocol allows it."""
    if assembly.members[name].keys.align:
        return []
    # A reference that is fed values of another scale would be too easy to beat.
    referenced = (block for one in assembly.protocol.references.values() for block in one.blocks)
    used = [block for block in measured_blocks([*blocks, *referenced]) if block != COVARIATE_BLOCK]
    shifts = [how for block in dict.fromkeys(used) for how in _shifts(assembly, name, block)]
    return allowed_shifts(assembly, name, shifts)


@remembered
def _shifts(assembly: Assembly, name: str, block: str) -> list[str]:
    member, first = assembly.members[name], assembly.protocol.development[0]
    if absent := assembly.absent.get(first):
        sketched = block in member.blocks and serves(absent.sketch, member, block)
        known = absent.sketch if sketched else absent.typical
    else:
        known = assembly.members[first].blocks
    training = {block: known[block]} if block in known else {}
    return [how for _, how in scale_shifts(member.blocks, training, member.aliases)]


def allowed_shifts(assembly: Assembly, name: str, shifts: list[str]) -> list[Guardrail]:
    """A row for each of a cohort's shifts of scale, or a refusal if the protocol allows none."""
    if shifts and not assembly.keys.cohorts[name].allow_shift and not assembly.is_settled(name):
        raise RefusedError(
            f"The cohort {name} seems to be on another scale: {'; '.join(shifts)}. Nothing was "
            "sealed for it. Convert the file, or declare its unit in the cohort, as in `units = { "
            'expression = "tpm" }`. For another platform, give the '
            'cohort `align = "standardise"`; if the difference is real, `allow_shift = true`.'
        )
    return [Guardrail.from_rule("scale-shift", name=name, how=how) for how in shifts]


def simplest_served(assembly: Assembly, name: str) -> tuple[str, ...] | None:
    candidates, unserved = assembly.protocol.candidates.values(), assembly.unserved(name)
    return next((model.blocks for model in candidates if model.name not in unserved), None)


def matched(assembly: Assembly, name: str, block: str) -> np.ndarray:
    return measures(assembly.members[name], block, assembly.space.blocks[block])
