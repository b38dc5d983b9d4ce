"""Where a cohort is on another platform: the lines that a protocol then needs, and their limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import tomlkit

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.cohorts.scale_shift import scale_shifts
from auditkit.cohorts.shared_features import measures
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.data import units
from auditkit.data.covariates import as_in_training, covariate_of, levels_by_covariate
from auditkit.data.ids import match_features
from auditkit.errors import listing
from auditkit.modelling.alignment import LEAST_SAMPLES

_LEAST_SHARE = 0.9
"""A cohort with a smaller share of the development's features is on another platform."""
_HIGHEST_LOGGED, _LOWEST_UNLOGGED_PEAK = 30, 200


@dataclass
class PlatformGap:
    """What sets a cohort's platform apart from the development cohort's."""

    lacks_features: bool = False
    units: dict[str, str] = field(default_factory=dict)
    """A guess at the unit of each block that holds plain values where training holds logarithms."""
    shifted: bool = False
    """True if it is on another scale even in those units."""


def platform_gap(
    training: Mapping[str, Block], external: Mapping[str, Block], aliases: Path | None = None
) -> PlatformGap:
    """From features alone."""
    gap = PlatformGap()
    for name in (name for name in training if name in external and name != COVARIATE_BLOCK):
        known, new = training[name], external[name]
        held = match_features(known.features, new.features, aliases) >= 0
        gap.lacks_features |= bool(0 < held.mean() < _LEAST_SHARE)
        if unit := _unlogged_unit(known, new):
            gap.units[name] = unit
            new = replace(new, values=units.convert(new.values, unit)[0])
        gap.shifted |= any(scale_shifts({name: new}, {name: known}, aliases))
    return gap


def _unlogged_unit(known: Block, new: Block) -> str | None:
    highest, lowest = np.fmax.reduce(new.values, axis=None), np.fmin.reduce(new.values, axis=None)
    logged = np.fmax.reduce(known.values, axis=None) <= _HIGHEST_LOGGED
    if new.unit or not logged or lowest < 0 or highest < _LOWEST_UNLOGGED_PEAK:
        return None
    return "fpkm" if (new.values[:20] % 1 > 0).any() else "counts"


def lines_to_add(assembly: Assembly) -> Iterator[str]:
    """For `check`: one note with the lines that the cohorts on other platforms need."""
    protocol, tables, shares = assembly.protocol, [], False
    if not protocol.development or assembly.absent.keys() & protocol.development:
        return
    first = assembly.members[protocol.development[0]]
    models = protocol.candidates.values()
    used = {block: first.blocks[block] for one in models for block in measured_blocks(one.blocks)}
    for name in (name for name in protocol.external if not assembly.is_settled(name)):
        member, lines = assembly.members[name], dict[str, object]()
        gap = platform_gap(used, member.blocks, member.aliases)
        shares |= gap.lacks_features and any(model.features is None for model in models)
        if gap.units and "units" in type(protocol.sources[name].plugin).model_fields:
            lines["units"] = inline = tomlkit.inline_table()
            inline.update(gap.units)
        if gap.shifted and not member.keys.align and not member.keys.allow_shift:
            lines["align"] = "standardise"
        if lines:
            tables.append(tomlkit.dumps({"cohorts": {name: lines}}))
    if shares and not assembly.settled.developed:
        tables.append('[model]\nfeatures = "shared"\n')
    if tables:
        guessed = " A unit is a guess: check it." if any("units =" in t for t in tables) else ""
        yield f"The platforms differ. Add these lines to their tables.{guessed}\n\n" + "\n".join(
            tables
        )


def feature_notes(assembly: Assembly) -> Iterator[str]:
    """For `check`: what became of `features`, `keep`, derived blocks and signatures."""
    external = [one for name, one in assembly.members.items() if name in assembly.protocol.external]
    for block, labels in assembly.shared.items():
        yield f"{len(labels):,} {block} features are shared. The list is fixed when a study begins."
        for member in (member for member in external if block in member.blocks):
            if lacking := np.array(labels)[~measures(member, block, labels)].tolist():
                yield (
                    f"{member.name} lacks {len(lacking):,} of them ({listing(lacking, 3)}), and "
                    "the models stay as they are. To fit models for it, begin a new study, "
                    "in which the results that you have already seen will be exploratory."
                )
    for name in assembly.keys.signatures:
        for member in (member for member in external if name in member.blocks):
            if lacking := assembly.derived[name].lacking(member.blocks, member.aliases):
                yield f'{member.name} cannot serve "{name}": it has no {listing(lacking)}.'
    for model, targets in assembly.without_own.items():
        yield f'The model "{model}" has no feature of their own for {listing(targets)}.'


def platform_refusals(assembly: Assembly, name: str) -> Iterator[str]:
    """Why an external cohort cannot be aligned, or its covariates read as the training's."""
    member = assembly.members[name]
    size = len(included(assembly.external_samples(name, ()))) if member.keys.align else None
    if size is not None and size < LEAST_SAMPLES:
        yield f"{name} cannot be aligned. {too_few_to_align(size)}"
    first = next(iter(assembly.protocol.development), None)
    if COVARIATE_BLOCK in member.blocks and first in assembly.members:
        known, own = assembly.space.blocks[COVARIATE_BLOCK], member.blocks[COVARIATE_BLOCK]
        yield from (f"In {name}, {why}" for why in foreign_levels(known, own))


def too_few_to_align(size: int) -> str:
    return (
        f"Aligning needs a cohort of at least {LEAST_SAMPLES} samples from one platform, and this "
        f"has {size}. A model of ranks within each sample (`ranks_of`) needs no cohort."
    )


def foreign_levels(known: Sequence[str], block: Block) -> Iterator[str]:
    """Each covariate of which no level is known from training, as when "P" is spelt "positive"."""
    ours, theirs = levels_by_covariate(known), levels_by_covariate(block.features)
    conformed = as_in_training(block, known).values
    for key in (key for key in ours if key in theirs and "" not in ours[key]):
        values = conformed[:, list(ours[key].values())]
        if not np.nansum(values) and not np.isnan(values).all():
            name = covariate_of(known[min(ours[key].values())])
            yield (
                f'no sample has a level of the covariate "{name}" that training has '
                f"({listing(ours[key])}). Spell them alike, or take it out of the models."
            )
