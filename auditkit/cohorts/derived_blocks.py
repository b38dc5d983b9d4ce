"""Reads `[derived]` and `[signatures]`, with their files, and gives each cohort those blocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from auditkit.cohorts.loading import LoadedCohorts
from auditkit.cohorts.members import StudyCohort
from auditkit.cohorts.named_features import FeatureFinder
from auditkit.contracts.block import Block
from auditkit.contracts.links import inverse_link
from auditkit.data.ids import match_features
from auditkit.data.prior_knowledge import read_gene_sets, read_weights
from auditkit.errors import InputError, listing, suggest
from auditkit.modelling.derived import Derivation, Score
from auditkit.modelling.features import FeatureSpace
from auditkit.protocol.feature_keys import SIGNATURE_SCORE, DerivedKeys, SignatureKeys


def derive(cohorts: LoadedCohorts, name: str, shared: Mapping[str, list[str]]) -> Derivation:
    """Settle how the block `name` is made, and add it to every cohort that has its inputs."""
    keys, protocol = cohorts.keys, cohorts.protocol
    if cohorts.absent.keys() & protocol.development or not cohorts.members:
        derivation = Derivation.parse(cohorts.settled.derived[name])
    elif name in keys.signatures:
        derivation = _signature(cohorts, keys.signatures[name])
    else:
        derivation = _ranks(cohorts, keys.derived[name], shared)
    for member in cohorts.members.values():
        if name in member.cohort.block_names:
            raise InputError(f'The cohort {member.name} has a block "{name}". Choose another name.')
        if derivation.inputs.keys() <= member.blocks.keys():
            _add_block(member, name, derivation, protocol.development)
        elif not protocol.development:
            raise InputError(f"The cohort {member.name} needs {listing(derivation.inputs)}.")
    return derivation


def signature_predictions(scores: Block, keys: SignatureKeys, targets: Sequence[str]) -> Block:
    """A signature's predictions for the targets, of the samples that have a score."""
    for_all = list(scores.features) == [SIGNATURE_SCORE]
    columns = [0 if for_all else scores.features.index(target) for target in targets]
    scored = np.flatnonzero(~np.isnan(scores.values).all(axis=1))
    values = inverse_link(keys.link, scores.values[scored][:, columns])
    return Block([scores.samples[at] for at in scored.tolist()], targets, values)


def _add_block(
    member: StudyCohort, name: str, derivation: Derivation, development: Sequence[str]
) -> None:
    # Beside candidates, an external cohort that lacks an input fails this model's coverage alone.
    needed = not derivation.ranked and (not development or member.name in development)
    if needed and (lacking := derivation.lacking(member.blocks, member.aliases)):
        raise InputError(
            f"The cohort {member.name} lacks {listing(lacking)}, and a signature needs all its "
            "features. To validate it without them, remove their rows from the weights."
        )
    try:
        block = derivation.block(name, member.blocks, member.aliases, member.keys.min_coverage)
    except InputError as error:
        raise InputError(f"In the cohort {member.name}: {error}") from None
    member.blocks[name] = block
    member.cohort.units[name] = f"Worked out within each sample, from {listing(derivation.inputs)}."


def _finder(cohorts: LoadedCohorts, labels: Mapping[str, Sequence[str]]) -> FeatureFinder:
    aliases = next(iter(cohorts.members.values())).aliases
    return FeatureFinder(FeatureSpace(labels), {}, cohorts.targets, True, cohorts.files, aliases)


def _ranks(
    cohorts: LoadedCohorts, keys: DerivedKeys, shared: Mapping[str, list[str]]
) -> Derivation:
    source = keys.ranks_of
    if isinstance(keys.features, str):
        labels = shared[source]
    else:
        known = cohorts.members[cohorts.protocol.development[0]].blocks[source].features
        chosen = _finder(cohorts, {source: known}).for_every_target(keys.features, source)
        labels = [known[at] for at in chosen]
    if len(labels) < 2:
        raise InputError(f"Ranks need at least two features, and there is only {listing(labels)}.")
    if not keys.gene_sets:
        return Derivation({source: labels}, ranked=True)
    sets = read_gene_sets(cohorts.files.note(keys.gene_sets))
    genes = list(dict.fromkeys(gene for members in sets.values() for gene in members))
    aliases = cohorts.members[cohorts.protocol.development[0]].aliases
    place = dict(zip(genes, match_features(genes, labels, aliases).tolist(), strict=True))
    found = {name: sorted({place[gene] for gene in own} - {-1}) for name, own in sets.items()}
    scores = {name: Score(own) for name, own in found.items() if len(own) >= keys.min_genes}
    if not scores:
        raise InputError(
            f"No set in {keys.gene_sets} has {keys.min_genes} genes among the ranked features. It "
            f"has {listing(genes, 3)}, and they are {listing(labels, 3)}. Name genes alike, or "
            "lower `min_genes`."
        )
    return Derivation({source: labels}, ranked=True, scores=scores)


def _signature(cohorts: LoadedCohorts, keys: SignatureKeys) -> Derivation:
    table = read_weights(cohorts.files.note(keys.weights))
    if keys.intercept and table.intercepts:
        raise InputError(f"{keys.weights} has an intercept, and so has the protocol. Keep one.")
    owners: Mapping[Any, list[str]] = {None: [SIGNATURE_SCORE]}
    if named := [target for target in table.weights if target]:
        owners = _finder(cohorts, {}).targets_named(named)
        served = [target for own in owners.values() for target in own]
        if sorted(served) != sorted(cohorts.targets):
            raise InputError(
                f"{keys.weights} must give one set of weights for each target "
                f"({listing(cohorts.targets)}). It has them for {listing(named)}."
            )
    names = dict.fromkeys(n for owner in owners if owners[owner] for n in table.weights[owner])
    inputs = _by_block(cohorts, list(names), keys)
    number = {name: at for at, name in enumerate(Derivation(inputs, ranked=False).labels)}
    scores = {
        label: Score(
            [number[name] for name in table.weights[owner]],
            list(table.weights[owner].values()),
            table.intercepts.get(owner, keys.intercept),
        )
        for owner, labels in owners.items()
        for label in labels
    }
    return Derivation(inputs, ranked=False, scores=scores)


def _by_block(
    cohorts: LoadedCohorts, names: Sequence[str], keys: SignatureKeys
) -> dict[str, list[str]]:
    """A signature's features, each under the one block in which some cohort has it."""
    homes: dict[str, set[str]] = {name: set() for name in names}
    offered: list[str] = []
    for member in cohorts.members.values():
        for block in (name for name in keys.blocks if name in member.blocks):
            offered += member.blocks[block].features
            found = match_features(names, member.blocks[block].features, member.aliases)
            held = found[found >= 0]
            if len(set(held)) < len(held):
                twice = member.blocks[block].features[int(np.bincount(held).argmax())]
                raise InputError(f'{keys.weights} weights "{twice}" under two names. Keep one.')
            for at in np.flatnonzero(found >= 0).tolist():
                homes[names[at]].add(block)
    if lacking := [name for name in names if not homes[name]]:
        raise InputError(
            f"{keys.weights} weights {listing(lacking)}, which no cohort has among its features of "
            f"{listing(keys.blocks)}. {suggest(lacking[0], offered)}"
        )
    inputs = defaultdict(list)
    for name, blocks in homes.items():
        if len(blocks) > 1:
            raise InputError(f'"{name}" is in {listing(sorted(blocks))}. List one under `blocks`.')
        inputs[min(blocks)].append(name)
    return dict(inputs)
