"""Records the predictions that a reference could only guess.

Without a sample's lineage, its stage or the marker, a reference predicts an average. A model that
merely restates the reference would beat it there, so `stats.judge` asks for a lead elsewhere too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.levels import covariates_in, has_known_lineage
from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.names import COVARIATE_BLOCK, STRATUM_BLOCK, TARGET_BLOCK, measured_blocks
from auditkit.contracts.outcomes import Survival
from auditkit.data.covariates import covariate_of
from auditkit.data.readers.spelling import column_key
from auditkit.modelling.dataset import POOLED, Dataset, Profiles
from auditkit.modelling.features import FeatureSpace
from auditkit.modelling.frozen import FrozenModels
from auditkit.protocol.resolve import Protocol
from auditkit.record.findings import write_table
from auditkit.record.matrices import constants
from auditkit.stats import defined_mean

GUESSES = "guesses"
_CLINICAL = (COVARIATE_BLOCK, STRATUM_BLOCK)
_LEAST_COVERED = 0.8
"""With less of what it relies on, a reference's prediction for a sample is a guess."""


@dataclass(frozen=True)
class Inputs:
    """What a model's fits read, for some of its targets."""

    model: str
    targets: Sequence[int]
    features: Ints
    covered: Callable[[Bools], Floats]
    """From gaps, rows by `features`, the share that is left of what each target's fit relies on."""


def baselines(protocol: Protocol) -> list[str]:
    """The references, and the candidates of covariates or lineage alone that another may beat."""
    rivals = protocol.candidates.values() if len(protocol.candidates) > 1 else ()
    clinical = [one.name for one in rivals if set(one.blocks) <= set(_CLINICAL)]
    return [*protocol.references, *clinical]


def offered_inputs(assembly: Assembly, data: Dataset) -> Iterator[Inputs]:
    """What the baselines may read in cross-validation."""
    for model in baselines(assembly.protocol):
        blocks = assembly.protocol.models[model].blocks
        own = data.space.numbers_of(measured_blocks(blocks))
        lineages = data.space.numbers_of({STRATUM_BLOCK} & set(blocks))
        listed, offers = data.listed.get(model), [(POOLED, own)]
        if listed is not None and listed.offered is not None:
            each = enumerate(data.targets) if listed.offered.by_target else [(POOLED, None)]
            named = ((at, np.union1d(listed.offered.of(n), listed.kept.of(n))) for at, n in each)
            offers = [(at, one[np.isin(one, own)]) for at, one in named]
        for at, measured in offers:
            targets = range(len(data.targets)) if at == POOLED else [at]
            features = np.r_[measured, lineages]
            yield Inputs(model, targets, features, partial(_covered, data, targets, features))


def frozen_inputs(
    assembly: Assembly, frozen: FrozenModels, models: Iterable[str]
) -> Iterator[Inputs]:
    """What the final fits read, of those `models` that are baselines."""
    for model in filter(set(models).__contains__, baselines(assembly.protocol)):
        for group in frozen.groups(model):
            used, targets = group.scaling.features, [one.target for one in group.members]
            covered = partial(group.covered_shares, measurable=np.ones(len(used), dtype=bool))
            yield Inputs(model, targets, used, covered)


def find_guesses(
    assembly: Assembly,
    cohort: str,
    inputs: Iterable[Inputs],
    data: Profiles,
    rows: pl.DataFrame,
    targets: Sequence[str],
) -> list[pl.DataFrame]:
    """The samples that lack all of a fit's inputs, or a covariate or lineage that it relies on.

    Each has its target, unless that holds for them all.
    """
    has_lineage, found = has_known_lineage(assembly, cohort, rows), []
    unlearned = _unlearned(assembly, cohort, data.space, rows, has_lineage)
    clinical, lineages = data.space.numbers_of(_CLINICAL), data.space.numbers_of([STRATUM_BLOCK])
    for one in inputs:
        blocks = assembly.protocol.models[one.model].blocks
        if not blocks or TARGET_BLOCK in blocks:
            continue
        gaps = np.isnan(data.values[one.features])[:, data.column].T
        for features, marked in unlearned:
            gaps[np.ix_(marked, np.isin(one.features, features))] = True
        known = ~gaps[:, ~np.isin(one.features, lineages)].all(axis=1)
        known |= has_lineage & (STRATUM_BLOCK in blocks)
        if not known.any():  # the fit is then a constant, and is judged as one
            continue
        guessed = np.repeat(~known[:, None], len(one.targets), axis=1)
        # Gaps in an assay are part of how well it predicts, and are left to the coverage gate.
        gaps &= np.isin(one.features, clinical)
        if (partly := known & gaps.any(axis=1)).any():
            guessed[partly] = one.covered(gaps[partly]) < _LEAST_COVERED
        if guessed.any():
            found.append(_table(one, guessed, rows, targets))
    return found


def write_guesses(folder: Path, cohort: str, found: Sequence[pl.DataFrame]) -> None:
    if found:
        table = pl.concat(found).select(*constants(cohort=cohort), pl.all())
        write_table(folder, GUESSES, table)


def _unlearned(
    assembly: Assembly, cohort: str, space: FeatureSpace, rows: pl.DataFrame, has_lineage: Bools
) -> list[tuple[Ints, Bools]]:
    """Features, with the rows in which they hold a value that stands for an unknown level."""

    def are_of(labels: Iterable[str], covariate: str) -> list[bool]:
        return [column_key(covariate_of(label)) == column_key(covariate) for label in labels]

    found = [(space.numbers_of([STRATUM_BLOCK]), ~has_lineage)]
    own, labels = space.numbers_of([COVARIATE_BLOCK]), space.blocks.get(COVARIATE_BLOCK, ())
    for one in (one for one in covariates_in(assembly, cohort, rows) if one.new.any()):
        signatures = (
            name
            for name, derived in assembly.derived.items()
            if any(are_of(derived.inputs.get(COVARIATE_BLOCK, ()), one.name))
        )
        indicators = own[np.array(are_of(labels, one.name), dtype=bool)]
        found.append((np.r_[indicators, space.numbers_of(signatures)], one.new))
    return found


def _covered(data: Dataset, targets: Sequence[int], features: Ints, gaps: Bools) -> Floats:
    """Before any final fit, a covariate or lineage counts by its squared correlation with the
    outcome, less what chance could give it."""
    clinical = np.isin(features, data.space.numbers_of(_CLINICAL))
    x, y = data.values[features[clinical]][:, data.column].T, data.observed[:, list(targets)]
    for at, kind in enumerate(map(data.outcome_type, targets)):
        if isinstance(kind, Survival):
            y[:, at] = kind.martingale_residuals(y[:, at])
    has_x, has_y = np.isfinite(x).astype(float), np.isfinite(y).astype(float)
    x, y = (np.nan_to_num(one - defined_mean(one)) for one in (x, y))
    scatter = (np.square(x).T @ has_y) * (has_x.T @ np.square(y))
    explained = np.square(x.T @ y) / np.where(scatter > 0, scatter, np.inf)
    weights = np.maximum(explained - 4 / np.maximum(has_x.T @ has_y, 1), 0)
    whole = weights.sum(axis=0)
    return 1 - gaps[:, clinical] @ weights / np.where(whole > 0, whole, np.inf)


def _table(one: Inputs, guessed: Bools, rows: pl.DataFrame, targets: Sequence[str]) -> pl.DataFrame:
    """From `guessed`, rows by the fits' targets."""
    serves_all = POOLED in one.targets or len(one.targets) == len(targets)
    everywhere = guessed.all(axis=1, keepdims=True) & serves_all
    at, columns = np.nonzero(guessed & ~everywhere)
    names: list[str | None] = [None] * int(everywhere.sum())
    names += [targets[one.targets[column]] for column in columns.tolist()]
    samples = rows.select("origin", "sample")[np.r_[np.flatnonzero(everywhere), at]]
    return samples.select(
        *constants(model=one.model), "origin", "sample", target=pl.Series(names, dtype=pl.String)
    )
